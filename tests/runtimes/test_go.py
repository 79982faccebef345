"""Go, against runtime.Callers and the symbols that stripping removes."""

import json
import os
import re

import pytest
from harness import run, tool, unspool_json
from subjects import (
    PROGRAMS,
    complete_share,
    count_with,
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
    return [{"Function": c["function"], "File": c["file"], "Line": c["line"]} for c in calls]


def check_goroutines(report, expected):
    assert [t["stop"] for t in report["threads"]] == ["complete"] * len(report["threads"])
    assert {names(thread)[-1] for thread in report["threads"]} <= ROOTS
    ours = []
    for thread in report["threads"]:
        if "main.park" in names(thread):
            assert re.fullmatch(r"goroutine \d+ \[waiting\]", thread["name"])
            frames = logical_frames(thread)
            ours.append(frames[[f["Function"] for f in frames].index("main.park") + 1 :])
    assert sorted(ours, key=len) == sorted(expected, key=len)


@pytest.mark.parametrize("flags", [[], ["-ldflags=-s -w"]], ids=["whole", "stripped"])
def test_goroutines_equal_runtime_callers(tmp_path, flags):
    with started(build(tmp_path / "app", "parked.go", *flags)) as (process, line):
        check_goroutines(live(process, "--goroutines"), json.loads(line))
        assert not any(thread.get("goroutine") for thread in live(process)["threads"])
        if flags:
            check_goroutines(from_core(process, tmp_path, "--goroutines"), json.loads(line))


@pytest.mark.parametrize(("system", "cpu"), [("windows", "amd64"), ("darwin", "arm64")])
def test_other_containers(tmp_path, system, cpu):
    """Stripping moves no code, so the whole binary's symbols are those of the stripped one."""
    whole = build(tmp_path / "whole", "busy.go", GOOS=system, GOARCH=cpu)
    stripped = build(tmp_path / "stripped", "busy.go", "-ldflags=-s -w", GOOS=system, GOARCH=cpu)
    listed = run(tool("llvm-nm"), whole).stdout
    symbols = re.findall(r"^(\w+) [Tt] _?((?:main|time)\.[a-zA-Z]+)$", listed, re.M)
    given = "".join(f"0x{address}\n" for address, _ in symbols)
    frames = unspool_json("symbolize", stripped, input=given)
    assert len(symbols) > 5
    assert [frame["function"] for frame in frames] == [name for _, name in symbols]
    (spin,) = [frame for frame in frames if frame["function"] == "main.spin"]
    assert (spin["file"].endswith("busy.go"), spin["line"] in (19, 20)) == (True, True)


def test_profile_of_a_stripped_program(tmp_path):
    path = record(tmp_path / "r", "--", build(tmp_path / "app", "busy.go", "-ldflags=-s -w"))
    assert complete_share(path) >= 0.99
    stacks = folded(path, "--no-threads")
    for stack in stacks:
        if "main.spin" in stack:
            assert stack[:4] == ("runtime.goexit", "runtime.main", "main.main", "main.spin")
    assert count_with(stacks, "goexit", "main.allocate", "runtime.systemstack", "runtime.*") > 0
    assert count_with(stacks, "goexit", "main.grow", "runtime.morestack", "runtime.newstack") > 0


def test_profile_through_c_and_back(tmp_path):
    path = record(tmp_path / "r", "--", build(tmp_path / "app", "cgo.go"))
    assert complete_share(path) >= 0.99
    stacks = folded(path, "--no-threads")
    there = "goexit", "main.main", "asmcgocall", "outer_c"
    back = *there, "crosscall2", "cgocallback", "main.inGo"
    assert count_with(stacks, *there, "burn") > stacks.total() / 5
    assert count_with(stacks, *back, "asmcgocall", "burn") > stacks.total() / 20
    whole = [stack for stack in stacks if stack[0] == "runtime.goexit" and "main.inGo" in stack]
    assert all(count_with({stack: 1}, *back) for stack in whole)


def test_live_threads_cross_c(tmp_path):
    with started("sh", "-c", 'echo; exec "$0"', build(tmp_path / "app", "cgo.go")) as (process, _):
        threads = [thread for _ in range(10) for thread in live(process)["threads"]]
    inside = [thread for thread in threads if "outer_c" in names(thread)]
    assert len(inside) >= 5
    for thread in inside:
        assert names(thread)[-3:] == ["main.main", "runtime.main", "runtime.goexit"]
        assert thread["stop"] == "complete"
