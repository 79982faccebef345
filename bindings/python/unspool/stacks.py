"""The results of a walk: plain values that outlive their dump, and can be pickled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import overload

from ._native import printable
from .enums import StopReason, Trust
from .symbols import Symbol


@dataclass(frozen=True, slots=True)
class Frame:
    """A physical frame. `pc` is the true return address, and `offset` its place in `module`.

    `inlined` and `tail_calls` are innermost first. With inlined calls, the frame's own `line` is
    the outermost call site.
    """

    pc: int
    sp: int
    trust: Trust
    after_call: bool
    sp_estimated: bool
    module: str | None = None
    offset: int | None = None
    symbol: Symbol | None = None
    inlined: tuple[Symbol, ...] = ()
    tail_calls: tuple[Symbol, ...] = ()

    @property
    def function(self) -> str | None:
        return self.symbol.function if self.symbol else None

    @property
    def nearest(self) -> bool:
        """Whether `function` is only a guess: the nearest symbol before, of unknown size."""
        return self.symbol.nearest if self.symbol else False

    @property
    def file(self) -> str | None:
        return self.symbol.file if self.symbol else None

    @property
    def line(self) -> int | None:
        return self.symbol.line if self.symbol else None

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        """Every function that this frame stands for, innermost first."""
        return (*self.inlined, self.symbol, *self.tail_calls) if self.symbol else ()

    def __str__(self) -> str:
        place = f"{self.pc:#x}" if self.module is None else f"{self.module}+{self.offset:#x}"
        return f"{printable(place)}{f' {self.symbol}' if self.symbol else ''} [{self.trust}]"

    def __repr__(self) -> str:
        return f"<unspool.Frame {self}>"


@dataclass(frozen=True, slots=True)
class Stop:
    """Why a walk ended. `detail` names the module, the address and what would help."""

    reason: StopReason
    detail: str
    pc: int = 0
    address: int = 0

    def __str__(self) -> str:
        is_complete = self.reason is StopReason.COMPLETE
        return str(self.reason) if is_complete else printable(f"{self.reason}: {self.detail}")


@dataclass(frozen=True, slots=True)
class Stack(Sequence[Frame]):
    """Frames, innermost first, and why there are no more."""

    frames: tuple[Frame, ...]
    stop: Stop

    @property
    def complete(self) -> bool:
        return self.stop.reason is StopReason.COMPLETE

    @overload
    def __getitem__(self, index: int) -> Frame: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Frame, ...]: ...
    def __getitem__(self, index: int | slice) -> Frame | tuple[Frame, ...]:
        return self.frames[index]

    def __iter__(self) -> Iterator[Frame]:
        return iter(self.frames)

    def __len__(self) -> int:
        return len(self.frames)

    def __str__(self) -> str:
        lines = []
        for number, frame in enumerate(self.frames):
            lines += [f"     {symbol}" for symbol in frame.inlined]
            lines += [f"{number:3}  {frame}", *(f"     {symbol}" for symbol in frame.tail_calls)]
        return "\n".join([*lines, f"     {self.stop}"])

    def __repr__(self) -> str:
        return f"<unspool.Stack of {len(self)} frames, {self.stop.reason}>"
