"""profiler.py UNSPOOL [ROUNDS]: what recording costs, beside perf record and heaptrack."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import Command, cpu_time, output

PARSING = """import ast, argparse
for _ in range(6): ast.dump(ast.parse(open(argparse.__file__).read()))"""
REGEX = """#include <regex>
bool f(const char *s) { return std::regex_match(s, std::regex("a+")); }"""


def workloads(folder: Path) -> dict[str, Command]:
    (folder / "work.cpp").write_text(REGEX)
    output(["g++", "-E", folder / "work.cpp", "-o", folder / "work.ii"])
    compiler = output(["g++", "-print-prog-name=cc1plus"]).strip()
    options: Command = ["-quiet", "-fpreprocessed", folder / "work.ii", "-o", os.devnull]
    return {"a C++ compiler": [compiler, *options], "CPython": ["/usr/bin/python3", "-c", PARSING]}


def milliseconds(command: Command) -> float:
    """The CPU time of a command and all that it starts."""
    start = cpu_time()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return 1000 * (cpu_time() - start)


def show(title: str, unit: str, results: dict[str, float]) -> None:
    print(f"\n{title}")
    first = next(iter(results.values()))
    for name, value in results.items():
        print(f"  {name:34} {value:9.2f} {unit:14} {'':5} {value / first:8.2f}x", flush=True)


def medians(results: dict[str, list[float]]) -> dict[str, float]:
    return {name: statistics.median(values) for name, values in results.items()}


def sampling(unspool: str, folder: Path, name: str, work: Command, rounds: int) -> None:
    perf: Command = ["perf", "record", "-ecpu-clock", "-F999", "--call-graph", "dwarf"]
    files = {"unspool record": folder / "rec", "perf record": folder / "data"}
    tools: dict[str, Command] = {
        "alone": [],
        "unspool record": [unspool, "record", "-o", files["unspool record"], "--"],
        "perf record": [*perf, "--no-buildid-cache", "-o", files["perf record"], "--"],
    }
    targets: dict[str, list[float]] = {tool: [] for tool in tools}
    recorders: dict[str, list[float]] = {tool: [] for tool in files}
    for _ in range(rounds):
        for tool, words in tools.items():
            total = milliseconds([*words, "/usr/bin/time", "-f%U %S", "-o", folder / "t", *work])
            targets[tool].append(1000 * sum(map(float, (folder / "t").read_text().split())))
            recorders.get(tool, []).append(total - targets[tool][-1])
    show(f"Recording {name} at 999 Hz: the target's CPU time", "ms", medians(targets))
    show("The recorder's CPU time, in which perf has walked nothing", "ms", medians(recorders))
    show("The file", "KiB", {tool: path.stat().st_size / 1024 for tool, path in files.items()})
    for tool, path in files.items():
        health = re.findall("^Stacks: .*", output([unspool, "report", path]), re.M)
        print(f"  {tool}: {health[0]}")


def idle_form(word: str | Path) -> str | Path:
    return "" if word == PARSING else os.devnull if str(word).endswith(".ii") else word


def counts(unspool: str, folder: Path, work: Command) -> tuple[int, int]:
    """Each tool's count. It includes copies of the environment, which each has added to."""
    fixed = ["setarch", "--addr-no-randomize"]
    milliseconds([*fixed, unspool, "record", "--heap", "-o", folder / "rec", "--", *work])
    milliseconds([*fixed, "heaptrack", "-o", folder / "track", *work])
    ours = output([unspool, "report", folder / "rec", "--heap=malloc", "--measure=count"])
    printed = output(["heaptrack_print", "-p0", "-a0", "-T0", *folder.glob("track.*")])
    [theirs] = re.findall(r"^calls to allocation functions: (\d+)", printed, re.M)
    return int(ours.split()[0]), int(theirs)


def heap(unspool: str, folder: Path, name: str, work: Command, rounds: int) -> None:
    tools: dict[str, Command] = {
        "alone": [],
        "unspool record --heap": [unspool, "record", "--heap", "-o", folder / "rec", "--"],
        "heaptrack": ["heaptrack", "-o", folder / "track"],
    }
    times: dict[str, list[float]] = {tool: [] for tool in tools}
    for _ in range(rounds):
        for tool, words in tools.items():
            times[tool].append(milliseconds([*words, *work]))
    added = medians(times)
    alone = added.pop("alone")
    title = f"Every allocation of {name}: CPU time added to its {alone:.0f} ms"
    show(title, "ms", {tool: total - alone for tool, total in added.items()})
    [theirs] = folder.glob("track.*")
    sizes = [path.stat().st_size / 1024 for path in (folder / "rec", theirs)]
    show("The file", "KiB", dict(zip(added, sizes, strict=True)))
    totals = counts(unspool, folder, work)
    idle = counts(unspool, folder, [idle_form(word) for word in work])
    ours, others = (total - base for total, base in zip(totals, idle, strict=True))
    print(f"  allocations beyond an idle run: {ours} by unspool, {others} by heaptrack")


def main(unspool: str, rounds: str = "5") -> None:
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place)
        os.environ |= {"XDG_CACHE_HOME": place, "PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "0"}
        for name, work in workloads(folder).items():
            sampling(unspool, folder, name, work, int(rounds))
            heap(unspool, folder, name, work, int(rounds))


if __name__ == "__main__":
    main(*sys.argv[1:])
