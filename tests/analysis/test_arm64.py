"""arm64 code from real compilers: the derived rules equal their tables."""

import re
from pathlib import Path

import pytest
from harness import run, tool, unspool, unspool_json

SOURCE = """
extern int use(void *, int);
#define SIMILAR(name, n) int name(int a, int b) \
    { int c = use(&a, b) + n; return use(&b, c) * use(&c, a) + a * b; }
SIMILAR(first, 1) SIMILAR(second, 2) SIMILAR(third, 3) SIMILAR(fourth, 4)
int large(int n) { char room[70000]; return use(room, n) + 1; }
int variable(int n) { _Alignas(64) char a[64]; char b[n]; return use(a, n) + use(b, n); }
int wrapped(int n, double x) { return n ? (int)(use(&n, 1) * x) + use(&n, 2) : 0; }
"""


@pytest.mark.parametrize(
    "flags",
    ["-O2", "-O2 -fomit-frame-pointer -mbranch-protection=standard", "-Oz -moutline", "-O0"],
)
def test_equals_clangs_tables(tmp_path, flags):
    (tmp_path / "a.c").write_text(SOURCE)
    link = [
        "-shared",
        "-fPIC",
        "-nostdlib",
        f"--ld-path={tool('ld.lld')}",
        "-fasynchronous-unwind-tables",
    ]
    run(
        tool("clang"),
        "--target=aarch64-linux-gnu",
        *link,
        *flags.split(),
        "a.c",
        "-o",
        "a.so",
        cwd=tmp_path,
    )
    if "outline" in flags:
        assert "OUTLINED_FUNCTION" in run(tool("llvm-nm"), tmp_path / "a.so").stdout
    calls = re.findall(
        r"^ +(\w+):.*\sbl\s", run(tool("llvm-objdump"), "-d", tmp_path / "a.so").stdout, re.M
    )
    assert len(calls) > 10
    [result] = unspool_json("check", tmp_path / "a.so")
    # clang describes a prologue only once it is over, so compare where it matters to callers.
    for finding in result["findings"]:
        if finding["kind"] != "no-table":
            start, end = int(finding["start"], 16), int(finding["end"], 16)
            assert not any(start <= int(call, 16) < end for call in calls), finding
    assert result["instructions"]["agreeing"] > 100
    assert ("signed-return" in unspool("rules", "--no-tables", tmp_path / "a.so").stdout) == (
        "protection" in flags
    )


def test_glibc():
    library = Path("/usr/aarch64-linux-gnu/lib/libc.so.6")
    if not library.exists():
        pytest.skip("libc6-arm64-cross is not installed")
    counts = unspool_json("check", "--no-symbols", library)[0]["instructions"]
    assert counts["agreeing"] >= 99 * (counts["disagreeing"] + counts["undecided"]) > 0
