"""ELF cores, beside the live process that they were taken from."""

import re

import pytest
from harness import run, tool, unspool, unspool_json
from parked import build, parked

NO_TABLES = ("context", "cfi", "analysis")


def frames(result):
    return {
        thread["id"]: [frame["pc"] for frame in thread["frames"]] for thread in result["threads"]
    }


@pytest.mark.parametrize(
    "flags, mode",
    [
        ("-fuse-ld=bfd", ""),
        ("-fuse-ld=gold", ""),
        ("-fuse-ld=lld", ""),
        ("-fuse-ld=mold", ""),
        ("-static", ""),
        ("-m32", ""),
        ("-no-pie -Wl,--section-start=far=0x900000", ""),
        ("-Wl,--build-id=none", ""),
        ("-fuse-ld=bfd", "remap"),
        ("-fuse-ld=gold", "remap"),
    ],
)
def test_live_gcore_and_kernel_agree(tmp_path, flags, mode):
    compiler = "clang" if "lld" in flags else "gcc"
    with parked(
        tmp_path, build(tmp_path / "app", *flags.split(), compiler=compiler), mode
    ) as target:
        live = target.walk("--no-symbols")
        target.check(live)
        [written] = unspool_json("dump", "--no-symbols", target.gcore())
        target.check(written)
        assert "crash" not in written
        [crashed] = unspool_json("dump", "--no-symbols", target.crash())
        target.check(crashed)
        assert crashed["crash"] == {"reason": "SIGSEGV / SEGV_MAPERR", "address": "0x0"}
        assert crashed["crashed_thread"] == 0
        for thread, pcs in frames(live).items():
            assert frames(written)[thread][1:] == pcs[1:]
        assert [m["base"] for m in crashed["modules"]] == [m["base"] for m in live["modules"]]


@pytest.mark.parametrize("link", [[], ["-static"]])
def test_musl(tmp_path, link):
    with parked(tmp_path, build(tmp_path / "app", *link, compiler="musl-gcc")) as target:
        result = target.walk()
        target.check(result, NO_TABLES)
        for thread in result["threads"]:
            assert thread["frames"][-1]["pc"] != thread["frames"][-2]["pc"]
        target.check(unspool_json("dump", target.crash())[0], NO_TABLES)


@pytest.fixture
def crash(tmp_path):
    with parked(tmp_path, build(tmp_path / "app")) as target:
        return target, target.crash()


def test_compressed_as_systemd_stores_it(crash):
    target, core = crash
    packed = core.with_suffix(".zst")
    run(tool("zstd"), core, "-o", packed)
    target.check(unspool_json("dump", packed)[0])
    packed.write_bytes(packed.read_bytes()[:-2000])
    [result] = unspool_json("dump", packed)
    assert "zstd stream is cut" in result["warnings"][0]
    assert len(result["threads"]) == 3


def test_cut_core_keeps_what_it_has(crash):
    target, core = crash
    data = core.read_bytes()
    core.write_bytes(data[:-200000])
    [result] = unspool_json("dump", core)
    assert f"it has {len(data) - 200000} of" in result["warnings"][0]
    stops = {thread["id"]: thread["stop"] for thread in result["threads"]}
    assert stops.pop(target.pid) == "memory-unreadable"
    assert set(stops.values()) == {"complete"}
    for size in [10, 100, 2000]:
        core.write_bytes(data[:size])
        assert re.search(r"core.*: .*cut", unspool("dump", core, status=1).stderr)


def test_wrong_build_is_refused_with_both_ids(tmp_path, crash):
    target, core = crash

    def build_id():
        return re.search(r"Build ID: (\w+)", run("readelf", "-n", tmp_path / "app").stdout)[1]

    wanted = build_id()
    (tmp_path / "kept").mkdir()
    (tmp_path / "app").rename(tmp_path / "kept/app")
    build(tmp_path / "app", "-O0")
    unasked = unspool("dump", "--no-scan", core).stdout
    assert wanted in unasked and build_id() not in unasked
    [result] = unspool_json("dump", "--no-scan", "--search", tmp_path, core)
    detail = result["threads"][0]["stop_detail"]
    assert wanted in detail
    assert build_id() in detail
    assert len(result["threads"][0]["frames"]) == 1
    assert wanted in unspool("dump", "--search", tmp_path, core).stderr
    target.check(unspool_json("dump", "--search", tmp_path / "kept", core)[0])
