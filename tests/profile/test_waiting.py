"""Threads that wait: they are not woken, and are not blamed for the time of those that work."""

import contextlib
import re
import subprocess

import pytest
from harness import UNSPOOL, run, unspool, unspool_json
from parked import states_of, wait_until
from profiling import compile_c, count_with, folded, record, samples, share_complete

pytestmark = pytest.mark.sampled

SUSPEND = "--method", "suspend", "-F", 499
FRAMES = [[], ["-fno-omit-frame-pointer"], ["-DVARIABLE_FRAME"]]


@pytest.fixture(scope="module")
def waiter(tmp_path_factory):
    return compile_c(tmp_path_factory.mktemp("waiter") / "waiter", "waiter.c")


@contextlib.contextmanager
def blocked(tmp_path, flags):
    program = compile_c(tmp_path / "waiter", "waiter.c", *flags)
    with subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        wait_until(lambda: states_of(process.pid) == ["S"] * 5)
        yield process.pid
        assert process.communicate()[0] == b"" and process.returncode == 0


@pytest.mark.parametrize("flags", FRAMES, ids=str)
def test_wall_time_wakes_nobody(tmp_path, flags):
    with blocked(tmp_path, flags) as pid:
        path = record(tmp_path / "r", "--wall", "-d", 1, "-p", pid)
    assert share_complete(samples(path)) == 1
    workers = [stack for stack in folded(path) if "main" not in stack]
    assert len(workers) == 4
    assert all(stack[2:5] == ("start_thread", "start_blocking", "block") for stack in workers)


@pytest.mark.parametrize("flags", FRAMES, ids=str)
def test_a_snapshot_wakes_nobody(tmp_path, flags):
    with blocked(tmp_path, flags) as pid:
        threads = unspool_json("pid", pid)[0]["threads"]
    assert [thread["stop"] for thread in threads] == ["complete"] * 5
    for thread in threads[1:]:
        names = [frame["function"] for frame in thread["frames"]]
        assert names[-4:-1] == ["block", "start_blocking", "start_thread"]


@pytest.mark.parametrize("flags", [[], ["-m32", "-idirafter/usr/include/x86_64-linux-gnu"]])
def test_a_thread_that_is_stopped_on_its_way_into_a_wait(tmp_path, flags):
    program = compile_c(tmp_path / "waiter", "waiter.c", *flags)
    record(tmp_path / "r", "--wall", "-F", 3000, "--", program, "own", "epoll", status=0)


@pytest.mark.parametrize("pause", ["sleep", "poll", "epoll"])
@pytest.mark.parametrize(("work", "function"), [("own", "compute"), ("kernel", "copy_in_kernel")])
def test_cpu_time_goes_where_it_was_spent(waiter, tmp_path, work, function, pause):
    stacks = folded(record(tmp_path / "r", *SUSPEND, "--", waiter, work, pause))
    assert count_with(stacks, function) > 0.75 * stacks.total()
    assert 75 < stacks.total() < 165, "it used 150 periods"


def test_a_woken_thread_that_waits_for_a_cpu_is_not_at_work_in_its_call(waiter, tmp_path):
    pinned = "taskset", "-c", "0"
    rivals = [subprocess.Popen([*pinned, "sh", "-c", "while :; do :; done"]) for _ in range(4)]
    try:
        stacks = folded(record(tmp_path / "r", *SUSPEND, "--", *pinned, waiter, "kernel", "epoll"))
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()
    assert count_with(stacks, "copy_in_kernel") > 40 and not count_with(stacks, "epoll_wait")


def test_waiting_for_a_cpu_is_not_cpu_time(subject, tmp_path):
    crowd = f"for i in 1 2 3 4; do {subject} exec & done; wait"
    path = record(tmp_path / "r", *SUSPEND, "--", "taskset", "-c", "0", "sh", "-c", crowd)
    assert 0.45e9 < sum(sample["weight"] for sample in samples(path)) < 0.8e9


def test_children_that_no_look_meets_are_counted_as_unseen(tmp_path):
    loop = "for i in $(seq 300); do /bin/true; done"
    path = record(tmp_path / "r", "--method", "suspend", "-F", 1, "--", "sh", "-c", loop)
    assert re.search(r"Not seen: [\d.]+ s of CPU time", unspool("report", path).stdout)


def test_a_fallback_is_announced(tmp_path):
    words = compile_c(tmp_path / "no_perf", "no_perf.c"), UNSPOOL, "record", "-o", tmp_path / "r"
    assert "not permitted, so it falls back" in run(*words, "true").stderr
    assert "falls back" not in run(*words, "--method=suspend", "true").stderr
