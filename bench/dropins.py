"""dropins.py BUILD: whole processes and unmodified tools, with and without unspool. CPU time."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from measure import Command, cpu_time, output, race

WORKLOADS = Path(__file__).with_name("workloads.sh")


def workload(name: str, *before: str | Path, rounds: int = 6) -> Command:
    return ["bash", "-c", f'. "$0"; rounds={rounds} in_{name} "$@"', WORKLOADS, *before]


def one_stack(built: Path) -> None:
    contestants: dict[str, list[Command]] = {
        name: [[built / f"bench/one_stack_{library}"]] * 200
        for name, library in (("unspool", "unspool"), ("libunwind", "unwind"))
    }
    race("200 processes that each take one stack, loading included", contestants, 7, cpu_time)


def profilers(built: Path, folder: Path) -> None:
    jemalloc = f"MALLOC_CONF=prof:true,lg_prof_sample:10,prof_final:true,prof_prefix:{folder}/je"
    tools: dict[str, tuple[str, list[str | Path]]] = {
        "heaptrack": ("", ["heaptrack", "-o", folder / "heaptrack"]),
        "heaptrack --raw": ("", ["heaptrack", "--raw", "-o", folder / "heaptrack"]),
        "tcmalloc's heap profiler": ("libtcmalloc.so.4", [f"HEAPPROFILE={folder}/tc"]),
        "gperftools' CPU profiler": (
            "libprofiler.so.0",
            [f"CPUPROFILE={folder}/cpu", "CPUPROFILE_FREQUENCY=1000"],
        ),
        "jemalloc, with a sample for each KiB": ("libjemalloc.so.2", [jemalloc]),
    }
    for tool, (library, words) in tools.items():
        preloads = {
            "with the drop-in": f"{built}/libunspool-preload.so {library}",
            "as it is": library,
        }
        contestants = {
            name: [workload("python_with_extensions", "env", f"LD_PRELOAD={preload}", *words)]
            for name, preload in preloads.items()
        }
        race(f"{tool}, on CPython with extension modules", contestants, 3, cpu_time)


def race_paths(title: str, built: Path, command: Command, originals: str) -> None:
    """Runs a tool that finds its symbolizer on the PATH."""
    paths = {"with the drop-in": f"{built}/libexec:{originals}", "as it is": originals}
    commands: dict[str, Command] = {
        name: ["env", f"PATH={path}", *command] for name, path in paths.items()
    }
    ours, theirs = (output(each).splitlines() for each in commands.values())
    same = f"{len(set(ours) & set(theirs))} of {len(set(theirs))} lines are the same"
    race(f"{title}; {same}", {name: [each] for name, each in commands.items()}, 3, cpu_time)


def symbolizers(built: Path, folder: Path) -> None:
    path = os.environ["PATH"]
    program = workload("short_python")
    data = folder / "perf.data"
    output(["perf", "record", "-N", "-e", "cpu-clock:u", "-F", "9999", "-o", data, *program])
    report: Command = ["perf", "report", "-i", data, "--stdio", "-s", "srcline", "-d", "libc.so.6"]
    race_paths("perf report with the source lines of glibc", built, report, path)

    profile = folder / "python.prof"
    sampled = ["env", "LD_PRELOAD=libprofiler.so.0", f"CPUPROFILE={profile}"]
    output(workload("python_with_extensions", *sampled, "CPUPROFILE_FREQUENCY=1000"))
    if shutil.which("pprof"):  # The copy that `go tool` runs has a symbolizer of its own.
        pprof: Command = ["pprof", "-top", "-lines", "-nodefraction=0", "/usr/bin/python3", profile]
        race_paths("pprof with lines", built, pprof, path)

    source, faulty = folder / "faulty.cpp", folder / "faulty"
    source.write_text(
        "#include <vector>\nint main(int n, char **) { return std::vector<int>(n)[n]; }"
    )
    output(["clang-16", "-g", "-O1", "-fsanitize=address", source, "-lstdc++", "-o", faulty])
    frames = "ASAN_SYMBOLIZER_PATH=$(command -v llvm-symbolizer) $0 2>&1 | grep -o ' in .*'"
    race_paths("A report of AddressSanitizer's", built, ["sh", "-c", frames, faulty], path)


def main(built: Path) -> None:
    one_stack(built)
    with tempfile.TemporaryDirectory() as folder:
        profilers(built, Path(folder))
        symbolizers(built, Path(folder))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
