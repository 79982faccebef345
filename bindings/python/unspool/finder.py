"""Where binaries and symbols come from."""

import math
import os
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

from ._deadline import check_deadline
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
    create,
    path_text,
    sized,
    status_name,
    text,
)
from .enums import FileKind
from .errors import Error, UnsupportedError
from .modules import Module, ModuleInfo

#: Yields candidates for one of a module's files, as paths or content, until one is accepted.
Provider: TypeAlias = Callable[[ModuleInfo, FileKind], Iterable[PathLike | Bytes] | None]
#: Yields the body at a URL in pieces, or returns None if the server has no such file.
Fetch: TypeAlias = Callable[[str], Iterable[Bytes] | None]
Folders: TypeAlias = PathLike | Iterable[PathLike]

_HAS_CURL = hasattr(lib, "usp_fetcher_create")


@dataclass(frozen=True, slots=True)
class Attempt:
    """One place that was tried. `status` is "ok" for the file that was accepted."""

    kind: FileKind
    place: str
    status: str
    outcome: str


_Attempts: TypeAlias = dict[tuple[int, str | None], list[Attempt]]


def as_paths(paths: Folders) -> Iterable[PathLike]:
    return [os.fsdecode(paths)] if isinstance(paths, str | bytes | os.PathLike) else paths


@callback("attempt")
def _note_attempt(attempts: _Attempts, module: Pointer, tried: Pointer) -> None:
    attempt = Attempt(
        FileKind.from_number(tried.kind),
        path_text(tried.place) or "",
        status_name(tried.status),
        text(tried.outcome) or "",
    )
    known = attempts.setdefault((module.base, text(module.name)), [])
    if attempt not in known:
        known.append(attempt)


@callback("fetch", on_failure=lib.USP_ERROR_ARGUMENT, seeks=True)
def _fetch(fetch: Fetch, url: Pointer, download: Pointer, error: Pointer) -> int:
    def fail(status: int, message: bytes) -> int:
        if error:
            error.status, error.message = status, message
        return status

    fail(lib.USP_ERROR_ARGUMENT, b"the fetch callback raised an exception")
    check_deadline()
    pieces = fetch(text(url) or "")
    if pieces is None:
        return fail(lib.USP_ERROR_NOT_FOUND, b"not on the server")
    for piece in [pieces] if isinstance(pieces, Bytes) else pieces:
        check_deadline()
        content = ffi.from_buffer(piece)
        if status := lib.usp_download_write(download, content, len(content), error):
            return int(status)
    return 0


def _report_progress(
    report: Callable[[str, int, int], object], url: Pointer, received: int, total: int, _done: int
) -> None:
    report(text(url) or "", received, total)


if _HAS_CURL:
    callback("progress", seeks=True)(_report_progress)


@callback("provider", seeks=True)
def _provide(finder: "_Places", module: Pointer, kind: int, request: Pointer) -> None:
    info, file_kind = ModuleInfo._from_c(module), FileKind.from_number(kind)
    error = ffi.new("usp_error *")
    for candidate in finder.provider(info, file_kind) or ():
        check_deadline()
        if isinstance(candidate, Bytes):
            place, content = "(bytes)", ffi.from_buffer(candidate)
            status = lib.usp_request_offer_bytes(request, b"(bytes)", content, len(content), error)
        else:
            place = os.fspath(candidate)
            is_own = place in (info.path, info.debug_file)
            offer = lib.usp_request_offer_own_path if is_own else lib.usp_request_offer_path
            status = offer(request, c_string(place), error)
        if finder.attempts is not None:
            outcome = text(error.message) if status else "accepted"
            attempt = Attempt(file_kind, place, status_name(status), outcome or "")
            finder.attempts.setdefault((info.base, info.name), []).append(attempt)
        if status == lib.USP_OK:
            return
    lib.usp_finder_provide(finder.pointer, module, kind, request)


@dataclass
class _Places:
    provider: Provider
    pointer: Pointer
    attempts: _Attempts | None


class Finder(Closable):
    """Finds a module's files: in `search`, at its own path, in the system's debug folder, in the
    download `cache`, and on servers. Only a file with the right id is taken.

    No server is contacted unless `symbol_path` (as _NT_SYMBOL_PATH) or `debuginfod` names one, or
    `environment` admits those of the variables. `provider` is asked before all of these, and
    `fetch` downloads in place of libcurl. With `explain`, every place tried is remembered.
    """

    def __init__(
        self,
        search: Folders = (),
        *,
        symbol_path: str | None = None,
        debuginfod: str | Iterable[str] = (),
        environment: bool = False,
        cache: PathLike | None = None,
        offline: bool = False,
        own_path: bool = True,
        system_folder: bool = True,
        allow_mismatch: bool = False,
        explain: bool = False,
        provider: Provider | None = None,
        fetch: Fetch | None = None,
        on_download: Callable[[str, int, int], object] | None = None,
        timeout: float = 0,
        max_download_bytes: int = 0,
        miss_seconds: int = 0,
        max_cache_bytes: int = 0,
    ) -> None:
        servers = debuginfod if isinstance(debuginfod, str) else " ".join(debuginfod)
        self._attempts: _Attempts = {}
        folder, attempts = c_string(cache), ffi.new_handle(self._attempts)
        options = sized(
            "usp_finder_options",
            flags=(not own_path) * lib.USP_FINDER_NO_OWN_PATH
            | (not system_folder) * lib.USP_FINDER_NO_SYSTEM_FOLDER
            | allow_mismatch * lib.USP_FINDER_ALLOW_MISMATCH,
            cache_folder=folder,
            on_attempt=lib.python_attempt if explain else ffi.NULL,
            attempt_context=attempts,
            miss_seconds=miss_seconds,
            cache_bytes=max_cache_bytes,
        )
        fetcher = None
        if fetch and not offline:
            fetcher = ffi.new_handle(fetch)
            options.fetch, options.fetch_context = lib.python_fetch, fetcher
        elif (symbol_path or servers or environment) and not offline:
            fetcher = _use_curl(options, on_download, math.ceil(timeout), max_download_bytes)
        finder = create("usp_finder", lib.usp_finder_create, options)
        self._handle = Handle(finder, lib.usp_finder_destroy, attempts, fetcher)

        for path in as_paths(search):
            call(lib.usp_finder_add_folder, finder, c_string(path))
        if symbol_path:
            call(lib.usp_finder_add_symbol_path, finder, c_string(symbol_path))
        if servers:
            call(lib.usp_finder_add_debuginfod, finder, c_string(servers))
        if environment:
            try:
                call(lib.usp_finder_add_environment, finder)
            except Error as mistake:  # A variable that was set for other tools stops nothing.
                warnings.warn(str(mistake), RuntimeWarning, stacklevel=2)

        function, context = ffi.addressof(lib, "usp_finder_provide"), finder
        if provider:
            places = _Places(provider, finder, self._attempts if explain else None)
            function, context = lib.python_provider, ffi.new_handle(places)
            self._handle.keep(context)
        self._fields = {"provider": function, "provider_context": context}

    def keep(self, module: Module) -> None:
        """Copies the module's files into the cache, where they are found after a rebuild."""
        with self._handle as finder, module._handle as pointer:
            call(lib.usp_finder_keep, finder, pointer)


def _use_curl(options: Pointer, on_download: object, timeout: int, max_bytes: int) -> Handle | None:
    if not _HAS_CURL:
        options.fetch, options.fetch_context = lib.python_fetch, _NO_CURL
        return None
    context = ffi.new_handle(on_download)
    settings = sized(
        "usp_fetcher_options",
        timeout_seconds=timeout,
        max_bytes=max_bytes,
        on_progress=lib.python_progress if on_download else ffi.NULL,
        progress_context=context,
    )
    fetcher = create("usp_fetcher", lib.usp_fetcher_create, settings)
    options.fetch, options.fetch_context = ffi.addressof(lib, "usp_fetcher_fetch"), fetcher
    return Handle(fetcher, lib.usp_fetcher_destroy, context)


def _refuse_download(url: str) -> None:
    raise UnsupportedError(f"{url}: this build has no libcurl; give the finder fetch= or offline=")


_NO_CURL = ffi.new_handle(_refuse_download)


def as_finder(search: "Folders | Finder") -> Finder:
    return search if isinstance(search, Finder) else Finder(search)
