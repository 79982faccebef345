"""Many dumps at once: a record for each, and groups of the same crash."""

import fnmatch
import functools
import os
import re
import sys
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, Protocol, TypedDict, runtime_checkable

from ._dispatch import Dispatcher
from .errors import ArgumentError, Error, NotFoundError
from .finder import Finder, Folders, as_paths
from .signature import NOISE, signature
from .stacks import Frame
from .symbols import Symbolizer
from .target import Target, open

__all__ = ["FrameRecord", "Group", "Record", "group", "walk"]

_LARGEST_CHUNK = 128


class FrameRecord(TypedDict):
    module: str | None
    offset: int | None
    function: str | None
    file: str | None
    line: int | None
    trust: str


class Record(TypedDict, total=False):
    """One dump. Every key is present; with an `error`, all but `source` are None.

    The stack is the crashed thread's, or else the first thread's. `stop` and `frames` are filled
    only with `stacks=True`.
    """

    source: str
    error: str | None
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


class _Worker(threading.local):
    job: str | None = None
    symbolizer: Symbolizer


_worker = _Worker()


def _blank(source: str, error: str | None = None) -> Record:
    record: Any = dict.fromkeys(Record.__annotations__)
    record.update(source=source, error=error)
    return record  # type: ignore[no-any-return]


def _frame_record(frame: Frame) -> FrameRecord:
    return FrameRecord(
        module=frame.module,
        offset=frame.offset,
        function=frame.function,
        file=frame.file,
        line=frame.line,
        trust=frame.trust.value,
    )


def _record(job: _Job, source: str, dump: Target) -> Record:
    thread = dump.crashed_thread or next(iter(dump), None)
    if thread is None:
        raise NotFoundError(f"{source}: the dump has no threads")
    record = _blank(source)
    record["os"], record["cpu"], record["thread_id"] = dump.os.value, dump.cpu.value, thread.id
    if dump.crash:
        record["crash_reason"], record["crash_address"] = dump.crash.reason, dump.crash.address
    frames: Iterable[Frame] = thread.cursor()
    if job.stacks:
        frames = thread.frames
        record["stop"] = thread.stop.reason.value
        record["frames"] = [_frame_record(frame) for frame in frames]
    record["signature"] = signature(frames, job.depth, job.skip)
    return record


def _walk_chunk(job: _Job, sources: list[str]) -> list[Record]:
    if _worker.job != job.id:
        _worker.symbolizer, _worker.job = Symbolizer(Finder(**job.finder)), job.id
    records = []
    for source in sources:
        try:
            with open(os.path.join(job.folder, source), symbols=_worker.symbolizer) as dump:
                records.append(_record(job, source, dump))
        except Error as error:
            records.append(_blank(source, str(error)))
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
        elif os.path.isfile(entry) and fnmatch.fnmatch(entry.name, pattern):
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
) -> Iterator[Record]:
    """Yields a record for each dump, in order. A folder stands for the files under it whose names
    match `pattern`, hidden ones aside.

    The work runs in `workers` local processes, one a core by default, or on `executor`: any
    `concurrent.futures` executor or a Dask client, whose workers must see the same paths. Each
    worker parses a build's files once. `progress` shows a bar, by default only on a terminal or
    in a notebook. `depth` and `skip` are for `signature`; `finder` has more arguments for Finder.
    """
    if depth < 1 or (workers is not None and workers < 1):
        raise ArgumentError("depth and workers must be at least 1")
    settings = {**(finder or {}), "search": [os.path.abspath(path) for path in as_paths(search)]}
    Finder(**settings).close()  # A mistake in these is the caller's, not each dump's.
    job = _Job(uuid.uuid4().hex, os.getcwd(), settings, depth, re.compile(skip), stacks)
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
