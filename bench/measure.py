"""Timing whole commands, and printing the results as measure.c does."""

import statistics
import subprocess
import time
from pathlib import Path

Command = list[str | Path]


def output(command: Command) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def race(title: str, contestants: dict[str, list[Command]], rounds: int = 7) -> None:
    """Times each contestant's commands, in rounds that take turns."""
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, commands in contestants.items():
            time.sleep(0.1)  # Lets what the last one woke go back to sleep.
            start = time.perf_counter()
            for command in commands:
                subprocess.run(
                    command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True
                )
            times[name].append(1000 * (time.perf_counter() - start))
    print(f"\n{title}")
    ours = statistics.median(next(iter(times.values())))
    for name, all_times in times.items():
        low, median, high = statistics.quantiles(all_times, method="inclusive")
        spread = 50 * (high - low) / median
        line = f"  {name:34} {median:9.2f} {'ms':14} +-{spread:2.0f}% {median / ours:8.2f}x"
        print(line, flush=True)
