"""From addresses to functions, files, lines, and inlined and tail calls."""

import contextlib
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ._engine import ffi, lib
from ._native import (
    Closable,
    Handle,
    Pointer,
    c_string,
    callback,
    create,
    path_text,
    printable,
    sized,
    text,
    written,
)
from .enums import SymbolSource
from .errors import ArgumentError
from .finder import Attempt, Finder, Folders, as_finder
from .modules import Module

_FILES_KEPT = 256
_CAPACITY = lib.USP_MAX_SYMBOLS
_allocate = ffi.new_allocator(should_clear_after_alloc=False)


@dataclass(frozen=True, slots=True)
class Symbol:
    """A function, and a position in it. `start` is its offset in the module.

    `nearest` marks a guess: the last public symbol before the address, whose end is not known.
    """

    function: str | None
    raw_name: str | None
    file: str | None
    line: int | None
    column: int | None
    start: int
    inlined: bool
    tail_call: bool
    unnamed: bool
    ambiguous: bool
    thunk: bool
    nearest: bool = False

    def __str__(self) -> str:
        line = f":{self.line}" if self.line else ""
        place = f" at {self.file}{line}" if self.file else ""
        note = " (inlined)" * self.inlined + " (tail call)" * self.tail_call
        note += " (nearest)" * self.nearest
        return printable(f"{self.function or '??'}{place}{note}")

    def __repr__(self) -> str:
        return f"<unspool.Symbol {self}>"


def make_symbol(
    function: str | None, raw_name: str | None, file: str | None, *numbers: int
) -> Symbol:
    start, line, column, flags = numbers
    return Symbol(
        function,
        raw_name,
        file,
        line or None,
        column or None,
        start,
        bool(flags & lib.USP_SYMBOL_INLINED),
        bool(flags & lib.USP_SYMBOL_TAIL_CALL),
        bool(flags & lib.USP_SYMBOL_UNNAMED),
        bool(flags & lib.USP_SYMBOL_AMBIGUOUS),
        bool(flags & lib.USP_SYMBOL_THUNK),
        bool(flags & lib.USP_SYMBOL_NEAREST),
    )


def symbol_from_c(found: Pointer) -> Symbol:
    names = text(found.function), text(found.raw_name), text(found.file)
    return make_symbol(*names, found.start, found.line, found.column, found.flags)


@callback("symbols")
def _add_symbols(named: list[tuple[Symbol, ...]], _index: int, found: Pointer, count: int) -> None:
    named.append(tuple([symbol_from_c(found[index]) for index in range(count)]))


@dataclass(frozen=True, slots=True)
class SymbolsInfo:
    """The best symbols that were found for a module, and why there are no better.

    `tried` is filled if the finder was made with `explain`.
    """

    source: SymbolSource
    path: str | None
    problem: str | None
    tried: tuple[Attempt, ...]


class Symbolizer(Closable):
    """Names addresses, and parses each file once. Dumps and threads may share one."""

    def __init__(self, search: Folders | Finder = ()) -> None:
        self.finder = as_finder(search)
        with self.finder._handle:
            options = sized("usp_symbolizer_options", **self.finder._fields)
            pointer = create("usp_symbolizer", lib.usp_symbolizer_create, options)
            self._handle = Handle(pointer, lib.usp_symbolizer_destroy, self.finder._handle)
        # Trimming frees the strings that other calls are reading, so it waits for a lull.
        self._lock = threading.RLock()
        self._calls = 0
        self._wanted_trim: int | None = None
        self._owners: set[int] = set()

    def _begin(self, owner: Handle) -> None:
        """Starts a call about a module, or about the modules of a space, that the caller uses."""
        with self._lock:
            self._calls += 1  # First, as a finaliser may ask for a trim between any two lines.
            # The engine holds each module until a trim, and a module may rest on its dump's bytes.
            if id(owner) not in self._owners:
                self._handle.keep(owner)
                self._owners.add(id(owner))

    def _end(self, symbolizer: Pointer) -> None:
        with self._lock:
            self._calls -= 1
            self._trim_if_idle(symbolizer)

    def _trim_if_idle(self, symbolizer: Pointer) -> None:
        if self._wanted_trim is not None and not self._calls:
            keep, self._wanted_trim = self._wanted_trim, None
            lib.usp_symbolizer_trim(symbolizer, keep)
            self._owners.clear()
            self._handle.drop_needs(but_first=1)

    @contextlib.contextmanager
    def _about(self, module: Module) -> Iterator[tuple[Pointer, Pointer]]:
        """The symbolizer and the module in C. What a call returns is valid within the block."""
        with self._handle.for_loading() as symbolizer, module._handle.for_loading() as pointer:
            self._begin(module._handle)
            try:
                yield symbolizer, pointer
            finally:
                self._end(symbolizer)

    def _query(self, function: Pointer, module: Module, *arguments: object) -> tuple[Symbol, ...]:
        found = _allocate("usp_symbol[]", _CAPACITY)
        with self._about(module) as pointers:
            count = function(*pointers, *arguments, found, _CAPACITY)
            return tuple([symbol_from_c(found[index]) for index in range(count)])

    def symbolize(
        self, module: Module, address: int, *, after_call: bool = False
    ) -> tuple[Symbol, ...]:
        """The calls inlined at `address`, innermost first, and last the function that holds them.

        With `after_call` the address is a return address, and the call before it is named.
        """
        return self._query(lib.usp_symbolize, module, address, int(after_call))

    def symbolize_many(
        self, module: Module, addresses: Iterable[int], *, after_call: bool = False
    ) -> list[tuple[Symbol, ...]]:
        """What `symbolize` gives for each address, in one call to the engine."""
        named: list[tuple[Symbol, ...]] = []
        array = ffi.new("uint64_t[]", list(addresses))
        visit = lib.python_symbols, ffi.new_handle(named)
        with self._about(module) as pointers:
            lib.usp_symbolize_batch(*pointers, array, len(array), int(after_call), *visit)
        return named

    def tail_calls(
        self,
        module: Module,
        address: int,
        caller: Module,
        return_address: int,
        *,
        after_call: bool = False,
    ) -> tuple[Symbol, ...]:
        """The functions that provably ran between a frame and its caller's, innermost first."""
        with self._about(caller) as (_, outer):
            arguments = address, int(after_call), outer, return_address
            return self._query(lib.usp_symbolize_tail_calls, module, *arguments)

    def aliases(self, module: Module, start: int) -> tuple[Symbol, ...]:
        """Every name of the function at offset `start`, as for one that is `ambiguous`."""
        return self._query(lib.usp_symbolize_aliases, module, start)

    def find(self, module: Module, name: str) -> int | None:
        """The offset of the one function that the module's symbol tables call `name`."""
        start = ffi.new("uint64_t *")
        with self._about(module) as pointers:
            status = lib.usp_symbolize_name(*pointers, c_string(name), start)
        return start[0] if status == lib.USP_OK else None

    def describe(self, module: Module) -> SymbolsInfo:
        """Seeks the module's symbols unless that has been done, and says how it went."""
        info = sized("usp_symbols_info")
        with self._about(module) as pointers:
            lib.usp_symbolizer_describe(*pointers, info)
            tried = self.finder._attempts.get((module.base, module.name or None), ())
            source = SymbolSource.from_number(info.source)
            return SymbolsInfo(source, path_text(info.path), text(info.problem), tuple(tried))

    def trim(self, keep: int = _FILES_KEPT) -> None:
        """Lets go of all modules, and of all parsed files but the `keep` that were used last."""
        if not 0 <= keep < 2**32:  # Or it would fail in whichever call ends last.
            raise ArgumentError(f"not a number of files: {keep}")
        with self._handle as symbolizer, self._lock:
            self._wanted_trim = keep
            self._trim_if_idle(symbolizer)


class TrimWhenCollected:
    """Keeps a shared symbolizer from holding on to dumps that were dropped without `close`."""

    def __init__(self, symbolizer: Symbolizer) -> None:
        self._symbolizer = symbolizer

    def __del__(self) -> None:
        # A finaliser can run anywhere, so the work is left to the symbolizer's next call.
        if self._symbolizer._wanted_trim is None:
            self._symbolizer._wanted_trim = _FILES_KEPT


def demangle(name: str) -> str:
    """The readable form of a C++, Rust or MSVC name, or else the name itself."""
    return written(lib.usp_demangle, c_string(name))
