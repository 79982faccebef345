"""The ABI check tells breaks from additions."""

import shutil
import sys

import pytest
from harness import ROOT, run

CHECK = sys.executable, ROOT / "scripts/abi.py"


@pytest.mark.parametrize(
    "header, old, new, broken",
    [
        ("walk.h", "USP_TRUST_SCAN = 5", "USP_TRUST_SCAN = 6", "constant USP_TRUST_SCAN"),
        ("walk.h", "opaque[96]", "opaque[97]", "struct usp_cursor"),
        (
            "walk.h",
            "usp_trail *trail;",
            "int32_t more; usp_trail *trail;",
            "usp_walk_options.trail",
        ),
        ("walk.h", "(size_t bytes", "(uint32_t bytes", "function usp_trail_create"),
        ("walk.h", "usp_trail_destroy", "usp_trail_free", "function usp_trail_destroy"),
        ("memory.h", "typedef size_t (*", "typedef int32_t (*", "type usp_read_fn"),
        ("walk.h", "USP_TRUST_SCAN = 5", "USP_TRUST_SCAN = 5, USP_TRUST_NEW = 99", None),
        (
            "walk.h",
            "} usp_walk_options;",
            "int32_t more; } usp_walk_options; void usp_x(void);",
            None,
        ),
        ("walk.h", "(size_t bytes", "(size_t renamed", None),
    ],
)
def test_header_changes(tmp_path, header, old, new, broken):
    path = shutil.copytree(ROOT / "include", tmp_path / "include") / "unspool" / header
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    report = run(*CHECK, "--include", tmp_path / "include", status=1 if broken else 0).stdout
    assert (broken or " 0 breaks") in report


def test_lost_export(tmp_path):
    library = tmp_path / "libunspool.so"
    run("gcc", "-shared", "-Wl,-soname,libunspool.so.0", "-xc", "-", "-o", library, input="int a;")
    assert "export usp_backtrace was" in run(*CHECK, library, status=1).stdout
