"""commands.py UNSPOOL [DUMPS]: the command beside eu-stack and minidump-stackwalk.

DUMPS is a folder of minidumps, with their Breakpad symbols in DUMPS/symbols.
"""

import json
import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

Command = list[str | Path]
THREADS = """
import ctypes, sys, threading
ctypes.CDLL(None).prctl(0x59616d61, ctypes.c_ulong(-1), 0, 0, 0)  # Let the peers trace it.
for _ in range(999):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
print(flush=True)
sys.stdin.read()
"""


def output(command: Command) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def race(title: str, contestants: dict[str, list[Command]], rounds: int) -> None:
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, commands in contestants.items():
            start = time.perf_counter()
            for command in commands:
                output(command)
            times[name].append(1000 * (time.perf_counter() - start))
    print(f"\n{title}")
    ours = statistics.median(next(iter(times.values())))
    for name, all_times in times.items():
        low, median, high = statistics.quantiles(all_times)
        spread = 50 * (high - low) / median
        print(f"  {name:34} {median:9.2f} {'ms':14} +-{spread:2.0f}% {median / ours:8.2f}x")


def many_threads(unspool: Path) -> None:
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", THREADS], stdin=pipe, stdout=pipe) as target:
        assert target.stdout
        target.stdout.readline()
        time.sleep(0.5)
        ours: Command = [unspool, "pid", "--no-symbols", str(target.pid)]
        theirs: Command = ["eu-stack", "-q", "-p", str(target.pid)]
        result = json.loads(output([*ours, "--format", "json"]))
        pcs = [int(frame["pc"], 16) for thread in result["threads"] for frame in thread["frames"]]
        if pcs != [int(pc, 16) for pc in re.findall(r"^#\d+\s+(0x\w+)", output(theirs), re.M)]:
            sys.exit("eu-stack gives other frames")
        title = f"A process with 1,000 threads (paused for {result['pause_ns'] / 1e6:.0f} ms)"
        race(title, {"unspool pid": [ours], "eu-stack": [theirs]}, 7)


def batch(unspool: Path, folder: Path) -> None:
    dumps, symbols = sorted(folder.glob("*.dmp")) * 10, folder / "symbols"
    ours: Command = [unspool, "dump", "--format", "json", "--search", symbols]
    contestants: dict[str, list[Command]] = {
        "unspool dump": [[*ours, *dumps]],
        "unspool dump, a process each": [[*ours, dump] for dump in dumps],
        "minidump-stackwalk": [["minidump-stackwalk", "--json", dump, symbols] for dump in dumps],
    }
    race(f"{len(dumps)} minidumps with symbols (frames not compared)", contestants, 5)


if __name__ == "__main__":
    many_threads(Path(sys.argv[1]))
    if len(sys.argv) > 2 and shutil.which("minidump-stackwalk"):
        batch(Path(sys.argv[1]), Path(sys.argv[2]))
    else:
        print(
            "\nSkipped: minidumps, which need a folder of them and minidump-stackwalk on the PATH."
        )
