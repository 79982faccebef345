"""What every wrapper shares: lifetimes, errors, strings, and callbacks into Python."""

import contextlib
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias, TypeVar

from . import errors
from ._engine import ffi, lib

Pointer: TypeAlias = Any
PathLike: TypeAlias = str | os.PathLike[str]
Bytes: TypeAlias = bytes | bytearray | memoryview
_Function = TypeVar("_Function", bound=Callable[..., Any])
_Self = TypeVar("_Self")

EXCEPTIONS: dict[int, type[errors.Error]] = {
    lib.USP_ERROR_ARGUMENT: errors.ArgumentError,
    lib.USP_ERROR_NO_MEMORY: errors.NoMemoryError,
    lib.USP_ERROR_NOT_FOUND: errors.NotFoundError,
    lib.USP_ERROR_PERMISSION: errors.AccessError,
    lib.USP_ERROR_IO: errors.InputOutputError,
    lib.USP_ERROR_FORMAT: errors.FormatError,
    lib.USP_ERROR_MISMATCH: errors.MismatchError,
    lib.USP_ERROR_UNSUPPORTED: errors.UnsupportedError,
    lib.USP_ERROR_CHANGED: errors.ChangedError,
    lib.USP_ERROR_LIMIT: errors.LimitError,
    lib.USP_ERROR_TIMEOUT: errors.DeadlineError,
}


class _CallbackState(threading.local):
    depth = 0
    seeking: tuple[Pointer, ...] = ()  # The contexts of the callbacks that are finding a file.
    raised: BaseException | None = None  # On its way through C to the caller.


callbacks = _CallbackState()


def reraise() -> None:
    """Raises what a callback raised during the last call on this thread."""
    if callbacks.raised is not None:
        raised, callbacks.raised = callbacks.raised, None
        raise raised


@contextlib.contextmanager
def closing_aside() -> Iterator[None]:
    """For what a finaliser may run: an exception on its way to a caller must not be raised here."""
    pending, callbacks.raised = callbacks.raised, None
    try:
        yield
    finally:
        callbacks.raised = pending


def callback(
    name: str, on_failure: int | None = None, *, seeks: bool = False
) -> Callable[[_Function], _Function]:
    """Implements lib.python_<name>. Once one callback raises, the rest fail without running.

    `seeks` marks one that runs while the engine is loading a module, and holds its lock.
    """

    def remember(_kind: object, raised: BaseException, traceback: Any) -> int | None:
        callbacks.raised = raised.with_traceback(traceback)
        return on_failure

    def define(function: _Function) -> _Function:
        def enter(context: Pointer, *arguments: Any) -> Any:
            if callbacks.raised is not None:
                return on_failure
            depth, seeking = callbacks.depth, callbacks.seeking
            try:
                callbacks.depth = depth + 1
                if seeks:
                    callbacks.seeking = (*seeking, context)
                return function(ffi.from_handle(context), *arguments)
            finally:
                callbacks.depth, callbacks.seeking = depth, seeking

        ffi.def_extern(name=f"python_{name}", onerror=remember)(enter)
        return function

    return define


def call(function: Callable[..., int], *arguments: Any) -> None:
    """Calls a function whose last parameter is a usp_error."""
    error = ffi.new("usp_error *")
    status = function(*arguments, error)
    reraise()
    if status != lib.USP_OK:
        raise EXCEPTIONS.get(status, errors.Error)(text(error.message) or status_name(status))


def create(kind: str, function: Callable[..., int], *arguments: Any) -> Pointer:
    """Calls a function whose last parameters are a new object and a usp_error."""
    result = ffi.new(f"{kind} **")
    call(function, *arguments, result)
    return result[0]


class Handle:
    """Owns a C object, and frees it once it is closed and has no users.

    `with handle as pointer` is a use, and so is being needed by another handle. The collector may
    therefore finalise handles in any order, and a callback or another thread may close one in the
    middle of a call. Finalisers can run anywhere, so this relies on atomic list operations
    instead of a lock.
    """

    __slots__ = ("_destroy", "_needs", "_pointer", "_users", "is_closed")

    def __init__(
        self, pointer: Pointer, destroy: Callable[[Pointer], object] | None, *needs: object
    ) -> None:
        self._pointer = pointer
        self._destroy = [destroy]
        self._users: list[None] = []
        self._needs: list[object] = []
        self.is_closed = False
        for need in needs:
            self.keep(need)

    def keep(self, need: object) -> None:
        """Makes `need` outlive the C object. If it is a handle, the caller must be using it."""
        if isinstance(need, Handle):
            need._users.append(None)
        self._needs.append(need)

    def drop_needs(self, but_first: int = 0) -> None:
        dropped, self._needs = self._needs[but_first:], self._needs[:but_first]
        for need in dropped:
            if isinstance(need, type(self)):
                need._leave()

    def for_loading(self) -> "Handle":
        """For a use that may load a module, which would wait forever for a load further out."""
        if callbacks.seeking and self._rests_on(callbacks.seeking):
            raise errors.ArgumentError(
                "a finder's callback cannot walk, name or load anything that uses that finder"
            )
        return self

    def _rests_on(self, contexts: tuple[Pointer, ...]) -> bool:
        return any(
            need._rests_on(contexts) if isinstance(need, Handle) else need in contexts
            for need in self._needs
        )

    def __enter__(self) -> Pointer:
        self._users.append(None)
        if self.is_closed:
            self._leave()
            raise errors.ClosedError("the object has been closed")
        return self._pointer

    def __exit__(self, *_: object) -> None:
        self._leave()
        reraise()

    def _leave(self) -> None:
        self._users.pop()
        if self.is_closed:
            self.close()

    def close(self) -> None:
        self.is_closed = True
        if self._users:
            return
        try:
            destroy = self._destroy.pop()
        except IndexError:
            return
        try:
            if destroy:
                destroy(self._pointer)
        finally:
            self.drop_needs()

    __del__ = close

    def __reduce__(self) -> Any:
        raise TypeError("an object that lives in the engine cannot be pickled or copied")


class Closable:
    """An object of the engine's, which `close`, `with` or the collector frees."""

    _handle: Handle

    @property
    def closed(self) -> bool:
        return self._handle.is_closed

    def close(self) -> None:
        """Safe at any time: what is still in use is freed when that use ends."""
        self._handle.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{'closed ' * self.closed}unspool.{type(self).__name__}{self._details()}>"

    def _details(self) -> str:
        return ""


class Turns:
    """Guards a C object that is for one call at a time."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._is_taken = False

    @contextlib.contextmanager
    def using(self, handle: Handle) -> Iterator[Pointer]:
        with self._lock, handle as pointer:
            if self._is_taken:
                raise errors.ArgumentError("the object cannot be used from its own callback")
            self._is_taken = True
            try:
                yield pointer
            finally:
                self._is_taken = False


def sized(kind: str, **fields: Any) -> Pointer:
    """A new struct that begins with its size. It does not keep alive what `fields` point to."""
    fields["size"] = ffi.sizeof(kind)
    return ffi.new(f"{kind} *", fields)


def text(string: Pointer) -> str | None:
    """None for both NULL and the empty string."""
    return (ffi.string(string).decode(errors="replace") or None) if string else None


def path_text(string: Pointer) -> str | None:
    return (os.fsdecode(ffi.string(string)) or None) if string else None


def status_name(status: int) -> str:
    return text(lib.usp_status_name(status)) or ""


def c_string(value: PathLike | None) -> Pointer:
    if value is None:
        return ffi.NULL
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise errors.ArgumentError(f"{value!r} holds a null character")
    return ffi.new("char[]", encoded)


def written(function: Callable[..., int], *arguments: Any) -> str:
    """The text from a function that ends like snprintf."""
    buffer = ffi.new("char[]", 512)
    length = function(*arguments, buffer, len(buffer))
    if length >= len(buffer):
        buffer = ffi.new("char[]", length + 1)
        function(*arguments, buffer, len(buffer))
    return text(buffer) or ""


def printable(untrusted: str) -> str:
    """Text from a target, with whatever could steer a terminal spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in untrusted)


def warn_of_damage(source: PathLike, messages: Iterable[str], stacklevel: int) -> None:
    """`stacklevel` counts from the caller."""
    name = os.fsdecode(source)
    for message in messages:
        whole = message if message.startswith(name) else f"{name}: {message}"
        warnings.warn(printable(whole), errors.DamageWarning, stacklevel=stacklevel + 1)
