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


def test_frames_that_a_jit_registers_with_libgcc(tmp_path):
    source = r"""
        #include <execinfo.h>
        #include <stdio.h>
        #include <string.h>
        #include <sys/mman.h>
        void __register_frame(void *);
        static void count(void) { void *pcs[32]; printf("%d", backtrace(pcs, 32)); }
        int main(void) {
            /* sub rsp, 8; call rdi; add rsp, 8; ret. Then a CIE, and an FDE for that code. */
            static const char all[] = "\x48\x83\xec\x08\xff\xd7\x48\x83\xc4\x08\xc3\0\0\0\0\0"
                "\x14\0\0\0\0\0\0\0\1zR\0\1\x78\x10\1\x1b\x0c\7\x10\x90\1\0\0"
                "\x10\0\0\0\x1c\0\0\0\xd0\xff\xff\xff\x0b\0\0\0\0\0\0\0\0\0\0";
            char *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            memcpy(code, all, sizeof all);
            __register_frame(code + 16);
            ((void (*)(void (*)(void)))code)(count);
        }"""
    run("gcc", "-xc", "-", "-o", tmp_path / "jit", input=source)
    assert both_ways(lambda environment: run(tmp_path / "jit", env=environment).stdout) == ["6"] * 2
