"""perf_report.py UNSPOOL: from perf.data to folded stacks, beside `perf script`.

perf only prints the stacks; the script that would fold them is not counted.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import Command, cpu_time, output, race

WORKLOAD = Path(__file__).resolve().parents[1] / "tests/profile/programs/hot.py"
RECORDINGS = [
    ("cpu-clock:u", "outside the kernel", 1500),
    ("cpu-clock", "of all code", 1500),
    ("cpu-clock", "of all code", 100_000),
]


def record(path: Path, event: str, samples: int) -> None:
    rate = min(samples, 10_000)  # At least a second, so that Python's start is a small part.
    options = ["-qN", "-e", event, "-F", str(rate), "--call-graph", "dwarf", "-o", str(path)]
    output(["perf", "record", *options, "/usr/bin/python3", WORKLOAD, str(samples / rate)])


def peak_megabytes(command: Command) -> int:
    timed: Command = ["time", "-f", "%M", *command]
    result = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    return int(result.stderr.split()[-1]) // 1024


def count_equal_stacks(report: Command, path: Path) -> tuple[int, int]:
    """How many samples have the same frames from both, and how many there are."""
    script = output(["perf", "script", "--no-inline", "-F", "ip", "-i", path]).strip().split("\n\n")
    equal = 0
    for line, text in zip(output(report).splitlines(), script, strict=True):
        ours = [frame.get("offset") or frame["pc"] for frame in json.loads(line)["frames"]]
        theirs = text.split()
        # The two count from different pages of a file, and perf moves a return into its call.
        equal += len(ours) == len(theirs) and all(
            (int(mine, 16) - int(other, 16)) % 4096 < 2
            for mine, other in zip(ours, theirs, strict=True)
        )
    return equal, len(script)


def compare(unspool: str, path: Path, kind: str) -> None:
    report: Command = [unspool, "report", "--offline", path]
    equal, samples = count_equal_stacks([*report, "--format=json", "--no-symbols"], path)
    if equal < 0.95 * samples:  # Where a copy is cut or a table missing, the two go on differently.
        sys.exit(f"perf gives the same frames for only {equal} of {samples} samples")
    ours: Command = [*report, "--format=folded"]
    theirs: Command = ["perf", "script", "-i", path]
    race(
        f"perf.data with {samples} samples {kind} ({equal} stacks equal; "
        f"{peak_megabytes(ours)} MB beside {peak_megabytes(theirs)} MB)",
        {"unspool report": [ours], "perf script": [theirs]},
        rounds=3,
    )
    physical: dict[str, list[Command]] = {
        "unspool report --no-inline": [[*ours, "--no-inline"]],
        "perf script --no-inline": [[*theirs, "--no-inline"]],
        "only reading /proc/kallsyms": [["cat", "/proc/kallsyms"]],
    }
    race("The same without inlined calls", physical, rounds=3)
    race("The same, in CPU time", physical, rounds=3, clock=cpu_time)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for event, kind, samples in RECORDINGS:
            record(Path(folder, "perf.data"), event, samples)
            compare(sys.argv[1], Path(folder, "perf.data"), kind)
