"""Targets that die, exec or spawn threads under the tracer, and tracers that die."""

import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import UNSPOOL, run, unspool
from parked import build, parked, wait_until
from profiling import record, samples

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("restless") / "restless"
    source = Path(__file__).parent / "subjects/restless.c"
    run("gcc", "-O2", "-pthread", "-static", source, "-o", path)
    return path


@contextlib.contextmanager
def started(*command):
    with subprocess.Popen([str(word) for word in command], **PIPES) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def restless(program, mode):
    with started(program, mode) as process:
        assert int(process.stdout.readline()) == process.pid
        yield process


def count_whole(stacks):
    """Of the stacks through `inner`. Any that claims to be complete must be so."""
    count = 0
    for stack in stacks:
        frames = [frame for frame in stack["frames"] if frame.get("module") != "[kernel]"]
        names = [frame.get("function", "") for frame in frames]
        if stack["stop"] != "complete" or not names:
            continue
        assert names[-1] == "_start" or "clone" in names[-1], stack
        if "inner" in names:
            assert names[names.index("inner") :][1:-1] == ["outer", "start_thread"], stack
            count += 1
    return count


def threads_in(lines):
    return [thread for line in lines for thread in json.loads(line).get("threads", [])]


@pytest.mark.parametrize("mode", ["spawn", "exec"])
def test_walks_of_a_target_that_keeps_changing(program, mode):
    with restless(program, mode) as target:

        def saw_a_worker():
            words = "pid", "--format=json", "--timeout=200", *[target.pid] * 40
            result = unspool(*words, status=None)
            assert result.returncode in (0, 1) and result.stdout.count("\n") == 40
            return count_whole(threads_in(result.stdout.splitlines()))

        wait_until(saw_a_worker)
        target.stdin.close()
        assert target.wait(60) == 0


def test_an_exec_in_the_midst_of_an_attach(program):
    """The exec waits for the tracer to reap a thread, and the tracer's next attach for the exec."""
    with restless(program, "exec") as target:
        words = "pid", "--no-symbols", "--timeout=200", *[target.pid] * 700
        result = unspool(*words, status=None, timeout=200)
        assert "not permitted" not in result.stderr and "complete" in result.stdout
        target.stdin.close()
        assert target.wait(60) == 0


@pytest.mark.parametrize("delay", [0, 0.001, 0.002, 0.003, 0.005])
def test_a_target_killed_during_walks(program, delay):
    with restless(program, "spawn") as target:
        words = "pid", "--format=json", *[target.pid] * 500
        with started(UNSPOOL, *words) as tracer:
            lines = [tracer.stdout.readline()]
            time.sleep(delay)
            target.kill()  # It is not reaped yet, so its id cannot go to another process.
            lines += tracer.stdout
            assert tracer.wait(60) == 1
    assert len(lines) == 500 and "has exited" in json.loads(lines[-1])["error"]
    count_whole(threads_in(lines))


def await_samples(path):
    wait_until(lambda: path.exists() and path.stat().st_size > 3000)


def assert_whole_recording(path):
    assert "ends early" not in unspool("report", path).stderr
    assert count_whole(samples(path))


@pytest.mark.parametrize("mode", ["spawn", "exec"])
def test_a_process_killed_during_sampling(program, tmp_path, mode):
    path = tmp_path / "a.rec"
    with restless(program, mode) as target:
        words = "record", "--wall", "-F999", "-o", path, "-p", target.pid
        with started(UNSPOOL, *words) as sampler:
            await_samples(path)
            assert sampler.poll() is None
            target.kill()
            assert sampler.wait(60) == 0
    assert_whole_recording(path)


@pytest.mark.parametrize("mode", ["spawn", "exec"])
def test_a_command_killed_during_sampling_on_perf_events(program, tmp_path, mode):
    record(tmp_path / "trial.rec", "--method=perf", "true")
    path = tmp_path / "a.rec"
    with started(
        UNSPOOL, "record", "--method=perf", "-F20000", "-o", path, program, mode
    ) as sampler:
        pid = int(sampler.stdout.readline())
        await_samples(path)
        os.kill(pid, signal.SIGKILL)
        assert sampler.wait(60) == 128 + signal.SIGKILL
    assert_whole_recording(path)


def test_a_target_outlives_its_recorder(tmp_path):
    with started("sh", "-c", "while :; do :; done") as target:
        words = "record", "--wall", "-F10000", "-o", tmp_path / "a.rec", "-p", target.pid
        with started(UNSPOOL, *words) as recorder:

            def is_caught_tracing():
                recorder.send_signal(signal.SIGSTOP)
                os.waitid(os.P_PID, recorder.pid, os.WSTOPPED)
                return tracers_of(target.pid) or recorder.send_signal(signal.SIGCONT)

            wait_until(is_caught_tracing)
        assert not tracers_of(target.pid)
        wait_until(lambda: "State:\tR" in Path(f"/proc/{target.pid}/status").read_text())


def test_a_target_outlives_its_tracer(tmp_path):
    """One thread cannot be stopped, so the tracer is killed while it waits, and holds others."""
    with parked(tmp_path, build(tmp_path / "parked")) as target:
        target.hold_a_thread()
        with started(UNSPOOL, "pid", "--timeout=60000", target.pid):
            wait_until(lambda: "t" in target.states() or tracers_of(target.pid))
        target.release_the_thread()
        assert not tracers_of(target.pid)
        assert target.signals_taken() == 0


def tracers_of(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return [task for task in tasks if b"TracerPid:\t0\n" not in (task / "status").read_bytes()]
