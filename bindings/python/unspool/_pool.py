"""Local worker processes that can be killed at any moment.

ProcessPoolExecutor's workers share one pipe, so it waits forever for the rest of a result whose
writer has died. Here each has its own, and a death is the end of that pipe.
"""

import contextlib
import multiprocessing
import queue
import signal
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any, TypeVar

_Result = TypeVar("_Result")


def _serve(pipe: Connection, other_end: Connection) -> None:
    other_end.close()  # Or this process would outlive a parent that is killed.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with contextlib.suppress(EOFError, OSError):
        while True:
            function, arguments, keywords = pipe.recv()
            answer: tuple[object, Exception | None]
            try:
                answer = function(*arguments, **keywords), None
            except Exception as error:
                answer = None, error
            pipe.send(answer)


def local_executor(workers: int) -> Executor:
    # A daemon, such as the worker of another pool, is not allowed to start processes.
    is_daemon = multiprocessing.current_process().daemon
    return ThreadPoolExecutor(workers) if is_daemon else LocalPool(workers)


class LocalPool(Executor):
    def __init__(self, workers: int) -> None:
        self._idle: queue.SimpleQueue[Connection] = queue.SimpleQueue()
        self._processes = []
        self._is_broken = False
        for _ in range(workers):
            ours, theirs = multiprocessing.Pipe()
            process = multiprocessing.Process(target=_serve, args=(theirs, ours), daemon=True)
            process.start()
            theirs.close()
            self._processes.append(process)
            self._idle.put(ours)
        self._threads = ThreadPoolExecutor(workers)

    def _ask(self, *request: object) -> Any:
        pipe = self._idle.get()
        try:
            pipe.send(request)
            result, error = pipe.recv()
        except (EOFError, OSError):
            self._is_broken = True
            raise BrokenExecutor("a worker died") from None
        finally:
            self._idle.put(pipe)
        if error:
            raise error
        return result

    def submit(self, fn: Callable[..., _Result], /, *args: Any, **kwargs: Any) -> Future[_Result]:
        if self._is_broken:
            raise BrokenExecutor("a worker died")
        return self._threads.submit(self._ask, fn, args, kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Work that is under way fails as after a death."""
        for process in self._processes:
            process.kill()
            process.join()
        self._threads.shutdown(wait, cancel_futures=cancel_futures)
        while not self._idle.empty():
            self._idle.get().close()
