"""SFrame as binutils writes it, beside the .eh_frame of the same code.

Debian's binutils writes version 1. UNSPOOL_BINUTILS lists folders with the as and ld of others.
"""

import os
import re

import pytest
from harness import BUILD, IS_SANITIZED, ROOT, only_if, run, unspool_json
from images import without_eh_frame

SOURCES = [ROOT / "tests/unwind/subjects/workout.c", ROOT / "accuracy/programs/libraries.c"]
BINUTILS = ["/usr/bin", *os.environ.get("UNSPOOL_BINUTILS", "").split()]


@pytest.fixture(params=BINUTILS)
def gcc(request):
    return lambda *words: run("gcc", f"-B{request.param}", "-w", "-Wa,--gsframe", *words)


def sections(binary):
    return run("readelf", "-SW", binary).stdout


def rules_by_address(binary, source):
    """Only what SFrame can say: the CFA, the return address and the frame pointer."""
    rules = {}
    for row in unspool_json("rules", "--no-analysis", binary):
        if row["source"] == source:
            rule = re.findall(r"\b(?:cfa|rip|rbp|lr|fp)=\S+|outermost|signed", row["rule"])
            rules |= dict.fromkeys(range(int(row["start"], 16), int(row["end"], 16)), rule)
    return rules


@pytest.mark.parametrize("flags", ["-O2", "-Os -fno-omit-frame-pointer"])
def test_rules_equal_those_of_eh_frame(gcc, tmp_path, flags):
    sources = [*SOURCES, *sorted((ROOT / "src/formats/dwarf").glob("*.c"))]
    includes = f"-I{ROOT}/src", f"-I{ROOT}/include"
    whole, stripped = tmp_path / "whole", tmp_path / "stripped"
    gcc(*flags.split(), *includes, "-shared", "-fPIC", "-Wl,-z,muldefs", *sources, "-o", whole)
    stripped.write_bytes(without_eh_frame(whole.read_bytes()))
    want, got = rules_by_address(whole, ".eh_frame"), rules_by_address(stripped, ".sframe")
    # A PLT's entries have one expression in .eh_frame.
    shared = [address for address in got if address in want and "expr" not in want[address][0]]
    # ld describes .plt.got as if it pushed a word, which it does not.
    start, size = re.search(r"\.plt\.got +\w+ +(\w+) \w+ (\w+)", sections(whole)).groups()
    shared = [address for address in shared if not 0 <= address - int(start, 16) < int(size, 16)]
    print(len(shared), "addresses of", len(want))
    assert len(shared) > 15000 and len(shared) > 0.9 * len(want)
    assert [hex(address) for address in shared if got[address] != want[address]] == []


@pytest.mark.parametrize("protection", ["none", "standard"])
def test_arm64_rules_equal_those_of_eh_frame(tmp_path, protection):
    sources = sorted((ROOT / "src/formats/dwarf").glob("*.c"))
    flags = "-O2", "-shared", "-fPIC", "-nostdlib", f"-mbranch-protection={protection}"
    includes = f"-I{ROOT}/src", f"-I{ROOT}/include"
    whole, stripped = tmp_path / "whole", tmp_path / "stripped"
    run("aarch64-linux-gnu-gcc", "-Wa,--gsframe", *flags, *includes, *sources, "-o", whole)
    stripped.write_bytes(without_eh_frame(whole.read_bytes()))
    want, got = rules_by_address(whole, ".eh_frame"), rules_by_address(stripped, ".sframe")
    print(len(got), "addresses of", len(want))
    assert len(got) > 8000 and len(got) > 0.9 * len(want)
    assert [hex(address) for address in got if got[address] != want[address]] == []
    assert any("signed" in rule for rule in got.values()) == (protection == "standard")


@only_if(not IS_SANITIZED)
def test_program_with_only_sframe_is_walked(gcc, tmp_path):
    program = tmp_path / "program"
    source = ROOT / "tests/formats/sframe/walker.c"
    library = BUILD / "libunspool.so"
    gcc("-O2", f"-I{ROOT}/include", source, library, f"-Wl,-rpath,{BUILD}", "-o", program)
    program.write_bytes(without_eh_frame(program.read_bytes()))
    assert {row["source"] for row in unspool_json("rules", "--no-analysis", program)} <= {
        ".sframe",
        "none",
    }
    assert run(program).stdout == "9 frames by table\n"


def test_unknown_version_is_named(tmp_path):
    path = tmp_path / "library"
    run("gcc", "-w", "-Wa,--gsframe", "-shared", "-fPIC", SOURCES[1], "-o", path)
    content = without_eh_frame(path.read_bytes())
    path.write_bytes(re.sub(b"\xe2\xde[\1-\3](?=.\3\0\xf8)", b"\xe2\xde\x09", content))
    [main] = re.findall(r"(\w+) T main", run("nm", path).stdout)
    assert "SFrame version" in str(unspool_json("rules", "--no-analysis", path, main, status=None))
