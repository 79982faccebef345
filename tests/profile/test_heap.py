"""unspool record --heap."""

import json
import re

import pytest
from harness import BUILD, ROOT, run, tool, unspool
from profiling import PROGRAMS, compile_c, count_with, folded, record, samples

PAGES = 1 << 16


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("heap") / "heap"
    library = [f"-I{ROOT}/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lunspool", "-pthread"]
    run(tool("g++"), "-O2", "-g", PROGRAMS / "heap.cpp", *library, "-o", path)
    return path


@pytest.fixture(scope="module")
def recording(program):
    return record(program.with_name("r"), "--heap", "--", program)


def measured(path, measure, *arguments):
    return folded(path, "--measure", measure, *arguments)


def test_leaks_to_the_byte(recording):
    stacks = measured(recording, "leaked")
    expected = {
        "planted_leak": 16 * 100 * 123,
        "pool_leak": 16 * 40,
        "by_new": 1000 + 512,
        "by_alignment": 100 + 128 + 200 + 300,
        "failed_realloc": 77,
        "by_mmap": (3 + 4) * PAGES,
        "in_child": 4321,
        "before_fork": 1234 + 4321,
        "planted_peak": 0,
        "pool_peak": 0,
        "churn": 0,
    }
    assert {name: count_with(stacks, name) for name in expected} == expected


def test_the_peak_to_the_byte(recording):
    stacks = measured(recording, "peak")
    assert count_with(stacks, "planted_peak") == 16 * 1000 * 1001
    assert count_with(stacks, "planted_leak") == 16 * 100 * 123
    assert count_with(stacks, "churn") == count_with(stacks, "by_new") == 0
    pool = measured(recording, "peak", "--heap=pool")
    assert count_with(pool, "[pool heap]", "pool_peak") == 16 * 3000
    assert pool.total() == 16 * 3040


def test_all_that_was_allocated(recording):
    assert count_with(measured(recording, "allocated"), "churn") == 16 * 1000 * 5000
    assert folded(recording) == measured(recording, "allocated")
    assert count_with(measured(recording, "count"), "planted_leak") == 16 * 200
    assert count_with(measured(recording, "count", "--thread=first"), "churn") == 1000


def test_stacks_are_whole_and_end_in_whoever_asked(recording):
    stacks = folded(recording)
    assert {"by_new", "pool_leak", "by_mmap", "churn"} <= {stack[-1] for stack in stacks}
    assert [stack.count("deep") for stack in stacks if "deep" in stack] == [1001]
    ours = [s for s in samples(recording) if s["frames"][0].get("module") == "heap"]
    assert {sample["stop"] for sample in ours} == {"complete"}


@pytest.mark.parametrize("measure", ["allocated", "count", "peak", "leaked"])
def test_every_format_has_the_measure(recording, measure):
    def report(form):
        return unspool("report", recording, f"--measure={measure}", f"--format={form}").stdout

    total = measured(recording, measure).total()
    assert report("top").startswith(f"{total} ")
    assert sum(json.loads(line)["weight"] for line in report("json").splitlines()) == total
    assert sum(json.loads(report("speedscope"))["profiles"][0]["weights"]) == total
    threads = json.loads(report("firefox"))["threads"]
    assert sum(sum(thread["samples"]["weight"]) for thread in threads) == total
    assert f'"weight":{total},' in report("flamegraph")


@pytest.mark.parametrize(("ending", "status"), [("killed", 137), ("exec", 0)])
def test_a_process_that_never_exits_properly(program, tmp_path, ending, status):
    path = record(tmp_path / "r", "--heap", "--", program, ending, status=status)
    assert count_with(measured(path, "leaked"), "planted_leak") == 16 * 100 * 123


def test_more_stacks_than_the_first_table_holds(program, tmp_path):
    path = record(tmp_path / "r", "--heap", "--", program, "branches")
    assert count_with(measured(path, "count"), "main", *["branch"] * 18) == 1 << 17


def test_a_library_in_the_place_of_another(tmp_path):
    sizes = {"one": 1111, "two": 2222}
    for name in sizes:
        source = f"#include <stdlib.h>\nchar *{name}(int n) {{ return (char *)malloc(n) + 1; }}"
        run("gcc", "-O2", "-shared", "-xc", "-", "-o", tmp_path / f"{name}.so", input=source)
    host = compile_c(tmp_path / "host", "plugins.c")
    words = [word for name, size in sizes.items() for word in (name, size)]
    stacks = measured(record(tmp_path / "r", "--heap", host, *words, cwd=tmp_path), "leaked")
    assert {stack[-1]: size for stack, size in stacks.items() if stack[-1] in sizes} == sizes


def test_coroutines_with_hardly_any_room(tmp_path):
    program = compile_c(tmp_path / "small", "small_stacks.c", "-Wl,-z,now")
    run(program)
    stacks = measured(record(tmp_path / "r", "--heap", program), "leaked", "--no-threads")
    sizes = {stack[0]: size for stack, size in stacks.items() if stack[-1] == "on_coroutine"}
    assert sorted(sizes.values()) == [5 * 1000 * 10, 5 * PAGES]


NEW = """#include <new>
void *volatile kept;
extern "C" __attribute__((noinline)) void *by_new(int size) {
    struct alignas(256) wide { char bytes[256]; };
    kept = new char[size];
    kept = new wide;
    delete static_cast<wide *>(kept = new wide);
    delete[] static_cast<char *>(kept = new (std::nothrow) char[99]);
    try { kept = new char[(1UL << 62) + size]; } catch (std::bad_alloc &) { kept = new int; }
    return kept;
}
int main() { return !by_new(1000); }
"""


def leaked_by_new(*command, **options):
    stacks = measured(record(command[0].with_name("r"), "--heap", *command, **options), "leaked")
    ours = {stack: size for stack, size in stacks.items() if "by_new" in stack}
    assert all("main" in stack for stack in ours)
    return sum(size for stack, size in ours.items() if stack[-1] == "by_new")


@pytest.mark.parametrize("allocator", ["libc.so.6", "libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
def test_new_of_each_allocator(tmp_path, allocator):
    libraries = ["-Wl,--no-as-needed", f"-l:{allocator}"]
    run(tool("g++"), "-O2", "-xc++", "-", *libraries, "-o", tmp_path / "app", input=NEW)
    assert leaked_by_new(tmp_path / "app") == 1000 + 256 + 4


def test_new_in_a_plugin_of_a_c_program(tmp_path):
    run(
        tool("g++"),
        "-O2",
        "-shared",
        "-fPIC",
        "-xc++",
        "-",
        "-o",
        tmp_path / "by_new.so",
        input=NEW,
    )
    host = compile_c(tmp_path / "host", "plugins.c")
    assert leaked_by_new(host, "by_new", 1000, cwd=tmp_path) == 1000 + 256 + 4


def test_a_plugin_keeps_its_own_new(tmp_path):
    source = """#include <cstdlib>
    static volatile int calls;
    __attribute__((noinline)) void *operator new(size_t size) { return calls++, malloc(size); }
    extern "C" void *own(int) { void *block = new int; if (calls != 1) abort(); return block; }"""
    run(tool("g++"), "-shared", "-fPIC", "-xc++", "-", "-o", tmp_path / "own.so", input=source)
    host = compile_c(tmp_path / "host", "plugins.c")
    path = record(tmp_path / "r", "--heap", host, "own", 0, cwd=tmp_path)
    assert count_with(measured(path, "leaked"), "main", "own") == 4


def test_a_new_handler_runs_as_it_would(tmp_path):
    source = """#include <cstdlib>
    #include <new>
    void *volatile kept; int calls;
    int main() {
        kept = malloc(777777);
        std::set_new_handler([] { calls++; free(kept); throw 7; });
        try { kept = new char[(1UL << 62) + calls]; } catch (int) { return calls - 1; }
        return 9;
    }"""
    run(tool("g++"), "-xc++", "-", "-l:libjemalloc.so.2", "-o", tmp_path / "app", input=source)
    path = record(tmp_path / "r", "--heap", tmp_path / "app")
    assert count_with(measured(path, "leaked", "--heap=malloc"), "main") < 777777


@pytest.mark.parametrize("launcher", ["env -i", "env LD_PRELOAD=libjemalloc.so.2"])
def test_a_launcher_that_changes_the_environment(program, tmp_path, launcher):
    words = "record", "--heap", "-o", tmp_path / "r", "sh", "-c", f"{launcher} {program}; true"
    assert "did not load" not in unspool(*words).stderr
    assert count_with(measured(tmp_path / "r", "leaked"), "planted_leak") == 16 * 100 * 123


def test_a_thread_that_a_signal_holds_blocks_no_other(tmp_path):
    program = compile_c(tmp_path / "app", "heap_signals.c")
    said = unspool("record", "--heap", "-o", tmp_path / "r", program).stderr
    assert "some calls were not counted" in said


def test_a_handler_that_jumps_out_of_mmap(tmp_path):
    path = record(tmp_path / "r", "--heap", compile_c(tmp_path / "app", "heap_signals.c"), "jump")
    assert count_with(measured(path, "leaked", "--heap=malloc"), "jump_out") == 20 * 1000


def test_a_program_with_address_sanitizer(tmp_path, monkeypatch):
    source = NEW.replace("try {", "try { throw std::bad_alloc();")
    run(
        tool("g++"), "-O2", "-fsanitize=address", "-xc++", "-", "-o", tmp_path / "app", input=source
    )
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")
    assert leaked_by_new(tmp_path / "app") == 1000 + 256 + 4


def test_the_library_adds_no_allocation_of_its_own(tmp_path):
    said = unspool("record", "--heap", "-o", tmp_path / "r", "true").stderr
    assert said.startswith("unspool: 0 allocations") and "did not load" not in said


def test_heaptrack_counts_the_same(tmp_path):
    script = "my %h = map { ($_ => [$_]) } 1..20000"
    perl = ["/usr/bin/perl", "-e", script]
    run(tool("heaptrack"), "-o", tmp_path / "theirs", *perl)
    [theirs] = tmp_path.glob("theirs.*")
    stacks = tmp_path / "stacks"
    run(tool("heaptrack_print"), "--flamegraph-cost-type=allocations", "-F", stacks, theirs)
    # Perl copies its environment while it starts, and each tool adds to that.
    lines = [line for line in stacks.read_text().splitlines() if "perl_run" in line]
    expected = sum(int(line.split()[-1]) for line in lines)
    ours = record(tmp_path / "r", "--heap", "--", *perl)
    assert count_with(measured(ours, "count", "--heap=malloc"), "perl_run") == expected > 20000


def test_packed_heap(recording, tmp_path):
    unspool("pack", recording, "-o", tmp_path / "p")
    for measure in ("allocated", "peak", "leaked"):
        assert measured(tmp_path / "p", measure, "--no-symbols") == measured(recording, measure)


def test_damage_is_reported(recording, tmp_path):
    content = bytearray(recording.read_bytes())
    content[len(content) // 2] ^= 0xFF
    (tmp_path / "r").write_bytes(content)
    assert re.search("read up to offset .* damaged", unspool("report", tmp_path / "r").stderr)


def test_what_cannot_be_recorded_is_said(program, subject, recording, tmp_path):
    run(program)
    static = compile_c(tmp_path / "static", "stacks.c", "-static")
    said = unspool("record", "--heap", "-o", tmp_path / "r", static).stderr
    assert "the command did not load the heap library" in said
    said = unspool("record", "--heap", "-o", tmp_path / "r", "sh", "-c", f"{static}; true").stderr
    assert "a program that it started did not load" in said
    assert "needs a command" in unspool("record", "--heap", "-p1", status=2).stderr
    assert "no times" in unspool("report", recording, "--from=1", status=1).stderr
    assert "no CPU samples" in unspool("report", recording, "--measure=cpu", status=1).stderr
    timed = record(tmp_path / "cpu", "--", subject)
    assert "choice of measures" in unspool("report", timed, "--measure=peak", status=1).stderr
