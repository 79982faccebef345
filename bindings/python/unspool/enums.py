"""The engine's enums. Members equal the strings that the command prints, and are accepted so."""

import enum
import functools
from typing import TypeVar

from ._engine import lib

_Self = TypeVar("_Self", bound="_Named")


class _Named(str, enum.Enum):
    """Member X of a class stands for the constant that `_PREFIXES` and X spell in the headers."""

    def __str__(self) -> str:
        return str(self.value)

    def __repr__(self) -> str:
        return f"{type(self).__name__}.{self.name}"

    @property
    def number(self) -> int:
        """The value in C."""
        return int(getattr(lib, _PREFIXES[type(self)] + self.name))

    @classmethod
    def from_number(cls: type[_Self], number: int) -> _Self:
        return _by_number(cls)[number]  # type: ignore[return-value]


@functools.cache
def _by_number(kind: type[_Named]) -> dict[int, _Named]:
    return {member.number: member for member in kind}


class Cpu(_Named):
    UNKNOWN = "unknown"
    X86 = "x86"
    X86_64 = "x86_64"
    ARM64 = "arm64"
    ARM = "arm"
    RISCV64 = "riscv64"


class Os(_Named):
    UNKNOWN = "unknown"
    LINUX = "linux"
    ANDROID = "android"
    WINDOWS = "windows"
    MACOS = "macos"
    IOS = "ios"


class Format(_Named):
    UNKNOWN = "unknown"
    ELF = "elf"
    PE = "pe"
    MACHO = "macho"
    RUNTIME = "runtime"


class Trust(_Named):
    """How a frame was recovered from its callee, in order: the surest is the least."""

    CONTEXT = "context"
    RUNTIME = "runtime"
    CFI = "cfi"
    ANALYSIS = "analysis"
    FRAME_POINTER = "frame-pointer"
    SCAN = "scan"

    def _distance(self, other: str) -> int:
        order = list(Trust)
        return order.index(self) - order.index(Trust(other))

    def __lt__(self, other: str) -> bool:
        return self._distance(other) < 0

    def __le__(self, other: str) -> bool:
        return self._distance(other) <= 0

    def __gt__(self, other: str) -> bool:
        return self._distance(other) > 0

    def __ge__(self, other: str) -> bool:
        return self._distance(other) >= 0


class StopReason(_Named):
    """Why a walk ended."""

    NONE = "none"
    COMPLETE = "complete"
    FRAME_LIMIT = "frame-limit"
    MEMORY_UNREADABLE = "memory-unreadable"
    STACK_COPY_ENDED = "stack-copy-ended"
    NO_MODULE = "no-module"
    NO_UNWIND_INFO = "no-unwind-info"
    BAD_UNWIND_INFO = "bad-unwind-info"
    NO_PROGRESS = "no-progress"
    BAD_ARGUMENT = "bad-argument"
    GUESSED = "guessed"


class FileKind(_Named):
    IMAGE = "image"
    DEBUG = "debug"
    BREAKPAD = "breakpad"


class SymbolSource(_Named):
    NONE = "none"
    EXPORTS = "exports"
    TABLE = "table"
    BREAKPAD = "breakpad"
    DWARF = "dwarf"
    PDB = "pdb"
    RUNTIME = "runtime"
    GO = "go"


class FindingKind(_Named):
    NO_TABLE = "no-table"
    NO_RULE = "no-rule"
    DISAGREEMENT = "disagreement"
    DAMAGED = "damaged"


class RuntimeResult(_Named):
    """What a callback for generated code did."""

    STEPPED = "stepped"
    DECLINED = "declined"
    OUTERMOST = "outermost"


class Unit(_Named):
    """What a sample's weight measures."""

    EVENTS = "events"
    CPU_NS = "cpu-ns"
    WALL_NS = "wall-ns"
    BYTES = "bytes"
    ALLOCATIONS = "allocations"


class Measure(_Named):
    """What to make samples of, in a heap recording or a trace. HEAP is what was never freed."""

    DEFAULT = "default"
    CPU = "cpu"
    HEAP = "heap"
    ALLOCATIONS = "allocations"
    COUNT = "count"
    PEAK = "peak"


class ProfileFormat(_Named):
    FOLDED = "folded"
    PPROF = "pprof"
    SPEEDSCOPE = "speedscope"
    FLAME_GRAPH = "flame-graph"
    FIREFOX = "firefox"


class SamplerMethod(_Named):
    AUTO = "auto"
    PERF = "perf"
    SUSPEND = "suspend"
    HEAP = "heap"


_PREFIXES: dict[type[_Named], str] = {
    Cpu: "USP_CPU_",
    Os: "USP_OS_",
    Format: "USP_FORMAT_",
    Trust: "USP_TRUST_",
    StopReason: "USP_STOP_",
    FileKind: "USP_FILE_",
    SymbolSource: "USP_SYMBOLS_",
    FindingKind: "USP_FINDING_",
    RuntimeResult: "USP_RUNTIME_",
    Unit: "USP_UNIT_",
    Measure: "USP_MEASURE_",
    ProfileFormat: "USP_PROFILE_",
    SamplerMethod: "USP_SAMPLER_",
}


class Strategy(enum.Flag):
    """Ways to recover a frame, for a walk to do `without`."""

    NONE = 0
    SCAN = lib.USP_WALK_NO_SCAN
    FRAME_POINTERS = lib.USP_WALK_NO_FRAME_POINTERS
    ANALYSIS = lib.USP_WALK_NO_ANALYSIS
    TABLES = lib.USP_WALK_NO_TABLES
    CACHE = lib.USP_WALK_NO_CACHE
