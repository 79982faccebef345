"""Running chunks of work on an executor whose workers may die."""

import itertools
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import Generic, TypeVar

from ._pool import local_executor

Item = TypeVar("Item")
Row = TypeVar("Row")


def _is_death(error: BaseException | None) -> bool:
    # Dask's KilledWorker is known by name, as Dask need not be installed.
    return isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker"


class Dispatcher(Generic[Item, Row]):
    """Yields rows in order, with a bounded number of chunks under way.

    A death takes innocent chunks with it. So the lost ones are run again with nothing else under
    way, and halved while they keep failing, until an item that kills on its own is found.
    """

    def __init__(
        self,
        work: Callable[[list[Item]], list[Row]],
        give_up: Callable[[Item], Row],
        executor: Executor | None,
        workers: int,
    ) -> None:
        self._work, self._give_up, self._workers = work, give_up, workers
        self._executor = executor or local_executor(workers)
        self._owns_executor = executor is None

    def _submit(self, chunk: list[Item]) -> Future[list[Row]]:
        try:
            return self._executor.submit(self._work, chunk)
        except BrokenExecutor:
            if self._owns_executor:
                self._executor.shutdown()
            else:
                warnings.warn("the executor is broken; going on with local processes", stacklevel=1)
            self._executor, self._owns_executor = local_executor(self._workers), True
            return self._executor.submit(self._work, chunk)

    def _run_alone(self, chunk: list[Item]) -> list[Row]:
        # One death may be chance, such as the system running out of memory.
        for _ in range(2 if len(chunk) == 1 else 1):
            future = self._submit(chunk)
            if not _is_death(future.exception()):
                return future.result()
        if len(chunk) == 1:
            return [self._give_up(chunk[0])]
        half = len(chunk) // 2
        return self._run_alone(chunk[:half]) + self._run_alone(chunk[half:])

    def run(self, chunks: Iterable[list[Item]], window: int) -> Iterator[Row]:
        waiting = iter(chunks)
        running: deque[tuple[list[Item], Future[list[Row]]]] = deque()
        try:
            while True:
                for chunk in itertools.islice(waiting, window - len(running)):
                    running.append((chunk, self._submit(chunk)))
                if not running:
                    return
                if not _is_death(running[0][1].exception()):
                    yield from running.popleft()[1].result()
                    continue
                for is_lost in [_is_death(future.exception()) for _, future in running]:
                    chunk, future = running.popleft()
                    yield from self._run_alone(chunk) if is_lost else future.result()
        finally:
            for _, future in running:
                future.cancel()
            if self._owns_executor:
                self._executor.shutdown()
