"""Files that shrink or are replaced while in use, and disks that fill up."""

import json
import os
import resource
import subprocess

import pytest
from harness import ROOT, UNSPOOL, unspool, unspool_json
from minidumps import APP, STACK, Dump, x64
from naming import addresses_of, build
from parked import build as build_parked
from parked import parked
from profiling import samples
from test_minidumps import chain

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def cut(path):
    os.truncate(path, 0)


def replace(path):
    path.with_name("other").write_bytes(b"other")
    os.replace(path.with_name("other"), path)


def busy_dump(path):
    """Its output is more than a pipe holds, so the command waits midway for us."""
    dump = Dump()
    dump.list(4, dump.module())
    context = x64(APP + 0x100, STACK, STACK + 16)
    dump.list(3, *(dump.thread(number + 1, context, chain()) for number in range(1000)))
    return dump.write(path)


@pytest.mark.parametrize(
    ("harm", "options", "is_felt"),
    [(cut, [], True), (cut, ["--no-mmap"], False), (replace, [], False)],
)
def test_a_dump_changes_while_it_is_walked(tmp_path, harm, options, is_felt):
    first, second = busy_dump(tmp_path / "first.dmp"), busy_dump(tmp_path / "second.dmp")
    right = unspool_json("dump", first, second)
    words = [UNSPOOL, "dump", "--format=json", *options, first, second]
    with subprocess.Popen(words, bufsize=0, **PIPES) as command:
        start = command.stdout.read(1)
        harm(first)
        harmed, other = map(json.loads, (start + command.communicate(timeout=60)[0]).splitlines())
    assert other == right[1] and command.returncode == is_felt
    if is_felt:
        assert harmed["error"].startswith(f"{first}: it shrank")
        assert harmed["threads"][0] == right[0]["threads"][0]
    else:
        assert harmed == right[0]


@pytest.mark.parametrize(
    ("harm", "options", "is_felt"),
    [(cut, [], True), (cut, ["--no-mmap"], False), (replace, [], False)],
)
def test_a_binary_changes_between_questions(tmp_path, harm, options, is_felt):
    program = build(tmp_path / "parser")
    parse, main = (addresses_of(name, program).start for name in ("parse", "main"))
    words = [UNSPOOL, "symbolize", *options, program]
    with subprocess.Popen(words, text=True, **PIPES) as command:
        print(hex(parse), file=command.stdin, flush=True)
        assert "parser.c" in command.stdout.readline()
        harm(program)
        output, errors = command.communicate(hex(main), timeout=60)
    assert command.returncode == is_felt
    assert f"{program}: it shrank" in errors if is_felt else "main at" in output


def test_a_kept_file_is_not_used_for_its_twin_once_it_has_changed(tmp_path):
    """Parsed files are kept between inputs, and shared by build id."""
    program = build_parked(tmp_path / "old", "-g")
    twin = tmp_path / "new"
    twin.write_bytes(program.read_bytes())
    twin.chmod(0o755)
    with parked(tmp_path, twin) as second:
        with parked(tmp_path, program) as first:
            core = first.gcore().rename(tmp_path / "first")
        words = ["dump", "--format=json", core, busy_dump(tmp_path / "a.dmp"), second.gcore()]
    with subprocess.Popen([UNSPOOL, *words], bufsize=0, **PIPES) as command:
        command.stdout.readline()
        cut(program)
        last = json.loads(command.communicate(timeout=60)[0].splitlines()[-1])
    assert command.returncode == 0
    assert "go_far" in [frame.get("function") for frame in last["threads"][0]["frames"]]


def small_disk(size):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


def test_the_disk_fills_during_a_recording(tmp_path):
    path = tmp_path / "a.rec"
    with parked(tmp_path, build_parked(tmp_path / "parked")) as target:
        words = "record", "--wall", "-F999", "-p", target.pid, "-o"
        errors = unspool(*words, path, status=1, **small_disk(3000)).stderr
        assert f"{path}: File too large" in errors
        assert "/dev/full: No space left" in unspool(*words, "/dev/full", status=1).stderr
        target.wait_for_states("S")
    assert "it ends early" in unspool("report", path).stderr
    assert sum(sample["stop"] == "complete" for sample in samples(path)) > 10


@pytest.mark.parametrize("kind", ["folded", "pprof", "speedscope", "flamegraph"])
def test_the_disk_fills_during_a_report(tmp_path, kind):
    words = "report", ROOT / "tests/profile/version1.rec", "--format", kind, "-o"
    assert "/dev/full: No space left" in unspool(*words, "/dev/full", status=1).stderr
    errors = unspool(*words, tmp_path / "out", status=1, **small_disk(50)).stderr
    assert f"{tmp_path}/out: File too large" in errors
