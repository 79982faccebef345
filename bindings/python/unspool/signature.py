"""A name for a crash that stays the same from one run, and one build, to the next."""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator

from ._frames import Place
from .enums import Trust
from .errors import ArgumentError
from .stacks import Frame

#: The functions through which a program reports a failure, which say nothing about its cause.
NOISE = re.compile(
    r"_*(GI_+)?(abort|raise|gsignal|pthread_kill\w*|kernel_vsyscall|assert_(fail\w*|rtn)|wassert"
    r"|libc_message\w*|malloc_printerr|fortify_fail|chk_fail|stack_chk_fail|restore_rt|sigtramp"
    r"|cxa_(re)?throw|CxxThrowException|Raise(FailFast)?Exception|RtlRaiseException"
    r"|KiUserExceptionDispatch\w*|invalid_parameter\w*|invoke_watson|report_gsfailure"
    r"|rust_panic|rust_begin_unwind)(@.*|\(.*)?"
    r"|(std::terminate|__cxxabiv1::__terminate|__gnu_cxx::__verbose_terminate_handler)\b.*"
    r"|(core|std)::panicking::.*"
)

# What compilers add to the name of a copy or a part of a function, and Rust's hash.
_DECORATION = re.compile(
    r" \[clone [^\]]*\]|(\.(cold|isra|part|constprop|lto_priv|llvm|__uniq)(\.\d+)*)+$"
    r"|::h[0-9a-f]{16}$"
)
_NEAREST = " (nearest)"
_GUESSED = " (guessed)"
_MOST_FRAMES = 256  # Recursion adds no names, and can be a million frames deep.


@functools.lru_cache(maxsize=4096)
def _undecorated(function: str) -> str:
    return _DECORATION.sub("", function)


def _names(frames: Iterable[Frame | Place]) -> Iterator[tuple[str, bool]]:
    """Each name, and whether a scan led to it."""
    is_guessed = False
    for frame in itertools.islice(frames, _MOST_FRAMES):
        is_guessed |= frame.trust is Trust.SCAN
        # Inlined and tail calls count as calls, since another build may leave them frames.
        for symbol in (*frame.inlined, frame.symbol, *frame.tail_calls):
            if symbol and symbol.function:
                name = _undecorated(symbol.function)
                name += _NEAREST * symbol.nearest
                yield f"{frame.module}!{name}" if symbol.unnamed else name, is_guessed
            elif symbol is frame.symbol:
                name = "??" if frame.module is None else f"{frame.module}+{frame.offset:#x}"
                yield name, is_guessed


def signature(
    frames: Iterable[Frame | Place], depth: int = 5, skip: re.Pattern[str] | str = NOISE
) -> str:
    """The top `depth` functions, joined by " | ". Frames past those are not consumed.

    Leading functions that match `skip` are left out, and direct recursion counts once. A frame
    without a name is its module and offset, which holds for one build only. If a scan of the
    stack found any of the functions, the signature ends with " (guessed)".
    """
    if depth < 1:
        raise ArgumentError("depth must be at least 1")
    skip = re.compile(skip)
    skipped: list[str] = []
    chosen: list[str] = []
    is_guessed = False
    for name, calls in itertools.groupby(_names(frames), key=lambda call: call[0]):
        is_guessed = next(calls)[1]
        is_noise = not chosen and skip.fullmatch(name.removesuffix(_NEAREST))
        (skipped if is_noise else chosen).append(name)
        if len(chosen) == depth:
            break
    return " | ".join(chosen or skipped[:depth]) + _GUESSED * is_guessed
