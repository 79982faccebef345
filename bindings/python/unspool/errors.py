"""The engine's failures. Each is also the built-in exception that means the same."""


class Error(Exception):
    """Any failure of the engine. Its text is the engine's message."""


class ArgumentError(Error, ValueError):
    """The caller broke a documented rule."""


class ClosedError(ArgumentError):
    """The object has been closed."""


class NoMemoryError(Error, MemoryError):
    """An allocation failed."""


class NotFoundError(Error, FileNotFoundError):
    """No such file, process, module or address."""


class AccessError(Error, PermissionError):
    """The system refused."""


class InputOutputError(Error, OSError):
    """Reading or writing failed."""


class ChangedError(InputOutputError):
    """A file was cut or overwritten while it was in use."""


class FormatError(Error, ValueError):
    """The input is of another kind, cut or damaged."""


class MismatchError(Error, ValueError):
    """The file belongs to another build."""


class UnsupportedError(Error, NotImplementedError):
    """Valid, but not for this library, build or host."""


class LimitError(Error):
    """Past a documented limit."""


class DeadlineError(Error, TimeoutError):
    """A deadline passed."""


class DamageWarning(UserWarning):
    """Part of a dump or of a file of samples is missing or damaged, and the rest was read."""
