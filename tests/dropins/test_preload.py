"""With libunspool-preload.so, unmodified programs and profilers give what they gave without it."""

import os
import re
import struct
from pathlib import Path

import pytest
from harness import BUILD, run, tool

PROGRAMS = Path(__file__).parent / "programs"
PRELOAD = BUILD / "libunspool-preload.so"
OPENS = """
#include <dlfcn.h>
int main(int count, char **words) {
    return ((int (*)(void))dlsym(dlopen(words[1], RTLD_NOW | RTLD_LOCAL), "run_all"))() * 2;
}
"""


def both_ways(action, *libraries):
    """What `action` makes of the environment without, and then with, the drop-in."""
    return [
        action(os.environ | {"LD_PRELOAD": " ".join([*ours, *libraries])})
        for ours in ([], [str(PRELOAD)])
    ]


def assert_same_output(*command):
    before, after = both_ways(lambda environment: run(*command, env=environment).stdout)
    assert "cleaned up after a throw\ncaught 7" in before and len(before) > 2000
    assert after == before
    bindings = run(*command, env=os.environ | {"LD_PRELOAD": str(PRELOAD), "LD_DEBUG": "bindings"})
    assert re.search(r"to \S*libunspool-preload.so.*`(unw_)?backtrace'", bindings.stderr)


@pytest.mark.parametrize("is_plugin", [False, True])
@pytest.mark.parametrize("flags", [[], ["-DWITH_LIBUNWIND", "-lunwind"]])
def test_callers_and_exceptions(flags, is_plugin, tmp_path):
    built = tmp_path / "callers"
    shared = ["-shared", "-fPIC"] * is_plugin
    run("g++", "-O2", "-pthread", *shared, PROGRAMS / "callers.cpp", *flags, "-o", built)
    if is_plugin:
        run("gcc", "-xc", "-", "-o", tmp_path / "opens", input=OPENS)
    assert_same_output(*[tmp_path / "opens"] * is_plugin, built)


def test_it_brings_no_other_library():
    needed = re.findall(r"NEEDED +(lib\S+)", run("objdump", "-p", PRELOAD).stdout)
    assert needed == ["libc.so.6"]
    assert " usp_" not in run("nm", "-D", PRELOAD).stdout


@pytest.fixture(scope="module")
def allocates(tmp_path_factory):
    program = tmp_path_factory.mktemp("allocates") / "allocates"
    run("gcc", "-O2", "-g", "-no-pie", PROGRAMS / "allocates.c", "-o", program)
    return program


def in_program(addresses):
    """Libraries move from run to run, so only their number is kept."""
    return tuple(address if address < 1 << 32 else "library" for address in addresses)


def stacks_of(profile):
    lines = re.findall(r"@ (0x.*)", profile.read_text())
    return {in_program(int(word, 16) for word in line.split()) for line in lines}


def test_heaptrack(allocates, tmp_path):
    def record(environment):
        run(tool("heaptrack"), "-o", tmp_path / "trace", allocates, env=environment)
        (trace,) = tmp_path.glob("trace.*")
        run("heaptrack_print", "-f", trace, "-F", tmp_path / "folded")
        return sorted(line for line in (tmp_path / "folded").open() if "outer" in line)

    before, after = both_ways(record)
    assert len(before) == 5 and after == before


@pytest.mark.parametrize("method", ["libunwind", "libgcc"])
def test_tcmalloc_heap_profiler(method, allocates, tmp_path):
    def record(environment):
        settings = {"HEAPPROFILE": str(tmp_path / "p"), "TCMALLOC_STACKTRACE_METHOD": method}
        run(allocates, env=environment | settings)
        return stacks_of(tmp_path / "p.0001.heap")

    before, after = both_ways(record, "libtcmalloc.so.4")
    assert len(before) >= 5 and after == before


def test_gperftools_cpu_profiler(allocates, tmp_path):
    def record(environment):
        run(allocates, "spin", env=environment | {"CPUPROFILE": str(tmp_path / "p")})
        content = (tmp_path / "p").read_bytes()
        words, at, counts = struct.unpack_from(f"{len(content) // 8}Q", content), 5, {}
        while words[at]:
            callers = in_program(words[at + 3 : at + 2 + words[at + 1]])
            counts[callers] = counts.get(callers, 0) + words[at]
            at += 2 + words[at + 1]
        return max(counts, key=counts.get)

    before, after = both_ways(record, "libprofiler.so.0")
    assert len(before) >= 4 and after == before


def test_jemalloc(allocates, tmp_path):
    def record(environment):
        settings = f"prof:true,lg_prof_sample:0,prof_final:true,prof_prefix:{tmp_path}/p"
        run(allocates, env=environment | {"MALLOC_CONF": settings})
        (profile,) = tmp_path.glob("p.*")
        stacks = {stack for stack in stacks_of(profile) if set(stack) != {"library"}}
        profile.unlink()
        return stacks

    before, after = both_ways(record, "libjemalloc.so.2")
    assert len(before) >= 5 and after == before
