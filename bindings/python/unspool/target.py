"""Targets: the threads and modules of a process at one moment, from a dump or a live process."""

import contextlib
import mmap
import os
from collections.abc import Iterator
from typing import IO

from ._engine import ffi, lib
from ._listed import listed_stack
from ._native import (
    Bytes,
    Closable,
    Handle,
    PathLike,
    Pointer,
    c_string,
    call,
    closing_aside,
    create,
    sized,
    text,
    warn_of_damage,
)
from .cursor import Cursor
from .details import Details, crash_of, details_of
from .enums import Cpu, Os, StopReason, Strategy
from .errors import ArgumentError, ClosedError, NotFoundError
from .finder import Finder, Folders, as_finder
from .interpreted import InterpretedStack, interpreted_from_c
from .modules import Module, ModuleInfo
from .registers import Registers
from .space import Space
from .stacks import Frame, Stack, Stop
from .symbols import Symbolizer, SymbolsInfo, TrimWhenCollected


def warnings_of(target: Pointer, info: Pointer) -> list[str]:
    return [text(lib.usp_target_warning(target, i)) or "" for i in range(info.warning_count)]


def start_thread(
    target: Pointer, index: int, state: Pointer, registers: Pointer, options: Pointer
) -> None:
    """Puts the usp_cursor `state` on the thread's innermost frame."""
    has_registers = lib.usp_target_thread_start(target, index, registers, options) == lib.USP_OK
    space = lib.usp_target_space(target)
    if has_registers and lib.usp_cursor_init(state, space, registers, options) == lib.USP_OK:
        return
    call(lib.usp_target_check, target)
    info = sized("usp_thread_info")
    lib.usp_target_thread(target, index, info)
    problem = text(info.problem) or "they lack a pc or sp"
    raise NotFoundError(f"The thread has no registers: {problem}.")


class Thread:
    """A thread of a target. Its stack is walked when first asked for, and then kept."""

    def __init__(
        self, space: Space, symbolizer: Symbolizer | None, index: int, crashed: bool
    ) -> None:
        self._space, self._symbolizer = space, symbolizer
        self._stack: Stack | None = None
        info, self._details = sized("usp_thread_info"), sized("usp_thread_details")
        with space._handle as target:
            lib.usp_target_thread(target, index, info)
            lib.usp_target_thread_details(target, index, self._details)
            self.name = text(info.name)
        self.id: int = info.id
        self.index = index
        self.crashed = crashed

    def cursor(self, *, without: Strategy = Strategy.NONE) -> Cursor:
        """A cursor on the innermost frame. NotFoundError if the thread has no registers."""
        state, registers = ffi.new("usp_cursor *"), ffi.new("usp_registers *")
        options = sized("usp_walk_options", flags=without.value)
        with self._space._handle.for_loading() as target:
            start_thread(target, self.index, state, registers, options)
        return Cursor(self._space, state, self._symbolizer)

    def walk(self, *, without: Strategy = Strategy.NONE, max_frames: int | None = None) -> Stack:
        if self._details.stop:
            return self._listed(max_frames)
        try:
            cursor = self.cursor(without=without)
        except NotFoundError as error:
            return Stack((), Stop(StopReason.MEMORY_UNREADABLE, str(error)))
        stack = cursor._walk(max_frames)
        with self._space._handle as target:
            call(lib.usp_target_check, target)
        return stack

    def _listed(self, max_frames: int | None) -> Stack:
        names = self._symbolizer
        with self._space._handle.for_loading():
            if names is None:
                return listed_stack(self._details, ffi.NULL, max_frames)
            with names._handle.for_loading() as symbolizer:
                names._begin(self._space._handle)
                try:
                    return listed_stack(self._details, symbolizer, max_frames)
                finally:
                    names._end(symbolizer)

    @property
    def interpreted(self) -> InterpretedStack:
        """Its frames in Python, which are of the same moment as the native ones."""
        stack = sized("usp_interpreted_stack")
        with self._space._handle as target:
            lib.usp_target_interpreted(target, self.index, stack)
            return interpreted_from_c(stack)

    @property
    def is_goroutine(self) -> bool:
        return bool(self._details.flags & lib.USP_THREAD_IS_GOROUTINE)

    @property
    def flags_register(self) -> int | None:
        """eflags, rflags or cpsr, in the innermost frame."""
        is_known = self._details.flags & lib.USP_THREAD_HAS_FLAGS_REGISTER
        return self._details.flags_register if is_known else None

    @property
    def last_error(self) -> int | None:
        """What GetLastError would have returned."""
        is_known = self._details.flags & lib.USP_THREAD_HAS_LAST_ERROR
        return self._details.last_error if is_known else None

    @property
    def stack(self) -> Stack:
        if self._stack is None:
            self._stack = self.walk()
        return self._stack

    @property
    def frames(self) -> tuple[Frame, ...]:
        return self.stack.frames

    @property
    def stop(self) -> Stop:
        return self.stack.stop

    @property
    def registers(self) -> Registers:
        """Those of the innermost frame; for the crashed thread, the exception's."""
        return self.cursor().registers

    def __iter__(self) -> Iterator[Frame]:
        return iter(self.frames)

    def __repr__(self) -> str:
        name = f" {self.name!r}" if self.name else ""
        return f"<unspool.Thread {self.id}{name}{', crashed' * self.crashed}>"


class Target(Closable):
    """A dump or a snapshot of a live process, from `open` or `attach`. Iterates its threads."""

    def __init__(self, source: str, handle: Handle, finder: Finder, symbols: bool | Symbolizer):
        self.source, self._handle = source, handle
        self._owns_symbolizer = not isinstance(symbols, Symbolizer)
        if isinstance(symbols, Symbolizer):
            self.symbolizer: Symbolizer | None = symbols
        else:
            self.symbolizer = Symbolizer(finder) if symbols else None
        self._info = info = sized("usp_target_info")
        self._threads: dict[int, Thread] = {}
        with handle as target:
            lib.usp_target_describe(target, info)
            self.space = Space.__new__(Space)._adopt(lib.usp_target_space(target), handle)
            self.warnings = warnings_of(target, info)
            self.crash = crash_of(target, info)
        if isinstance(symbols, Symbolizer):
            self.space._companion = TrimWhenCollected(symbols)
        self.os = Os.from_number(info.os)
        self.cpu = Cpu.from_number(info.cpu)
        self.pid: int | None = info.pid or None
        self.pause_ns: int = info.pause_ns

    def _thread(self, index: int) -> Thread:
        if index not in self._threads:
            crashed = index == self._info.crashed_thread
            self._threads[index] = Thread(self.space, self.symbolizer, index, crashed)
        return self._threads[index]

    @property
    def threads(self) -> list[Thread]:
        return [self._thread(index) for index in range(self._info.thread_count)]

    @property
    def crashed_thread(self) -> Thread | None:
        return self._thread(self._info.crashed_thread) if self._info.crashed_thread >= 0 else None

    @property
    def modules(self) -> list[Module]:
        """In the dump's order."""
        with self._handle as target:
            pointers = (lib.usp_target_module(target, i) for i in range(self._info.module_count))
            modules = (self.space._wrap(lib.usp_module_retain(pointer)) for pointer in pointers)
            return [module for module in modules if module]

    @property
    def unloaded_modules(self) -> list[ModuleInfo]:
        modules: list[ModuleInfo] = []
        info = sized("usp_module_info")
        with self._handle as target:
            while lib.usp_target_unloaded_module(target, len(modules), info) == lib.USP_OK:
                modules.append(ModuleInfo._from_c(info))
        return modules

    @property
    def details(self) -> Details:
        """The system, the times, the assertion, annotations and the like."""
        with self._handle as target:
            return details_of(target, self._info.module_count)

    def explain(self, module: Module | str) -> SymbolsInfo:
        """Which symbols a module has, and why it has no better."""
        if self.symbolizer is None:
            raise ArgumentError(f"{self.source} was opened without symbols")
        for candidate in self.modules:
            if module in (candidate, candidate.name):
                return self.symbolizer.describe(candidate)
        raise NotFoundError(f"{self.source} has no module {module!r}")

    def close(self) -> None:
        self.space.close()
        self.space._companion = None
        if self.symbolizer and self._owns_symbolizer:
            self.symbolizer.close()
        elif self.symbolizer:
            with closing_aside(), contextlib.suppress(ClosedError):
                self.symbolizer.trim()

    def __iter__(self) -> Iterator[Thread]:
        return iter(self.threads)

    def _details(self) -> str:
        count, crash = self._info.thread_count, f", {self.crash}" if self.crash else ""
        return f" {self.source!r}: {self.os} {self.cpu}, {count} thread{'s' * (count != 1)}{crash}"


def _open(
    source: str,
    function: Pointer,
    arguments: tuple[object, ...],
    search: Folders | Finder | None,
    symbols: bool | Symbolizer,
    **settings: object,
) -> Target:
    if search is None:
        search = symbols.finder if isinstance(symbols, Symbolizer) else ()
    finder = as_finder(search)
    with finder._handle:
        options = sized("usp_target_options", **settings, **finder._fields)
        target = create("usp_target", function, *arguments, options)
        handle = Handle(target, lib.usp_target_close, finder._handle, arguments)
    opened = Target(source, handle, finder, symbols)
    warn_of_damage(source, opened.warnings, stacklevel=3)
    return opened


def open(
    dump: PathLike | Bytes | mmap.mmap | IO[bytes],
    search: Folders | Finder | None = None,
    *,
    symbols: bool | Symbolizer = True,
    executable: PathLike | None = None,
    goroutines: bool = False,
) -> Target:
    """Opens a minidump, an ELF core, a microdump or an Apple crash report, plain or compressed: a
    path, its content, or a binary file to read.

    `search` has the folders of binaries and symbols, or is a Finder. `symbols` is False for
    physical frames only, or a Symbolizer to share among dumps, whose finder is then the default.
    `executable` is the program's file, if that is not where the dump says. Each part of the dump
    that is cut or damaged gives a DamageWarning. With `goroutines`, those that are on no thread
    follow the threads.
    """
    settings = {"executable": c_string(executable), "flags": goroutines * lib.USP_TARGET_GOROUTINES}
    if isinstance(dump, str | os.PathLike):
        name, path = os.fsdecode(dump), c_string(dump)
        return _open(name, lib.usp_target_open_dump, (path,), search, symbols, **settings)
    if not isinstance(dump, Bytes | mmap.mmap) and not hasattr(dump, "read"):
        raise TypeError(f"a dump is a path, bytes or a binary file, not {type(dump).__name__}")
    name = str(getattr(dump, "name", "(bytes)"))
    content = ffi.from_buffer(dump if isinstance(dump, Bytes | mmap.mmap) else dump.read())
    arguments = c_string(name), content, len(content)
    return _open(name, lib.usp_target_open_dump_bytes, arguments, search, symbols, **settings)


def attach(
    pid: int,
    search: Folders | Finder | None = None,
    *,
    symbols: bool | Symbolizer = True,
    timeout: float = 1.0,
    goroutines: bool = False,
) -> Target:
    """A snapshot of another process, which is running again when this returns.

    A thread that does not stop within `timeout` seconds is listed without registers.
    """
    if not 0 < pid < 2**31:
        raise ArgumentError(f"not a process id: {pid}")
    timeout_ms, flags = max(1, round(timeout * 1000)), goroutines * lib.USP_TARGET_GOROUTINES
    return _open(
        str(pid),
        lib.usp_target_open_process,
        (pid,),
        search,
        symbols,
        timeout_ms=timeout_ms,
        flags=flags,
    )
