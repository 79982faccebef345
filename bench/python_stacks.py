"""python_stacks.py UNSPOOL PYTHON: mixed stacks of a Python program, beside py-spy's."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import Command, race

# It does a fixed amount of work, 30 calls deep, and writes how long that took. Waiting for a CPU
# does not count, so what is left is the work and the time that it was kept stopped.
WORK = """
import sys, time
def waited():
    return int(open("/proc/self/schedstat").read().split()[1]) / 1e9
def descend(depth):
    return sorted([depth - 1], key=descend) if depth else sum(i * i for i in range(20000))
time.sleep(0.5)
start = time.monotonic() - waited()
for _ in range(1000):
    descend(30)
open(sys.argv[1], "w").write(str(time.monotonic() - waited() - start))
"""

PARKED = """
import threading, time
def descend(depth):
    return sorted([depth - 1], key=descend) if depth else time.sleep(1000)
for _ in range(8):
    threading.Thread(target=descend, args=(10,), daemon=True).start()
print(flush=True)
descend(10)
"""


def compare_dumps(unspool: str, python: str, folder: Path) -> None:
    uncached: Command = ["--cache", folder / "empty", "--cache-limit=0"]
    with subprocess.Popen([python, "-c", PARKED], stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout and child.stdout.readline()
            time.sleep(0.2)
            race(
                "Mixed stacks of a Python process with nine threads",
                {
                    "unspool pid": [[unspool, "pid", str(child.pid)]],
                    "unspool pid --no-symbols": [[unspool, "pid", "--no-symbols", str(child.pid)]],
                    "unspool pid, with no cache": [[unspool, "pid", *uncached, str(child.pid)]],
                    "py-spy dump --native": [["py-spy", "dump", "--native", "-p", str(child.pid)]],
                },
                rounds=21,
            )
        finally:
            child.kill()


def compare_costs(unspool: str, python: str, folder: Path) -> None:
    result, output = folder / "seconds", folder / "profile"
    profilers: dict[str, Command] = {
        "unspool record": [unspool, "record", "-o", output, "--"],
        "py-spy record --native": ["py-spy", "record", "--native", "-fraw", "-o", output, "--"],
        "no profiler": [],
    }
    times: dict[str, list[float]] = {name: [] for name in profilers}
    for _ in range(11):
        for name, profiler in profilers.items():
            result.unlink(missing_ok=True)
            subprocess.run([*profiler, python, "-c", WORK, result], capture_output=True)
            times[name].append(1000 * float(result.read_text()))
    print("\nA Python program's own time while it is sampled")
    ours = statistics.median(times["unspool record"])
    for name, all_times in times.items():
        median = statistics.median(all_times)
        spread = 50 * (max(all_times) - min(all_times)) / median
        print(f"  {name:34} {median:9.2f} {'ms':14} +-{spread:2.0f}% {median / ours:8.2f}x")


def main() -> None:
    unspool, python = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        compare_dumps(unspool, python, Path(folder))
        compare_costs(unspool, python, Path(folder))


if __name__ == "__main__":
    main()
