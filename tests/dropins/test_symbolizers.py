"""The stand-ins for addr2line and llvm-symbolizer, beside the originals."""

import json
import os
import re
from pathlib import Path

import pytest
from harness import BUILD, run, tool

OURS = BUILD / "libexec"
PROGRAMS = Path(__file__).parent / "programs"
OVERFLOWS = """
#include <stdlib.h>
static inline int read_past(int *block, int index) { return block[index]; }
template <class T> __attribute__((noinline))
int use(T *block, int n) { return read_past(block, n) + 1; }
int main(int count, char **) { return use((int *)calloc(4, sizeof(int)), count + 3); }
"""


@pytest.fixture(scope="module", params=["gcc", "clang"])
def program(request, tmp_path_factory):
    """A program, and the address of every instruction of its own functions."""
    path = tmp_path_factory.mktemp("program") / "a program"
    flags = "-O2", "-g", "-D_GNU_SOURCE", "-DUNMODIFIED", "-pthread"
    version = ["-gdwarf-4"] * (request.param == "clang")  # addr2line 2.40 misreads clang's 5.
    run(tool(request.param), *flags, *version, PROGRAMS / "crash.c", "-o", path)
    functions = "work", "main", "fault", "corrupt_heap", "recurse"
    code = "".join(run("objdump", f"--disassemble={name}", path).stdout for name in functions)
    addresses = [f"0x{found}" for found in re.findall(r"^ +(\w+):\t.*\t", code, re.M)]
    assert len(addresses) > 150
    return path, addresses


@pytest.mark.parametrize("flags", [[], ["-a", "-i", "-f"], ["-aifCp"], ["--functions", "-s"]])
def test_addr2line(program, flags):
    path, addresses = program
    asked = "".join(f"{address}\n,\nffffffffffffffff\n" for address in addresses)
    ours, theirs = (
        run(command, *flags, "-e", path, input=asked).stdout
        for command in (OURS / "addr2line", "addr2line")
    )
    assert ours.splitlines() == theirs.splitlines()


def test_addr2line_passes_on_what_it_lacks(program):
    path, addresses = program
    words = "-e", path, "-j", ".text", "0x10"
    assert run(OURS / "addr2line", *words).stdout == run("addr2line", *words).stdout
    alone = run(OURS / "addr2line", *words, env={"PATH": str(OURS)}, status=1)
    assert "lacks -j" in alone.stderr
    assert "No such file" in run(OURS / "addr2line", "-e", "absent", addresses[0], status=1).stderr


def ask_both(flags, questions, tmp_path):
    original = Path(tool("llvm-symbolizer"))
    (tmp_path / "llvm-symbolizer").symlink_to(original)
    environment = os.environ | {"PATH": f"{OURS}:{tmp_path}"}
    return [
        run(command, *flags, input=questions, env=environment).stdout.splitlines()
        for command in (OURS / "llvm-symbolizer", original)
    ]


def questions_about(program):
    path, addresses = program
    variable = re.search(r"(\w+) b kept", run("nm", path).stdout)[1]
    asked = [f'CODE "{path}" {address}' for address in [*addresses, "0x1"]]
    asked += [f'DATA "{path}" 0x{variable}', f'FRAME "{path}" {addresses[9]}', "CODE absent 0x1"]
    return "\n".join([*asked, "nonsense", asked[0]]) + "\n"


@pytest.mark.parametrize(
    "flags", [["--demangle", "--inlines", "--default-arch=x86_64"], ["--no-inlines"], ["-p", "-a"]]
)
def test_llvm_symbolizer(program, flags, tmp_path):
    ours, theirs = ask_both(flags, questions_about(program), tmp_path)
    assert ours == theirs


def test_llvm_symbolizer_as_pprof_reads_it(program, tmp_path):
    def without_unread(members):
        return {
            key: members[key] for key in members if key not in ("StartAddress", "StartFileName")
        }

    flags = "--inlining", "-demangle=false", "--output-style=JSON"
    ours, theirs = (
        [json.loads(line, object_hook=without_unread) for line in lines]
        for lines in ask_both(flags, questions_about(program), tmp_path)
    )
    assert ours == theirs


def test_address_sanitizer(tmp_path):
    program = tmp_path / "overflows"
    run(
        tool("clang"),
        "-xc++",
        "-O1",
        "-g",
        "-fsanitize=address",
        "-",
        "-o",
        program,
        input=OVERFLOWS,
    )

    def frames(symbolizer):
        report = run(program, env={"ASAN_SYMBOLIZER_PATH": str(symbolizer)}, status=1).stderr
        return re.findall(r"#\d+ 0x\w+ (in .*)", report)

    theirs = frames(tool("llvm-symbolizer"))
    assert "in read_past(int*, int)" in theirs[0] and frames(OURS / "llvm-symbolizer") == theirs


def test_perf_report(tmp_path):
    program, data = tmp_path / "allocates", tmp_path / "perf.data"
    run("gcc", "-O2", "-g", PROGRAMS / "allocates.c", "-o", program)
    run(tool("perf"), "record", "-N", "-e", "cpu-clock:u", "-o", data, program, "spin")
    command = "perf", "report", "-i", data, "--stdio", "--sort", "srcline", "--dsos", "allocates"
    ours = run(*command, env=os.environ | {"PATH": f"{OURS}:{os.environ['PATH']}"}).stdout
    assert "allocates.c:" in ours and ours == run(*command).stdout


def test_object_files_and_symbols_go_to_the_original(program, tmp_path):
    run("gcc", "-g", "-c", PROGRAMS / "allocates.c", "-o", tmp_path / "a.o")
    for words in ("-fe", tmp_path / "a.o", "0x4", "0x30"), ("-fe", program[0], "main+4"):
        assert run(OURS / "addr2line", *words).stdout == run("addr2line", *words).stdout
