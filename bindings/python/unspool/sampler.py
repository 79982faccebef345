"""Sampling unmodified programs, with their threads and children."""

import contextlib
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ._engine import ffi, lib
from ._native import PathLike, Pointer, c_string, call, callback, sized, text
from .enums import SamplerMethod, Unit
from .errors import ArgumentError
from .finder import Finder, Folders, as_finder
from .profile import Profile
from .samples import Recorder, Sample, Sink, Source, taking_samples


@dataclass(frozen=True, slots=True)
class SamplerStatus:
    """`exit_status` is as a shell gives it, and None unless a command has exited. `unseen_ns` and
    `kernel_unseen` are as in a ReadSummary. `fallback` says why perf events could not be used.
    `survivors` are the descendants that still ran at the end."""

    method: SamplerMethod
    samples: int
    lost: int
    seconds: float
    pid: int
    exit_status: int | None
    unseen_ns: int = 0
    kernel_unseen: bool = False
    fallback: str | None = None
    survivors: int = 0


def _status(now: Pointer) -> SamplerStatus:
    return SamplerStatus(
        SamplerMethod.from_number(now.method),
        now.samples,
        now.lost,
        now.elapsed_ns / 1e9,
        now.pid,
        now.exit_status if now.has_exited else None,
        now.unseen_ns,
        bool(now.gaps & lib.USP_GAP_KERNEL),
        text(now.fallback),
        now.survivors,
    )


@dataclass
class _Sampling(Source):
    seconds: float | None = None
    until: Callable[[SamplerStatus], object] | None = None
    recorder: Pointer = None


@callback("on_tick", on_failure=1)
def _on_tick(sampling: _Sampling, now: Pointer) -> int:
    if sampling.recorder:
        call(lib.usp_recorder_flush, sampling.recorder, now.lost)
    is_late = sampling.seconds is not None and now.elapsed_ns >= sampling.seconds * 1e9
    return int(is_late or bool(sampling.until and sampling.until(_status(now))))


@callback("on_name", on_failure=lib.USP_ERROR_ARGUMENT)
def _on_name(sampling: _Sampling, *arguments: Pointer) -> int:
    return int(lib.usp_recorder_name(sampling.recorder, *arguments))


def record(
    target: int | Sequence[PathLike],
    into: Recorder | Profile | Callable[[Sample], object],
    search: Folders | Finder | None = None,
    *,
    seconds: float | None = None,
    until: Callable[[SamplerStatus], object] | None = None,
    wall: bool = False,
    method: SamplerMethod | str = SamplerMethod.AUTO,
    frequency: int = 0,
    stack_bytes: int = 0,
    children: bool = False,
    heap_library: PathLike | None = None,
) -> SamplerStatus:
    """Samples a process by its id, or a command that this starts.

    It ends when the target exits, `seconds` have passed, or `until`, which is asked about ten
    times a second, says so. A command then runs on. `wall` samples blocked threads too, and
    `children` waits for those that outlive the target. With `heap_library`, the path of
    libunspool-heap.so, it takes a stack at every allocation instead.
    """
    is_one_word = isinstance(target, str | bytes | os.PathLike)
    if is_one_word or not target or (isinstance(target, int) and not 0 < target < 2**31):
        raise ArgumentError("give a process id, or a command as a list of words")
    if not isinstance(into, Sink) and not callable(into):
        raise TypeError(f"samples go to a Recorder, a Profile or a function, not {into!r}")
    if search is None:
        search = into.finder if isinstance(into, Profile) else ()
    finder = as_finder(search)
    preloaded = c_string(heap_library)
    words = [] if isinstance(target, int) else [c_string(word) for word in target]
    command, status = ffi.new("char *[]", [*words, ffi.NULL]), sized("usp_sampler_status")
    with contextlib.ExitStack() as using:
        using.enter_context(finder._handle)
        if isinstance(into, Sink):
            take = using.enter_context(into._taking(finder))
        else:
            take = taking_samples(into, finder)
        if isinstance(into, Profile):
            into.unit = Unit.BYTES if heap_library else Unit.WALL_NS if wall else Unit.CPU_NS
        recorder = into._handle._pointer if isinstance(into, Recorder) else None
        context = ffi.new_handle(_Sampling(take, [], seconds, until, recorder))
        options = sized(
            "usp_sampler_options",
            flags=wall * lib.USP_SAMPLER_WALL | children * lib.USP_SAMPLER_CHILDREN,
            heap_library=preloaded,
            method=SamplerMethod("heap" if heap_library else method).number,
            frequency=frequency,
            stack_bytes=stack_bytes,
            pid=target if isinstance(target, int) else 0,
            command=command if words else ffi.NULL,
            on_sample=lib.python_sample,
            on_name=lib.python_on_name if recorder else ffi.NULL,
            on_tick=lib.python_on_tick,
            context=context,
            **finder._fields,
        )
        call(lib.usp_sampler_run, options, status)
        if recorder:
            call(lib.usp_recorder_flush, recorder, status.lost)
        if recorder and not wall and not heap_library:
            call(lib.usp_recorder_unseen, recorder, status.unseen_ns, status.gaps)
    if fallback := text(status.fallback):
        warnings.warn(f"{fallback}, so threads were suspended", RuntimeWarning, stacklevel=2)
    return _status(status)
