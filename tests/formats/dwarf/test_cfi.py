"""Real compilers' and libraries' call frame information, in every form that it is stored in."""

import json
import struct
from pathlib import Path

import pytest
from harness import BUILD, ROOT, run, tool, unspool_json

WORKOUT = ROOT / "tests/unwind/subjects/workout.c"
ORACLE = BUILD / "tests/bin/cfi_oracle"


def assert_equals_libdwarf(path, least_rows):
    if not ORACLE.exists():
        pytest.skip("the oracle needs Debian's libdwarf")
    result = run(ORACLE, path)
    counts = json.loads(result.stdout)
    assert counts["wrong"] == 0, result.stderr
    assert counts["rows"] >= least_rows


def rules(path, source=None):
    rows = unspool_json("rules", "--no-analysis", path)
    return [
        (r["start"], r["end"], r["rule"])
        for r in rows
        if "rule" in r and source in (None, r["source"])
    ]


@pytest.mark.parametrize("library", ["libc.so.6", "libstdc++.so.6", "libcrypto.so.3"])
def test_system_library(library):
    path = Path(run("gcc", f"-print-file-name={library}").stdout.strip())
    if not path.is_absolute():
        pytest.skip(f"{library} is not installed")
    assert_equals_libdwarf(path, 10000)


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("gcc", ["-Wa,--gdwarf-cie-version=1"]),
        ("gcc", ["-Wa,--gdwarf-cie-version=3"]),
        ("gcc", ["-Wa,--gdwarf-cie-version=4"]),
        ("clang", ["-gdwarf-5", "-gdwarf64"]),
    ],
)
def test_debug_frame(tmp_path, compiler, flags):
    plain = tmp_path / "plain"
    run(
        tool(compiler), "-O2", "-g", "-fno-asynchronous-unwind-tables", *flags, WORKOUT, "-o", plain
    )
    assert_equals_libdwarf(plain, 50)
    expected = rules(plain, ".debug_frame")
    assert len(expected) > 40
    for method in ["zlib", "zlib-gnu", "zstd"]:
        packed = tmp_path / method
        run("objcopy", f"--compress-debug-sections={method}", plain, packed)
        assert packed.stat().st_size < plain.stat().st_size
        assert rules(packed, ".debug_frame") == expected


@pytest.mark.parametrize("header", ["--eh-frame-hdr", "--no-eh-frame-hdr"])
def test_without_section_headers(tmp_path, header):
    whole, bare = tmp_path / "whole", tmp_path / "bare"
    run("gcc", "-O2", f"-Wl,{header}", WORKOUT, "-o", whole)
    assert_equals_libdwarf(whole, 50)
    data = bytearray(whole.read_bytes())
    struct.pack_into("<Q", data, 0x28, 0)
    struct.pack_into("<HH", data, 0x3C, 0, 0)
    bare.write_bytes(data)
    assert rules(bare) == rules(whole)
