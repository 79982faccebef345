"""unspool report on what perf record writes, against perf script."""

import random
import re
import shutil
import subprocess

import pytest
from harness import UNSPOOL, run, tool, unspool
from profiling import PERF_RECORD, PROGRAMS, compile_c, count_with, folded, perf_record, samples

DWARF = ("--call-graph", "dwarf")


@pytest.fixture(scope="module")
def family(subject, tmp_path_factory):
    path = tmp_path_factory.mktemp("perf") / "perf.data"
    return perf_record(path, *DWARF, subject, "family", status=7)


def assert_whole_family(stacks):
    assert count_with(stacks, "helper", "in_thread", "spin") > 5
    assert count_with(stacks, "_start", "family", "in_fork", "spin") > 5
    assert count_with(stacks, "_start", "after_exec", "spin") > 5


def perf_script(path):
    """Each sample's addresses by its thread and time."""
    fields = ["-F", "tid,time,ip,sym", "--ns", "--no-inline", "--max-stack", "4096"]
    stacks = {}
    for block in run(tool("perf"), "script", "-i", path, *fields).stdout.strip().split("\n\n"):
        head, *lines = block.splitlines()
        thread, time = head.replace(".", "").strip(" :").split()
        stacks[int(thread), int(time)] = [line.split()[:2] for line in lines]
    return stacks


def compare(path):
    """How many stacks perf completes, each of them equal to ours, and how many we do."""
    theirs, ours, agreed = perf_script(path), samples(path, "--no-symbols"), 0
    assert len(theirs) == len(ours)
    for sample in ours:
        frames = theirs[sample["tid"], sample["time"]]
        frames = [frame for frame in frames if frame[0] != "f" * 16]
        if not frames or not re.fullmatch(r"_start|_*clone3?", frames[-1][1]):
            continue
        if sample["frames"][-1].get("module", "").startswith("ld-"):
            continue  # perf guesses its way through the loader, and skips frames there.
        # perf prints offsets in files, and takes one from return addresses.
        assert len(frames) == len(sample["frames"]), (frames, sample)
        for (address, _), frame in zip(frames, sample["frames"], strict=True):
            assert (int(frame["offset"], 16) - int(address, 16)) % 4096 <= 1, (frames, sample)
        agreed += 1
    complete = sum(sample["stop"] == "complete" for sample in ours)
    print(f"{len(ours)} samples: perf completes {agreed}, and we do {complete}")
    return agreed, complete


def test_stacks_equal_perf_scripts(family, tmp_path):
    python = ["/usr/bin/python3", PROGRAMS / "hot.py", "0.5"]
    for path in (family, perf_record(tmp_path / "p", *DWARF, *python)):
        agreed, complete = compare(path)
        assert 50 < agreed <= complete


def test_code_without_tables_is_completed_where_perf_stops(tmp_path):
    program = compile_c(tmp_path / "bare", "subject.c", "-g0", "-fno-asynchronous-unwind-tables")
    agreed, complete = compare(perf_record(tmp_path / "p", *DWARF, program, "exec"))
    assert complete > agreed + 20


def test_forks_and_execs(family):
    assert_whole_family(folded(family))


@pytest.mark.parametrize("form", ["-z", "--buildid-mmap", "-etask-clock"])
def test_other_forms(subject, tmp_path, form):
    assert_whole_family(
        folded(perf_record(tmp_path / "p", form, *DWARF, subject, "family", status=7))
    )


@pytest.mark.parametrize("options", [[], ["-z"]])
def test_a_pipe(family, subject, options):
    command = [tool("perf"), *PERF_RECORD, "-qo-", *options, *DWARF]
    with subprocess.Popen([*command, subject, "family"], stdout=subprocess.PIPE) as perf:
        assert_whole_family(folded("-", stdin=perf.stdout))


def test_a_rebuilt_binary_is_refused_and_the_right_one_found(subject, tmp_path):
    program = shutil.copy(subject, tmp_path / "subject")
    path = perf_record(tmp_path / "p", *DWARF, program, "exec")
    compile_c(program, "subject.c", "-O1")
    result = unspool("report", path)
    assert "seventy" not in result.stdout
    assert "is of another build" in result.stdout
    assert count_with(folded(path, "--search", subject.parent), "_start", "after_exec") > 5


@pytest.mark.parametrize("options", [[], ["-g"]])
def test_without_stack_copies_the_flag_is_named(tmp_path, options):
    path = perf_record(tmp_path / "p", *options, "true")
    assert re.search(f"{path}: .*--call-graph dwarf", unspool("report", path, status=1).stderr)


def test_a_cut_file_keeps_its_samples(family, tmp_path):
    whole = family.read_bytes()
    (tmp_path / "p").write_bytes(whole[: len(whole) // 2])
    result = unspool("report", tmp_path / "p")
    assert "ends early" in result.stderr
    assert "seventy" in result.stdout


def test_damage_is_survived(family, tmp_path):
    start, chance = family.read_bytes()[:200_000], random.Random(1)
    for _ in range(40):
        damaged = bytearray(start)
        for _ in range(6):
            damaged[int(len(start) ** chance.random()) - 1] = chance.choice([0, 1, 8, 0x80, 0xFF])
        (tmp_path / "p").write_bytes(damaged)
        result = run(UNSPOOL, "report", "--no-symbols", tmp_path / "p", status=None)
        assert "Stacks: " in result.stdout or result.stderr.startswith(f"unspool: {tmp_path}/p: ")
        assert "Sanitizer" not in result.stderr and result.returncode in (0, 1)
