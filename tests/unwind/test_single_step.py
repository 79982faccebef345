"""At every instruction, the walk equals a shadow stack, callee-saved registers included."""

import json
from pathlib import Path

import pytest
from harness import BUILD, run, tool

SUBJECTS = Path(__file__).parent / "subjects"
NO_TABLES = ["-fomit-frame-pointer", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]


def step(tmp_path, compiler, source, flags, *arguments):
    program = tmp_path / "subject"
    run(tool(compiler), *flags, "-pthread", SUBJECTS / source, "-o", program)
    options = ["--pcs-only"] if arguments else []
    result = run(BUILD / "tests/bin/single_step", *options, program, *arguments)
    counts = json.loads(result.stdout)
    assert counts["wrong"] == 0, result.stderr
    assert counts["status"] == 0
    assert counts["steps"] > 500
    return counts


@pytest.mark.parametrize(
    "link", [["-static"], ["-fPIE", "-pie", "-Wl,-z,lazy"]], ids=["static", "pie"]
)
@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_c(tmp_path, compiler, level, link):
    step(tmp_path, compiler, "workout.c", [level, *link])


@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cpp(tmp_path, compiler, level):
    step(tmp_path, compiler, "workout.cpp", [level])


def test_cpp_exception(tmp_path):
    counts = step(tmp_path, "g++", "workout.cpp", ["-O2", "-Wl,-z,now"], "throw")
    assert counts["skipped"] < counts["steps"] // 50


def test_32_bits(tmp_path):
    step(tmp_path, "gcc", "workout.c", ["-m32", "-O2"])


@pytest.mark.parametrize("bits", ["-m32", "-m64"])
@pytest.mark.parametrize(
    "flags", ["-O2", "-Os", "-O2 -fstack-clash-protection -fcf-protection -fstack-protector-all"]
)
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_without_tables(tmp_path, compiler, flags, bits):
    counts = step(tmp_path, compiler, "workout.c", [*flags.split(), bits, *NO_TABLES, "-s"])
    assert counts["by_analysis"] > counts["steps"] // 2
