"""A program that only takes stacks pays for nothing else, and any other gets all that it needs."""

import re

import pytest
from harness import BUILD, IS_SANITIZED, ROOT, only_if, run

pytestmark = only_if(not IS_SANITIZED)
INCLUDE = f"-I{ROOT}/include"
SHARED = f"-L{BUILD}", "-lunspool", f"-Wl,-rpath,{BUILD}"

TAKES_A_STACK = """
#include <stdio.h>
#include <unspool/unspool.h>
int main(void) {
    void *pcs[16];
    if (usp_self_init() || usp_backtrace(pcs, 16) < 3)
        return 1;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int c; (c = getc(maps)) != EOF;)
        putchar(c);
}
"""

# Without descriptors, the loader can open nothing more.
NAMES_LATE = """
#include <stdio.h>
#include <sys/resource.h>
#include <dlfcn.h>
#include <unspool/unspool.h>
int main(void) {
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0});
    usp_symbolizer *names;
    usp_symbolizer_create(NULL, &names, NULL);
    return !dlopen("libz.so.1", RTLD_NOW | RTLD_NOLOAD);
}
"""

THROUGH_DLSYM = """
import ctypes, sys
library, module, names = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p(), ctypes.c_void_p()
assert "libdwarf" not in open("/proc/self/maps").read()
assert library.usp_symbolizer_create(None, ctypes.byref(names), None) == 0
assert "libdwarf" in open("/proc/self/maps").read()
"""


def build(folder, source, *flags):
    run("gcc", INCLUDE, "-xc", "-", "-xnone", *flags, "-o", folder / "program", input=source)
    return folder / "program"


def test_taking_a_stack_loads_no_other_library(tmp_path):
    maps = run(build(tmp_path, TAKES_A_STACK, *SHARED)).stdout
    assert set(re.findall(r"/(lib[^/.]+)\.so", maps)) == {"libunspool", "libc"}


def test_taking_a_stack_links_no_other_library(tmp_path):
    program = build(tmp_path, TAKES_A_STACK, BUILD / "libunspool.a")
    assert not re.search("demangle|dwarf_| cs_", run("nm", program).stdout)
    run(program)


def test_a_program_that_names_has_the_libraries_from_its_start(tmp_path):
    run(build(tmp_path, NAMES_LATE, *SHARED))


def test_libraries_are_opened_on_first_use():
    run("python3", "-c", THROUGH_DLSYM, BUILD / "libunspool.so")


@pytest.mark.parametrize(
    "function",
    [
        "usp_walk",
        "usp_cursor_init",
        "usp_space_prepare_missed",
        "usp_space_prepare_module",
        "usp_space_add_module_file",
        "usp_module_each_rule",
        "usp_module_check",
        "usp_symbolizer_create",
        "usp_target_open_dump",
        "usp_target_open_process",
    ],
)
def test_what_may_block_links_the_disassembler_and_decompressors(function, tmp_path):
    run("ld", "-r", "-u", function, BUILD / "libunspool.a", "-o", tmp_path / "part.o")
    symbols = run("nm", tmp_path / "part.o").stdout
    assert " U cs_open" in symbols and re.search(r" [Tt] usp_inflate$", symbols, re.M)
