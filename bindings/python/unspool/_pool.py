"""Local worker processes that can be killed at any moment.

ProcessPoolExecutor's workers share one pipe, so it waits forever for the rest of a result whose
writer has died. Here each has its own, and a death is the end of that pipe.
"""

import contextlib
import multiprocessing
import queue
import signal
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from ._deadline import has_overdue_work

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
            pipe.send((*answer, has_overdue_work()))


def local_executor(workers: int) -> Executor:
    # A daemon, such as the worker of another pool, is not allowed to start processes.
    is_daemon = multiprocessing.current_process().daemon
    return ThreadPoolExecutor(workers) if is_daemon else LocalPool(workers)


class LocalPool(Executor):
    def __init__(self, workers: int) -> None:
        self._idle: queue.SimpleQueue[Connection] = queue.SimpleQueue()
        self._processes: dict[Connection, multiprocessing.Process] = {}
        self._changing = threading.Lock()
        self._is_broken = False
        for _ in range(workers):
            self._idle.put(self._start())
        self._threads = ThreadPoolExecutor(workers)

    def _start(self) -> Connection:
        ours, theirs = multiprocessing.Pipe()
        process = multiprocessing.Process(target=_serve, args=(theirs, ours), daemon=True)
        process.start()
        theirs.close()
        self._processes[ours] = process
        return ours

    def _stop(self, pipe: Connection) -> None:
        process = self._processes.pop(pipe)
        process.kill()
        process.join()

    def _replace(self, pipe: Connection) -> Connection:
        """Only the end of its process is sure to end a thread that is stuck."""
        with self._changing:
            if self._is_broken:
                return pipe
            fresh = self._start()
            self._stop(pipe)
            pipe.close()
            return fresh

    def _ask(self, *request: object) -> Any:
        pipe = self._idle.get()
        try:
            pipe.send(request)
            result, error, is_stuck = pipe.recv()
            if is_stuck:
                pipe = self._replace(pipe)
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
        with self._changing:
            self._is_broken = True
            for pipe in list(self._processes):
                self._stop(pipe)
        self._threads.shutdown(wait, cancel_futures=cancel_futures)
        while not self._idle.empty():
            self._idle.get().close()
