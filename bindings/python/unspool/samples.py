"""Samples: stacks that no longer depend on an address space, and the files that hold them."""

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from ._engine import ffi, lib
from ._native import (
    Closable,
    Handle,
    PathLike,
    Pointer,
    Turns,
    c_string,
    call,
    callback,
    closing_aside,
    create,
    path_text,
    sized,
    text,
    warn_of_damage,
)
from .enums import Format, Measure, StopReason, Unit
from .finder import Finder, Folders, as_finder
from .modules import Module
from .space import Space
from .symbols import Symbolizer

#: Takes a usp_sample and a usp_error, and returns a status.
Take: TypeAlias = Callable[[Pointer, Pointer], int]


@dataclass(frozen=True, slots=True)
class SampleFrame:
    """`offset` is from the module's base, or without a module, the address itself. `name` is for
    code that no file can name later. With `fallback_name` it is another tool's, and serves only if
    the module's symbols give none; with `nearest_name` it may be only the nearest symbol."""

    offset: int
    module: Module | None = None
    name: str | None = None
    after_call: bool = False
    kernel: bool = False
    generated: bool = False
    fallback_name: bool = False
    nearest_name: bool = False
    #: A frame of Python's: its module is named for its source file, and its offset is the line.
    interpreted: bool = False
    #: Native code of the interpreter, which profiles fold away.
    interpreter: bool = False


@dataclass(frozen=True, slots=True)
class Sample:
    """A stack, innermost first, that was seen `count` times for a total of `weight`.

    `remedy` says what would help a broken stack that another tool walked. With `heap` it sums
    up allocations, and `peak` and `leaked` are the blocks and bytes of each.
    """

    frames: Sequence[SampleFrame]
    stop: StopReason = StopReason.COMPLETE
    pid: int = 0
    thread_id: int = 0
    thread_name: str | None = None
    time_ns: int = 0
    count: int = 1
    weight: int = 0
    remedy: str | None = None
    heap: str | None = None
    peak: tuple[int, int] = (0, 0)
    leaked: tuple[int, int] = (0, 0)


@dataclass(frozen=True, slots=True)
class ReadSummary:
    """`cut` says that the file ends early or is damaged; what came before was read. `unseen_ns` is
    CPU time that no sample stands for, and `kernel_unseen` says that the kernel's is part of it.
    `remedy` is about the whole file, such as a trace that was not merged."""

    unit: Unit
    samples: int
    lost: int
    cut: bool
    warnings: tuple[str, ...]
    unseen_ns: int = 0
    kernel_unseen: bool = False
    remedy: str | None = None


def locate(space: Space, pcs: Sequence[int], *, after_call: bool = True) -> list[SampleFrame]:
    """A walk's addresses as frames. `after_call` is False if the first was interrupted."""
    frames = []
    for pc in pcs:
        module = space.module_at(max(pc - after_call, 0))
        is_generated = module is not None and module.info.format is Format.RUNTIME
        offset = pc - module.base if module else pc
        frames.append(SampleFrame(offset, module, None, after_call, generated=is_generated))
        after_call = True
    return frames


def frame_from_c(frame: Pointer, module: Module | None) -> SampleFrame:
    flags = frame.flags
    return SampleFrame(
        frame.offset,
        module,
        text(frame.name),
        bool(flags & lib.USP_FRAME_AFTER_CALL),
        bool(flags & lib.USP_FRAME_KERNEL),
        bool(flags & lib.USP_FRAME_GENERATED),
        bool(flags & lib.USP_FRAME_FALLBACK_NAME),
        bool(flags & lib.USP_FRAME_NEAREST_NAME),
        bool(flags & lib.USP_FRAME_INTERPRETED),
        bool(flags & lib.USP_FRAME_INTERPRETER),
    )


def taking_samples(receive: Callable[[Sample], object], finder: Finder) -> Take:
    modules: dict[Pointer, Module] = {}

    def convert(frame: Pointer) -> SampleFrame:
        pointer = frame.module
        if pointer and pointer not in modules:
            modules[pointer] = Module(lib.usp_module_retain(pointer), finder._handle)
        return frame_from_c(frame, modules.get(pointer))

    def take(sample: Pointer, _error: Pointer) -> int:
        frames = tuple([convert(sample.frames[i]) for i in range(sample.frame_count)])
        thread = sample.pid, sample.thread_id, text(sample.thread_name)
        amounts = sample.time_ns, sample.count or 1, sample.weight
        stop = StopReason.from_number(sample.stop)
        peak = sample.peak_count, sample.peak_bytes
        leaked = sample.leaked_count, sample.leaked_bytes
        receive(
            Sample(
                frames,
                stop,
                *thread,
                *amounts,
                text(sample.remedy),
                text(sample.heap),
                peak,
                leaked,
            )
        )
        return 0

    return take


class Sink(Closable):
    """What samples can be added to. Calls from several threads take turns."""

    def __init__(self, handle: Handle, add: Pointer) -> None:
        self._handle, self._add, self._turns = handle, add, Turns()
        self._kept: set[int] = set()

    def _keep(self, need: Handle) -> None:
        """The engine holds every module that it is shown, so what they rest on has to stay."""
        if id(need) not in self._kept:
            with need:
                self._handle.keep(need)
            self._kept.add(id(need))

    @contextlib.contextmanager
    def _taking(self, finder: Finder) -> Iterator[Take]:
        with self._turns.using(self._handle) as sink:
            self._keep(finder._handle)
            yield lambda sample, error: self._add(sink, sample, error)

    def add(self, sample: Sample) -> None:
        frames = ffi.new("usp_sample_frame[]", len(sample.frames))
        names = [c_string(frame.name) for frame in sample.frames]
        thread_name, remedy = c_string(sample.thread_name), c_string(sample.remedy)
        heap = c_string(sample.heap)
        struct = sized(
            "usp_sample",
            stop=StopReason(sample.stop).number,
            pid=sample.pid,
            thread_id=sample.thread_id,
            time_ns=sample.time_ns,
            count=sample.count,
            weight=sample.weight,
            thread_name=thread_name,
            frames=frames,
            frame_count=len(frames),
            remedy=remedy,
            heap=heap,
        )
        struct.peak_count, struct.peak_bytes = sample.peak
        struct.leaked_count, struct.leaked_bytes = sample.leaked
        with self._turns.using(self._handle) as sink:
            for slot, frame, name in zip(frames, sample.frames, names, strict=True):
                slot.offset, slot.name = frame.offset, name
                slot.flags = (
                    frame.after_call * lib.USP_FRAME_AFTER_CALL
                    | frame.kernel * lib.USP_FRAME_KERNEL
                    | frame.generated * lib.USP_FRAME_GENERATED
                    | frame.fallback_name * lib.USP_FRAME_FALLBACK_NAME
                    | frame.nearest_name * lib.USP_FRAME_NEAREST_NAME
                    | frame.interpreted * lib.USP_FRAME_INTERPRETED
                    | frame.interpreter * lib.USP_FRAME_INTERPRETER
                )
                if frame.module:
                    self._keep(frame.module._handle)
                    slot.module = frame.module._handle._pointer
            call(self._add, sink, struct)


def _finish_recording(recorder: Pointer) -> None:
    with closing_aside():
        call(lib.usp_recorder_close, recorder)


class Recorder(Sink):
    """Writes a recording: stacks as offsets in identified modules, to be named on any machine.

    A file that is already at `path` is renamed, and `earlier_file` is its new name.
    """

    def __init__(self, path: PathLike, unit: Unit | str = Unit.CPU_NS) -> None:
        pointer = create("usp_recorder", lib.usp_recorder_create, c_string(path), Unit(unit).number)
        super().__init__(Handle(pointer, _finish_recording), lib.usp_recorder_add)
        self.earlier_file = path_text(lib.usp_recorder_earlier_file(pointer))

    def name(self, module: Module, offset: int, name: str) -> None:
        """Names the frames at `offset` in `module` that were added without a name."""
        with self._turns.using(self._handle) as recorder, module._handle as pointer:
            self._keep(module._handle)
            call(lib.usp_recorder_name, recorder, pointer, offset, c_string(name))

    def embed_names(self, symbolizer: Symbolizer) -> None:
        """Stores the names of frames from now on, so that no binary is needed to read them."""
        with self._turns.using(self._handle) as recorder, symbolizer._handle as names:
            self._keep(symbolizer._handle)
            lib.usp_recorder_embed_names(recorder, names)

    def flush(self, lost: int = 0) -> None:
        """Hands everything so far to the system, and notes how many samples were lost in all."""
        with self._turns.using(self._handle) as recorder:
            call(lib.usp_recorder_flush, recorder, lost)


@dataclass
class Source:
    """The context of the callbacks that deliver samples."""

    take: Take
    warnings: list[str] = field(default_factory=list)


@callback("sample", on_failure=lib.USP_ERROR_ARGUMENT)
def _on_sample(source: Source, sample: Pointer, error: Pointer) -> int:
    return source.take(sample, error)


@callback("on_warning")
def _on_warning(source: Source, message: Pointer) -> None:
    source.warnings.append(text(message) or "")


def read_into(
    take: Take, path: PathLike, finder: Finder, event: int, measure: Measure
) -> ReadSummary:
    source = Source(take)
    context, totals = ffi.new_handle(source), sized("usp_read_summary")
    options = sized(
        "usp_read_options",
        event=event,
        measure=measure.number,
        on_sample=lib.python_sample,
        on_warning=lib.python_on_warning,
        context=context,
        **finder._fields,
    )
    with finder._handle:
        call(lib.usp_read_samples, c_string(path), options, totals)
    return ReadSummary(
        Unit.from_number(totals.unit),
        totals.samples,
        totals.lost,
        bool(totals.is_cut),
        tuple(source.warnings),
        totals.unseen_ns,
        bool(totals.gaps & lib.USP_GAP_KERNEL),
        text(totals.remedy),
    )


class Samples:
    """The samples in a recording, a perf.data, an ETL trace, or the text of sample or spindump.

    Each iteration reads the file, in bounded memory, and at its end sets `summary`. `event` picks
    one of a perf.data's events, from 1, and `measure` those of an ETL trace, whose samples come
    latest first.
    """

    def __init__(
        self,
        path: PathLike,
        search: Folders | Finder = (),
        *,
        event: int = 0,
        measure: Measure | str = Measure.DEFAULT,
    ) -> None:
        self._measure = Measure(measure)
        self.path, self._finder, self._event = path, as_finder(search), event
        self.summary: ReadSummary | None = None

    def __iter__(self) -> Iterator[Sample]:
        # The engine pushes samples, so it needs a thread of its own to be pulled from.
        channel: queue.SimpleQueue[Sample | ReadSummary | BaseException] = queue.SimpleQueue()
        room, is_abandoned = threading.Semaphore(256), False

        def send(sample: Sample) -> None:
            room.acquire()
            if is_abandoned:
                raise GeneratorExit
            channel.put(sample)

        def read() -> None:
            try:
                take = taking_samples(send, self._finder)
                channel.put(read_into(take, self.path, self._finder, self._event, self._measure))
            except BaseException as error:
                channel.put(error)

        threading.Thread(target=read, name="unspool samples", daemon=True).start()
        try:
            while isinstance(item := channel.get(), Sample):
                room.release()
                yield item
        finally:
            is_abandoned = True
            room.release()
        if isinstance(item, BaseException):
            raise item
        self.summary = item
        warn_of_damage(self.path, item.warnings, stacklevel=2)

    def __repr__(self) -> str:
        return f"<unspool.Samples in {self.path!r}>"
