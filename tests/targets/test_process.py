"""Another process: all its threads are walked, and it is left as it was."""

import os
import shutil
import signal
import subprocess
import threading
import time

import pytest
from harness import ROOT, UNSPOOL, run, tool, unspool, unspool_json
from parked import build, parked, states_of, wait_until


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("process") / "parked")


def test_threads_have_names_and_frames_have_functions(tmp_path, program):
    with parked(tmp_path, program) as target:
        result = target.walk()
        target.check(result)
        assert [thread["name"] for thread in result["threads"]] == [
            "parked",
            "worker",
            '\033[31m"handler',
        ]
        functions = [frame["function"] for frame in result["threads"][0]["frames"]]
        assert functions[functions.index("go_far") :][:2] == ["go_far", "main"]
        assert "[vdso]" in [module["name"] for module in result["modules"]]
        text = unspool("pid", target.pid).stdout
        assert "\033" not in text
        assert r'"\x1b[31m"handler"' in text


def test_main_thread_has_exited(tmp_path, program):
    with parked(tmp_path, program, "main-exits") as target:
        wait_until(lambda: "Z" in target.states())
        target.check(target.walk())


def test_a_thread_that_never_stops(tmp_path, program):
    with parked(tmp_path, program) as target:
        target.hold_a_thread()
        started = time.monotonic()
        threads = target.walk("--timeout", "1000")["threads"]
        assert time.monotonic() - started < 10
        assert sorted(thread["stop"] for thread in threads) == [
            "complete",
            "complete",
            "memory-unreadable",
        ]
        assert any("did not stop in time" in thread["stop_detail"] for thread in threads)
        target.release_the_thread()


def test_a_stopped_process_stays_stopped(tmp_path, program):
    with parked(tmp_path, program) as target:
        os.kill(target.pid, signal.SIGSTOP)
        target.wait_for_states("T")
        target.check(target.walk())
        target.wait_for_states("T")
        os.kill(target.pid, signal.SIGCONT)
        target.wait_for_states("S")


def test_no_signal_is_lost_or_added(tmp_path, program):
    with parked(tmp_path, program) as target:
        done, sent = threading.Event(), []

        def send():
            while not done.is_set() and len(sent) < 5000:
                for number in [signal.SIGRTMIN, signal.SIGSTOP, signal.SIGRTMIN, signal.SIGCONT]:
                    os.kill(target.pid, number)
                sent.append(2)
                time.sleep(0.0002)

        sender = threading.Thread(target=send)
        sender.start()
        try:
            output = unspool("pid", "--no-symbols", *[target.pid] * 100).stdout
        finally:
            done.set()
            sender.join()
        assert output.count(" complete\n") == 300
        wait_until(lambda: target.signals_taken() >= sum(sent))
        target.wait_for_states("S")
        assert target.signals_taken() == sum(sent)


@pytest.mark.parametrize("is_replaced", [False, True])
def test_binary_is_gone(tmp_path, program, is_replaced):
    copy = shutil.copy(program, tmp_path / "copy")
    with parked(tmp_path, copy) as target:
        os.unlink(copy)
        if is_replaced:
            build(copy, "-O0")
        result = target.walk()
        target.check(result)
        assert "go_far" in [frame.get("function") for frame in result["threads"][0]["frames"]]


def test_other_mount_namespace(tmp_path, program):
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    if run(*unshare, "true", status=None).returncode:
        pytest.skip("mount namespaces are not permitted")
    (tmp_path / "inside").mkdir()
    build(tmp_path / "inside/app", "-O0", "-Wl,--build-id=none")
    build(tmp_path / "real", "-Wl,--build-id=none")
    script = "mount -t tmpfs none inside && cp real inside/app && exec inside/app"
    with parked(tmp_path, *unshare, "sh", "-c", script) as target:
        target.check(target.walk())


def test_process_is_gone():
    with subprocess.Popen(["true"]) as process:
        process.wait()
    assert (
        f"process {process.pid}: it does not exist" in unspool("pid", process.pid, status=1).stderr
    )


def test_tracing_is_not_permitted(tmp_path, program):
    if os.geteuid():
        pytest.skip("only root can start a process of another user")
    with parked(tmp_path, program) as target, open(UNSPOOL, "rb") as command:
        # Through a descriptor, since the other user may not be able to reach the build folder.
        descriptor = command.fileno()
        result = run(
            f"/proc/self/fd/{descriptor}",
            "pid",
            target.pid,
            user=65534,
            pass_fds=[descriptor],
            status=1,
        )
        assert "not permitted" in result.stderr
        assert "CAP_SYS_PTRACE" in result.stderr


def test_deep_stacks_without_a_listed_guard(tmp_path):
    source, program = ROOT / "tests/targets/subjects/unlisted_guards.c", tmp_path / "deep"
    run(tool("gcc"), "-O2", "-pthread", source, "-o", program)
    with subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        wait_until(lambda: states_of(process.pid) == ["S"] * 5)
        threads = unspool_json("pid", process.pid)[0]["threads"][1:]
    for thread in threads:
        names = [frame["function"] for frame in thread["frames"]]
        assert thread["stop"] == "complete" and names.count("descend") == 31
