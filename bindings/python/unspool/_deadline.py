"""A time limit on calls that cannot be interrupted."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

Item = TypeVar("Item")
Row = TypeVar("Row")


def map_while_timely(
    work: Callable[[Item], Row], items: list[Item], seconds: float | None
) -> list[Row]:
    """The rows before the first item that takes more than `seconds`.

    The work runs on a thread of its own, which is left to finish that item and then ends.
    """
    if seconds is None:
        return [work(item) for item in items]
    rows: list[Row] = []
    errors: list[BaseException] = []
    deadline, is_wanted = time.monotonic() + seconds, True

    def run() -> None:
        nonlocal deadline
        try:
            for item in items:
                if not is_wanted:
                    return
                row = work(item)
                deadline = time.monotonic() + seconds
                rows.append(row)
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=run, daemon=True)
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
        is_wanted = False
