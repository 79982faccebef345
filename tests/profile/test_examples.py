"""The programs in examples/, as they are now and as release 0.1 had them."""

import os
import platform
import re
import resource
import signal

import pytest
from harness import BUILD, ROOT, only_if, run, unspool
from profiling import HERE, assert_seventy_thirty, compile_c, count_with, parse_folded

pytestmark = pytest.mark.sampled


@pytest.fixture(params=["today", "0.1"])
def example(request, tmp_path):
    """Gives an example by its name, built against today's headers and library."""

    def build(name, is_library=False):
        file = f"libexample_{name}.so" if is_library else f"example_{name}"
        if request.param == "today":
            return BUILD / file
        flags = ["-O2", "-g", "-Wall", "-Werror", "-D_GNU_SOURCE", f"-I{ROOT}/include"]
        flags += ["-shared", "-fPIC"] * is_library
        library = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lunspool", "-pthread"]
        source = HERE / f"examples-{request.param}/{name}.c"
        run("gcc", *flags, source, *library, "-o", tmp_path / file)
        return tmp_path / file

    return build


def test_sigprof(example):
    stacks = parse_folded(run(example("sigprof")).stdout)
    assert_seventy_thirty(stacks)
    assert count_with(stacks, "_start", "main") == stacks.total()


def test_the_heap_profiler_finds_a_leak_to_the_byte(example, tmp_path):
    preload = {"LD_PRELOAD": str(example("heap_profiler", is_library=True))}
    report = run(compile_c(tmp_path / "leak", "leak.c"), env=os.environ | preload).stderr
    stacks = parse_folded(report)
    assert count_with(stacks, "run", "planted_leak") == 16 * 100 * 123
    if preload["LD_PRELOAD"].startswith(str(BUILD)):
        assert {"planted_leak", "pool_leak"} <= {stack[-1] for stack in stacks}
    assert count_with(stacks, "run", "pool_leak") == 16 * 40
    assert count_with(stacks, "start_thread") == 16 * (100 * 123 + 40)


def test_the_crash_handler_survives_a_stack_overflow(example):
    def limit():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_STACK, (8 << 20, 8 << 20))

    program = example("crash_handler")
    report = run(program, status=-signal.SIGSEGV, preexec_fn=limit).stderr
    assert report.endswith("\ncomplete\n")
    offsets = "\n".join(re.findall(r"\S+\+0x\w+", report))
    names = unspool("symbolize", "--search", program.parent, input=offsets).stdout
    assert re.search(r"recurse.*\bmain\b.*_start", names, re.S)


@only_if(platform.machine() == "x86_64")
def test_the_jit_hand_off(example):
    stacks = parse_folded(run(example("jit_handoff")).stdout)
    assert count_with(stacks, "_start", "main", "script_function", "native_callee") == 1
