"""./dev accuracy on small sets, and on walkers that are wrong in known ways."""

import json
import sys

import pytest
from harness import ROOT, UNSPOOL, run

SUBJECTS = {
    "linux-x64": [{"file": "/bin/true", "run": [], "samples": 10}],
    "linux-arm64": [{"file": "/usr/aarch64-linux-gnu/lib/libresolv.so.2", "samples": 20}],
}

SPOILER = """#!{python}
import json, subprocess, sys
for line in subprocess.check_output([{unspool!r}, *sys.argv[1:]]).splitlines():
    dump = json.loads(line)
    frames = dump["threads"][0]["frames"]
    {change}
    print(json.dumps(dump))
"""


@pytest.fixture(scope="module")
def accuracy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("accuracy")
    (folder / "small.json").write_text(json.dumps(SUBJECTS))
    command = [sys.executable, "-B", "-m", "accuracy", "--subjects", folder / "small.json"]
    return lambda *words, status=0: run(
        *command, "--cache", folder, *words, cwd=ROOT, status=status
    )


@pytest.mark.parametrize(("name", "count"), [("linux-x64", "10"), ("linux-arm64-bare", "20")])
def test_every_stack_is_exact(accuracy, name, count):
    row = accuracy("--unspool", UNSPOOL, name).stdout.splitlines()[1]
    assert row.split() == [name, "unspool", count, "100.00%", "100.00%", "0.00%", "0", "0"]


@pytest.mark.parametrize(
    ("change", "failure", "sign"),
    [
        ("del frames[-1]", "called complete", " -0x"),
        ("frames.append({'pc': '0x1', 'trust': 'cfi'})", "marked cfi", " +0x1(cfi)"),
    ],
)
def test_a_wrong_walker_fails(accuracy, tmp_path, change, failure, sign):
    walker = tmp_path / "walker"
    walker.write_text(SPOILER.format(python=sys.executable, unspool=str(UNSPOOL), change=change))
    walker.chmod(0o755)
    result = accuracy("--unspool", walker, "--misses", "linux-x64", status=1)
    assert failure in result.stderr and "stacks are exact" in result.stderr
    assert result.stdout.count(sign) == 10


def test_a_set_without_binaries_fails(accuracy):
    assert "no binary" in accuracy("--unspool", UNSPOOL, "macos-x64", status=1).stderr
