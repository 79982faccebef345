#!/usr/bin/env python3
"""From perf.data to folded stacks: time and peak memory, beside `perf script` in the same run.

perf only prints the stacks; the script that would fold them is not counted."""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WORKLOAD = Path(__file__).resolve().parents[1] / "tests/profile/programs/hot.py"


def measure(*command: str | Path) -> tuple[float, float, str]:
    """Seconds, peak megabytes and standard error."""
    began = time.perf_counter()
    result = subprocess.run(
        ["time", "-f", "%M", *command],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        check=True,
    )
    return time.perf_counter() - began, int(result.stderr.split()[-1]) / 1024, result.stderr


def record(path: Path, seconds: int) -> Path:
    options = ["-qN", "-e", "cpu-clock", "-F", "10000", "--call-graph", "dwarf"]
    workload: list[str | Path] = ["/usr/bin/python3", WORKLOAD, str(seconds)]
    subprocess.run(["perf", "record", *options, "-o", path, *workload], check=True)
    return path


def compare(unspool: str, path: Path, runs: int) -> None:
    for inlining in ([], ["--no-inline"]):
        commands = [
            [unspool, "report", "--offline", "--format=folded", *inlining, str(path)],
            ["perf", "script", *inlining, "-i", str(path)],
        ]
        ours, theirs = (min(measure(*each) for _ in range(runs)) for each in commands)
        samples = re.findall(r"of (\d+) samples", ours[2])[0]
        print(
            f"{samples:>8}{'no' if inlining else 'yes':>9}{ours[0]:>8.2f} s{ours[1]:>5.0f} MB"
            f"{theirs[0]:>8.2f} s{theirs[1]:>5.0f} MB{theirs[0] / ours[0]:>9.1f}x"
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="by default, python3 is recorded")
    parser.add_argument("--unspool", default="build/unspool")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    print(f"{'samples':>8}{'inlined':>9}{'unspool':>18}{'perf script':>18}{'speed-up':>10}")
    with tempfile.TemporaryDirectory() as folder:
        recorded = (record(Path(folder, "perf.data"), seconds) for seconds in (1, 8))
        for path in options.files or recorded:
            compare(options.unspool, path, options.runs)
    return 0


if __name__ == "__main__":
    sys.exit(main())
