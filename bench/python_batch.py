#!/usr/bin/env python3
"""The cost of a batch from Python, as a ratio to the command's on the same dumps.

Run it with a Python that has the package. Times include starting the interpreter and its workers.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BATCH = """
from unspool import batch
records = batch.walk("dumps", "symbols", {})
assert sum(group["count"] for group in batch.group(records)) == {}
"""


def measure(command: list[str], folder: str) -> tuple[float, float]:
    """The least of three runs' seconds: on the clock, and on all cores together."""
    environment = {name: value for name, value in os.environ.items() if name != "DEBUGINFOD_URLS"}
    runs = []
    for _ in range(3):
        began, used = time.perf_counter(), sum(os.times()[2:4])
        subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, check=True)
        runs.append((time.perf_counter() - began, sum(os.times()[2:4]) - used))
    return min(run[0] for run in runs), min(run[1] for run in runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", type=Path, default=ROOT / "build/unspool")
    parser.add_argument("--builds", type=int, default=100)
    parser.add_argument("--dumps", type=int, default=10_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sizes = str(arguments.builds), str(arguments.dumps)
        maker = ROOT / "tests/bindings/crashes.py"
        subprocess.run([sys.executable, maker, folder, *sizes], check=True)
        dumps = [f"dumps/{name}" for name in sorted(os.listdir(f"{folder}/dumps"))]
        command = [str(arguments.command.resolve()), "dump", "--format=json", "--search=symbols"]
        clock, cpu = measure(command + dumps, folder)
        print(f"{len(dumps)} dumps of {arguments.builds} builds")
        print(f"{'unspool dump --format json':36} {clock:6.2f} s        {cpu:6.2f} s of CPU")
        for options in ("workers=1", "", "workers=1, stacks=True", "stacks=True"):
            script = BATCH.format(options, len(dumps))
            ours, our_cpu = measure([sys.executable, "-c", script], folder)
            print(
                f"{f'batch.walk({options})':36} {ours:6.2f} s {ours / clock:5.2f}x "
                f"{our_cpu:6.2f} s of CPU {our_cpu / cpu:5.2f}x"
            )


if __name__ == "__main__":
    main()
