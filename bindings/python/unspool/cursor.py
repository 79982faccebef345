"""Walking a stack a frame at a time."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ._engine import ffi, lib
from ._native import Pointer, written
from .enums import StopReason, Trust
from .errors import ArgumentError
from .modules import Module
from .registers import Registers
from .stacks import Frame, Stack, Stop
from .symbols import Symbol, Symbolizer

if TYPE_CHECKING:
    from .space import Space

# A guess may have skipped a frame, which would then pass for a tail call.
_EXACT = (lib.USP_TRUST_CFI, lib.USP_TRUST_ANALYSIS)


def describe_stop(space: Pointer, stop: Pointer) -> Stop:
    detail = written(lib.usp_stop_describe, space, stop)
    return Stop(StopReason.from_number(stop.reason), detail, stop.pc, stop.address)


class Cursor:
    """A position in a stack, from `Thread.cursor` or `Space.cursor`.

    Iterating yields the current frame and then its callers. While a frame is being looked at,
    `registers` are that frame's.
    """

    def __init__(
        self,
        space: "Space",
        registers: Pointer,
        options: Pointer,
        symbolizer: Symbolizer | None,
        stack: object = None,
    ) -> None:
        self._space, self._symbolizer, self._needs = space, symbolizer, (options, stack)
        # A step works on a copy, so a state never changes and threads cannot tear one.
        self._state = ffi.new("usp_cursor *")
        self._ahead: tuple[Pointer, Pointer, bool] | None = None
        self._has_ended = False
        with space._handle:
            if lib.usp_cursor_init(self._state, space._pointer, registers, options):
                raise ArgumentError(f"a walk needs the pc and sp of {space.cpu}")

    def _next(self, state: Pointer) -> tuple[Pointer, bool]:
        """The state after a step, and whether the step found a caller."""
        ahead = self._ahead
        if ahead is None or ahead[0] is not state:
            following = ffi.new("usp_cursor *", state[0])
            with self._space._handle:
                has_caller = lib.usp_cursor_step(following) == lib.USP_STOP_NONE
            ahead = self._ahead = state, following, has_caller
        return ahead[1], ahead[2]

    def step(self) -> bool:
        """Moves to the caller. If there is none it stays, and `stop` says why."""
        self._state, has_caller = self._next(self._state)
        self._has_ended = not has_caller
        return has_caller

    def _locate(self, state: Pointer) -> tuple[Pointer, bool, Module | None]:
        frame = ffi.new("usp_frame *")
        with self._space._handle:
            lib.usp_cursor_frame(state, frame)
            after_call = bool(frame.flags & lib.USP_FRAME_AFTER_CALL)
            return frame, after_call, self._space._module_at(max(frame.pc - after_call, 0))

    @property
    def frame(self) -> Frame:
        state, symbolizer = self._state, self._symbolizer
        frame, after_call, module = self._locate(state)
        is_estimated = bool(frame.flags & lib.USP_FRAME_SP_ESTIMATED)
        facts = frame.pc, frame.sp, Trust.from_number(frame.trust), after_call, is_estimated
        if module is None:
            return Frame(*facts)
        place = module.name, frame.pc - module.base
        names = symbolizer.symbolize(module, frame.pc, after_call=after_call) if symbolizer else ()
        if not symbolizer or not names:
            return Frame(*facts, *place)
        tail_calls: tuple[Symbol, ...] = ()
        following, has_caller = self._next(state)
        caller, is_return, outer = self._locate(following)
        if has_caller and is_return and outer and caller.trust in _EXACT:
            tail_calls = symbolizer.tail_calls(
                module, frame.pc, outer, caller.pc, after_call=after_call
            )
        return Frame(*facts, *place, names[-1], names[:-1], tail_calls)

    @property
    def registers(self) -> Registers:
        """Those that could be recovered: all for the first frame, then the callee-saved ones."""
        registers = ffi.new("usp_registers *")
        with self._space._handle:
            lib.usp_cursor_registers(self._state, registers)
        return Registers._copy_of(registers)

    @property
    def stop(self) -> Stop | None:
        """Why the last step failed, if it did."""
        return self._stop() if self._has_ended else None

    def _stop(self) -> Stop:
        stop = ffi.new("usp_stop *")
        with self._space._handle:
            lib.usp_cursor_stop(self._state, stop)
            return describe_stop(self._space._pointer, stop)

    def __iter__(self) -> Iterator[Frame]:
        yield self.frame
        while self.step():
            yield self.frame

    def _walk(self, max_frames: int | None) -> Stack:
        if max_frames is not None and max_frames < 1:
            raise ArgumentError("max_frames must be at least 1")
        frames = tuple(itertools.islice(self, max_frames))
        if self._has_ended or not self.step():
            return Stack(frames, self._stop())
        last = frames[-1]
        stop = ffi.new("usp_stop *", [lib.USP_STOP_FRAME_LIMIT, last.after_call, last.pc])
        with self._space._handle:
            return Stack(frames, describe_stop(self._space._pointer, stop))

    def __repr__(self) -> str:
        return "<unspool.Cursor>" if self._space.closed else f"<unspool.Cursor at {self.frame}>"
