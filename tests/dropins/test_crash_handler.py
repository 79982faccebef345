"""usp_install_crash_handler, usp_print_backtrace, usp_name_frames and `unspool catch`."""

import fcntl
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, ROOT, UNSPOOL, run, unspool

SOURCE = Path(__file__).parent / "programs/crash.c"
FLAGS = "-O2", "-g", "-D_GNU_SOURCE", f"-I{ROOT}/include", "-pthread"
SHARED = f"-L{BUILD}", "-lunspool", f"-Wl,-rpath,{BUILD}"

STATES = {
    "fault": (signal.SIGSEGV, ["store", "fault", "work", "main"]),
    "thread": (signal.SIGSEGV, ["store", "fault", "work", "on_thread", "start_thread"]),
    "threads": (signal.SIGSEGV, ["fault", "work", "on_thread"]),
    "overflow": (signal.SIGSEGV, ["recurse", "recurse", "work", "main"]),
    "thread-overflow": (signal.SIGSEGV, ["recurse", "work", "on_thread", "start_thread"]),
    "c11-thread-overflow": (signal.SIGSEGV, ["recurse", "work", "on_c11_thread"]),
    "thread-cancelled": (signal.SIGSEGV, ["fault", "work", "on_thread"]),
    "no-files": (signal.SIGSEGV, ["fault", "work", "main"]),
    "no-room": (signal.SIGSEGV, ["fault", "work", "main"]),
    "malloc": (signal.SIGSEGV, ["_int_malloc", "crash_in_malloc", "work", "main"]),
    "heap": (signal.SIGSEGV, ["fault", "work", "main"]),
    "loader": (signal.SIGSEGV, ["fault", "fault_in_loader", "work", "main"]),
    "null-call": (signal.SIGSEGV, ["work", "main"]),
    "abort": (signal.SIGABRT, ["abort", "work", "main"]),
    "sent": (signal.SIGBUS, ["__pthread_kill", "work", "main"]),
}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crash")
    run("gcc", *FLAGS, SOURCE, *SHARED, "-o", folder / "linked")
    run("gcc", *FLAGS, "-DUNMODIFIED", "-no-pie", "-fno-pie", SOURCE, "-o", folder / "plain")
    return {"linked": [folder / "linked"], "caught": [UNSPOOL, "catch", "--", folder / "plain"]}


def is_in_order(wanted, names):
    rest = iter(names)
    return all(any(name.startswith(each) for name in rest) for each in wanted)


@pytest.mark.parametrize("state", STATES)
@pytest.mark.parametrize("way", ["linked", "caught"])
def test_report_and_death(programs, way, state):
    number, functions = STATES[state]
    report = run(*programs[way], state, status=-number).stderr
    offsets, names = report.split("With names:\n")[:2]
    assert re.search(rf"Crash in thread \d+: {number.name}", offsets)
    assert (
        re.search(r"^  #\d+ +(linked|plain)\+0x\w+$", offsets, re.M) and "\n  complete\n" in offsets
    )
    assert is_in_order(functions, re.findall(r" in (?:__GI_)?(\S+)", names)), report
    assert re.search(r" in work\S* at \S*crash\.c:\d+", names) and "\n  complete\n" in names
    assert "begin_thread" not in names
    assert ("more frames" in names) == ("overflow" in state)


def test_earlier_handler_runs_afterwards_with_the_same_signal(programs):
    report = run(*programs["linked"], "earlier", status=42).stderr
    assert re.search(" in fault.*the earlier handler ran", report, re.S)


def test_offsets_can_be_named_later(programs):
    (program,) = programs["linked"]
    report = run(program, "offsets", status=-signal.SIGSEGV).stderr
    assert "With names" not in report
    assert "fault" in unspool("symbolize", program, input=report).stdout


def test_closed_pipe_does_not_change_the_cause_of_death(programs):
    reading, writing = os.pipe()
    os.close(reading)
    assert subprocess.call([*programs["linked"], "fault"], stderr=writing) == -signal.SIGSEGV
    os.close(writing)


@pytest.mark.parametrize("way", ["linked", "caught"])
def test_healthy_program_is_left_alone(programs, way):
    assert not run(*programs[way], "threads-nothing").stderr


def test_catch_names_a_missing_command():
    assert "absent: No such file" in unspool("catch", "--", "./absent", status=127).stderr


def test_printing_and_naming_need_no_set_up(programs):
    printed, named = run(*programs["linked"], "print").stdout.split("  complete\n")
    lines = printed.splitlines()
    assert re.fullmatch(r"  #0  linked\+0x\w+ in describe at \S+crash.c:\d+ \(inlined\)", lines[0])
    assert re.fullmatch(r"  #0  linked\+0x\w+ in show at \S+crash.c:\d+", lines[1])
    assert " in main at " in lines[2] and " in _start" in lines[-1]
    assert named.splitlines()[:3] == ["0 linked describe", "0 linked show", "1 linked main"]


def test_faults_that_a_handler_mends_are_reported_once_and_the_real_crash_too(programs):
    reports = run(*programs["linked"], "mended", status=-signal.SIGSEGV).stderr.split("Crash in")
    assert len(reports) == 3 and " in fault" in reports[2] and " in fault" not in reports[1]


def test_full_pipe_does_not_keep_the_process_alive(programs):
    reading, writing = os.pipe()
    os.write(writing, bytes(fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ)))
    status = subprocess.call([*programs["linked"], "hurry"], stderr=writing, timeout=60)
    os.close(reading)
    os.close(writing)
    assert status == -signal.SIGSEGV


def test_catch_leaves_ignored_signals_and_sanitizers_working(tmp_path):
    inner = "env sh -c 'kill -ABRT $$; echo alive'"
    assert run("sh", "-c", f"trap '' ABRT; {UNSPOOL} catch -- {inner}").stdout == "alive\n"
    run("gcc", "-fsanitize=address", "-xc", "-", "-o", tmp_path / "a", input="int main() {}")
    unspool("catch", "--", tmp_path / "a")


def test_plugin_that_installs_the_handler_can_be_closed(tmp_path):
    plugin = "#include <unspool/print.h>\nint start(void) { return usp_install_crash_handler(0); }"
    host = """
        #include <dlfcn.h>
        #include <pthread.h>
        static void *nothing(void *unused) { return unused; }
        int main(int count, char **words) {
            void *plugin = dlopen(words[1], RTLD_NOW);
            pthread_t thread;
            return ((int (*)(void))dlsym(plugin, "start"))() || dlclose(plugin) ||
                   pthread_create(&thread, 0, nothing, 0) || pthread_join(thread, 0);
        }"""
    flags = run("pkg-config", "--static", "--libs", BUILD / "unspool.pc").stdout.split()
    linked = [BUILD / "libunspool.a" if flag == "-lunspool" else flag for flag in flags]
    options = *FLAGS, "-xc", "-", "-xnone"
    run("gcc", *options, "-shared", "-fPIC", *linked, "-o", tmp_path / "plugin.so", input=plugin)
    run("gcc", *options, "-o", tmp_path / "host", input=host)
    run(tmp_path / "host", tmp_path / "plugin.so")


def test_overwritten_stack_keeps_its_frames_and_is_not_blamed_on_tables(tmp_path):
    source = """
        #include <string.h>
        int *volatile nowhere; volatile int length = 16;
        void inner(void) { memset(__builtin_frame_address(0), 0, length); *nowhere = 1; }
        void middle(void) { inner(); }
        void outer(void) { middle(); }
        int main(void) { outer(); }"""
    run("gcc", "-g", "-xc", "-", "-o", tmp_path / "a", input=source)
    report = unspool("catch", "--", tmp_path / "a", status=-signal.SIGSEGV).stderr
    assert re.search(" in inner.* in outer.* in main.*guessed: .*overwritten", report, re.S), report
