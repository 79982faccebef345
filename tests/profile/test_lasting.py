"""Recordings whose programs go away, and stacks and children that try to get away."""

import os
import re
import subprocess

import pytest
from harness import IS_SANITIZED, only_if, run, unspool
from profiling import (
    PERF_RECORD,
    compile_c,
    count_with,
    folded,
    perf_record,
    record,
    samples,
    share_complete,
)

pytestmark = pytest.mark.sampled

PERF = ("--method", "perf", "--")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("stacks") / "stacks"
    return compile_c(path, "stacks.c", "-fno-stack-clash-protection")


@pytest.mark.parametrize("id_style", ["sha1", "none"])
def test_names_outlast_a_rebuild(tmp_path, id_style):
    app = compile_c(tmp_path / "app", "stacks.c", f"-Wl,--build-id={id_style}")
    cache = ["--cache", tmp_path / "cache"]
    path = record(tmp_path / "r", *cache, "-d0.2", "--", app, "buffer")
    app.unlink()
    compile_c(app, "stacks.c", "-O0", "-Dspin_a=other", f"-Wl,--build-id={id_style}")
    assert count_with(folded(path, *cache), "with_idle_buffer", "spin_a") > 5
    assert not count_with(folded(path, "--cache", tmp_path / "empty"), "with_idle_buffer")


def test_a_temporary_program_and_its_debug_file(tmp_path):
    app = compile_c(tmp_path / "app", "stacks.c")
    run("objcopy", "--only-keep-debug", app, tmp_path / "app.debug")
    run("strip", app)
    path = record(tmp_path / "r", "--", "sh", "-c", "./app buffer; rm app app.debug", cwd=tmp_path)
    assert count_with(folded(path), "main", "with_idle_buffer", "spin_a") > 20


def test_a_program_that_was_deleted_while_it_ran(tmp_path):
    app = compile_c(tmp_path / "app", "stacks.c")
    with subprocess.Popen([app, "steady"]) as process:
        app.unlink()
        path = record(tmp_path / "r", "-p", process.pid, "-d0.3")
        process.kill()
    assert count_with(folded(path), "descend", "spin_a") > 5


def test_the_cache_keeps_its_bound(program, tmp_path):
    def kept(*options):
        record(tmp_path / "r", "--cache", tmp_path / "c", *options, "--", program, "buffer")
        return len(list(tmp_path.glob("c/kept/*/executable")))

    assert kept("--no-keep") == 0
    assert kept("--cache-limit=0") == 1


def test_an_untouched_page_cuts_few_samples(program, tmp_path):
    assert share_complete(samples(record(tmp_path / "r", *PERF, program, "buffer"))) > 0.75


def test_a_steady_stack_is_continued_past_the_copy(program, tmp_path):
    path = record(tmp_path / "r", *PERF, program, "steady")
    stacks = folded(path)
    assert count_with(stacks, "_start", "main", "outer_a", "spin_a") > stacks.total() / 2
    assert {s.count("descend") for s in stacks if "outer_a" in s and "spin_a" in s} == {201}
    assert "stack-copy-ended" in unspool("report", path).stdout


def test_a_changing_stack_is_cut_rather_than_wrong(program, tmp_path):
    stacks = folded(record(tmp_path / "r", *PERF, program, "changing"))
    whole = [s for s in stacks if "main" in s and "spin_a" in s]
    assert whole
    assert all(("outer_b" in stack) == ("spin_b" in stack) for stack in whole)


@pytest.mark.parametrize("method", ["perf", "suspend"])
def test_children_that_outlive_the_command(program, tmp_path, method):
    command = ["-o", tmp_path / "r", "--method", method, "--", program, "orphan"]
    assert "1 of its children is still running" in unspool("record", *command).stderr
    assert "still running" not in unspool("record", "--children", *command).stderr
    assert count_with(folded(tmp_path / "r"), "main", "spin_b") > 5


@only_if(not IS_SANITIZED)
def test_memory_is_flat_over_exited_children(tmp_path):
    forker = compile_c(tmp_path / "forker", "forker.c")
    printed = unspool("record", "-o", tmp_path / "r", "-F20", *PERF, forker).stdout
    early, late = map(int, re.findall(r"RssAnon:\s+(\d+)", printed))
    assert late - early < 1024


def test_perfs_own_call_chains(tmp_path):
    flags = ["-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer"]
    app = compile_c(tmp_path / "app", "stacks.c", *flags)
    path = perf_record(tmp_path / "p", "-g", app, "buffer")
    stacks = folded(path)
    assert count_with(stacks, "main", "with_idle_buffer", "spin_a") > stacks.total() / 2
    plain = compile_c(tmp_path / "plain", "stacks.c")
    path = perf_record(tmp_path / "q", "-g", plain, "buffer")
    assert share_complete(samples(path)) < 0.1
    assert "perf followed frame pointers" in unspool("report", path).stdout


@pytest.mark.parametrize("options", [[], ["-z"]])
def test_perfs_folder_of_threads(subject, tmp_path, options):
    path = tmp_path / "p"
    command = [*PERF_RECORD, "--threads", *options, "--call-graph=dwarf", "-o", path, subject]
    run("perf", *command)
    theirs = run("perf", "script", "-G", "-Ftid", "-i", path).stdout.split()
    listed = samples(path)
    assert sorted(str(sample["tid"]) for sample in listed) == sorted(theirs)
    assert share_complete(listed) > 0.9
    assert folded(path / "data") == folded(path)
    os.rename(path / "data", tmp_path / "alone")
    assert "not beside it" in unspool("report", tmp_path / "alone", status=1).stderr
