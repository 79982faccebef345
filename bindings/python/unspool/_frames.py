"""Reads the runs of frames that frames.c writes."""

import functools
from typing import NamedTuple

from ._engine import ffi, lib
from ._native import Handle, Pointer
from .enums import Trust
from .errors import NoMemoryError
from .symbols import Symbol, Symbolizer, make_symbol

LONGEST_RUN = len(ffi.new("frame_run *").pcs)


class Place(NamedTuple):
    """The fields of a Frame after its pc and sp, which are alike in every dump of a build."""

    trust: Trust
    after_call: bool
    sp_estimated: bool
    module: str | None = None
    offset: int | None = None
    symbol: Symbol | None = None
    inlined: tuple[Symbol, ...] = ()
    tail_calls: tuple[Symbol, ...] = ()


def _string(field: bytes) -> str | None:
    return field[1:].decode(errors="replace") or None


@functools.lru_cache(maxsize=4096)
def parse_place(text: bytes) -> Place:
    head, *fields = text.split(b"\0")
    trust, flags, *offset = map(int, head.split())
    after_call, sp_estimated = flags & lib.USP_FRAME_AFTER_CALL, flags & lib.USP_FRAME_SP_ESTIMATED
    facts = Trust.from_number(trust), bool(after_call), bool(sp_estimated)
    if not fields:
        return Place(*facts)
    symbols = []
    for at in range(1, len(fields), 4):
        function, raw_name, file = map(_string, fields[at + 1 : at + 4])
        symbols.append(make_symbol(function, raw_name, file, *map(int, fields[at].split())))
    own = [symbol for symbol in symbols if not symbol.tail_call]
    names = own[-1] if own else None, tuple(own[:-1]), tuple(symbols[len(own) :])
    return Place(*facts, _string(fields[0]) or "", offset[0], *names)


def split_run(run: Pointer) -> list[bytes]:
    """Each frame's text."""
    if run.has_failed:
        raise NoMemoryError("out of memory")
    text: bytes = ffi.unpack(run.text, run.size - 2)
    return text.split(b"\0\0")


def read_run(
    cursor: Pointer, space: Pointer, owner: Handle, symbolizer: Symbolizer | None, count: int
) -> tuple[Pointer, list[Place]]:
    """Moves the cursor past up to `count` frames. The caller must be using the space's `owner`."""
    run = ffi.new("frame_run *")
    try:
        if symbolizer is None:
            lib.frame_run_fill(run, cursor, space, ffi.NULL, count)
        else:
            with symbolizer._handle.for_loading() as names:
                symbolizer._begin(owner)
                try:
                    lib.frame_run_fill(run, cursor, space, names, count)
                finally:
                    symbolizer._end(names)
        return run, list(map(parse_place, split_run(run)))
    finally:
        lib.frame_run_free(run)
