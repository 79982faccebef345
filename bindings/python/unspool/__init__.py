"""Exact stacks from minidumps, cores, live processes and captured memory."""

from . import batch
from ._engine import lib as _lib
from ._native import text as _text
from .cursor import Cursor
from .details import Annotation, Assertion, Crash, Details, OpenHandle
from .enums import (
    Cpu,
    FileKind,
    FindingKind,
    Format,
    Measure,
    Os,
    ProfileFormat,
    RuntimeResult,
    SamplerMethod,
    StopReason,
    Strategy,
    SymbolSource,
    Trust,
    Unit,
)
from .errors import (
    AccessError,
    ArgumentError,
    ChangedError,
    ClosedError,
    DamageWarning,
    DeadlineError,
    Error,
    FormatError,
    InputOutputError,
    LimitError,
    MismatchError,
    NoMemoryError,
    NotFoundError,
    UnsupportedError,
)
from .finder import Attempt, Finder
from .heap import heap_allocated, heap_freed
from .interpreted import InterpretedFrame, InterpretedStack, Interpreter
from .modules import (
    Check,
    Finding,
    Module,
    ModuleInfo,
    Rule,
    set_file_copy_limit,
    set_image_cache_limit,
)
from .pasted import PastedFrame, parse_frame
from .profile import (
    BrokenStacks,
    FunctionChange,
    FunctionCost,
    FunctionDetails,
    FunctionPart,
    Profile,
    ProfileSummary,
)
from .registers import Registers
from .sampler import SamplerStatus, record
from .samples import ReadSummary, Recorder, Sample, SampleFrame, Samples, locate
from .signature import signature
from .space import CacheStats, Space, StackCopy, backtrace, own_space
from .stack_table import StackTable
from .stacks import Frame, Stack, Stop
from .symbols import Symbol, Symbolizer, SymbolsInfo, demangle
from .target import Target, Thread, attach, open
from .trail import Trail

__version__ = _text(_lib.usp_version()) or ""

__all__ = [
    "AccessError",
    "Annotation",
    "ArgumentError",
    "Assertion",
    "Attempt",
    "BrokenStacks",
    "CacheStats",
    "Check",
    "ChangedError",
    "ClosedError",
    "Cpu",
    "Crash",
    "Cursor",
    "DamageWarning",
    "DeadlineError",
    "Details",
    "Error",
    "FileKind",
    "Finder",
    "Finding",
    "FindingKind",
    "Format",
    "FormatError",
    "Frame",
    "FunctionChange",
    "FunctionCost",
    "FunctionDetails",
    "FunctionPart",
    "heap_allocated",
    "heap_freed",
    "InputOutputError",
    "InterpretedFrame",
    "InterpretedStack",
    "Interpreter",
    "LimitError",
    "Measure",
    "MismatchError",
    "Module",
    "ModuleInfo",
    "NoMemoryError",
    "NotFoundError",
    "OpenHandle",
    "Os",
    "PastedFrame",
    "Profile",
    "ProfileFormat",
    "ProfileSummary",
    "ReadSummary",
    "Recorder",
    "Registers",
    "Rule",
    "RuntimeResult",
    "Sample",
    "SampleFrame",
    "SamplerMethod",
    "SamplerStatus",
    "Samples",
    "Space",
    "Stack",
    "StackCopy",
    "StackTable",
    "Stop",
    "StopReason",
    "Strategy",
    "Symbol",
    "SymbolSource",
    "Symbolizer",
    "SymbolsInfo",
    "Target",
    "Thread",
    "Trail",
    "Trust",
    "Unit",
    "UnsupportedError",
    "attach",
    "backtrace",
    "batch",
    "demangle",
    "locate",
    "open",
    "own_space",
    "parse_frame",
    "record",
    "set_file_copy_limit",
    "set_image_cache_limit",
    "signature",
]
