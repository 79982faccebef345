"""Showing the blocks of an allocator of one's own to `unspool record --heap`."""

from ._engine import ffi, lib
from ._native import c_string


def heap_allocated(heap: str, address: int, size: int) -> None:
    """Reports a block of the heap of this name. Does nothing unless the process is recorded."""
    lib.usp_heap_allocated(c_string(heap), ffi.cast("void *", address), size)


def heap_freed(heap: str, address: int) -> None:
    lib.usp_heap_freed(c_string(heap), ffi.cast("void *", address))
