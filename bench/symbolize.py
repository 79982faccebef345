#!/usr/bin/env python3
"""Time and peak memory of `unspool symbolize`, as ratios to llvm-symbolizer in the same run."""

import argparse
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def libc_debug_file() -> Path:
    libc = output_of("gcc", "-print-file-name=libc.so.6").strip()
    identity = re.findall(r"Build ID: (\w+)", output_of("readelf", "-n", libc))[0]
    return Path(f"/usr/lib/debug/.build-id/{identity[:2]}/{identity[2:]}.debug")


def addresses_in(binary: Path, count: int) -> str:
    sections = output_of("readelf", "-SW", binary)
    start, size = (int(n, 16) for n in re.findall(r" \.text +\w+ +(\w+) \w+ (\w+)", sections)[0])
    chance = random.Random(0)
    return "".join(f"{start + chance.randrange(size):#x}\n" for _ in range(count))


def measure(command: list[str], addresses: Path) -> tuple[float, float]:
    """Seconds and peak megabytes. GNU time reads the peak, as a child of ours inherits ours."""
    environment = {name: value for name, value in os.environ.items() if name != "DEBUGINFOD_URLS"}
    with addresses.open() as source:
        began = time.perf_counter()
        result = subprocess.run(
            ["time", "-f", "%M", *command],
            stdin=source,
            env=environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            check=True,
        )
        return time.perf_counter() - began, int(result.stderr.split()[-1]) / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", nargs="*", type=Path, help="ELF files; libc by default")
    parser.add_argument("--unspool", default="build/unspool")
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    peer = shutil.which("llvm-symbolizer-16") or shutil.which("llvm-symbolizer")
    if not peer:
        parser.error("llvm-symbolizer is not installed")

    print(f"{'binary':<24}{'unspool':>18}{'llvm-symbolizer':>20}{'time':>8}{'memory':>8}")
    for binary in options.binaries or [libc_debug_file()]:
        commands = [
            [options.unspool, "symbolize", "--offline", str(binary)],
            [peer, f"--obj={binary}"],
        ]
        with tempfile.TemporaryDirectory() as folder:
            addresses = Path(folder, "addresses")
            addresses.write_text(addresses_in(binary, options.count))
            runs = [[measure(each, addresses) for each in commands] for _ in range(options.runs)]
        ours, theirs = (min(column) for column in zip(*runs, strict=True))
        print(
            f"{binary.name[-23:]:<24}{ours[0]:>8.2f} s{ours[1]:>5.0f} MB"
            f"{theirs[0]:>10.2f} s{theirs[1]:>5.0f} MB"
            f"{ours[0] / theirs[0]:>8.2f}{ours[1] / theirs[1]:>8.2f}"
        )
    return 0


if __name__ == "__main__":
    sys.exit(main())
