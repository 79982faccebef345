"""Profiles: samples added up by stack, named, and written in the formats of other tools."""

import io
import os
from dataclasses import dataclass
from typing import IO

from ._engine import ffi, lib
from ._native import (
    Handle,
    PathLike,
    Pointer,
    c_string,
    call,
    callback,
    create,
    sized,
    text,
    warn_of_damage,
)
from .enums import Measure, ProfileFormat, StopReason, Unit
from .errors import InputOutputError
from .finder import Finder, Folders, as_finder
from .samples import ReadSummary, Sink, read_into
from .symbols import Symbolizer


@dataclass(frozen=True, slots=True)
class FunctionCost:
    """The totals include callees. A recursive function counts once a sample."""

    name: str
    module: str | None
    self_count: int
    self_weight: int
    total_count: int
    total_weight: int


@dataclass(frozen=True, slots=True)
class BrokenStacks:
    """The samples whose walks ended for one reason in one module."""

    count: int
    reason: StopReason
    module: str | None
    remedy: str | None


@dataclass(frozen=True, slots=True)
class ProfileSummary:
    """Of `count` samples, `complete` reached the outermost frame and the rest are in `stops`."""

    count: int
    weight: int
    complete: int
    functions: list[FunctionCost]
    stops: list[BrokenStacks]


@callback("write", on_failure=lib.USP_ERROR_IO)
def _write(file: IO[bytes], content: Pointer, size: int) -> int:
    rest = bytes(ffi.buffer(content, size))
    while rest:
        # An unbuffered file may take a part. A home-made one may not say, and has taken all.
        count: int | None = file.write(rest)
        if count == 0 or (count is None and isinstance(file, io.RawIOBase)):
            raise InputOutputError("the file takes no more bytes")
        rest = b"" if count is None else rest[count:]
    return 0


class Profile(Sink):
    """Its memory grows with the number of distinct stacks only.

    `lines` tells a function's lines apart, `inline` shows inlined calls, and `threads` puts each
    stack under its thread's name. `unit` is what weights measure; `read` and `record` set it.
    """

    def __init__(
        self,
        search: Folders | Finder = (),
        *,
        symbols: bool = True,
        lines: bool = False,
        inline: bool = True,
        threads: bool = True,
        interpreter: bool = False,
        unit: Unit | str = Unit.EVENTS,
    ) -> None:
        self.finder, self.unit = as_finder(search), Unit(unit)
        names = Symbolizer(self.finder)._handle if symbols else Handle(ffi.NULL, None)
        flags = (
            lines * lib.USP_PROFILE_LINES
            | (not inline) * lib.USP_PROFILE_NO_INLINE
            | (not threads) * lib.USP_PROFILE_NO_THREADS
            | interpreter * lib.USP_PROFILE_INTERPRETER
        )
        with names as symbolizer:
            options = sized("usp_profile_options", flags=flags, symbolizer=symbolizer)
            profile = create("usp_profile", lib.usp_profile_create, options)
            super().__init__(Handle(profile, lib.usp_profile_destroy, names), lib.usp_profile_add)

    def read(
        self, path: PathLike, *, event: int = 0, measure: Measure | str = Measure.DEFAULT
    ) -> ReadSummary:
        """Adds all of a file, much faster than adding its `Samples`."""
        with self._taking(self.finder) as take:
            summary = read_into(take, path, self.finder, event, Measure(measure))
        self.unit = summary.unit
        warn_of_damage(path, summary.warnings, stacklevel=2)
        return summary

    def write(
        self,
        file: PathLike | IO[bytes],
        format: ProfileFormat | str = ProfileFormat.FOLDED,
        *,
        title: str | None = None,
    ) -> None:
        heading, context = c_string(title), ffi.new_handle(file)
        options = sized(
            "usp_write_options",
            format=ProfileFormat(format).number,
            unit=self.unit.number,
            title=heading,
        )
        if isinstance(file, str | os.PathLike):
            options.path = context = c_string(file)
        else:
            options.write, options.context = lib.python_write, context
        with self._turns.using(self._handle) as profile:
            call(lib.usp_profile_write, profile, options)

    def summary(self) -> ProfileSummary:
        """Functions come by falling `self_count`, and stops by falling `count`."""
        sums = sized("usp_profile_summary")
        with self._turns.using(self._handle) as profile:
            call(lib.usp_profile_summarize, profile, sums)
            functions = [_cost(sums.functions[i]) for i in range(sums.function_count)]
            stops = [_broken(sums.stops[i]) for i in range(sums.stop_count)]
        return ProfileSummary(sums.count, sums.weight, sums.complete, functions, stops)


def _cost(row: Pointer) -> FunctionCost:
    amounts = row.self_count, row.self_weight, row.total_count, row.total_weight
    return FunctionCost(text(row.name) or "", text(row.module), *amounts)


def _broken(row: Pointer) -> BrokenStacks:
    reason = StopReason.from_number(row.reason)
    return BrokenStacks(row.count, reason, text(row.module), text(row.remedy))
