"""A stack is true, or is short and says so. A healthy program is never called corrupt."""

import json
import re
import subprocess
from pathlib import Path
from struct import pack

import pytest
from harness import (
    BUILD,
    IS_SANITIZED,
    ROOT,
    SHARED,
    needs_shared,
    only_if,
    run,
    unspool,
    unspool_json,
)
from minidumps import APP, LINUX, STACK, Dump, x64

SUBJECTS = Path(__file__).parent / "subjects"
CORPUS = SHARED / "corpus"


def names(thread):
    return [frame.get("function") for frame in thread["frames"]]


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    program = tmp_path_factory.mktemp("awkward") / "awkward"
    run("gcc", "-O2", "-D_GNU_SOURCE", "-pthread", SUBJECTS / "awkward.c", "-o", program)
    with subprocess.Popen([program], stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            threads = unspool_json("pid", child.pid)[0]["threads"]
        finally:
            child.kill()
    return {thread["name"]: thread for thread in threads}


def test_a_wrong_table_gives_way_to_the_code(awkward):
    thread = awkward["wrong-table"]
    found = names(thread)
    assert found[found.index("park") :][:3] == ["park", "forgets", "wrong_table"]
    assert thread["stop"] == "complete"


@pytest.mark.parametrize("name", ["fiber-planted", "fiber-zero"])
def test_a_fiber_ends_at_its_root(awkward, name):
    thread = awkward[name]
    assert names(thread)[-2:] == ["park", "fiber_entry"]
    assert not re.search("corrupt|overwritten", thread["stop_detail"])


def test_a_stack_that_was_wiped_with_zeros_is_not_complete(awkward):
    assert names(awkward["wiped"])[-2:] == ["park", "overflows"]
    assert awkward["wiped"]["stop"] == "bad-unwind-info"
    assert awkward["fiber-zero"]["stop"] == "complete"


@pytest.mark.sampled
def test_samples_of_a_throw_invent_no_caller(tmp_path):
    run("g++", "-O2", SUBJECTS / "throws.cpp", "-o", tmp_path / "throws")
    unspool("record", "-F", "4000", "-o", tmp_path / "r", "--", tmp_path / "throws")
    folded = unspool("report", tmp_path / "r", "--format", "folded", "--no-threads").stdout
    stacks = [line.rsplit(" ", 1) for line in folded.splitlines() if "_Unwind_" in line]
    assert sum(int(count) for stack, count in stacks if "main;catcher" in stack) > 100
    real = ("_start;", "catcher", "thrower", "__cxa_throw", "_Unwind_", "libgcc")
    assert [stack for stack, _ in stacks if not stack.startswith(real)] == []


@pytest.mark.parametrize(("page_size", "is_first"), [(4096, True), (0x7F001234, False)])
def test_only_the_kernels_arguments_end_a_stack(tmp_path, page_size, is_first):
    """A count, a pointer and some small numbers are also among any function's locals."""
    arguments = pack("<6Q", 1, STACK + 0x200, 0, 0, 6, page_size)
    stack = pack("<2Q", 0x7777, APP + 0x1124) + arguments + bytes(1024)
    written = Dump(9, LINUX)
    written.list(3, written.thread(1, x64(APP + 0x800, STACK, STACK), stack))
    written.list(4, written.module("app"))
    [thread] = unspool_json("dump", written.write(tmp_path / "a.dmp"))[0]["threads"]
    assert len(thread["frames"]) == 2 and (thread["stop"] == "complete") == is_first


def dump(name):
    return unspool_json("dump", "--search", CORPUS / "symbols", CORPUS / name)[0]


@needs_shared
def test_apple_threads_end_at_their_entries():
    first, *workers = dump("macos-x64-inlines.dmp")["threads"]
    assert (first["frames"][-1]["module"], first["stop"]) == ("libdyld.dylib", "complete")
    assert {thread["frames"][-1]["module"] for thread in workers} == {"libsystem_pthread.dylib"}
    assert {thread["stop"] for thread in workers} == {"guessed"}


@needs_shared
def test_windows_threads_end_at_their_entries():
    for thread in dump("windows-x64-fastfail.dmp")["threads"]:
        assert [frame["module"] for frame in thread["frames"][-2:]] == ["kernel32.dll", "ntdll.dll"]
        assert thread["stop"] == "guessed"
        assert thread["stop_detail"].count("search folder") == 1


@needs_shared
def test_a_scan_that_reaches_the_entry_point_ends_there():
    (thread,) = dump("linux-x64-breakpad.dmp")["threads"]
    assert (names(thread)[-1], thread["stop"]) == ("_start", "guessed")
    assert not re.search("corrupt|overwritten", json.dumps(thread))


def test_rules_name_their_true_source_beside_an_unreadable_table(tmp_path):
    program = tmp_path / "program"
    run("gcc", "-O1", "-xc", "-", "-o", program, input="int main() { return 1; }")
    section = re.search(r"\.eh_frame +\w+ +\w+ +\w+ +(\w+)", run("objdump", "-h", program).stdout)
    content = program.read_bytes()
    start = int(section[1], 16)
    program.write_bytes(
        content[:start] + content[start:].replace(b"\0\0\0\0\1zR", b"\0\0\0\0\11zR")
    )
    sources = set(re.findall(r" from (\S+)", unspool("rules", program).stdout))
    assert sources == {"analysis"}


@needs_shared
def test_the_thread_that_wrote_a_dump_is_marked():
    (dump,) = unspool_json("dump", SHARED / "corpus/windows-x86-stack-win.dmp")
    assert [thread.get("wrote_dump") for thread in dump["threads"]] == [None, True]
    assert len(dump["threads"][1]["frames"]) == 1


@only_if(not IS_SANITIZED)
def test_generated_code_without_a_frame_pointer_does_not_hide_its_caller(tmp_path):
    source = r"""
        #include <string.h>
        #include <sys/mman.h>
        #include <unspool/unspool.h>
        static void show(void) { usp_print_backtrace(1); }
        void run_generated(void *code) { ((void (*)(void (*)(void)))code)(show); }
        int main(void) {
            void *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            /* sub rsp, 8; call rdi; add rsp, 8; ret */
            run_generated(memcpy(code, "\x48\x83\xec\x08\xff\xd7\x48\x83\xc4\x08\xc3", 11));
        }"""
    linked = f"-I{ROOT}/include", f"-L{BUILD}", "-lunspool", f"-Wl,-rpath,{BUILD}"
    run("gcc", "-xc", "-", *linked, "-o", tmp_path / "a", input=source)
    assert re.findall(r" in (\w+)", run(tmp_path / "a").stdout)[:3] == [
        "show",
        "run_generated",
        "main",
    ]
