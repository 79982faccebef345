"""Go, against runtime.Callers and the symbols that stripping removes."""

import ast
import os
import re
from itertools import pairwise

import pytest
from harness import run, tool, unspool_json
from subjects import (
    PROGRAMS,
    complete_share,
    count_with,
    eventually,
    folded,
    from_core,
    live,
    names,
    record,
    started,
)

ROOTS = {"runtime.goexit", "runtime.mstart", "runtime.mcall", "runtime.rt0_go", "runtime.newstack"}


def build(output, source, *flags, **variables):
    environment = {**os.environ, **variables}
    run(tool("go"), "build", *flags, "-o", output, PROGRAMS / source, env=environment, timeout=300)
    return output


def logical_frames(thread):
    calls = [call for frame in thread["frames"] for call in [*frame.get("inlined", []), frame]]
    return [(call["function"], call["file"], call["line"]) for call in calls]


def is_at_rest(report):
    """Three goroutines wait in park, and each thread is in a system call."""
    threads = [thread for thread in report["threads"] if not thread.get("goroutine")]
    parked = [t for t in report["threads"] if "main.park" in names(t) and "waiting" in t["name"]]
    waits = re.compile("futex|usleep|syscall|epoll", re.I)
    return len(parked) == 3 and all(waits.search(names(thread)[0] or "") for thread in threads)


def check_goroutines(report, expected):
    assert [t["stop"] for t in report["threads"]] == ["complete"] * len(report["threads"])
    assert {names(thread)[-1] for thread in report["threads"]} <= ROOTS
    ours = []
    for thread in report["threads"]:
        if "main.park" in names(thread):
            assert re.fullmatch(r"goroutine \d+ \[waiting\]", thread["name"])
            frames = logical_frames(thread)
            ours.append(frames[[name for name, _, _ in frames].index("main.park") + 1 :])
    assert sorted(ours, key=len) == sorted(expected, key=len)


@pytest.mark.parametrize("flags", [[], ["-ldflags=-s -w"]], ids=["whole", "stripped"])
def test_goroutines_equal_runtime_callers(tmp_path, flags):
    with started(build(tmp_path / "app", "parked.go", *flags)) as (process, line):
        report = eventually(lambda: is_at_rest(now := live(process, "--goroutines")) and now)
        check_goroutines(report, ast.literal_eval(line))
        assert not any(thread.get("goroutine") for thread in live(process)["threads"])
        if flags:
            check_goroutines(from_core(process, tmp_path, "--goroutines"), ast.literal_eval(line))


def dwarf_frame_sizes(binary):
    """The CFA at each address where Go's own .debug_frame changes it."""
    listing = run(tool("llvm-dwarfdump"), "--debug-frame", binary).stdout
    sizes = {}
    for entry in listing.split(" FDE ")[1:]:
        end = int(re.search(r"\.\.\.(\w+)", entry)[1], 16)
        rows = re.findall(r"^ +0x(\w+): CFA=\w+(?:\+(\d+))?\b", entry, re.M)
        sizes |= {int(at, 16): int(size or 0) for at, size in rows if int(at, 16) < end}
    return sizes


@pytest.mark.parametrize(("system", "cpu"), [("windows", "amd64"), ("darwin", "arm64")])
def test_other_containers(tmp_path, system, cpu):
    """Stripping moves no code, so the whole binary's symbols and DWARF hold without them."""
    target = {"GOOS": system, "GOARCH": cpu}
    whole = build(tmp_path / "whole", "busy.go", "-ldflags=-compressdwarf=false", **target)
    stripped = build(tmp_path / "stripped", "busy.go", "-ldflags=-s -w", **target)
    listed = run(tool("llvm-nm"), whole).stdout
    symbols = re.findall(r"^(\w+) [Tt] _?(main\.[a-z]+|runtime\.gc[A-Z][a-zA-Z]+)$", listed, re.M)
    given = "".join(f"0x{address}\n" for address, _ in symbols)
    frames = unspool_json("symbolize", stripped, input=given)
    assert len(symbols) > 20
    assert [frame["function"] for frame in frames] == [name for _, name in symbols]
    (spin,) = [frame for frame in frames if frame["function"] == "main.spin"]
    assert (spin["file"].endswith("busy.go"), spin["line"] in (17, 18)) == (True, True)

    theirs = dwarf_frame_sizes(whole)
    # Roots and stack switches are what the DWARF does not know.
    ours = {
        address: int(plain[1] or 0)
        for row in unspool_json("rules", "--no-analysis", stripped)
        if row["source"] == ".gopclntab"
        and (plain := re.match(r"cfa=r?sp(?:\+(\d+))?( |$)", row["rule"]))
        for address in range(int(row["start"], 16), int(row["end"], 16))
        if address in theirs
    }
    assert len(ours) > 0.95 * len(theirs) > 2000
    given = "".join(f"{at:#x}\n" for at, size in ours.items() if size != theirs[at])
    differing = {frame["function"] for frame in unspool_json("symbolize", stripped, input=given)}
    assert differing <= {"runtime.systemstack"}, "only that pops its frame by hand"


def assert_true_callers(stacks, callers):
    for stack in stacks:
        for caller, callee in pairwise(stack):
            assert callee not in callers or re.search(callers[callee], caller), stack


def least_complete():
    """Before Go 1.21, systemstack breaks the chain that the kernel follows."""
    minor = int(re.search(r"go1\.(\d+)", run(tool("go"), "version").stdout)[1])
    return 0.995 if minor >= 21 else 0.97


@pytest.mark.sampled
def test_profile_of_a_stripped_program(tmp_path):
    path = record(tmp_path / "r", "--", build(tmp_path / "app", "busy.go", "-ldflags=-s -w"))
    assert complete_share(path) >= least_complete()
    stacks = folded(path, "--no-threads")
    callers = {"main.spin": "^main.main$", "main.allocate": "^main.main$"}
    assert_true_callers(stacks, callers | {"main.main": "^runtime.main$", "runtime.main": "goexit"})
    assert count_with(stacks, "goexit", "main.spin") > stacks.total() / 20
    assert count_with(stacks, "goexit", "runtime.systemstack", "runtime.*") > 0


@pytest.mark.sampled
def test_profile_through_c_and_back(tmp_path):
    path = record(tmp_path / "r", "--", build(tmp_path / "app", "cgo.go"))
    assert complete_share(path) >= least_complete()
    stacks = folded(path, "--no-threads")
    there = "goexit", "main.main", "asmcgocall", "outer_c"
    back = *there, "crosscall2", "cgocallback", "main.inGo"
    assert count_with(stacks, *there, "burn") > stacks.total() / 20
    assert count_with(stacks, *back, "asmcgocall", "burn") > 0
    whole = [stack for stack in stacks if stack[0] == "runtime.goexit" and "main.inGo" in stack]
    assert all(count_with({stack: 1}, *back) for stack in whole)


def test_live_threads_cross_c(tmp_path):
    command = "sh", "-c", 'echo; ENDLESS=1 exec "$0"', build(tmp_path / "app", "cgo.go")
    with started(*command) as (process, _):

        def in_c():
            return [thread for thread in live(process)["threads"] if names(thread)[0] == "burn"]

        for _ in range(5):
            (thread,) = eventually(in_c)
            assert names(thread)[-3:] == ["main.main", "runtime.main", "runtime.goexit"]
            assert "main._Cfunc_outer_c" in names(thread) and thread["stop"] == "complete"


def test_assembly_without_a_record_skips_no_caller(tmp_path):
    app, variables = tmp_path / "app", {**os.environ, "GO111MODULE": "off"}
    run(tool("go"), "build", "-buildvcs=false", "-o", app, cwd=PROGRAMS / "bare", env=variables)
    with started("sh", "-c", 'echo; exec "$0"', app) as (process, _):

        def waiting():
            return [thread for thread in live(process)["threads"] if names(thread)[0] == "wait"]

        (thread,) = eventually(waiting)
    assert (names(thread)[1:], thread["stop"]) == (
        ["main.bare", "main.outer", *MAIN.split()],
        "complete",
    )


# Patterns for the whole stack at the first instruction of a function, innermost first.
MAIN = "main.main runtime.main runtime.goexit"
TO_C = r"_cgo_\w+ runtime.asmcgocall runtime.cgocall main._Cfunc_"
CALLED_BACK = (
    r"main.inGo _cgoexp_\w+ runtime.cgocallbackg1( runtime.cgocallbackg)+ runtime.cgocallback "
    f"crosscall2 inGo outer_c {TO_C}outer_c {MAIN}"
)
ONLY_MAIN = {"GOMAXPROCS": "1", "GOGC": "off", "GODEBUG": "asyncpreemptoff=1"}
TRAPS = {
    "runtime.copystack": f"runtime.newstack runtime.morestack( main.grow)+ {CALLED_BACK}",
    "inner_c": f"{TO_C}inner_c {CALLED_BACK}",
    "runtime.newproc1": rf"\S+.func1 runtime.systemstack runtime.newproc main.spawn {MAIN}",
    "runtime.gosched_m": f"runtime.mcall main.yield {MAIN}",
    # The thread has given its goroutine up, and has just taken one to run next.
    "runtime.execute": r"(runtime.\S+ )+runtime.(mcall|newstack|mstart)",
}


@pytest.mark.parametrize(("cpu", "go_cpu"), [("x86_64", "amd64"), ("aarch64", "arm64")])
def test_cores_beyond_each_switch(tmp_path, cpu, go_cpu):
    """qemu writes the core, whatever this system does with its own. It leaves out a page that has
    both the ELF header and code."""
    link = "-ldflags=-extldflags '-static -Wl,-z,separate-code'"
    target = {"CGO_ENABLED": "1", "GOARCH": go_cpu}
    if cpu != "x86_64":
        target["CC"] = tool(f"{cpu}-linux-gnu-gcc")
    app = build(tmp_path / "app", "trap.go", link, **target)
    listed = run(tool("llvm-nm"), app).stdout
    addresses = {name: at for at, name in re.findall(r"^(\w+) [Tt] (\S+)$", listed, re.M)}
    script = 'ulimit -c unlimited && echo 0 >/proc/self/coredump_filter && exec "$@"'
    panics = "runtime.sigpanic0" if cpu == "x86_64" else "runtime.sigpanic"
    traps = {**TRAPS, panics: "main.fault main.main runtime.main runtime.goexit"}
    for function, callers in traps.items():
        address = addresses.get(function) or addresses[f"{function}.abi0"]
        variables = {"TRAP_AT": address, **ONLY_MAIN}
        qemu = tool(f"qemu-{cpu}")
        run("/bin/sh", "-c", script, "sh", qemu, app, env=variables, cwd=tmp_path, status=None)
        (core,) = tmp_path.glob("qemu_*.core")
        (report,) = unspool_json("dump", "--executable", app, core)
        core.unlink()
        thread = report["threads"][report["crashed_thread"]]
        assert (names(thread)[0], thread["stop"]) == (function, "complete")
        assert re.fullmatch(callers, " ".join(names(thread)[1:])), names(thread)
