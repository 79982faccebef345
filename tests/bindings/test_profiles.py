"""Recordings, perf.data, profiles and the stack table from Python."""

import io
import shutil
import threading

import pytest
import unspool
from harness import ROOT, run, tool

pytestmark = pytest.mark.sampled

BUSY = """
volatile int sink;
__attribute__((noinline)) void spin(void) { for (int i = 0; i < 200000000; i++) sink++; }
int main(void) { spin(); return 3 + sink * 0; }
"""


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    program = tmp_path_factory.mktemp("busy") / "busy"
    run("gcc", "-O2", "-g", "-xc", "-", "-o", program, input=BUSY)
    return program


def folded(profile):
    text = io.BytesIO()
    profile.write(text)
    return text.getvalue().decode()


def test_recording_round_trip(in_inbox, tmp_path):
    with unspool.open("crash.dmp", "symbols") as dump:
        frames = unspool.locate(dump.space, [f.pc for f in dump.threads[0]], after_call=False)
    with unspool.Recorder(tmp_path / "a.usp", "bytes") as recorder:
        for _ in range(1000):
            recorder.add(unspool.Sample(frames, thread_name="one", weight=2))
    samples, added, read = (
        unspool.Samples(tmp_path / "a.usp"),
        *map(unspool.Profile, ["symbols"] * 2),
    )
    added.unit = unspool.Unit.BYTES
    for sample in samples:
        added.add(sample)
    assert read.read(tmp_path / "a.usp") == samples.summary and samples.summary.samples == 1000
    assert folded(added) == folded(read)
    assert folded(read).endswith("main;run;serve;descend;dispatch;parse;store 2000\n")

    next(iter(samples))
    for thread in threading.enumerate():
        if thread.name == "unspool samples":
            thread.join(10)
            assert not thread.is_alive()
    pytest.raises(unspool.FormatError, list, unspool.Samples("crash.dmp"))


def test_sampling(busy):
    profile = unspool.Profile()
    assert unspool.record([busy], profile, frequency=500).exit_status == 3
    assert profile.summary().functions[0].name == "spin" and "main;spin " in folded(profile)


def test_inspecting_and_comparing(busy, tmp_path):
    profile, empty = unspool.Profile(lines=True, timeline=True, function="spin"), unspool.Profile()
    unspool.record([busy], profile, frequency=500)
    details = profile.inspect("sp*n")
    assert [part.name for part in details.callers] == ["main"] and details.lines[0].line == 3
    assert details.matches[0].total_count == profile.summary().count
    change = profile.compare(empty)[0]
    assert (change.name, change.self_before) == ("spin", 0) and change.self_after > 0
    profile.write(tmp_path / "page", "flame-graph", baseline=empty)
    assert '"baseline":{' in (tmp_path / "page").read_text()
    profile.write(tmp_path / "timeline", "firefox")
    pytest.raises(unspool.ArgumentError, empty.write, tmp_path / "timeline", "firefox")


def test_recordings_that_outlast_their_binary(busy, tmp_path):
    copy, samples = shutil.copy(busy, tmp_path / "copy"), []
    unspool.record([copy], samples.append, frequency=500)
    finder = unspool.Finder(cache=tmp_path / "cache")
    with unspool.Recorder(tmp_path / "a") as plain, unspool.Recorder(tmp_path / "b") as packed:
        packed.embed_names(unspool.Symbolizer(finder))
        for sample in samples:
            plain.add(sample)
            packed.add(sample)
    finder.keep(samples[len(samples) // 2].frames[-1].module)
    copy.unlink()
    for name, search, has_names in ("a", finder, True), ("b", (), True), ("a", (), False):
        profile = unspool.Profile(search)
        profile.read(tmp_path / name)
        assert ("main;spin" in folded(profile)) == has_names


def test_heap_samples_keep_their_sums(tmp_path):
    unspool.heap_allocated("pool", 16, 1)
    unspool.heap_freed("pool", 16)
    sample = unspool.Sample((), count=3, weight=30, heap="pool", peak=(2, 20), leaked=(1, 10))
    with unspool.Recorder(tmp_path / "a", "bytes") as recorder:
        recorder.add(sample)
    for measure, weight in ("allocations", 30), ("count", 3), ("peak", 20), ("heap", 10):
        [read] = unspool.Samples(tmp_path / "a", measure=measure)
        assert (read.heap, read.weight) == ("pool", weight)


def test_sampling_a_process(waiting):
    samples = []
    status = unspool.record(waiting, samples.append, wall=True, seconds=0.1)
    assert status.exit_status is None and {sample.pid for sample in samples} == {waiting}
    with pytest.raises(ZeroDivisionError):
        unspool.record(waiting, lambda _: 1 / 0, wall=True, seconds=10)


def test_perf_data(busy, tmp_path):
    options = "-N", "-e", "cpu-clock:u", "-F", "500", "--call-graph", "dwarf", "-o", tmp_path / "p"
    if run(tool("perf"), "record", *options, busy, status=None).returncode != 3:
        pytest.skip("perf cannot record here")
    profile = unspool.Profile()
    assert profile.read(tmp_path / "p").samples == len(list(unspool.Samples(tmp_path / "p")))
    assert "main;spin " in folded(profile)


def test_stack_table():
    with unspool.StackTable(max_stacks=2) as table:
        assert [table.intern(pcs) for pcs in ([1, 2], [3], [1, 2], [4])] == [1, 2, 1, None]
        assert table[1] == [1, 2] and table.dropped == 1
        pytest.raises(KeyError, table.__getitem__, 3)


def test_write_to_a_file_that_takes_a_part():
    class Narrow(io.BytesIO):
        def write(self, content):
            return super().write(content[:5])

    whole, narrow = io.BytesIO(), Narrow()
    with unspool.Profile() as profile:
        profile.add(unspool.Sample([unspool.SampleFrame(1, name="a_long_name")]))
        profile.write(whole)
        profile.write(narrow)
    assert b"a_long_name" in narrow.getvalue() and narrow.getvalue() == whole.getvalue()


def test_record_checks_its_arguments_before_starting(tmp_path):
    with pytest.raises(TypeError, match="Recorder"):
        unspool.record(["touch", tmp_path / "ran"], "out.usp")
    assert not (tmp_path / "ran").exists()
    for target in -1, b"true", tmp_path:
        pytest.raises(unspool.ArgumentError, unspool.record, target, print)


def test_a_recorder_keeps_the_earlier_file_and_a_cut_one_warns(tmp_path):
    path = tmp_path / "r"
    path.write_bytes((ROOT / "tests/profile/version1.rec").read_bytes()[:-9])
    with unspool.Recorder(path) as recorder:
        assert recorder.earlier_file == f"{path}.old"
    with pytest.warns(unspool.DamageWarning), unspool.Profile(symbols=False) as profile:
        assert profile.read(recorder.earlier_file).cut


def test_unseen_time_is_recorded(tmp_path):
    command = "sh", "-c", "for i in $(seq 200); do /bin/true; done"
    with unspool.Recorder(tmp_path / "r") as recorder:
        status = unspool.record(command, recorder, method="suspend", frequency=1)
    assert unspool.Profile().read(tmp_path / "r").unseen_ns == status.unseen_ns > 0
