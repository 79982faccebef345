"""Timing whole commands, and printing the results as measure.c does."""

import resource
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

Command = list[str | Path]


def output(command: Command) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def cpu_time() -> float:
    """The seconds of CPU time that finished commands have used, on all their threads."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def race(
    title: str,
    contestants: dict[str, list[Command]],
    rounds: int = 7,
    clock: Callable[[], float] = time.perf_counter,
) -> None:
    """Times each contestant's commands, in rounds that take turns."""
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, commands in contestants.items():
            time.sleep(0.1)  # Lets what the last one woke go back to sleep.
            start = clock()
            for command in commands:
                subprocess.run(
                    command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True
                )
            times[name].append(1000 * (clock() - start))
    print(f"\n{title}")
    ours = statistics.median(next(iter(times.values())))
    for name, all_times in times.items():
        low, median, high = statistics.quantiles(all_times, method="inclusive")
        spread = 50 * (high - low) / median
        line = f"  {name:34} {median:9.2f} {'ms':14} +-{spread:2.0f}% {median / ours:8.2f}x"
        print(line, flush=True)
