"""A memory of recent walks, which makes the next one of the same thread cheaper."""

import contextlib

from ._engine import ffi, lib
from ._native import Closable, Handle, Pointer, Turns, create


class Trail(Closable):
    """For `Space.addresses`, which then verifies the frames that a stack shares with recent
    ones of its thread instead of looking them up. The result is the same.

    `size` bounds its bytes, and so how many frames it remembers; by default 16 KiB.
    """

    def __init__(self, size: int = 0) -> None:
        pointer = create("usp_trail", lib.usp_trail_create, size)
        self._handle, self._turns = Handle(pointer, lib.usp_trail_destroy), Turns()


def using_trail(trail: Trail | None) -> contextlib.AbstractContextManager[Pointer]:
    return contextlib.nullcontext(ffi.NULL) if trail is None else trail._turns.using(trail._handle)
