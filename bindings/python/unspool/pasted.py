"""Addresses in text, as people paste it from logs, debuggers and crash reporters."""

from dataclasses import dataclass

from ._engine import lib
from ._native import c_string, sized, text


@dataclass(frozen=True, slots=True)
class PastedFrame:
    """`offset` is from `symbol` if there is one. Otherwise it is from the module's base, or with
    `linked`, an address as the module's file has them."""

    address: int | None
    offset: int | None
    module: str | None
    symbol: str | None
    code_id: str | None
    linked: bool
    after_call: bool


def parse_frame(line: str) -> PastedFrame | None:
    """The frame in a line from backtrace_symbols, a sanitizer, Android, WinDbg or Apple."""
    found = sized("usp_pasted_frame")
    lib.usp_parse_pasted(c_string(line.lstrip("\ufeff").rstrip("\r\n")), found)
    if not found.flags:
        return None
    return PastedFrame(
        found.address if found.flags & lib.USP_PASTED_ADDRESS else None,
        found.offset if found.flags & lib.USP_PASTED_OFFSET else None,
        text(found.module),
        text(found.symbol),
        text(found.id),
        bool(found.flags & lib.USP_PASTED_LINKED),
        bool(found.flags & lib.USP_PASTED_AFTER_CALL),
    )
