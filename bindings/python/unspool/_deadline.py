"""A time limit on calls that cannot be interrupted."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from .errors import DeadlineError

Item = TypeVar("Item")
Row = TypeVar("Row")


class _Runner(threading.Thread):
    is_wanted = True


def check_deadline() -> None:
    """Ends the work of this thread if nobody waits for it any longer."""
    thread = threading.current_thread()
    if isinstance(thread, _Runner) and not thread.is_wanted:
        raise DeadlineError("its time is up")


def has_overdue_work() -> bool:
    return any(isinstance(each, _Runner) and not each.is_wanted for each in threading.enumerate())


def map_while_timely(
    work: Callable[[Item], Row], items: list[Item], seconds: float | None
) -> list[Row]:
    """The rows before the first item that takes more than `seconds`.

    The work runs on a thread of its own, which then ends at its next `check_deadline`.
    """
    if seconds is None:
        return [work(item) for item in items]
    rows: list[Row] = []
    errors: list[BaseException] = []
    deadline = time.monotonic() + seconds

    def run() -> None:
        nonlocal deadline
        try:
            for item in items:
                check_deadline()
                row = work(item)
                deadline = time.monotonic() + seconds
                rows.append(row)
        except BaseException as error:
            errors.append(error)

    thread = _Runner(target=run, daemon=True)
    thread.start()
    try:
        while True:
            count, left = len(rows), deadline - time.monotonic()
            if left <= 0:
                return rows[:count]
            thread.join(min(left, threading.TIMEOUT_MAX))
            if errors:
                raise errors[0]
            if not thread.is_alive():
                return rows
    finally:
        thread.is_wanted = False
