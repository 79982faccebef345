"""Address spaces of one's own making: captured stacks, other readers, and generated code."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from ._engine import ffi, lib
from ._native import (
    Bytes,
    Closable,
    Handle,
    PathLike,
    Pointer,
    c_string,
    call,
    callback,
    callbacks,
    closing_aside,
    create,
    reraise,
    sized,
)
from .cursor import Cursor, describe_stop
from .enums import Cpu, Os, RuntimeResult, Strategy
from .errors import ArgumentError, Error
from .finder import Finder, Folders, as_finder
from .modules import Module, ModuleInfo
from .registers import Registers
from .stacks import Stack, Stop
from .symbols import Symbolizer
from .trail import Trail, using_trail

#: Given an address and a size, returns as many of the leading bytes as can be read.
Reader: TypeAlias = Callable[[int, int], Bytes | None]
#: Turns the registers of a frame of generated code into its caller's, in place.
RuntimeStep: TypeAlias = Callable[[Registers], RuntimeResult]


@dataclass(frozen=True, slots=True)
class StackCopy:
    """A captured stack. `whole` says that it reaches the stack's base, so its end is no cut."""

    address: int
    content: Bytes
    whole: bool = False

    def __repr__(self) -> str:
        return f"<unspool.StackCopy of {len(self.content)} bytes at {self.address:#x}>"


@dataclass(frozen=True, slots=True)
class CacheStats:
    rules: int
    bytes: int
    misses_vacant: int
    misses_evicting: int
    misses_full: int
    misses_unfit: int


@dataclass(frozen=True, slots=True)
class _Memory:
    read: Reader | None
    is_executable: Callable[[int], bool | None] | None


@callback("read", on_failure=0)
def _read(memory: _Memory, address: int, buffer: Pointer, size: int) -> int:
    found = None if memory.read is None else memory.read(address, size)
    content = ffi.from_buffer(b"" if found is None else found)
    count = min(size, len(content))
    ffi.memmove(buffer, content, count)
    return count


@callback("protection", on_failure=lib.USP_PROTECTION_UNKNOWN)
def _protection(memory: _Memory, address: int) -> int:
    answer = None if memory.is_executable is None else memory.is_executable(address)
    if answer is None:
        return int(lib.USP_PROTECTION_UNKNOWN)
    return int(lib.USP_PROTECTION_EXECUTABLE if answer else lib.USP_PROTECTION_NOT_EXECUTABLE)


@callback("runtime_step", on_failure=lib.USP_RUNTIME_OUTERMOST)
def _step(step: RuntimeStep, struct: Pointer) -> int:
    registers = Registers._copy_of(struct)
    result = RuntimeResult(step(registers))
    if result is RuntimeResult.STEPPED:
        struct[0] = registers._struct[0]
    return result.number


@callback("retired")
def _on_retired(finish: Callable[[], None]) -> None:
    finish()


def _destroy(space: Pointer) -> None:
    with closing_aside():
        lib.usp_space_destroy(space)
        reraise()


class Space(Closable):
    """A memory reader, a list of modules, and a cache of their rules. Threads may share one.

    Without `read`, walks see only the stack copy that they are given. `is_executable` lets them
    reject a wrong return address; it may answer None.
    """

    _companion: object = None  # Collected with the space, so after its threads and cursors.

    def __init__(
        self,
        cpu: Cpu | str,
        os: Os | str = Os.LINUX,
        *,
        read: Reader | None = None,
        is_executable: Callable[[int], bool | None] | None = None,
        search: Folders | Finder = (),
        cache_bytes: int = 0,
        authentication_mask: int = 0,
    ) -> None:
        finder, memory = as_finder(search), ffi.new_handle(_Memory(read, is_executable))
        options = sized(
            "usp_space_options",
            cpu=Cpu(cpu).number,
            os=Os(os).number,
            cache_bytes=cache_bytes,
            read=ffi.NULL if read is None else lib.python_read,
            protection=ffi.NULL if is_executable is None else lib.python_protection,
            memory_context=memory,
            authentication_mask=authentication_mask,
            **finder._fields,
        )
        with finder._handle:
            space = create("usp_space", lib.usp_space_create, options)
            self._adopt(space, Handle(space, _destroy, finder._handle, memory))

    def _adopt(self, pointer: Pointer, owner: Handle) -> "Space":
        self._pointer, self._handle = pointer, owner
        self._modules: dict[Pointer, Module] = {}
        self._steps: dict[Pointer, range] = {}
        self._retiring: dict[object, Pointer] = {}
        owner.keep(self._steps)
        owner.keep(self._retiring)
        self.cpu = Cpu.from_number(lib.usp_space_cpu(pointer))
        self.os = Os.from_number(lib.usp_space_os(pointer))
        return self

    def close(self) -> None:
        super().close()
        self._modules.clear()

    def _details(self) -> str:
        return f" {self.os} {self.cpu}"

    def _change(self, function: Pointer, *arguments: object) -> None:
        # A change can wait for a walk or a load to end, and the callback's own would never.
        if callbacks.depth:
            raise ArgumentError("modules cannot be added or removed from a callback")
        with self._handle:
            call(function, self._pointer, *arguments)
        self._modules.clear()

    def _wrap(self, pointer: Pointer) -> Module | None:
        """Takes over a reference. The caller must be using the space."""
        if not pointer:
            return None
        module = self._modules.get(pointer)
        if module:
            lib.usp_module_release(pointer)
        else:
            module = self._modules[pointer] = Module(pointer, self._handle)
        return module

    def module_at(self, address: int) -> Module | None:
        with self._handle:
            return self._wrap(lib.usp_space_module_at(self._pointer, address))

    @property
    def modules(self) -> list[Module]:
        """By rising address."""
        modules, address = [], 0
        with self._handle:
            while module := self._wrap(lib.usp_space_next_module(self._pointer, address)):
                modules.append(module)
                address = module.base + 1
        return modules

    def read(self, address: int, size: int) -> bytes:
        """As many of the leading bytes as can be read."""
        buffer = ffi.new("char[]", size)
        with self._handle:
            count = lib.usp_space_read(self._pointer, address, buffer, size)
        return bytes(ffi.buffer(buffer, count))

    def add_module(self, info: ModuleInfo, image: PathLike | Bytes | None = None) -> None:
        """Adds a module from a file or its content. Without `image`, one is sought on first need,
        and `info` must have a size."""
        with info._to_c() as struct, self._handle:
            if image is None:
                self._change(lib.usp_space_add_module, struct)
            elif isinstance(image, Bytes):
                content = ffi.from_buffer(bytes(image))
                self._handle.keep(content)
                self._change(lib.usp_space_add_module_bytes, struct, content, len(content))
            else:
                self._change(lib.usp_space_add_module_file, struct, c_string(image))

    def add_mapped_module(self, info: ModuleInfo) -> None:
        """Adds a module from its image in the target's memory."""
        with info._to_c() as struct:
            self._change(lib.usp_space_add_module_mapped, struct)

    def add_runtime_code(
        self,
        address: int,
        size: int,
        name: str | None = None,
        *,
        step: RuntimeStep | None = None,
        eh_frame: range | None = None,
        function_table: range | None = None,
        table_base: int = 0,
    ) -> None:
        """Adds generated code, which `step` or a table at a range of target addresses unwinds.
        With neither, it is taken to keep frame pointers."""
        if sum(way is not None for way in (step, eh_frame, function_table)) > 1:
            raise ArgumentError("give only one of step, eh_frame and function_table")
        label, context = c_string(name), ffi.new_handle(step)
        code = sized("usp_runtime_code", address=address, length=size, name=label)
        table = function_table if eh_frame is None else eh_frame
        if step is not None:
            code.kind = lib.USP_RUNTIME_CALLBACK
            code.step, code.context = lib.python_runtime_step, context
        elif table is not None:
            is_dwarf = eh_frame is not None
            code.kind = lib.USP_RUNTIME_EH_FRAME if is_dwarf else lib.USP_RUNTIME_FUNCTION_TABLE
            code.table, code.table_size, code.table_base = table.start, len(table), table_base
        self._steps[context] = range(0)  # Kept from now, but not yet for `remove` to drop.
        try:
            self._change(lib.usp_space_add_runtime_code, code)
        except ArgumentError:
            del self._steps[context]
            raise
        self._steps[context] = range(address, address + size)

    def add_perf_map(self, path: PathLike) -> None:
        """Adds the generated code in a perf map. To follow a JIT, call again."""
        self._change(lib.usp_space_add_perf_map, c_string(path))

    def add_jitdump(self, path: PathLike) -> None:
        self._change(lib.usp_space_add_jitdump, c_string(path))

    def add_gdb_jit(self, descriptor: int = 0) -> None:
        """Adds what is registered through GDB's JIT interface, which by default is sought."""
        self._change(lib.usp_space_add_gdb_jit, descriptor)

    def register_frames(self, address: int, name: str | None = None) -> None:
        """As __register_frame, for .eh_frame records in the target's memory."""
        self._change(lib.usp_space_register_frames, address, c_string(name))

    def deregister_frames(self, address: int) -> None:
        self._change(lib.usp_space_deregister_frames, address)

    def _steps_in(self, address: int, size: int) -> list[Pointer]:
        return [
            context
            for context, code in list(self._steps.items())
            if max(code.start, address) < min(code.stop, address + size)
        ]

    def remove(self, address: int, size: int = 1) -> None:
        """Removes every module and range of generated code that overlaps these bytes, and waits
        for the walks that are inside their `step` functions."""
        contexts = self._steps_in(address, size)
        self._change(lib.usp_space_remove, address, size)
        for context in contexts:
            self._steps.pop(context, None)

    def retire(
        self, address: int, size: int = 1, on_retired: Callable[[], object] | None = None
    ) -> None:
        """As `remove`, without waiting. `on_retired` is called once no walk uses what was removed:
        from this call, a later removal, `reclaim`, or the closing of the space."""
        # `finish` must not hold the space, which could then never be collected.
        steps, retiring, key = self._steps, self._retiring, object()
        contexts = self._steps_in(address, size)

        def finish() -> None:
            for context in contexts:
                steps.pop(context, None)
            del retiring[key]
            if on_retired:
                on_retired()

        retiring[key] = ffi.new_handle(finish)
        try:
            self._change(lib.usp_space_retire, address, size, lib.python_retired, retiring[key])
        except Error:
            retiring.pop(key, None)
            raise
        for context in contexts:
            if context in steps:
                steps[context] = range(0)  # A walk is in it, so a later `remove` may not drop it.

    def reclaim(self) -> None:
        """Frees what was retired and is no longer in use, and makes the calls of `on_retired`."""
        with self._handle:
            lib.usp_space_reclaim(self._pointer)

    def prepare(self, address: int) -> None:
        """Loads the module at `address`, and analyses the code that its tables do not cover."""
        with self._handle.for_loading():
            call(lib.usp_space_prepare_module, self._pointer, address)

    @property
    def cache_stats(self) -> CacheStats:
        stats = sized("usp_cache_stats")
        with self._handle:
            lib.usp_space_cache_stats(self._pointer, stats)
        return CacheStats(*(getattr(stats, name) for name in CacheStats.__dataclass_fields__))

    def cursor(
        self,
        registers: Registers,
        stack: StackCopy | None = None,
        *,
        symbolizer: Symbolizer | None = None,
        without: Strategy = Strategy.NONE,
    ) -> Cursor:
        """A cursor on the frame that `registers` describe. Frames get names from `symbolizer`."""
        options, content = _walk_options(stack, without)
        state = ffi.new("usp_cursor *")
        with self._handle.for_loading():
            if lib.usp_cursor_init(state, self._pointer, registers._struct, options):
                stop = ffi.new("usp_stop *")
                lib.usp_cursor_stop(state, stop)
                raise ArgumentError(describe_stop(self._pointer, stop).detail)
        return Cursor(self, state, symbolizer, content)

    def walk(
        self,
        registers: Registers,
        stack: StackCopy | None = None,
        *,
        symbolizer: Symbolizer | None = None,
        without: Strategy = Strategy.NONE,
        max_frames: int | None = None,
    ) -> Stack:
        cursor = self.cursor(registers, stack, symbolizer=symbolizer, without=without)
        return cursor._walk(max_frames)

    def addresses(
        self,
        registers: Registers,
        stack: StackCopy | None = None,
        *,
        without: Strategy = Strategy.NONE,
        max_frames: int = 1024,
        trail: Trail | None = None,
    ) -> tuple[list[int], Stop]:
        """The frames' pcs alone, in one call to the engine."""
        options, _content = _walk_options(stack, without)
        pcs, stop = ffi.new("uint64_t[]", max_frames), ffi.new("usp_stop *")
        start = ffi.new("usp_registers *", registers._struct[0])
        with self._handle.for_loading(), using_trail(trail) as options.trail:
            count = lib.usp_walk(self._pointer, start, options, pcs, max_frames, stop)
            return ffi.unpack(pcs, count), describe_stop(self._pointer, stop)


def _walk_options(stack: StackCopy | None, without: Strategy) -> tuple[Pointer, object]:
    """The options, and what must be kept for them."""
    options = sized("usp_walk_options", flags=lib.USP_WALK_MAY_BLOCK | without.value)
    if stack is None:
        return options, None
    content = ffi.from_buffer(stack.content)
    options.stack, options.stack_address, options.stack_size = content, stack.address, len(content)
    options.flags |= stack.whole * lib.USP_WALK_WHOLE_STACK
    return options, content


class _OwnSpace(Space):
    def close(self) -> None:
        """Does nothing: the engine never frees this space, so what was added has to stay."""


@functools.cache
def own_space() -> Space:
    """The address space of this process. It follows the libraries as they come and go."""
    call(lib.usp_self_init_with, ffi.NULL)
    pointer = lib.usp_self_space()
    return _OwnSpace.__new__(_OwnSpace)._adopt(pointer, Handle(pointer, None))


def backtrace(max_frames: int = 1024) -> list[int]:
    """The return addresses on this thread's native stack, innermost first."""
    own_space()
    call(lib.usp_self_refresh)  # Not every C library tells a walk of new libraries.
    pcs = ffi.new("uintptr_t[]", max_frames)
    count = lib.usp_backtrace(ffi.cast("void **", pcs), max_frames)
    reraise()
    return list(ffi.unpack(pcs, count))
