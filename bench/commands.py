"""commands.py BUILD [DUMPS]: the command beside eu-stack and minidump-stackwalk.

DUMPS is a folder of minidumps, with their Breakpad symbols in DUMPS/symbols.
"""

import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from measure import Command, output, race

THREADS = """
import ctypes, sys, threading
ctypes.CDLL(None).prctl(0x59616d61, ctypes.c_ulong(-1), 0, 0, 0)  # Let the peers trace it.
for _ in range(999):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
print(flush=True)
sys.stdin.read()
"""


def many_threads(build: Path) -> None:
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", THREADS], stdin=pipe, stdout=pipe) as target:
        assert target.stdout
        target.stdout.readline()
        time.sleep(0.5)
        pid = str(target.pid)
        ours: Command = [build / "unspool", "pid", "--offline", "--native", pid]
        theirs: Command = ["eu-stack", "-p", pid]
        runs = [json.loads(output([*ours, "--no-symbols", "--format=json"])) for _ in range(5)]
        pcs = [int(frame["pc"], 16) for thread in runs[0]["threads"] for frame in thread["frames"]]
        their_pcs = re.findall(r"^#\d+\s+(0x\w+)", output([*theirs, "-q"]), re.M)
        if pcs != [int(pc, 16) for pc in their_pcs]:
            sys.exit("eu-stack gives other frames")
        pause = sorted(run["pause_ns"] for run in runs)[len(runs) // 2] / 1e6
        race(
            f"A process with 1,000 threads (paused for {pause:.0f} ms)",
            {"unspool pid": [ours], "eu-stack": [theirs]},
            rounds=5,
        )
        race(
            "The same without names",
            {
                "unspool pid --no-symbols": [[*ours, "--no-symbols"]],
                "eu-stack -q": [[*theirs, "-q"]],
                "only stopping the threads": [[build / "bench/bench_stop", pid]],
            },
        )


def count_equal_frames(our_json: str, their_json: str) -> int:
    """Compares each stack up to where either walker has to guess; guesses need not agree."""
    count = 0
    threads = (json.loads(text)["threads"] for text in (our_json, their_json))
    for our_thread, their_thread in zip(*threads, strict=True):
        for ours, theirs in zip(our_thread["frames"], their_thread["frames"], strict=False):
            if not {ours["trust"], theirs["trust"]} <= {"context", "cfi"}:
                break
            # The peer moves a return address back into its call.
            if int(ours["pc"], 16) - int(theirs["offset"], 16) not in (0, 1, 4):
                sys.exit(f"minidump-stackwalk gives another frame than {ours}")
            count += 1
    return count


def batch(build: Path, folder: Path) -> None:
    dumps, symbols = sorted(folder.glob("*.dmp")), folder / "symbols"
    ours: Command = [build / "unspool", "dump", "--offline", "--format=json", "--search", symbols]
    theirs: list[Command] = [["minidump-stackwalk", "--json", dump, symbols] for dump in dumps]
    equal = sum(
        count_equal_frames(output([*ours, dump]), output(peer))
        for dump, peer in zip(dumps, theirs, strict=True)
    )
    race(
        f"{len(dumps)} minidumps with symbols ({equal} frames compared)",
        {
            "unspool dump": [[*ours, *dumps]],
            "unspool dump, a process each": [[*ours, dump] for dump in dumps],
            "minidump-stackwalk": theirs,
        },
    )
    race(
        "The same ten times over",
        {"unspool dump": [[*ours, *dumps * 10]], "minidump-stackwalk": theirs * 10},
    )


if __name__ == "__main__":
    many_threads(Path(sys.argv[1]))
    if len(sys.argv) > 2 and shutil.which("minidump-stackwalk"):
        batch(Path(sys.argv[1]), Path(sys.argv[2]))
    else:
        print("\nSkipped: minidumps, which need a folder of them, and cargo to build the peer.")
