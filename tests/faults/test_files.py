"""Files that shrink or are replaced while in use, and disks that fill up."""

import json
import os
import resource
import shutil
import subprocess

import pytest
from harness import ROOT, UNSPOOL, capped, run, unspool, unspool_json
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
    stack = chain().ljust(8192, b"\0")  # So that each is read when its turn comes.
    dump.list(3, *(dump.thread(number + 1, context, stack) for number in range(1000)))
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
        assert harmed["error"].startswith(f"{first}: it was cut or overwritten")
        assert harmed["threads"][0] == right[0]["threads"][0]
    else:
        assert harmed == right[0]


def library(folder, prefix, flags):
    """Large enough to be read in pieces. Each prefix gives a file of the same size and layout."""
    sources = [folder / f"unit{unit}.c" for unit in range(8)]
    for unit, source in enumerate(sources):
        names = (f"{prefix}_{unit}_{number}" for number in range(300))
        source.write_text("".join(f"int {name}(int x) {{ return x * 7; }}\n" for name in names))
    path = folder / f"{prefix}.so"
    run("gcc", "-shared", "-fPIC", "-Wl,--build-id", *flags, *sources, "-o", path)
    return path


@pytest.fixture(scope="module", params=[["-g"], ["-gdwarf-4", "-gz"]], ids=["plain", "compressed"])
def builds(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("builds")
    return [library(folder, prefix, request.param) for prefix in ("old", "new")]


@pytest.mark.parametrize(
    ("harm", "is_write"),
    [
        ("truncate -s 0 $0", True),
        ("truncate -s 70001 $0", True),
        ("cp $1 $0", True),
        ("touch -r $0 $1 && cp -p $1 $0", True),
        ("mv $0 $0.moved && cp $1 $0.moved", True),
        ("dd if=$1 of=$0 bs=4096 skip=1 seek=1 conv=notrunc", True),
        ("rm $0", False),
        ("cp $1 $0.new && mv $0.new $0", False),
        ("chmod 600 $0 && ln $0 $0.link && mv $0 $0.moved", False),
    ],
)
@pytest.mark.parametrize("options", [[], ["--no-mmap"]])
def test_a_binary_changes_between_questions(tmp_path, builds, harm, is_write, options):
    old, new = (shutil.copy(build, tmp_path) for build in builds)
    symbols = [line.split() for line in run("nm", old).stdout.splitlines() if " old_" in line]
    first, *rest = (address for address, _, _ in symbols[::50])
    right = unspool_json("symbolize", old, *rest)
    assert [frame["function"] for frame in right] == [name for _, _, name in symbols[50::50]]
    words = [UNSPOOL, "symbolize", "--format=json", *options, old]
    with subprocess.Popen(words, text=True, **PIPES) as command:
        print(first, file=command.stdin, flush=True)
        assert "unit0.c" in command.stdout.readline()
        run("sh", "-c", harm, old, new)
        output, errors = command.communicate("\n".join(rest), timeout=60)
    frames = [json.loads(line) for line in output.splitlines()]
    if frames == right:
        assert command.returncode == 0
        return
    assert is_write and not options and command.returncode == 1
    assert f"{old}: it was cut or overwritten" in errors
    assert all(frame.items() <= whole.items() for frame, whole in zip(frames, right, strict=True))


def test_what_is_never_read_takes_no_memory(tmp_path):
    program = build(tmp_path / "parser")
    address = hex(addresses_of("main", program).start)
    dump = busy_dump(tmp_path / "a.dmp")
    questions = [("symbolize", program, address), ("dump", dump)]
    right = [unspool_json(*question) for question in questions]
    for path in program, dump:
        os.truncate(path, 64 << 30)
    assert [unspool_json(*question, **capped(64 << 20)) for question in questions] == right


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
