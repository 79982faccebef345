"""Starting the subjects, and reading what unspool says of them."""

import contextlib
import subprocess
import sys
import time
from pathlib import Path

from harness import run, tool, unspool_json

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "profile"))

from profiling import count_with, folded, perf_record, record, samples

__all__ = ["count_with", "folded", "perf_record", "record", "samples"]

PROGRAMS = Path(__file__).parent / "programs"


@contextlib.contextmanager
def started(*command, **options):
    """The process, and the first line that it prints."""
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process, process.stdout.readline()
        finally:
            process.kill()
            Path(f"/tmp/perf-{process.pid}.map").unlink(missing_ok=True)


def live(process, *options):
    return unspool_json("pid", process.pid, *options)[0]


def eventually(look, seconds=60):
    """The first result that is true. A busy machine only makes it take longer."""
    deadline = time.monotonic() + seconds
    while not (result := look()):
        assert time.monotonic() < deadline, "the subject never got there"
        time.sleep(0.02)
    return result


def await_rest(process, but=()):
    """Until its threads are asleep, and have not run between two looks."""
    last = None

    def rests():
        nonlocal last
        tasks = [t for t in Path(f"/proc/{process.pid}/task").iterdir() if int(t.name) not in but]
        lines = [line for task in tasks for line in (task / "status").read_text().splitlines()]
        now = [line for line in lines if line.startswith("State:") or "ctxt_switches" in line]
        before, last = last, now
        return now == before and all("sleeping" in line for line in now if "State:" in line)

    eventually(rests)


def from_core(process, folder, *options):
    run(tool("gcore"), "-o", folder / "core", process.pid)
    core = folder / f"core.{process.pid}"
    try:
        return unspool_json("dump", core, *options)[0]
    finally:
        core.unlink()


def names(thread):
    return [frame.get("function") for frame in thread["frames"]]


def weighted_share(listed, holds):
    """Of samples as `report --format json` lists them, each of which may stand for several."""
    return sum(s["count"] for s in listed if holds(s)) / sum(s["count"] for s in listed)


def complete_share(path):
    """The heaviest broken stack does not count, since one stray stop can stand for many samples."""
    listed = samples(path, "--no-symbols")
    Path(f"/tmp/perf-{listed[0]['pid']}.map").unlink(missing_ok=True)
    total = sum(sample["count"] for sample in listed)
    broken = sorted(sample["count"] for sample in listed if sample["stop"] != "complete")
    print(f"{1 - sum(broken) / total:.3%} of {total} samples are complete")
    return 1 - sum(broken[:-1]) / total
