"""Profiles: samples added up by stack, named, and written in the formats of other tools."""

import contextlib
import io
import os
from collections.abc import Iterator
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


@dataclass(frozen=True, slots=True)
class FunctionPart:
    """What passes through a caller or a callee; or through a line, whose `name` is its file."""

    name: str
    line: int
    self_count: int
    self_weight: int
    total_count: int
    total_weight: int


@dataclass(frozen=True, slots=True)
class FunctionDetails:
    """Each list is by falling total. `lines` needs a profile with `lines`."""

    matches: list[FunctionPart]
    callers: list[FunctionPart]
    callees: list[FunctionPart]
    lines: list[FunctionPart]


@dataclass(frozen=True, slots=True)
class FunctionChange:
    """Weights, or counts if neither profile has weights."""

    name: str
    self_before: int
    self_after: int
    total_before: int
    total_after: int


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
    `short_names` drops template arguments and parameters, and `timeline` keeps what the format
    "firefox" needs. Only stacks through `function`, and none through `without`, are counted.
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
        short_names: bool = False,
        timeline: bool = False,
        function: str | None = None,
        without: str | None = None,
    ) -> None:
        self.finder, self.unit = as_finder(search), Unit(unit)
        names = Symbolizer(self.finder)._handle if symbols else Handle(ffi.NULL, None)
        flags = (
            lines * lib.USP_PROFILE_LINES
            | (not inline) * lib.USP_PROFILE_NO_INLINE
            | (not threads) * lib.USP_PROFILE_NO_THREADS
            | interpreter * lib.USP_PROFILE_INTERPRETER
            | short_names * lib.USP_PROFILE_SHORT_NAMES
            | timeline * lib.USP_PROFILE_TIMELINE
        )
        patterns = c_string(function), c_string(without)
        with names as symbolizer:
            options = sized("usp_profile_options", flags=flags, symbolizer=symbolizer)
            options.only_function, options.without_function = patterns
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
        baseline: "Profile | None" = None,
    ) -> None:
        """A flame graph with a `baseline` is coloured by the change from that."""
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
        with self._using_with(baseline) as (profile, options.baseline):
            call(lib.usp_profile_write, profile, options)

    @contextlib.contextmanager
    def _using_with(self, other: "Profile | None") -> Iterator[tuple[Pointer, Pointer]]:
        """Takes the turns of two profiles, always in one order."""
        with contextlib.ExitStack() as stack:
            pointers = {
                each: stack.enter_context(each._turns.using(each._handle))
                for each in sorted({self, other or self}, key=id)
            }
            yield pointers[self], pointers[other] if other else ffi.NULL

    def inspect(self, function: str) -> FunctionDetails:
        """The callers, callees and lines of the functions that match. * stands for any text."""
        found = sized("usp_profile_details")
        with self._turns.using(self._handle) as profile:
            call(lib.usp_profile_inspect, profile, c_string(function), found)
            return FunctionDetails(
                _parts(found.matches, found.match_count),
                _parts(found.callers, found.caller_count),
                _parts(found.callees, found.callee_count),
                _parts(found.lines, found.line_count),
            )

    def compare(self, baseline: "Profile") -> list[FunctionChange]:
        """Functions come by how much their own weight has changed, either way."""
        rows, count = ffi.new("usp_profile_change **"), ffi.new("size_t *")
        with self._using_with(baseline) as profiles:
            call(lib.usp_profile_compare, *profiles, rows, count)
            return [_change(rows[0][i]) for i in range(count[0])]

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


def _parts(rows: Pointer, count: int) -> list[FunctionPart]:
    def part(row: Pointer) -> FunctionPart:
        amounts = row.self_count, row.self_weight, row.total_count, row.total_weight
        return FunctionPart(text(row.name) or "", row.line, *amounts)

    return [part(rows[i]) for i in range(count)]


def _change(row: Pointer) -> FunctionChange:
    weights = row.self_before, row.self_after, row.total_before, row.total_after
    return FunctionChange(text(row.name) or "", *weights)


def _broken(row: Pointer) -> BrokenStacks:
    reason = StopReason.from_number(row.reason)
    return BrokenStacks(row.count, reason, text(row.module), text(row.remedy))
