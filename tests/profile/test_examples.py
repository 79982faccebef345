"""The programs in examples/."""

import os
import re
import resource
import signal

import pytest
from harness import BUILD, run, unspool
from profiling import assert_seventy_thirty, compile_c, count_with, parse_folded


def example(name):
    if not (BUILD / name).exists():
        pytest.skip(f"{name} is not built for this host")
    return BUILD / name


def test_sigprof():
    stacks = parse_folded(run(example("example_sigprof")).stdout)
    assert_seventy_thirty(stacks)
    assert count_with(stacks, "_start", "main") == stacks.total()


def test_the_heap_profiler_finds_a_leak_to_the_byte(tmp_path):
    preload = {"LD_PRELOAD": str(example("libexample_heap_profiler.so"))}
    report = run(compile_c(tmp_path / "leak", "leak.c"), env=os.environ | preload).stderr
    stacks = parse_folded(report)
    assert count_with(stacks, "run", "planted_leak", "realloc") == 16 * 100 * 123
    assert count_with(stacks, "run", "pool_leak") == 16 * 40
    assert count_with(stacks, "start_thread") == 16 * (100 * 123 + 40)


def test_the_crash_handler_survives_a_stack_overflow():
    def limit():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_STACK, (8 << 20, 8 << 20))

    program = example("example_crash_handler")
    report = run(program, status=-signal.SIGSEGV, preexec_fn=limit).stderr
    assert report.endswith("\ncomplete\n")
    offsets = "\n".join(re.findall(r"\S+\+0x\w+", report))
    names = unspool("symbolize", "--search", program.parent, input=offsets).stdout
    assert re.search(r"recurse.*\bmain\b.*_start", names, re.S)


def test_the_jit_hand_off():
    stacks = parse_folded(run(example("example_jit_handoff")).stdout)
    assert count_with(stacks, "_start", "main", "script_function", "native_callee") == 1
