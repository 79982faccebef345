"""ETL traces: one from Windows, and written ones for what that has no example of."""

import re
import subprocess
import zipfile
from collections import Counter
from uuid import UUID

import pytest
from harness import SHARED, UNSPOOL, capped, needs_shared, unspool, unspool_json
from traces import APP, BASE, CLR, CLR_RUNDOWN, END, NTDLL, PID, START, TID, Trace

ROOT = ["ntdll.dll+0x20", "ntdll.dll+0x10"]


@pytest.fixture(params=[(64, True), (32, False)], ids=["64-compressed", "32"])
def trace(request):
    return Trace(*request.param).start()


@pytest.fixture
def save(tmp_path):
    def write(trace):
        (tmp_path / "a.etl").write_bytes(trace if isinstance(trace, bytes) else trace.content())
        return tmp_path / "a.etl"

    return write


def place(frame):
    return frame.get("function") or frame.get("pc") or f"{frame['module']}+{frame['offset']}"


def stacks(path, *options):
    samples = unspool_json("report", "--no-symbols", *options, path)
    return [[place(frame) for frame in sample["frames"]] for sample in samples[::-1]]


@needs_shared
def test_real_trace_agrees_with_trace_event():
    listing = (SHARED / "corpus/etl/net.4.5.2.x64.baseline.txt").read_text(errors="replace")
    samples = unspool_json("report", SHARED / "corpus/etl/net.4.5.2.x64.etl.zip")
    assert len(samples) == int(re.search(r"COUNT \S+ Kernel/PerfInfo/Sample:(\d+)", listing)[1])
    listed = re.findall(
        r"EVENT ([\d.]+): .*PerfInfo/Sample PID=(\d+); TID=(\d+); PName=(\w+)", listing
    )
    assert listed
    for (time, pid, tid, name), sample in zip(listed, samples[::-1], strict=False):
        assert (sample["pid"], sample["tid"]) == (int(pid), int(tid))
        assert sample["thread"].startswith(name)
        assert sample["time"] / 1e6 == pytest.approx(float(time), abs=0.001)
    names = Counter(frame.get("function") for sample in samples for frame in sample["frames"])
    assert names["Test.Program.Main"] > len(samples) / 2


def test_parts_and_keys_are_joined_across_cpus(trace, save):
    kernel = [trace.kernel + offset for offset in (0x30, 0x20, 0x10)]
    for time in 100, 200:  # Both in one visit to the kernel.
        trace.sample(time, kernel[0])
        trace.key(time + 1, time, 5, is_user=False)
    trace.stack(210, 190, kernel)  # That of an event which the sample interrupted.
    trace.cpu = 1
    trace.key(250, 100, 6)
    trace.cached(260, 6, [APP + 1, *BASE])
    trace.sample(300, APP + 2)
    trace.key(301, 300, 6)  # The key has been reused.
    trace.flush(1)
    trace.cpu = 0
    trace.cached(900, 5, kernel, at_end=True)
    trace.cached(900, 6, [APP + 2, *BASE], at_end=True)
    joined = [f"ntoskrnl.exe+0x{n}0" for n in (3, 2, 1)] + ["app.exe+0x1", *ROOT]
    assert stacks(save(trace)) == [joined, joined, ["app.exe+0x2", *ROOT]]
    assert "100.00% complete" in unspool("report", save(trace)).stdout


def test_a_later_user_stack_is_not_lent_to_an_earlier_sample(trace, save):
    trace.walked(100, [trace.kernel + 1] * 3)
    trace.walked(200, [APP + 1, *BASE])
    assert len(stacks(save(trace))[0]) == 3


def test_idle_counts_only_in_interrupts(trace, save):
    trace.sample(100, trace.kernel + 1, tid=0)
    trace.sample(200, trace.kernel + 2, tid=0, flags=1)
    assert stacks(save(trace)) == [["ntoskrnl.exe+0x2"]]


def test_what_exists_changes_over_time(trace, save):
    trace.image(50, PID, 0x500000, "one.dll", START)
    trace.image(150, PID, 0x500000, "one.dll", END)
    trace.image(250, PID, 0x500000, "two.dll", START)
    trace.method(260, CLR, 143, 0x600000, "Jitted")
    trace.process(350, PID, "next.exe", START)
    trace.thread(351, PID, TID, START, "worker")
    trace.method(900, CLR_RUNDOWN, 144, 0x600100, "Late")
    for time in 100, 200, 300, 400:
        trace.walked(time, [0x500001, 0x600001, 0x600101])
    assert stacks(save(trace)) == [
        ["one.dll+0x1", "0x600001", "0x600101"],
        ["0x500001", "0x600001", "0x600101"],
        ["two.dll+0x1", "App.Program.Jitted", "0x600101"],
        ["0x500001", "0x600001", "App.Program.Late"],
    ]
    [last] = unspool_json("report", "--process", "next", save(trace))
    assert last["thread"] == "next.exe: worker"


def test_symbols_are_found_by_the_merged_id(trace, save, tmp_path):
    debug_id = f"{UUID(int=7).hex.upper()}1"
    trace.walked(100, [APP + 0x10, APP + 0x20, *BASE])
    assert f"no matching PDB, app.pdb with id {debug_id}" in unspool("report", save(trace)).stderr
    (folder := tmp_path / "store/app.pdb" / debug_id).mkdir(parents=True)
    (folder / "app.sym").write_text(
        f"MODULE windows x86_64 {debug_id} app.pdb\nFUNC 10 10 0 both\nFUNC 20 10 0 after\n"
    )
    folded = unspool("report", "--format=folded", "--search", tmp_path / "store", save(trace))
    assert folded.stdout == "app.exe;[ntdll.dll];[ntdll.dll];both;both 1\n"


def test_heap(trace, save):
    def allocate(time, heap, address, size):
        trace.heap(time, 33, heap, size, address)
        trace.stack(time + 1, time, [APP + size, *BASE])

    allocate(100, 1, 0x10, 1)
    trace.heap(110, 36, 1, 0x10)
    allocate(120, 1, 0x10, 2)
    allocate(130, 2, 0x20, 4)
    trace.heap(140, 35, 2)
    allocate(150, 1, 0x30, 8)
    trace.heap(160, 34, 1, 0x30, 0x30, 16, 8)
    trace.stack(161, 160, [APP + 16, *BASE])
    for address in range(0x1000, 0x9000, 16):
        allocate(address, 1, address, 32)
        trace.heap(0x20000 - address, 36, 1, address)
    assert [sample["weight"] for sample in unspool_json("report", save(trace))] == [16, 2]
    assert [stack[0] for stack in stacks(save(trace))] == ["app.exe+0x2", "app.exe+0x10"]
    everything = unspool("report", "--measure=allocations", save(trace)).stdout
    assert f"{31 + 32 * 0x800} bytes" in everything
    assert "no CPU samples" in unspool("report", "--measure=cpu", save(trace), status=1).stderr


@pytest.mark.parametrize(
    "pcs, words",
    [
        (None, ["not switched on", "-stackwalk Profile"]),
        ([APP + 1] * 191 + [NTDLL + 1], ["frame-limit", "192"]),
        ([APP + 1, APP + 2], ["no-unwind-info in app.exe", "unwind data"]),
        ([0x900000], ["no-module", "RtlAddGrowableFunctionTable"]),
        ([0xFFFFF88000000000, APP, *BASE], ["paged out", "disablepagingexecutive"]),
    ],
)
def test_health(save, pcs, words):
    trace = Trace().start()
    trace.walked(100, pcs) if pcs else trace.sample(100, APP)
    health = unspool("report", save(trace)).stdout.split("Stacks:")[1]
    assert all(word in health for word in [" 0.00% complete", *words]) and "merge" not in health


def test_unmerged(save):
    for trace in Trace().start(merged=False), Trace():
        trace.walked(100, [APP, *BASE])
        assert "xperf -merge" in unspool("report", save(trace)).stdout


def test_zipped_piped_and_cut(trace, save, tmp_path):
    for time in range(100, 4100, 2):
        trace.walked(time, [APP + time, *BASE])
    content, whole = trace.content(), stacks(save(trace))
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("LogFile.txt", "first")
        archive.writestr("a.etl", content)
    assert stacks(tmp_path / "a.zip") == whole
    piped = subprocess.run([UNSPOOL, "report", "-"], input=content, capture_output=True, check=True)
    assert piped.stdout.startswith(b"2000 samples")
    cut = stacks(save(content[:-5000]))
    assert 1800 < len(cut) < 2000 and cut[:-1] == whole[: len(cut) - 1]
    assert "it is cut" in unspool("report", tmp_path / "a.etl").stderr


def test_inflation_is_limited(save):
    trace = Trace(compressed=True)
    packed = bytes.fromhex("ffffff7f 00 0700 0f ff 0000 0000f000")
    header = (72 + len(packed)).to_bytes(48, "little") + bytes.fromhex("0000f000 4000").ljust(
        24, b"\0"
    )
    trace.buffers = [header + packed] * 1000
    assert "256 times" in unspool("report", save(trace), status=1, **capped()).stderr
