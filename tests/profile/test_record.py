"""unspool record, and unspool report on its recordings."""

import gzip
import json
import os
import random
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from harness import UNSPOOL, run, unspool
from parked import states_of, wait_until
from profiling import (
    HERE,
    assert_seventy_thirty,
    compile_c,
    count_with,
    folded,
    record,
    samples,
    share_complete,
)

pytestmark = pytest.mark.sampled

PERF, SUSPEND = ("--method", "perf"), ("--method", "suspend", "-F", "499")
both_methods = pytest.mark.parametrize("method", [PERF, SUSPEND], ids=["perf", "suspend"])
FIXTURE = HERE / "version1.rec"


@both_methods
def test_seventy_thirty_stripped_or_not(subject, tmp_path, method):
    stripped = tmp_path / "stripped"
    run("strip", subject, "-o", stripped)
    path = record(tmp_path / "r", *method, "--", stripped)
    symbols = {name: at for at, name in re.findall(r"0*(\w+) t (\w+)", run("nm", subject).stdout)}
    unnamed = [f"stripped!sub_{symbols[name]}" for name in ("seventy", "thirty")]
    assert_seventy_thirty(folded(path), *unnamed)
    shutil.copy(subject, stripped)
    assert_seventy_thirty(folded(path))
    assert re.search(r"function\n.*%.*  seventy  stripped\n", unspool("report", path).stdout)


@both_methods
def test_threads_forks_and_execs(subject, tmp_path, method):
    path = record(tmp_path / "r", *method, "--", subject, "family", status=7)
    stacks = folded(path)
    assert count_with(stacks, "helper", "in_thread", "spin")
    assert count_with(stacks, "_start", "family", "in_fork", "spin")
    assert count_with(stacks, "_start", "after_exec", "spin")
    assert share_complete(samples(path)) > 0.97


@both_methods
def test_a_running_process(subject, tmp_path, method):
    with subprocess.Popen([subject]) as process:
        assert_seventy_thirty(folded(record(tmp_path / "r", *method, "-p", process.pid)))
        assert process.wait() == 0


def test_perf_events_without_privileges(subject):
    paranoia = Path("/proc/sys/kernel/perf_event_paranoid")
    if os.geteuid() or not paranoia.exists() or int(paranoia.read_text()) > 2:
        pytest.skip("needs root, to become a user who may open perf events")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        record(Path(folder, "as-root"), *PERF, "--", "true")
        command, program = (shutil.copy(file, folder) for file in (UNSPOOL, subject))
        result = run(command, "record", "--", program, "exec", cwd=folder, user=65534)
        assert "on perf events" in result.stderr
        assert count_with(folded("unspool.rec", cwd=folder), "_start", "after_exec") > 5
        copy = "dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=5000"
        run(command, "record", "--", *copy, cwd=folder, user=65534)
        report = unspool("report", cwd=folder).stdout
        share = re.search(
            r"Not seen: [\d.]+ s of CPU time, or (\d+)%.*\nTime in the kernel", report
        )
        assert (share is not None and int(share[1]) > 80) == (int(paranoia.read_text()) == 2)


def test_a_32_bit_program(tmp_path):
    program = compile_c(tmp_path / "subject32", "subject.c", "-m32")
    for method in (SUSPEND, PERF):
        stacks = folded(record(tmp_path / "r", *method, "--", program, "exec"))
        assert count_with(stacks, "_start", "main", "after_exec", "seventy") > 5


def test_a_stripped_hang_is_named_in_another_folder(subject, tmp_path):
    stripped, elsewhere = tmp_path / "server", tmp_path / "elsewhere"
    elsewhere.mkdir()
    run("strip", subject, "-o", stripped)
    run("objcopy", "--only-keep-debug", subject, elsewhere / "server.debug")
    with subprocess.Popen([stripped, "hang"], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            wait_until(lambda: states_of(process.pid) == ["S"])
            record(elsewhere / "hang.rec", "--wall", "-d", 1, "-p", process.pid)
            assert process.poll() is None, "its system call was interrupted"
        finally:
            process.kill()
    stripped.unlink()
    stacks = folded("hang.rec", "--search", ".", cwd=elsewhere)
    assert count_with(stacks, "_start", "main", "wait_for_reply", "epoll_wait") > 30
    assert len(stacks) == 1


def test_a_short_copy_is_counted_or_joined_to_the_frame_pointers(subject, tmp_path):
    short = [*PERF, "--stack-bytes", 4096, "--"]
    report = unspool("report", record(tmp_path / "r", *short, subject, "deep")).stdout
    assert re.search(r"\n ?(9\d|100)\.\d+% +\d+  stack-copy-ended\n.*too short", report)
    framed = compile_c(tmp_path / "framed", "subject.c", "-fno-omit-frame-pointer")
    stacks = folded(record(tmp_path / "r", *short, framed, "deep"))
    deep = [stack for stack in stacks if "seventy" in stack]
    assert deep
    assert all(stack.count("descend") == 41 and "main" in stack for stack in deep)


def test_epilogues_whose_rules_read_below_the_copy(tmp_path):
    program = compile_c(tmp_path / "calls", "subject.c", "-O1", "-fno-omit-frame-pointer")
    listed = samples(record(tmp_path / "r", *PERF, "-F", 4000, "--", program, "calls"))
    inside = [sample for sample in listed if sample["frames"][0].get("function") == "tiny"]
    assert len(inside) > 100
    assert share_complete(inside) == 1


def test_the_loaders_entry_point_is_outermost(tmp_path):
    loop = "for i in $(seq 100); do /bin/true; done"
    listed = samples(record(tmp_path / "r", *PERF, "-F", 4000, "--", "sh", "-c", loop))
    loading = [s for s in listed if s["frames"][-1].get("module", "").startswith("ld-")]
    assert len(loading) > 10
    assert share_complete(loading) > 0.9


def test_a_killed_writer_leaves_a_readable_recording(subject, tmp_path):
    path = tmp_path / "r"
    with subprocess.Popen([UNSPOOL, "record", "-o", path, "--", subject]) as recorder:
        while recorder.poll() is None and (not path.exists() or path.stat().st_size < 1000):
            time.sleep(0.01)
        recorder.kill()
    result = unspool("report", path)
    assert "ends early" in result.stderr
    assert "Stacks: " in result.stdout and not result.stdout.startswith("0 samples")


def test_a_recording_of_version_1_still_reads():
    assert FIXTURE.read_bytes()[:12] == b"UNSPOOLR\1\0\0\0", "it must stay of format 1.0"
    report = unspool("report", "--no-symbols", "--format=folded", FIXTURE)
    assert report.stdout == FIXTURE.with_suffix(".folded").read_text()
    assert report.stderr == "Stacks: 100.00% complete (12 of 12 samples); 0 lost\n"


def test_the_formats_agree(tmp_path):
    stacks = folded(FIXTURE, "--no-symbols")
    report = ["report", "--no-symbols", FIXTURE, "--format"]
    document = json.loads(unspool(*report, "speedscope").stdout)
    frames, profile = document["shared"]["frames"], document["profiles"][0]
    names = [tuple(frames[index]["name"] for index in stack) for stack in profile["samples"]]
    assert dict(zip(names, profile["weights"], strict=True)) == stacks
    unspool(*report, "pprof", "-o", tmp_path / "p")
    assert b"nanoseconds" in gzip.decompress((tmp_path / "p").read_bytes())


def test_damaged_recordings(tmp_path):
    whole, chance, path = FIXTURE.read_bytes(), random.Random(1), tmp_path / "r"
    for _ in range(60):
        damaged = bytearray(whole)
        damaged[chance.randrange(16, len(whole))] = chance.randrange(256)
        path.write_bytes(damaged)
        assert "Stacks: " in unspool("report", "--no-symbols", path).stdout
    path.write_bytes(whole[:8] + b"\2" + whole[9:])
    assert f"{path}: it is a recording of version 2" in unspool("report", path, status=1).stderr


def test_wrong_requests(tmp_path):
    def refusal(*arguments, status=1):
        return unspool("record", "-o", tmp_path / "r", *arguments, status=status).stderr

    assert "no-such-program: No such file" in refusal("--", "no-such-program")
    assert "either a command" in refusal(status=2)
    assert "blocked threads" in refusal("--wall", *PERF, "--", "true", status=2)
    assert "No space left" in refusal("-o", "/dev/full", "--", "true")
    assert "neither a recording" in unspool("report", __file__, status=1).stderr


def test_a_failed_start_keeps_the_earlier_recording(tmp_path):
    path = shutil.copyfile(FIXTURE, tmp_path / "r")
    unspool("record", "-o", path, "--", "no-such-program", status=1)
    assert path.read_bytes() == FIXTURE.read_bytes()
    record(path, "--wall", "-F", 1, "--", "true")
    assert unspool("report", path).stdout.startswith("0 samples")


def test_an_earlier_recording_is_kept(tmp_path):
    path = shutil.copyfile(FIXTURE, tmp_path / "r")
    said = unspool("record", "-o", path, "--wall", "-F1", "--", "false", status=1).stderr
    assert f"the earlier file is now {path}.old" in said
    record(path, "--wall", "-F1", "--", "false", status=1)  # What is empty displaces nothing.
    assert sorted(os.listdir(tmp_path)) == ["r", "r.old"]
    assert (tmp_path / "r.old").read_bytes() == FIXTURE.read_bytes()


def test_a_file_of_another_kind_is_never_lost(tmp_path):
    path = tmp_path / "notes"
    path.write_text("precious")
    for _ in range(3):
        record(path, "--wall", "--", "sleep", "0.2")
    assert sorted(os.listdir(tmp_path)) == ["notes", "notes.old", "notes.old.2"]
    assert (tmp_path / "notes.old").read_text() == "precious"


def test_recorders_that_share_a_path_each_keep_their_samples(tmp_path):
    words = [UNSPOOL, "record", "--wall", "-o", tmp_path / "r", "--", "cat"]
    recorders = [subprocess.Popen(words, stdin=subprocess.PIPE) for _ in range(4)]
    wait_until(lambda: sum(path.stat().st_size > 100 for path in tmp_path.iterdir()) == 4)
    for recorder in recorders:
        recorder.communicate()
    pids = [{sample["pid"] for sample in samples(path)} for path in tmp_path.iterdir()]
    assert [len(each) for each in pids] == [1] * 4 and len(set.union(*pids)) == 4


def test_options_after_the_command_are_its_own(tmp_path):
    result = unspool("record", "-o", tmp_path / "r", "echo", "-F", "3", "--", "-d")
    assert result.stdout == "-F 3 -- -d\n"


def test_a_dash_is_not_a_file_name(tmp_path):
    unspool("record", "-o", "-", "true", cwd=tmp_path, status=2)
    assert folded(FIXTURE, "-o", "-", cwd=tmp_path) == folded(FIXTURE)
    assert not list(tmp_path.iterdir())


def test_a_report_says_which_module_has_no_names(subject, tmp_path):
    program = Path(shutil.copy(subject, tmp_path / "gone"))
    path = record(tmp_path / "r", *SUSPEND, "--", program, "calls")
    program.unlink()
    said = unspool("report", path, "--cache", tmp_path / "empty").stderr
    assert re.search(r"no names for gone with id [0-9a-f]{40}: ", said)


def test_a_report_warns_of_a_file_that_it_cannot_check(tmp_path):
    program = compile_c(tmp_path / "plain", "subject.c", "-Wl,--build-id=none")
    path = record(tmp_path / "r", *SUSPEND, "--", program, "calls")
    assert "plain has no build id" in unspool("report", path).stderr


def test_a_report_does_not_overwrite_its_recording(tmp_path):
    path = shutil.copyfile(FIXTURE, tmp_path / "r")
    (tmp_path / "link").symlink_to(path)
    for alias in path, "./r", "link":
        unspool("report", path, "--format=folded", "-o", alias, cwd=tmp_path, status=2)
    assert path.read_bytes() == FIXTURE.read_bytes()
