"""The frames that an interpreter keeps for itself, such as Python's."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ._engine import lib
from ._native import Closable, Handle, Pointer, Turns, call, create, printable, sized, text

if TYPE_CHECKING:
    from .registers import Registers
    from .space import Space


@dataclass(frozen=True, slots=True)
class InterpretedFrame:
    """`native_sp` is the `sp` of the native frame that runs it."""

    function: str
    qualified_name: str
    file: str
    line: int | None
    native_sp: int

    def __str__(self) -> str:
        return printable(f"{self.qualified_name} at {self.file}:{self.line or '?'}")


@dataclass(frozen=True, slots=True)
class InterpretedStack:
    """Frames, innermost first. `problem` says why they are missing."""

    frames: tuple[InterpretedFrame, ...]
    holds_gil: bool = False
    problem: str | None = None


def interpreted_from_c(stack: Pointer) -> InterpretedStack:
    def convert(frame: Pointer) -> InterpretedFrame:
        function, name, file = map(text, (frame.function, frame.qualified_name, frame.file))
        line = frame.line or None
        return InterpretedFrame(function or "", name or "", file or "", line, frame.native_sp)

    frames = tuple(convert(stack.frames[i]) for i in range(stack.frame_count))
    holds_gil = bool(stack.flags & lib.USP_INTERPRETED_HOLDS_LOCK)
    return InterpretedStack(frames, holds_gil, text(stack.problem))


class Interpreter(Closable):
    """The interpreter in a space of your own. NotFoundError if it has none.

    A target's threads have their frames already, in `Thread.interpreted`.
    """

    def __init__(self, space: "Space") -> None:
        self._turns = Turns()
        with space._handle.for_loading():
            made = create("usp_interpreter", lib.usp_interpreter_open, space._pointer)
            self._handle = Handle(made, lib.usp_interpreter_close, space._handle)
        self.name = text(lib.usp_interpreter_name(made))

    def read(self, thread_id: int, registers: "Registers") -> InterpretedStack:
        """The thread must not have run since its registers were taken."""
        options = sized("usp_walk_options", flags=lib.USP_WALK_MAY_BLOCK)
        stack = sized("usp_interpreted_stack")
        with self._turns.using(self._handle) as interpreter:
            call(
                lib.usp_interpreter_read, interpreter, thread_id, registers._struct, options, stack
            )
            return interpreted_from_c(stack)
