"""Generated code: perf maps in pid and dump, and code that keeps no frame pointer."""

import os
import re
from itertools import pairwise

import pytest
from harness import only_if, run, tool, unspool
from subjects import (
    PROGRAMS,
    await_rest,
    complete_share,
    count_with,
    eventually,
    folded,
    from_core,
    live,
    names,
    record,
    samples,
    started,
)

HOT = PROGRAMS.parents[1] / "profile/programs"
DOTNET = os.environ.get("UNSPOOL_DOTNET")


def test_perf_map_live_and_in_a_core(tmp_path):
    run(tool("gcc"), "-O1", PROGRAMS / "jit.c", "-o", tmp_path / "jit")
    with started(tmp_path / "jit") as (process, _):
        await_rest(process)
        for report in live(process), from_core(process, tmp_path):
            (thread,) = report["threads"]
            assert names(thread)[-7:-3] == ["wait_here", "bare \033[31m", "chained", "main"]
            assert (thread["frames"][-5]["trust"], thread["stop"]) == ("analysis", "complete")
        assert "\033" not in unspool("pid", process.pid).stdout
        assert "chained" not in names(live(process, "--native")["threads"][0])


@pytest.mark.sampled
def test_luajit_traces(tmp_path):
    path = record(tmp_path / "r", "--", tool("luajit"), PROGRAMS / "loop.lua")
    stacks = folded(path)
    assert count_with(stacks, "__libc_start_main", "lua_pcall", "[jit]") > 0.9 * stacks.total()
    assert complete_share(path) > 0.99


def running(process, wanted):
    """Three looks at a thread that has a function with this in its name. Most must be complete, and
    those are returned."""

    def look():
        threads = live(process)["threads"]
        return [t for t in threads if any(wanted in (name or "") for name in names(t))]

    looks = [eventually(look)[0] for _ in range(3)]
    whole = [thread for thread in looks if thread["stop"] == "complete"]
    assert len(whole) >= 2, looks
    return whole


def test_node_live(tmp_path):
    node = tool("node"), "--perf-basic-prof", "--allow-natives-syntax", PROGRAMS / "waits.js"
    with started(*node, cwd=tmp_path) as (process, _):
        await_rest(process)
        thread = live(process)["threads"][0]
    assert (thread["stop"], names(thread)[-1]) == ("complete", "_start")
    assert any("rest" in name and "waits.js" in name for name in names(thread))
    assert "[jit]" not in names(thread)


@pytest.mark.sampled
def test_java_with_default_flags(tmp_path):
    run(tool("javac"), "-d", tmp_path, HOT / "Hot.java")
    path = record(tmp_path / "r", "--", tool("java"), "-cp", tmp_path, "Hot", 1)
    assert complete_share(path) > 0.95
    assert "-XX:+DumpPerfMapAtExit" in unspool("report", path).stdout


@pytest.mark.sampled
def test_java_without_frame_pointers_skips_no_caller(tmp_path):
    """The flags only keep the calls apart, and name them."""
    run(tool("javac"), "-d", tmp_path, PROGRAMS / "Chain.java")
    flags = (
        "+UnlockDiagnosticVMOptions",
        "+DumpPerfMapAtExit",
        "CompileCommand=dontinline,Chain*::*",
    )
    java = tool("java"), *(f"-XX:{flag}" for flag in flags), "-cp", tmp_path, "Chain"
    path = record(tmp_path / "r", "--", *java)
    assert complete_share(path) > 0.98
    callers = {"third": "take", "take": "second", "second": "first", "first": "main"}
    checked, wrong = 0, []
    for sample in samples(path):
        called = [frame.get("function", "") for frame in sample["frames"]]
        for callee, caller in pairwise(called) if sample["stop"] == "complete" else ():
            if (found := re.search(r"Chain\S*\.(\w+)\(", callee)) and found[1] in callers:
                checked += 1
                if f".{callers[found[1]]}(" not in caller and caller != "Interpreter":
                    wrong.append(called)
    print(f"{len(wrong)} of {checked} callers are wrong")
    # The map is of the end of the run, and Java may have reused an address by then.
    assert checked > 200 and len(wrong) <= 2 + checked // 1000, wrong


@only_if(DOTNET)
@pytest.mark.sampled
def test_dotnet(tmp_path, monkeypatch):
    monkeypatch.setenv("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1")
    root = os.path.dirname(os.path.realpath(DOTNET))
    (runtime,) = os.scandir(f"{root}/shared/Microsoft.NETCore.App")
    (sdk,) = os.scandir(f"{root}/sdk")
    libraries = [f"-r:{runtime.path}/System.{n}.dll" for n in ("Private.CoreLib", "Runtime")]
    app = tmp_path / "Hot.dll"
    compiler = DOTNET, f"{sdk.path}/Roslyn/bincore/csc.dll", "-optimize", *libraries
    run(*compiler, f"-out:{app}", PROGRAMS / "Hot.cs")
    framework = f'{{"name": "Microsoft.NETCore.App", "version": "{runtime.name}"}}'
    app.with_suffix(".runtimeconfig.json").write_text(
        f'{{"runtimeOptions": {{"framework": {framework}}}}}'
    )
    monkeypatch.setenv("DOTNET_PerfMapEnabled", "1")
    path = record(tmp_path / "r", "--", DOTNET, app, 3)
    assert complete_share(path) > 0.995
    chain = "coreclr_execute_assembly", "Hot::Main", "qsort*", "Hot::Compare", "Hot::Burn"
    assert count_with(folded(path), *chain) > 100
    with started("sh", "-c", 'echo; exec "$@"', "sh", DOTNET, app, 600) as (process, _):
        for thread in running(process, "Hot::Compare"):
            assert count_with({tuple(map(str, names(thread)))[::-1]: 1}, *chain[:4])
        run(f"{runtime.path}/createdump", "-f", tmp_path / "core", process.pid)
        text = unspool("dump", tmp_path / "core").stdout
    main = text.split("\nThread ")[1]
    assert "Hot::Main" in main and main.rstrip().endswith("complete"), main
