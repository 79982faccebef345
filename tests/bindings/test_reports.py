"""Apple's reports, traces and a dump's details."""

import gzip

import reports
import unspool
from traces import APP, BASE, Trace
from unspool import batch

FACTS = "01d2a9d5-1f8a-35c8-9228-7c7cca13c5fc", 0x100, 0x200


def test_apple_crash(tmp_path):
    (tmp_path / "a.ips.gz").write_bytes(gzip.compress(reports.ips(*FACTS).encode()))
    with unspool.open(tmp_path / "a.ips.gz") as dump:
        thread, details = dump.crashed_thread, dump.details
        assert [frame.function for frame in thread] == ["wrong(int, char)", None, "start"]
        assert thread.frames[0].nearest and thread.flags_register == 0x60001000
        assert (dump.crash.code, dump.crash.parameters) == (1, (1, 0x10))
        assert details.time.isoformat() == "2024-02-29T11:36:44+00:00"
        assert (
            unspool.Annotation("crash_info", "message", "out of biscuits", None)
            in details.annotations
        )
        [record] = batch.walk(tmp_path, stacks=True)
        assert record["signature"] == unspool.signature(thread) and len(record["frames"]) == 3


def test_trace(tmp_path):
    trace = Trace().start(merged=False)
    trace.sample(100, APP)
    trace.heap(200, 33, 1, 64, 0x10)
    trace.stack(201, 200, [APP + 1, *BASE])
    (tmp_path / "a.etl").write_bytes(trace.content())
    samples = unspool.Samples(tmp_path / "a.etl", measure="heap")
    assert [(sample.weight, len(sample.frames)) for sample in samples] == [(64, 3)]
    assert samples.summary.unit == "bytes" and "not merged" in samples.summary.remedy
    [sample] = unspool.Samples(tmp_path / "a.etl", measure="cpu")
    assert sample.remedy


def test_pasted_text():
    frame = unspool.parse_frame("./app(main+0x1b) [0x401a2b]\r\n")
    assert (frame.module, frame.symbol, frame.offset, frame.after_call) == (
        "./app",
        "main",
        27,
        True,
    )
    assert unspool.parse_frame("no frame here") is None
