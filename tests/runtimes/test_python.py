"""CPython, against its own tracebacks and against pystack.

UNSPOOL_PYTHONS lists the interpreters, and UNSPOOL_STOPS says how often each is stopped.
"""

import contextlib
import os
import random
import re
import shutil
import signal
import time
from itertools import islice, pairwise
from pathlib import Path

import pytest
from harness import only_if, run, unspool
from subjects import (
    PROGRAMS,
    await_rest,
    complete_share,
    count_with,
    folded,
    from_core,
    live,
    perf_record,
    record,
    samples,
    started,
    weighted_share,
)

PYTHONS = os.environ.get("UNSPOOL_PYTHONS", "/usr/bin/python3").split()
STOPS = int(os.environ.get("UNSPOOL_STOPS", "30"))
OLD_PYTHON = os.environ.get("UNSPOOL_OLD_PYTHON")
every_python = pytest.mark.parametrize("python", PYTHONS)
some_pythons = pytest.mark.parametrize(
    "python", PYTHONS[:: 1 if "UNSPOOL_FULL" in os.environ else 2]
)


def minor_of(python):
    return int(run(python, "-Sc", "import sys; print(sys.version_info[1])").stdout)


def interpreted(thread):
    return [called for frame in thread["frames"] for called in frame.get("interpreted", [])]


def own_traceback(process):
    """The signal is pending as the process resumes, so its handler sees the very same moment."""
    process.send_signal(signal.SIGUSR1)
    process.send_signal(signal.SIGCONT)
    frames = []
    while not frames or frames[-1][0] != "<module>":
        line = process.stdout.readline()
        if not line:
            return None
        if line.startswith("  <"):  # 3.14 gives up under a specialised __init__.
            break
        if found := re.match(r'  File "(.*)", line (\S+) in (.*)', line):
            name = found[3].encode().decode("unicode_escape")
            frames.append((name, found[1], int(found[2]) if found[2].isdigit() else None))
    # faulthandler also prints the shims that the interpreter makes for itself.
    return [frame for frame in frames if frame[1] not in ("__init__", "<shim>")]


def stop(process):
    process.send_signal(signal.SIGSTOP)
    return process.returncode is None and (
        os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT).si_code
        == os.CLD_STOPPED
    )


def compare_at_stops(python, delays):
    """Our frames and the interpreter's at each stop. faulthandler can crash on a frame that is
    being set up, and then a new subject takes over."""
    for _ in range(3 + STOPS // 20):
        with started(python, "-S", PROGRAMS / "busy.py", 600) as (process, _):
            while True:
                time.sleep(delays.uniform(0.001, 0.004))
                if not stop(process):
                    break
                (thread,) = live(process, "--no-symbols")["threads"]
                theirs = own_traceback(process)
                if theirs is None:
                    break
                if theirs:
                    yield thread, theirs
            assert process.wait() == -signal.SIGSEGV


@every_python
def test_frames_equal_the_traceback_at_random_stops(python):
    wrong, seen = [], []
    with contextlib.closing(compare_at_stops(python, random.Random(18))) as stops:
        for thread, theirs in islice(stops, STOPS):
            ours = [(f["function"], f["file"], f.get("line")) for f in interpreted(thread)]
            seen.append({name for name, _, _ in ours})
            if theirs[-1][0] != "<module>" and ours and ours[-1][0] == "<module>":
                del ours[len(theirs) :]
            if ours != theirs or thread["stop"] != "complete":
                wrong.append((ours, theirs, thread["stop"], thread.get("interpreted_problem")))
    print(f"{python}: {len(seen) - len(wrong)} of {len(seen)} stops are equal", *wrong)
    assert len(seen) == STOPS and len(wrong) <= max(2, STOPS // 1000), wrong
    assert {"größe", "relay"} & set().union(*seen)


def order(thread):
    """Python's functions, innermost first, with a | wherever native frames lie between them."""
    groups = [frame["interpreted"] for frame in thread["frames"] if "interpreted" in frame]
    return " | ".join(" ".join(called["function"] for called in group) for group in groups)


@contextlib.contextmanager
def parked(python):
    """A thread that still waits for the GIL wakes every 5 ms, so it is not taken to be at rest."""
    with started(python, "-S", PROGRAMS / "parked.py") as (process, _):
        await_rest(process, but=[process.pid])
        yield process


def check_parked(report, python):
    by_name = {interpreted(thread)[1]["function"]: thread for thread in report["threads"]}
    assert set(by_name) == {"<module>", "through_c", "in_generator"}
    assert [name for name, thread in by_name.items() if thread.get("holds_gil")] == ["<module>"]
    assert all(thread["stop"] == "complete" for thread in report["threads"])
    assert order(by_name["through_c"]).startswith("wait | through_c")
    inlines_calls = minor_of(python) >= 11
    assert order(by_name["<module>"]) == ("spin <module>" if inlines_calls else "spin | <module>")
    assert "in_generator | directly" in order(by_name["in_generator"])


@every_python
def test_threads_live_and_in_a_core(python, tmp_path):
    with parked(python) as process:
        check_parked(live(process, "--no-symbols"), python)
        check_parked(from_core(process, tmp_path, "--no-symbols"), python)


def test_text_and_native_only():
    with parked(PYTHONS[0]) as process:
        text = unspool("pid", "--no-symbols", process.pid).stdout
        assert re.search(r"interpreted +through_c at .*parked.py:13\n", text)
        assert text.count("(holds the GIL)") == 1
        assert not any(map(interpreted, live(process, "--native", "--no-symbols")["threads"]))


def pystack_order(text):
    """For each thread, Python's functions and the C functions that lie between them."""
    for part in text.split("Traceback for thread ")[1:]:
        frames = re.findall(r"^ +\((Python|C)\) File .*, in (\S+)(.*)", part, re.M)
        kept = [(kind, name) for kind, name, rest in frames if "(inlined)" not in rest]
        yield int(part.split()[0]), kept[::-1]


@only_if(shutil.which("pystack"))
@some_pythons
def test_mixed_order_equals_pystack(python):
    with parked(python) as process:
        threads = {thread["id"]: thread for thread in live(process)["threads"]}
        theirs = dict(pystack_order(run("pystack", "remote", "--native", process.pid).stdout))
    assert set(theirs) == set(threads)
    del theirs[process.pid]  # It runs.
    for number, expected in theirs.items():
        ours = []
        for frame in threads[number]["frames"]:
            ours += [("Python", called["function"]) for called in frame.get("interpreted", [])]
            ours.append(("C", frame.get("function")))
        # pystack hides many of the interpreter's functions, and some have several names.
        common = set(ours) & set(expected)
        assert {frame for frame in ours + expected if frame[0] == "Python"} <= common
        once = [f for f in common if f[0] == "Python" or ours.count(f) == expected.count(f)]
        assert any(kind == "C" for kind, _ in once)
        assert [f for f in ours if f in once] == [f for f in expected if f in once]


CALLS = {
    "<module>": {"main"},
    "main": {"work"},
    "work": {"relay", "run_coroutine", "__init__"},
    "relay": {"numbers"},
    "numbers": {"leaf"},
    "run_coroutine": {"outer"},
    "outer": {"inner"},
    "inner": {"__await__", "leaf"},
    "__await__": {"leaf"},
    "__init__": {"größe"},
    "größe": {"größe", "leaf"},
}


def check_profile(path):
    listed = samples(path, "--no-symbols")
    for sample in listed:
        own = [f["function"] for f in interpreted(sample) if f.get("file", "").endswith("busy.py")]
        if "main" in own:
            assert all(callee in CALLS[caller] for callee, caller in pairwise(own)), own
    assert weighted_share(listed, lambda s: "work" in [f["function"] for f in interpreted(s)]) > 0.8
    assert complete_share(path) > 0.99


@some_pythons
@pytest.mark.sampled
def test_record(python, tmp_path):
    """With -X perf, which is ignored before 3.12."""
    path = record(tmp_path / "r", "--", python, "-SX", "perf", PROGRAMS / "busy.py", 0.8)
    check_profile(path)


@pytest.mark.sampled
def test_brief_threads_keep_their_frames(tmp_path):
    """With only a stop every 10 ms, a half or more of these samples had none."""
    command = "/usr/bin/python3", "-S", PROGRAMS / "brief.py", 45, 16
    stacks = folded(record(tmp_path / "r", "--method", "perf", "--", *command))
    unread = count_with(stacks, "frames not read")
    print(f"{unread} of {stacks.total()} samples lack Python's frames")
    assert unread < stacks.total() / 4
    assert count_with(stacks, "work", "seventy") > count_with(stacks, "work", "thirty") > 0


@pytest.mark.sampled
def test_record_by_suspending_and_folding(tmp_path):
    command = "/usr/bin/python3", "-S", PROGRAMS / "busy.py", 0.8
    path = record(tmp_path / "r", "--method", "suspend", "--", *command)
    check_profile(path)
    assert any(";".join(stack).endswith("main;work;relay;numbers;leaf") for stack in folded(path))
    assert (
        count_with(folded(path, "--interpreter"), "_PyEval_EvalFrameDefault", "work", "leaf") > 20
    )


@pytest.mark.sampled
def test_a_stack_runs_from_the_kernel_through_python(tmp_path):
    script = "import os\ndef fill(f):\n  for _ in range(150): os.read(f, 1 << 20)\n"
    script += "fill(os.open('/dev/urandom', 0))"
    path = record(tmp_path / "r", "--method", "perf", "--", "/usr/bin/python3", "-Sc", script)
    listed = [s for s in samples(path, "--no-symbols") if interpreted(s)]
    in_fill = [s for s in listed if interpreted(s)[0]["function"] == "fill"]
    if os.geteuid() == 0 or int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) < 2:
        assert weighted_share(in_fill, lambda s: s["frames"][0]["module"] == "[kernel]") > 0.3
    assert all(sample["stop"] == "complete" for sample in in_fill)


@only_if(len(PYTHONS) > 1)
@pytest.mark.sampled
def test_trampolines_in_a_perf_data(tmp_path):
    python = next(python for python in PYTHONS if minor_of(python) >= 12)
    command = python, "-SX", "perf", PROGRAMS / "busy.py", 0.4
    path = perf_record(tmp_path / "p", "--call-graph", "dwarf,32768", *command)
    assert count_with(folded(path, "--no-symbols"), "py::main", "py::work", "py::leaf") > 50
    assert complete_share(path) > 0.97


@only_if(OLD_PYTHON)
@pytest.mark.sampled
def test_an_unknown_version_says_so(tmp_path):
    with parked(OLD_PYTHON) as process:
        report = live(process, "--no-symbols")
    assert "CPython 3.8 is not supported" in report["warnings"][0]
    assert [(t["stop"], interpreted(t)) for t in report["threads"]] == [("complete", [])] * 3
    path = record(tmp_path / "r", "--", OLD_PYTHON, "-S", PROGRAMS / "busy.py", 0.2)
    assert count_with(folded(path, "--no-symbols"), "3.8 is not supported") > 50
    unread = count_with(folded(path, "--no-symbols"), "frames not read")
    assert f"left out of {unread} samples" in unspool("report", "--no-symbols", path).stdout
