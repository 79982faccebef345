"""Past a limit comes a quick and clear refusal, within a cap on memory and on CPU time."""

from struct import pack

import pytest
from harness import IS_SANITIZED, capped, only_if, only_in_full, run, tool, unspool, unspool_json
from minidumps import APP, STACK, Dump, x64
from parked import build, parked


def refusal(path):
    [result] = unspool_json("dump", path, status=1, **capped())
    return result["error"].removeprefix(f"{path}: ")


def test_threads(tmp_path):
    dump = Dump()
    dump.list(3, *[dump.thread(1, x64(APP, STACK))] * 250_001)
    assert refusal(dump.write(tmp_path / "a.dmp")) == "it has more than 250,000 threads"


def test_modules(tmp_path):
    dump = Dump()
    dump.list(3, dump.thread(1, x64(APP, STACK)))
    rest = dump.module()[8:]
    dump.list(4, *(pack("<Q", APP + (number << 16)) + rest for number in range(100_001)))
    assert refusal(dump.write(tmp_path / "a.dmp")) == "it has more than 100,000 modules"


def test_warnings(tmp_path):
    dump = Dump()
    dump.list(3, dump.thread(1, x64(APP, STACK)))
    dump.list(4, *[dump.module()] * 1000)
    [result] = unspool_json("dump", dump.write(tmp_path / "a.dmp"), **capped())
    assert result["warnings"][100:] == ["further warnings are left out"]


def test_inflated_size(tmp_path):
    (tmp_path / "block").write_bytes(b"x" * (16 << 20))
    run(tool("zstd"), tmp_path / "block")
    (tmp_path / "core.zst").write_bytes((tmp_path / "block.zst").read_bytes() * 128)
    assert "more than 1032 times its size" in refusal(tmp_path / "core.zst")


def test_depth_has_no_limit_but_the_callers(tmp_path):
    depth, dump = 100_000, Dump()
    stack = b"".join(pack("<2Q", STACK + 16 * (i + 1), APP + 0x800) for i in range(depth))
    dump.list(3, dump.thread(1, x64(APP + 0x100, STACK, STACK), stack))
    dump.list(4, dump.module())
    words = "dump", "--no-symbols", dump.write(tmp_path / "a.dmp")
    assert len(unspool_json(*words, **capped())[0]["threads"][0]["frames"]) == depth + 1
    [thread] = unspool_json(*words, "--max-frames=10")[0]["threads"]
    assert (len(thread["frames"]), thread["stop"]) == (10, "frame-limit")


def core_without_tables(folder):
    program = build(folder / "parked", "-g", "-static", "-fno-asynchronous-unwind-tables")
    run("objcopy", "-R.debug_frame", program)
    with parked(folder, program) as target:
        return "dump", target.gcore()


def long_line_table(folder):
    rows = "".join(f".loc 1 {line}\nnop\n" for line in range(1, 50_000))
    (folder / "long.s").write_text(f'.file 1 "long.c"\n.globl _start\n_start:\n{rows}')
    run("gcc", "-g", "-nostdlib", "-static", "-Wl,-Ttext=0x500000", "long.s", cwd=folder)
    return "symbolize", folder / "a.out", "500100"


@only_in_full
@only_if(not IS_SANITIZED)  # Its shadow memory is past any cap.
@pytest.mark.parametrize("prepare", [core_without_tables, long_line_table])
def test_every_cap_on_memory_gives_the_truth_or_says_why_not(tmp_path, prepare):
    """Here memory really runs out, for capstone and libdwarf too."""
    words = *prepare(tmp_path), "--format=json"
    right, outcomes = unspool(*words).stdout, []
    assert '"line"' in right
    for size in (int(2 ** (step / 16)) for step in range(20 * 16, 28 * 16)):
        result = unspool(*words, status=None, **capped(size))
        if not outcomes and not result.stdout:  # Libraries fail as they load.
            continue
        assert result.returncode in (0, 1), size
        outcomes.append(result.stdout == right)
        assert outcomes[-1] or "memory" in result.stdout + result.stderr, size
        if outcomes[-3:] == [True] * 3:
            break
    assert outcomes.count(False) > 10 and outcomes[-1]
