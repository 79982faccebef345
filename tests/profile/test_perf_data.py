"""unspool report on what perf record writes, against perf script."""

import functools
import random
import re
import shutil
import struct
import subprocess
from collections import defaultdict

import pytest
from harness import UNSPOOL, run, tool, unspool
from profiling import PERF_RECORD, PROGRAMS, compile_c, count_with, folded, perf_record, samples

pytestmark = pytest.mark.sampled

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
    """The stacks at each thread and time, with frames of (address, function, file)."""
    fields = ["-F", "tid,time,ip,sym,dso", "--ns", "--no-inline", "--max-stack", "4096"]
    stacks = defaultdict(list)
    for block in run(tool("perf"), "script", "-i", path, *fields).stdout.strip().split("\n\n"):
        head, *lines = block.splitlines()
        thread, time = head.replace(".", "").strip(" :").split()
        frames = [re.fullmatch(r"\s*(\w+) (.*) \((.*)\)", line).groups() for line in lines]
        frames = [(int(address, 16), *rest) for address, *rest in frames if address != "f" * 16]
        stacks[int(thread), int(time)].append(frames)
    return stacks


@functools.cache
def offsets_with_tables(file):
    """The ranges of a file that its .eh_frame covers, according to readelf."""
    listing = run("readelf", "-lW", "--debug-dump=frames,no-follow-links", file).stdout
    offset, address = re.search(r"LOAD +(\w+) (\w+) .* R E ", listing).groups()
    shift = int(address, 16) - int(offset, 16)
    ranges = re.findall(r" FDE .* pc=(\w+)\.\.(\w+)", listing)
    return [range(int(start, 16) - shift, int(end, 16) - shift) for start, end in ranges]


@functools.cache
def has_table(file, offset):
    if not file.startswith("/"):  # The kernel and its vDSO are taken on trust.
        return file != "[unknown]"
    return any(offset in covered for covered in offsets_with_tables(file))


def is_reliable(frames):
    """Whether perf reached a thread's first function by tables alone.

    Without one it stops, as in the parent's return from clone3, or follows the frame pointer and
    skips callers, as in _init, frame_dummy, some PLTs and the loader's entry point.
    """
    is_whole = frames and re.fullmatch(r"_start|_*clone3?", frames[-1][1])
    return is_whole and all(has_table(file, address) for address, _, file in frames)


def compare(path):
    """How many stacks perf completes, each of them equal to ours, and how many we do."""
    theirs, ours, agreed = perf_script(path), samples(path, "--no-symbols"), 0
    for sample in ours:
        frames = theirs[sample["tid"], sample["time"]].pop(0)
        if not is_reliable(frames):
            continue
        # perf prints offsets in files, and takes one from return addresses.
        assert len(frames) == len(sample["frames"]), (frames, sample)
        for (address, *_), frame in zip(frames, sample["frames"], strict=True):
            assert (int(frame["offset"], 16) - address) % 4096 <= 1, (frames, sample)
        agreed += 1
    assert not any(theirs.values())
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


def user_functions(sample):
    frames = [frame for frame in sample["frames"] if frame.get("module") != "[kernel]"]
    return [frame.get("function", "") for frame in frames]


def test_the_parent_in_clone_has_its_callers(subject, tmp_path):
    """Short threads would carry off the time to the next sample, if they inherited the event."""
    path = perf_record(tmp_path / "p", "--no-inherit", *DWARF, subject, "threads")
    compare(path)
    cloning = [s for s in samples(path) if "clone" in "".join(user_functions(s)[:1])]
    walked = [s for s in cloning if s["stop"] != "stack-copy-ended"]
    assert len(walked) > 5
    for sample in walked:
        stack = ";".join(user_functions(sample))
        assert re.search(r"pthread_create[^;]*;create_threads;main;.*;_start$", stack), sample
        assert sample["stop"] == "complete"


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
    result = unspool("report", path, "--cache", tmp_path / "empty")
    assert "seventy" not in result.stdout
    assert "is of another build" in result.stdout
    assert count_with(folded(path, "--search", subject.parent), "_start", "after_exec") > 5


def test_without_stacks_the_flag_is_named(tmp_path):
    path = perf_record(tmp_path / "p", "true")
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


def record_events(path, subject, *events):
    words = ["--no-buildid-cache", "--no-bpf-event", "-F999", *(f"-e{name}" for name in events)]
    run(tool("perf"), "record", *words, "--call-graph", "dwarf,4096", "-o", path, subject, "exec")
    return path


def test_an_empty_event_is_not_the_default(subject, tmp_path):
    path = record_events(tmp_path / "p", subject, "alignment-faults", "cpu-clock")
    assert not samples(path, "--event", 1)
    assert samples(path) == samples(path, "--event", 2) != []


def test_the_first_event_with_a_fair_share_is_the_default(subject, tmp_path):
    path = record_events(tmp_path / "p", subject, "page-faults/period=1/", "cpu-clock")
    assert samples(path) == samples(path, "--event", 1) != []
    assert "measure something else" in unspool("report", path).stderr


@pytest.mark.parametrize(
    ("events", "overlap"), [(["cpu-clock:k", "cpu-clock:u"], 1), (["cpu-clock", "task-clock"], 2)]
)
def test_events_that_measure_one_thing_are_added(subject, tmp_path, events, overlap):
    path = record_events(tmp_path / "p", subject, *events)
    parts = samples(path, "--event", 1) + samples(path, "--event", 2)
    assert len(samples(path)) == len(parts)
    weight = sum(sample["weight"] // overlap for sample in parts)
    assert sum(sample["weight"] for sample in samples(path)) == weight


@pytest.mark.parametrize("kinds", [[(0, 4 << 32), (0, 8 << 32)], [(9, 0x11), (10, 0x11)]])
def test_the_cores_of_a_hybrid_cpu_are_added(subject, tmp_path, kinds):
    """Two clocks are relabelled as the cycles of each kind of core: on Intel, and on Arm."""
    path = record_events(tmp_path / "p", subject, "cpu-clock", "task-clock")
    content = bytearray(path.read_bytes())
    size, start = struct.unpack_from("<2Q", content, 16)
    for index, (kind, config) in enumerate(kinds):
        struct.pack_into("<I", content, start + index * size, kind)
        struct.pack_into("<Q", content, start + index * size + 8, config)
    path.write_bytes(content)
    parts = samples(path, "--event", 1) + samples(path, "--event", 2)
    assert sorted(map(str, samples(path))) == sorted(map(str, parts))


def test_dwarf_is_read_only_for_inlined_calls(tmp_path):
    """The DWARF here is damaged, so a report that reads it says so."""
    program = compile_c(tmp_path / "subject", "subject.c", "-g")
    (tmp_path / "junk").write_bytes(b"\xee" * 64)
    run(tool("objcopy"), f"--update-section=.debug_info={tmp_path / 'junk'}", program)
    path = perf_record(tmp_path / "perf.data", *DWARF, program, "family", status=7)
    inlined, physical = unspool("report", path), unspool("report", "--no-inline", path)
    assert "DWARF is damaged" in inlined.stderr
    assert "DWARF is damaged" not in physical.stderr and "after_exec" in physical.stdout
