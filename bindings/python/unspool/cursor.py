"""Walking a stack a frame at a time."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ._engine import ffi, lib
from ._frames import LONGEST_RUN, read_run
from ._native import Pointer, written
from .enums import StopReason
from .errors import ArgumentError
from .registers import Registers
from .stacks import Frame, Stack, Stop
from .symbols import Symbolizer

if TYPE_CHECKING:
    from .space import Space


def describe_stop(space: Pointer, stop: Pointer) -> Stop:
    detail = written(lib.usp_stop_describe, space, stop)
    return Stop(StopReason.from_number(stop.reason), detail, stop.pc, stop.address)


class Cursor:
    """A position in a stack, from `Thread.cursor` or `Space.cursor`.

    Iterating yields the current frame and then its callers. While a frame is being looked at,
    `registers` are that frame's.
    """

    def __init__(
        self, space: "Space", state: Pointer, symbolizer: Symbolizer | None, stack: object = None
    ) -> None:
        self._space, self._symbolizer, self._stack = space, symbolizer, stack
        # A step works on a copy, so a state never changes and threads cannot tear one.
        self._state = state
        self._seen: tuple[Pointer, Frame, Pointer, bool] | None = None
        #: Why the last step failed, if it did.
        self.stop: Stop | None = None

    def _read(self, state: Pointer, count: int) -> tuple[list[Frame], bool]:
        space = self._space
        with space._handle.for_loading():
            run, places = read_run(state, space._pointer, space._handle, self._symbolizer, count)
        pcs, sps = ffi.unpack(run.pcs, len(places)), ffi.unpack(run.sps, len(places))
        frames = [Frame(pc, sp, *place) for pc, sp, place in zip(pcs, sps, places, strict=True)]
        return frames, bool(run.has_ended)

    def _look(self) -> tuple[Frame, Pointer, bool]:
        """The frame, the state after it, and whether it is the last: tail calls need all three."""
        state, seen = self._state, self._seen
        if seen is None or seen[0] is not state:
            following = ffi.new("usp_cursor *", state[0])
            frames, is_last = self._read(following, 1)
            seen = self._seen = state, frames[0], following, is_last
        return seen[1:]

    @property
    def frame(self) -> Frame:
        return self._look()[0]

    def step(self) -> bool:
        """Moves to the caller. If there is none it stays, and `stop` says why."""
        _, following, is_last = self._look()
        if is_last:
            self.stop = self._stop_of(following)
        else:
            self._state = following
        return not is_last

    @property
    def registers(self) -> Registers:
        """Those that could be recovered: all for the first frame, then the callee-saved ones."""
        registers = ffi.new("usp_registers *")
        with self._space._handle:
            lib.usp_cursor_registers(self._state, registers)
        return Registers._copy_of(registers)

    def _stop_of(self, state: Pointer) -> Stop:
        stop = ffi.new("usp_stop *")
        with self._space._handle:
            lib.usp_cursor_stop(state, stop)
            return describe_stop(self._space._pointer, stop)

    def __iter__(self) -> Iterator[Frame]:
        yield self.frame
        while self.step():
            yield self.frame

    def _walk(self, max_frames: int | None) -> Stack:
        if max_frames is not None and max_frames < 1:
            raise ArgumentError("max_frames must be at least 1")
        state = ffi.new("usp_cursor *", self._state[0])
        frames: list[Frame] = []
        while len(frames) != max_frames:
            run, has_ended = self._read(
                state, min(max_frames - len(frames), LONGEST_RUN) if max_frames else LONGEST_RUN
            )
            frames += run
            if has_ended:
                return Stack(tuple(frames), self._stop_of(state))
        last = frames[-1]
        stop = ffi.new("usp_stop *", [lib.USP_STOP_FRAME_LIMIT, last.after_call, last.pc])
        with self._space._handle:
            return Stack(tuple(frames), describe_stop(self._space._pointer, stop))

    def __repr__(self) -> str:
        try:
            return f"<unspool.Cursor at {self.frame}>"
        except ArgumentError:  # Its space or its symbolizer is closed.
            return "<unspool.Cursor>"
