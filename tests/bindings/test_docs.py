"""The code in the docs runs, and the manual page knows every command and option."""

import re
import shutil
import sys

import pytest
from harness import ROOT, run


def blocks(language):
    for page in "README.md", "docs/python.md", "docs/installing.md":
        text = (ROOT / page).read_text()
        for found in re.finditer(rf"^```{language}\n(.*?)^```", text, re.M | re.S):
            yield pytest.param(found[1], id=f"{page}:{text.count(chr(10), 0, found.start()) + 1}")


@pytest.mark.parametrize("code", [*blocks("python")])
def test_python(code, inbox, tmp_path):
    for name in "crash.dmp", "dumps", "symbols":
        (tmp_path / name).symlink_to(inbox / name)
    (tmp_path / "example.py").write_text(code)
    output = run(sys.executable, "example.py", cwd=tmp_path).stdout
    assert output or "print(" not in code


@pytest.mark.parametrize("code", [*blocks("c")])
def test_c(code, installed, inbox, tmp_path):
    flags = run("pkg-config", "--cflags", "--libs", "unspool", env=installed).stdout.split()
    run("gcc", "-O2", "-Wall", "-Werror", "-xc", "-", *flags, "-o", tmp_path / "a", input=code)
    result = run(tmp_path / "a", env=installed, cwd=inbox)
    assert (result.stdout + result.stderr).count("\n") >= 3


def test_manual_page(prefix):
    page = prefix / "share/man/man1/unspool.1"
    current = run(sys.executable, ROOT / "scripts/manual.py", prefix / "bin/unspool").stdout
    entries = re.compile(r"^\.SS unspool \w+|^\.B \\-\S+", re.M)
    assert entries.findall(page.read_text()) == entries.findall(current), "./dev packages --update"
    assert ".SS unspool dump" in current
    if shutil.which("groff"):
        assert not run("groff", "-man", "-ww", "-z", page).stderr
