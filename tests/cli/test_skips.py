"""In CI, a test may be skipped only for want of ../shared, and repeated only if it is sampled."""

import os
import shutil
import sys

import pytest
from harness import ROOT, run


@pytest.mark.parametrize(
    ("source", "passes_in_ci"),
    [
        ("def test(): tool('no-such-tool')", False),
        ("@pytest.mark.skipif(True, reason='no')\ndef test(): pass", False),
        ("pytest.importorskip('no_such_module')", False),
        ("@needs_shared\ndef test(): assert False", True),
        ("@only_if(False)\ndef test(): assert False", True),
    ],
)
def test_pytest(tmp_path, source, passes_in_ci):
    tests = tmp_path / "project/tests"
    shutil.copytree(ROOT / "tests/support", tests / "support")
    shutil.copy(ROOT / "tests/conftest.py", tests)
    (tests / "test_a.py").write_text(f"from harness import *\n{source}\n")
    (tests / "test_b.py").write_text("def test(): pass\n")
    for strictly, passes in ("", True), ("1", passes_in_ci):
        environment = os.environ | {"UNSPOOL_NO_SKIPS": strictly}
        result = run(sys.executable, "-B", "-m", "pytest", tests, env=environment, status=None)
        assert (result.returncode == 0) == passes, result.stdout


@pytest.mark.parametrize(("strictly", "status"), [("", 0), ("1", 1)])
def test_a_stage(strictly, status):
    script = ". scripts/common.sh; skip_stage 'no tool'; exit 9"
    environment = os.environ | {"UNSPOOL_NO_SKIPS": strictly}
    assert "no tool" in run("bash", "-c", script, cwd=ROOT, env=environment, status=status).stdout


@pytest.mark.parametrize(
    ("mark", "failures", "passes"),
    [("@pytest.mark.sampled", 1, True), ("@pytest.mark.sampled", 2, False), ("", 1, False)],
)
def test_only_a_sampled_test_gets_a_second_try(tmp_path, mark, failures, passes):
    shutil.copytree(ROOT / "tests/support", tmp_path / "support")
    shutil.copy(ROOT / "tests/conftest.py", tmp_path)
    body = (
        f"print(file=open('tries', 'a'), flush=True); assert os.stat('tries').st_size > {failures}"
    )
    (tmp_path / "test_a.py").write_text(f"import os, pytest\n{mark}\ndef test(): {body}\n")
    result = run(sys.executable, "-B", "-m", "pytest", cwd=tmp_path, status=None)
    assert (result.returncode == 0) == passes, result.stdout
