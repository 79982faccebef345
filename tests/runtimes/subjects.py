"""Starting the subjects, and reading what unspool says of them."""

import contextlib
import subprocess
import sys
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
    listed = samples(path, "--no-symbols")
    Path(f"/tmp/perf-{listed[0]['pid']}.map").unlink(missing_ok=True)
    share = weighted_share(listed, lambda sample: sample["stop"] == "complete")
    print(f"{share:.3%} of {sum(s['count'] for s in listed)} samples are complete")
    return share
