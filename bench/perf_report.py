"""perf_report.py UNSPOOL: from perf.data to folded stacks, beside `perf script`.

perf only prints the stacks; the script that would fold them is not counted.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import Command, output, race

WORKLOAD = Path(__file__).resolve().parents[1] / "tests/profile/programs/hot.py"


def record(path: Path, seconds: int) -> None:
    options = ["-qN", "-e", "cpu-clock", "-F", "10000", "--call-graph", "dwarf"]
    output(["perf", "record", *options, "-o", path, "/usr/bin/python3", WORKLOAD, str(seconds)])


def peak_megabytes(command: Command) -> int:
    timed: Command = ["time", "-f", "%M", *command]
    result = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    return int(result.stderr.split()[-1]) // 1024


def count_equal_depths(report: Command, path: Path) -> tuple[int, int]:
    """Of all samples, how many have as many frames from both. tests/profile compares addresses."""
    ours = [len(json.loads(line)["frames"]) for line in output(report).splitlines()]
    script = output(["perf", "script", "--no-inline", "-F", "ip", "-i", path])
    theirs = [len(sample.split()) for sample in script.strip().split("\n\n")]
    return sum(mine == other for mine, other in zip(ours, theirs, strict=True)), len(ours)


def compare(unspool: str, path: Path) -> None:
    report: Command = [unspool, "report", "--offline", path]
    equal, samples = count_equal_depths([*report, "--format=json", "--no-symbols"], path)
    ours: Command = [*report, "--format=folded"]
    theirs: Command = ["perf", "script", "-i", path]
    race(
        f"perf.data with {samples} samples ({equal} of the same depth; "
        f"{peak_megabytes(ours)} MB beside {peak_megabytes(theirs)} MB)",
        {
            "unspool report": [ours],
            "perf script": [theirs],
            "perf script --no-inline": [[*theirs, "--no-inline"]],
            "only reading /proc/kallsyms": [["cat", "/proc/kallsyms"]],
        },
        rounds=3,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for seconds in (1, 10):
            record(Path(folder, "perf.data"), seconds)
            compare(sys.argv[1], Path(folder, "perf.data"))
