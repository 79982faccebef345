"""Many dumps at once: a record for each, and groups of the same crash."""

import fnmatch
import functools
import os
import re
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, Protocol, TypedDict, cast, runtime_checkable

from ._deadline import check_deadline, map_while_timely
from ._dispatch import Dispatcher
from ._engine import ffi, lib
from ._frames import LONGEST_RUN, Place, parse_place, split_run
from ._listed import listed_stack
from ._native import Pointer, c_string, call, reraise, sized, text
from .enums import Cpu, Os, StopReason
from .errors import ArgumentError, Error, NotFoundError
from .finder import Finder, Folders, as_paths
from .signature import NOISE, signature
from .stacks import Frame
from .symbols import Symbolizer
from .target import start_thread, warnings_of

__all__ = ["FrameRecord", "Group", "Record", "group", "walk"]

_LARGEST_CHUNK = 128
_FILES_KEPT = 256


class FrameRecord(TypedDict):
    module: str | None
    offset: int | None
    function: str | None
    file: str | None
    line: int | None
    trust: str
    nearest: bool


class Record(TypedDict):
    """One dump. With an `error`, all but `source` are None.

    The stack is the crashed thread's, or else the first thread's. `stop` and `frames` are filled
    only with `stacks=True`. `warnings` tells which parts of the dump are cut or damaged.
    """

    source: str
    error: str | None
    warnings: list[str] | None
    signature: str | None
    os: str | None
    cpu: str | None
    crash_reason: str | None
    crash_address: int | None
    thread_id: int | None
    stop: str | None
    frames: list[FrameRecord] | None


class Group(TypedDict):
    signature: str
    count: int
    examples: list[str]


@runtime_checkable
class _DaskClient(Protocol):
    def get_executor(self, *, pure: bool) -> Executor: ...
    def nthreads(self) -> dict[str, int]: ...


@dataclass(frozen=True)
class _Job:
    """What a worker needs to know. It may have another working folder than ours."""

    id: str
    folder: str
    finder: dict[str, Any]
    depth: int
    skip: re.Pattern[str]
    stacks: bool
    timeout: float | None


def _blank(source: str, error: str) -> Record:
    return cast(Record, dict.fromkeys(Record.__annotations__) | {"source": source, "error": error})


@functools.lru_cache(maxsize=4096)
def _frame_record(frame: bytes) -> FrameRecord:
    return _record_of(parse_place(frame))


def _record_of(place: Place | Frame) -> FrameRecord:
    symbol = place.symbol
    return {
        "module": place.module,
        "offset": place.offset,
        "function": symbol.function if symbol else None,
        "file": symbol.file if symbol else None,
        "line": symbol.line if symbol else None,
        "trust": place.trust._value_,
        "nearest": symbol.nearest if symbol else False,
    }


@functools.lru_cache(maxsize=1024)
def _signature(frames: tuple[bytes, ...], depth: int, skip: re.Pattern[str]) -> tuple[str, bool]:
    """The signature, and whether more frames could change it."""
    wants_more = False

    def places() -> Iterator[Place]:
        nonlocal wants_more
        yield from map(parse_place, frames)
        wants_more = True

    return signature(places(), depth, skip), wants_more


class _Walker:
    """One thread's part in a job. It does without Target and Frame objects, and reuses its structs,
    as making them takes longer than the engine needs for a small dump."""

    def __init__(self, job: _Job) -> None:
        self.job = job
        self._symbolizer = Symbolizer(Finder(**job.finder))
        self._names = self._symbolizer._handle._pointer  # Nothing else can reach or close it.
        self._options = sized("usp_target_options", **self._symbolizer.finder._fields)
        self._info, self._thread = sized("usp_target_info"), sized("usp_thread_info")
        self._details = sized("usp_thread_details")
        self._cursor, self._stop = ffi.new("usp_cursor *"), ffi.new("usp_stop *")
        self._start = ffi.new("usp_registers *"), sized("usp_walk_options")
        self._run = ffi.gc(ffi.new("frame_run *"), lib.frame_run_free)
        self._target = ffi.new("usp_target **")

    def walk(self, source: str) -> Record:
        try:
            path = c_string(os.path.join(self.job.folder, source))
            call(lib.usp_target_open_dump, path, self._options, self._target)
        except Error as error:
            return _blank(source, str(error))
        try:
            return self._record(source, self._target[0])
        except Error as error:
            return _blank(source, f"{source}: {error}")
        finally:
            lib.usp_symbolizer_trim(self._names, _FILES_KEPT)
            lib.usp_target_close(self._target[0])

    def _read(self, space: Pointer, count: int) -> list[bytes]:
        check_deadline()
        lib.frame_run_fill(self._run, self._cursor, space, self._names, count)
        reraise()
        return split_run(self._run)

    def _record(self, source: str, target: Pointer) -> Record:
        info = self._info
        lib.usp_target_describe(target, info)
        index = max(info.crashed_thread, 0)
        lib.usp_target_thread_details(target, index, self._details)
        found, stop, frames = self._listed() if self._details.stop else self._walked(target, index)
        lib.usp_target_thread(target, index, self._thread)
        call(lib.usp_target_check, target)
        has_address = info.flags & lib.USP_TARGET_HAS_CRASH_ADDRESS
        return {
            "source": source,
            "error": None,
            "warnings": warnings_of(target, info),
            "signature": found,
            "os": Os.from_number(info.os)._value_,
            "cpu": Cpu.from_number(info.cpu)._value_,
            "crash_reason": text(info.crash_reason),
            "crash_address": info.crash_address if has_address else None,
            "thread_id": self._thread.id,
            "stop": stop,
            "frames": frames,
        }

    def _listed(self) -> tuple[str, str | None, list[FrameRecord] | None]:
        job, stack = self.job, listed_stack(self._details, self._names)
        found = signature(stack, job.depth, job.skip)
        if not job.stacks:
            return found, None, None
        return found, stack.stop.reason._value_, [_record_of(frame) for frame in stack]

    def _walked(
        self, target: Pointer, index: int
    ) -> tuple[str, str | None, list[FrameRecord] | None]:
        job, space, stop, frames = self.job, lib.usp_target_space(target), None, None
        start_thread(target, index, self._cursor, *self._start)
        count = 2 * job.depth
        texts = self._read(space, LONGEST_RUN if job.stacks else count)
        while True:
            found, wants_more = _signature(tuple(texts[:count]), job.depth, job.skip)
            if not wants_more or (self._run.has_ended and count >= len(texts)):
                break
            count *= 4
            while len(texts) < count and not self._run.has_ended:
                texts += self._read(space, count - len(texts))
        if job.stacks:
            while not self._run.has_ended:
                texts += self._read(space, LONGEST_RUN)
            lib.usp_cursor_stop(self._cursor, self._stop)
            stop = StopReason.from_number(self._stop.reason)._value_
            frames = [_frame_record(frame).copy() for frame in texts]
        return found, stop, frames


class _ThisThread(threading.local):
    walker: _Walker | None = None


_this_thread = _ThisThread()


def _walk_chunk(job: _Job, sources: list[str]) -> list[Record]:
    records: list[Record] = []
    while len(records) < len(sources):
        walker = _this_thread.walker
        if walker is None or walker.job.id != job.id:
            walker = _this_thread.walker = _Walker(job)
        records += map_while_timely(walker.walk, sources[len(records) :], job.timeout)
        if len(records) < len(sources):
            _this_thread.walker = None  # The call that is overdue still uses it.
            source = sources[len(records)]
            records.append(_blank(source, f"{source}: it took more than {job.timeout:g} seconds"))
    return records


def _give_up(source: str) -> Record:
    return _blank(source, f"{source}: each worker that read it died")


def _files_under(folder: str, pattern: str) -> Iterator[str]:
    try:
        with os.scandir(folder) as listing:
            entries = sorted((e for e in listing if e.name[0] != "."), key=lambda e: e.name)
    except OSError:
        yield folder  # It gets a row that says what is wrong with it.
        return
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from _files_under(entry.path, pattern)
        elif (entry.is_file(follow_symlinks=False) or os.path.isfile(entry)) and (
            pattern == "*" or fnmatch.fnmatch(entry.name, pattern)
        ):
            yield entry.path


def _local_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def walk(
    dumps: Folders,
    search: Folders = (),
    *,
    pattern: str = "*",
    executor: Executor | _DaskClient | None = None,
    workers: int | None = None,
    progress: bool | None = None,
    depth: int = 5,
    skip: re.Pattern[str] | str = NOISE,
    stacks: bool = False,
    finder: Mapping[str, Any] | None = None,
    timeout: float | None = 600,
) -> Iterator[Record]:
    """Yields a record for each dump, in order. A folder stands for the files under it whose names
    match `pattern`, hidden ones aside.

    The work runs in `workers` local processes, one a core by default, or on `executor`: any
    `concurrent.futures` executor or a Dask client, whose workers must see the same paths. Each
    worker parses a build's files once. `progress` shows a bar, by default only on a terminal or
    in a notebook. `depth` and `skip` are for `signature`; `finder` has more arguments for Finder.
    A dump that takes more than `timeout` seconds, downloads included, gets a row with an error.
    """
    if depth < 1 or (workers is not None and workers < 1):
        raise ArgumentError("depth and workers must be at least 1")
    if timeout is not None and not timeout > 0:
        raise ArgumentError("timeout must be above 0, or None")
    if isinstance(search, Finder) or isinstance(finder, Finder):
        raise TypeError("a Finder cannot be sent to workers; give its arguments as finder={...}")
    settings = dict(finder or {})
    folders = *as_paths(search), *as_paths(settings.get("search", ()))
    settings["search"] = [os.path.abspath(path) for path in folders]
    Finder(**settings).close()  # A mistake in these is the caller's, not each dump's.
    job = _Job(
        os.urandom(16).hex(), os.getcwd(), settings, depth, re.compile(skip), stacks, timeout
    )
    if isinstance(dumps, str | os.PathLike) and not os.path.exists(dumps):
        raise NotFoundError(f"{os.fspath(dumps)}: no such file or folder")
    sources = [file for path in as_paths(dumps) for file in _files_under(os.fspath(path), pattern)]

    if isinstance(executor, _DaskClient):
        workers = workers or sum(executor.nthreads().values())
        executor = executor.get_executor(pure=False)
    workers = max(1, min(workers or _local_cores(), len(sources)))
    size = max(1, min(_LARGEST_CHUNK, len(sources) // (4 * workers)))
    chunks = (sources[start : start + size] for start in range(0, len(sources), size))
    dispatcher = Dispatcher(functools.partial(_walk_chunk, job), _give_up, executor, workers)
    return _with_bar(dispatcher.run(chunks, window=4 * workers), len(sources), progress)


def _with_bar(records: Iterator[Record], total: int, progress: bool | None) -> Iterator[Record]:
    if progress is None:
        progress = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    if not progress:
        return records
    from tqdm.auto import tqdm  # Slow to import, and workers never need it.

    return iter(tqdm(records, total=total, unit="dump"))


def group(records: Iterable[Record], examples: int = 5) -> list[Group]:
    """The records by signature, the largest group first. Those with an error are left out."""
    groups: dict[str, Group] = {}
    for record in records:
        if (key := record["signature"]) is not None:
            found = groups.setdefault(key, Group(signature=key, count=0, examples=[]))
            found["count"] += 1
            if len(found["examples"]) < examples:
                found["examples"].append(record["source"])
    return sorted(groups.values(), key=lambda found: (-found["count"], found["signature"]))
