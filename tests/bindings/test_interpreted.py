"""Python's frames through the package."""

import subprocess
from pathlib import Path

import pytest
import unspool
from harness import ROOT


def user_ticks(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11])


@pytest.fixture(scope="module")
def target():
    command = "/usr/bin/python3", ROOT / "tests/runtimes/programs/parked.py"
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline() == b"ready\n"
            spinning = user_ticks(child.pid) + 20  # By then the others wait, and it has the GIL.
            while user_ticks(child.pid) < spinning:
                assert child.poll() is None
            with unspool.attach(child.pid, symbols=False) as opened:
                yield opened
        finally:
            child.kill()


def test_threads_have_their_frames(target):
    assert [thread.interpreted.holds_gil for thread in target] == [True, False, False]
    for thread in target:
        assert {f.native_sp for f in thread.interpreted.frames} <= {f.sp for f in thread.frames}
    frames = target.threads[1].interpreted.frames
    assert [(f.function, f.line) for f in frames[:2]] == [("wait", 9), ("through_c", 13)]


def test_interpreter_in_a_space(target):
    waiting = target.threads[1]
    with unspool.Interpreter(target.space) as interpreter:
        assert interpreter.name.startswith("CPython 3.")
        assert interpreter.read(waiting.id, waiting.registers) == waiting.interpreted


def test_space_without_one(waiting):
    with unspool.attach(waiting) as other, pytest.raises(unspool.NotFoundError):
        unspool.Interpreter(other.space)
