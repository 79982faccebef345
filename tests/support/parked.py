"""Building and running tests/targets/subjects/parked.c, and checking walks of it."""

import contextlib
import resource
import subprocess
import time
from pathlib import Path

import pytest
from harness import ROOT, run, tool, unspool_json


def build(path, *flags, compiler="gcc"):
    if "-m32" in flags:  # The kernel's headers serve both, but are installed for 64 bits only.
        flags = (*flags, "-idirafter", "/usr/include/x86_64-linux-gnu")
    run(
        tool(compiler),
        "-O2",
        "-pthread",
        *flags,
        ROOT / "tests/targets/subjects/parked.c",
        "-o",
        path,
    )
    return path


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def states_of(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return [(task / "stat").read_bytes().rsplit(b") ", 1)[1][:1].decode() for task in tasks]


def check_threads(result, printed, trusts):
    """Every thread is complete, and has in order all the return addresses that it printed."""
    assert {thread["id"] for thread in result["threads"]} == set(printed)
    for thread in result["threads"]:
        pcs = [int(frame["pc"], 16) for frame in thread["frames"]]
        callers = printed[thread["id"]]
        assert [pc for pc in pcs if pc in callers] == callers, thread
        assert len(pcs) <= len(callers) + 9, thread
        assert {frame["trust"] for frame in thread["frames"]} <= set(trusts), thread
        assert thread["stop"] == "complete", thread


class Parked:
    def __init__(self, process, folder):
        self.process, self.pid, self.folder = process, process.pid, folder
        lines = [
            line.split()
            for line in iter(process.stdout.readline, "ready\n")
            if line or pytest.fail("it died")
        ]
        self.callers = {int(line[0]): [int(pc, 16) for pc in line[1:]] for line in lines}
        self.wait_for_states("SZ")

    def states(self):
        return states_of(self.pid)

    def wait_for_states(self, allowed):
        wait_until(lambda: set(self.states()) <= set(allowed))

    def order(self, letter):
        self.process.stdin.write(letter)
        self.process.stdin.flush()

    def hold_a_thread(self):
        """It waits for the child of a vfork, and cannot be stopped meanwhile."""
        self.order("v")
        assert self.process.stdout.readline() == "held\n"
        wait_until(lambda: sorted(self.states()) == ["D", "S", "S"])

    def release_the_thread(self):
        """Any order ends the child, but the other threads may be the ones to read it."""
        wait_until(lambda: self.order(".") or "D" not in self.states())
        self.wait_for_states("S")

    def signals_taken(self):
        self.order("s")
        return int(self.process.stdout.readline())

    def walk(self, *options):
        return unspool_json("pid", *options, self.pid)[0]

    def gcore(self):
        core = self.folder / "gcore"
        run(tool("gdb"), "-nx", "-batch", "-readnever", "-p", self.pid, "-ex", f"gcore {core}")
        return core

    def crash(self):
        """The kernel's core."""
        pattern = Path("/proc/sys/kernel/core_pattern").read_text()
        if "/" in pattern or pattern.startswith("|"):
            pytest.skip("this system sends cores elsewhere")
        before = set(self.folder.iterdir())
        limit = resource.getrlimit(resource.RLIMIT_CORE)[1]
        resource.prlimit(self.pid, resource.RLIMIT_CORE, (limit, limit))
        self.order("c")
        self.process.wait(60)
        cores = set(self.folder.iterdir()) - before
        return cores.pop() if cores else pytest.skip("this system writes no cores")

    def check(self, result, trusts=("context", "cfi")):
        check_threads(result, self.callers, trusts)


@contextlib.contextmanager
def parked(folder, *command):
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [str(word) for word in command], stdin=pipe, stdout=pipe, text=True, cwd=folder
    ) as process:
        try:
            yield Parked(process, folder)
        finally:
            process.kill()
