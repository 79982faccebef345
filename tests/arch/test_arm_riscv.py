"""32-bit ARM and RISC-V as targets: compilers' tables beside the analyser, chains, and devices."""

import re
import sys
from struct import pack

import pytest
from harness import ROOT, SHARED, UNSPOOL, needs_shared, run, tool, unspool, unspool_json
from minidumps import LINUX, Dump

SOURCES = [ROOT / "src/formats/dwarf" / name for name in ("program.c", "expression.c", "entry.c")]
TRIPLETS = {"arm": "arm-linux-gnueabihf", "riscv64": "riscv64-linux-gnu"}
CODE, STACK = 0x400000, 0x10000


def build(path, cpu, flags):
    includes = f"-I{ROOT}/src", f"-I{ROOT}/include"
    shared = "-shared", "-fPIC", "-nostdlib"
    run(f"{TRIPLETS[cpu]}-gcc", *flags.split(), *includes, *shared, *SOURCES, "-o", path)
    return path


@pytest.mark.parametrize(
    ("cpu", "flags"),
    [
        ("arm", "-O2 -g -mthumb"),
        ("arm", "-O2 -g -marm"),
        ("riscv64", "-O2 -fasynchronous-unwind-tables -fno-omit-frame-pointer -mno-relax"),
    ],
)
def test_analysis_agrees_with_cfi(tmp_path, cpu, flags):
    report = unspool("check", build(tmp_path / "library", cpu, flags), status=None).stdout
    counts = re.search(r"table at (\d+),\s+disagrees at (\d+), and cannot tell at (\d+)", report)
    agreeing, disagreeing, undecided = map(int, counts.groups())
    print(agreeing, disagreeing, undecided)
    assert agreeing > 2000 and disagreeing <= agreeing // 200 and undecided <= agreeing // 10


def rules(binary, option):
    rows = (row for row in unspool_json("rules", option, binary) if "rule" in row)
    return {
        address: row
        for row in rows
        for address in range(int(row["start"], 16), int(row["end"], 16), 2)
    }


@pytest.mark.parametrize("library", ["libc.so.6", "libstdc++.so.6"])
def test_ehabi_agrees_with_analysis_at_calls(library):
    binary = f"/usr/{TRIPLETS['arm']}/lib/{library}"
    tables, derived = rules(binary, "--no-analysis"), rules(binary, "--no-tables")
    listing = run(f"{TRIPLETS['arm']}-objdump", "-d", "-Mforce-thumb", binary).stdout
    calls = [
        int(at, 16) for at in re.findall(r"^ +(\w+):\tf\w{3} [ef]\w{3} \tblx?\t", listing, re.M)
    ]
    pairs = [
        [re.findall(r"(?:cfa|lr)=\S+", side[call]["rule"]) for side in (tables, derived)]
        for call in calls
        if call in tables and call in derived
    ]
    pairs = [(a, b) for a, b in pairs if a[0][:6] == b[0][:6]]  # The same register has the CFA.
    print(len(pairs), sum(a != b for a, b in pairs))
    assert len(pairs) > 3000 and sum(a != b for a, b in pairs) <= len(pairs) // 100


def arm(fp, pc):
    def context(value):
        registers = [value if i == fp else 0 for i in range(13)]
        return pack("<17I", 0x40000002, *registers, STACK, pc + 8, pc).ljust(368, b"\0")

    return 5, 4, context


def riscv64(pc):
    def context(value):
        registers = [pc, pc + 8, STACK, *[0] * 5, value, *[0] * 23]
        return pack("<II32Q", 0x8000001, 1, *registers).ljust(524, b"\0")

    return 0x8006, 8, context


@pytest.mark.parametrize(
    ("cpu", "offset", "mode"),
    [
        (arm(7, CODE + 0x801), 0, 1),  # Thumb
        (arm(11, CODE + 0x800), 0, 0),  # clang's ARM
        (arm(11, CODE + 0x800), 4, 0),  # gcc's ARM
        (riscv64(CODE + 0x800), 16, 0),
    ],
)
def test_chain_through_missing_code(tmp_path, cpu, offset, mode):
    processor, word, context = cpu
    returns = [CODE + 0x1124, CODE + 0x3234, CODE + 0x5344]
    stack = b""
    for i, address in enumerate(returns):
        record = STACK + 32 * (i + 2) - 2 * word + offset, address | mode
        stack += b"".join(value.to_bytes(word, "little") for value in record).rjust(32, b"\0")
    dump = Dump(processor, LINUX)
    dump.list(3, dump.thread(1, context(STACK + 32 - 2 * word + offset), stack + bytes(64)))
    dump.list(4, dump.module())
    [result] = unspool_json("dump", "--no-symbols", dump.write(tmp_path / "chain.dmp"))
    frames = result["threads"][0]["frames"]
    assert [int(frame["pc"], 16) for frame in frames] == [CODE + 0x800, *returns]
    assert [frame["trust"] for frame in frames[1:]] == ["frame-pointer"] * 3
    assert [int(frame["sp"], 16) for frame in frames] == [STACK + 32 * i for i in range(4)]


def test_set_ra_state(tmp_path):
    (tmp_path / "f.s").write_text(
        "f: .cfi_startproc\npaciasp\n.cfi_escape 0x2b, 2, 0x7f\nnop\n.cfi_escape 0x2b, 1, 0\n"
        "autiasp\n.cfi_escape 0x2b, 0, 0\nret\n.cfi_endproc\n"
    )
    target = "--target=aarch64-linux-gnu", "-march=armv8.3-a", "-fuse-ld=lld"
    run(tool("clang"), *target, "-shared", "-nostdlib", tmp_path / "f.s", "-o", tmp_path / "f")
    found = rules(tmp_path / "f", "--no-analysis")
    assert ["signed" in found[at]["rule"] for at in sorted(found)[::2]] == [
        False,
        True,
        True,
        False,
    ]


@needs_shared
def test_snapshots_from_android_devices(monkeypatch):
    monkeypatch.setenv("UNSPOOL", str(UNSPOOL))
    result = run(sys.executable, "-B", SHARED / "corpus/check_android.py")
    assert result.stdout == "13 passed, 0 failed\n"
