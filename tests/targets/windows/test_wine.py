"""The Windows builds under Wine, and the dumps that they write walked on this host."""

import functools
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import ROOT, run, tool, unspool_json
from wine import CACHE, ENVIRONMENT, build, capstone_for, start, wine

HERE = Path(__file__).parent
SYSTEM = {"x86_64": "system32", "i686": "syswow64"}
NORMAL, FULL_MEMORY = 0, 2
both_cpus = pytest.mark.parametrize("cpu", ["x86_64", "i686"])


def compile_for(cpu, output, *arguments):
    options = ["-O2", "-Wall", f"-I{ROOT}/include", "-static-libgcc"]
    run(f"{cpu}-w64-mingw32-gcc", *options, *arguments, "-o", output)
    return output


@functools.cache
def folder_for(cpu):
    folder = build(cpu)
    for name, size in (("plugin", 40), ("other", 400)):
        options = [
            "-shared",
            f"-DLOCALS={size}",
            "-Wl,--image-base=0x30000000,--disable-dynamicbase",
        ]
        compile_for(cpu, folder / f"{name}.dll", HERE / "plugin.c", *options)
    return folder


@functools.cache
def program(cpu, name, *options):
    folder = folder_for(cpu)
    libraries = [f"-L{folder}", "-lunspool", "-ldbghelp", "-lntdll"]
    if "-static" in options:
        libraries = [folder / "libunspool_static.a", capstone_for(cpu) / "lib/libcapstone.a"]
    return compile_for(cpu, folder / f"{name}.exe", HERE / f"{name}.c", *options, *libraries)


def test_every_instruction_equals_rtl_virtual_unwind():
    print(wine(program("x86_64", "step", ROOT / "tests/support/frames.c", "-fno-ipa-ra")))


@both_cpus
def test_the_calling_thread(cpu):
    wine(program(cpu, "self"))


@both_cpus
def test_the_loaders_callback_calls_into_no_dll(cpu):
    (code,) = folder_for(cpu).rglob("dll_list.c.obj")
    assert "usp_dll_list_notify" in run(f"{cpu}-w64-mingw32-nm", code).stdout
    assert not run(f"{cpu}-w64-mingw32-nm", "--undefined-only", code).stdout


def test_a_process_that_is_starting_has_named_modules():
    assert {"starting.exe", "ntdll.dll"} <= set(wine(program("x86_64", "starting")).split())


def test_threads_suspended_inside_the_heap():
    walks = int(os.environ.get("UNSPOOL_SUSPENDED_WALKS", "2000"))
    wine(program("x86_64", "suspend"), walks, timeout=120 + walks // 20)


def test_from_code_without_tables_to_generated_code():
    bare = ["-fomit-frame-pointer", "-fno-asynchronous-unwind-tables", "-fno-ipa-ra"]
    wine(program("i686", "managed", "-static", *bare, "-Wl,--wrap=calloc,--wrap=realloc"))


def test_function_tables_without_a_lock():
    wine(program("x86_64", "listed", "-static", f"-I{ROOT}/src"))


def modules_of(thread):
    return [frame.get("module") for frame in thread["frames"]]


@pytest.mark.parametrize(("ours", "theirs"), [("x86_64",) * 2, ("x86_64", "i686"), ("i686",) * 2])
def test_another_process(ours, theirs):
    with start(program(theirs, "crash"), "wait", stdin=subprocess.PIPE) as child:
        try:
            pid = child.stdout.readline().strip()
            result = json.loads(
                wine(folder_for(ours) / "unspool.exe", "pid", "--format", "json", pid)
            )
        finally:
            child.stdin.close()
        assert child.wait(30) == 0, "it goes on afterwards"
    assert result["cpu"] == theirs.replace("i686", "x86")
    assert [thread["stop"] for thread in result["threads"]] == ["complete"] * 2
    assert modules_of(result["threads"][0]).count("plugin.dll") == 2


def crashed_thread(dump, *folders):
    result = unspool_json("dump", *(f"--search={folder}" for folder in folders), dump)[0]
    return result, result["threads"][result["crashed_thread"]]


def crash(cpu, folder, how, flags):
    wine(program(cpu, "crash"), how, folder / "crash.dmp", flags)
    return folder / "crash.dmp"


def assert_whole(thread):
    assert thread["stop"] == "complete"
    assert modules_of(thread)[:3] == ["plugin.dll", "plugin.dll", "crash.exe"]
    assert modules_of(thread)[-1] == "ntdll.dll"
    assert {frame["trust"] for frame in thread["frames"][1:]} == {"cfi"}


@both_cpus
def test_a_plugin_on_disk_only(cpu, tmp_path):
    dump, system = (
        crash(cpu, tmp_path, "plugin", NORMAL),
        CACHE / "wine/drive_c/windows" / SYSTEM[cpu],
    )
    result, thread = crashed_thread(dump, folder_for(cpu), system)
    assert result["crash"] == {"reason": "EXCEPTION_ACCESS_VIOLATION / READ", "address": "0x10"}
    if cpu == "x86_64":
        assert_whole(thread)
    assert (thread["stop"], modules_of(thread)[:3]) == (
        "complete",
        ["plugin.dll"] * 2 + ["crash.exe"],
    )


def test_a_plugin_in_the_dump_only(tmp_path):
    dump = crash("x86_64", tmp_path, "plugin", FULL_MEMORY)
    assert_whole(crashed_thread(dump)[1])
    dump.unlink()


def test_a_plugin_that_is_missing_or_of_another_build(tmp_path):
    dump = crash("x86_64", tmp_path, "plugin", NORMAL)
    wrong = bytearray((folder_for("x86_64") / "other.dll").read_bytes())
    wrong[int.from_bytes(wrong[0x3C:0x40], "little") + 11] ^= 1  # Both were linked this second.
    (tmp_path / "wrong").mkdir()
    (tmp_path / "wrong/PLUGIN.DLL").write_bytes(wrong)
    (tmp_path / "others").mkdir()
    shutil.copy(program("x86_64", "crash"), tmp_path / "others")
    others = [tmp_path / "others", CACHE / "wine/drive_c/windows/system32"]
    for folders in ([], others, [tmp_path / "wrong", *others]):
        result, thread = crashed_thread(dump, *folders)
        plugin = next(module for module in result["modules"] if module["name"] == "plugin.dll")
        assert "plugin.dll" in thread["stop_detail"] and plugin["code_id"] in thread["stop_detail"]
        assert thread["frames"][1]["trust"] != "cfi"


def test_a_stack_overflow(tmp_path):
    system = CACHE / "wine/drive_c/windows/system32"
    dump = crash("x86_64", tmp_path, "overflow", NORMAL)
    result, thread = crashed_thread(dump, folder_for("x86_64"), system)
    assert result["crash"]["reason"] == "EXCEPTION_STACK_OVERFLOW"
    assert thread["stop"] == "complete" and len(thread["frames"]) > 500


def test_the_command_takes_unicode_paths(tmp_path):
    folder = tmp_path / "дамп 目录"
    folder.mkdir()
    dump = shutil.copy(crash("x86_64", tmp_path, "plugin", NORMAL), folder)
    shutil.copy(folder_for("x86_64") / "plugin.dll", folder)
    command = folder_for("x86_64") / "unspool.exe"
    result = json.loads(wine(command, "dump", "--format", "json", "--search", folder, dump))
    assert result["source"] == dump
    assert result["threads"][result["crashed_thread"]]["frames"][2]["trust"] == "cfi"


def test_a_cache_whose_file_is_in_use(tmp_path):
    wine(program("x86_64", "cache"), tmp_path)


@pytest.mark.parametrize("prefix", ["", "\\\\?\\"])
@pytest.mark.parametrize("depth", [0, 30])
def test_long_and_verbatim_paths(tmp_path, prefix, depth):
    folder, debug_id = tmp_path.joinpath(*["d" * 80] * depth), "0123456789ABCDEF" * 2 + "1"
    stored = folder / "App.pdb" / debug_id / "App.sym"
    stored.parent.mkdir(parents=True)
    stored.write_text(f"MODULE windows x86_64 {debug_id} app.pdb\nFUNC 10 8 0 found\n")
    search = prefix + "Z:" + str(folder).replace("/", "\\")
    command = folder_for("x86_64") / "unspool.exe"
    assert "found" in wine(command, "symbolize", "--search", search, f"app.pdb/{debug_id}+10")


@pytest.mark.parametrize(
    ("state", "reason", "functions"),
    [
        ("fault", "EXCEPTION_ACCESS_VIOLATION", "fault work main"),
        ("thread", "EXCEPTION_ACCESS_VIOLATION", "fault work on_thread"),
        ("overflow", "EXCEPTION_STACK_OVERFLOW", "recurse work main"),
        ("thread-overflow", "EXCEPTION_STACK_OVERFLOW", "recurse work on_thread"),
        ("abort", "abort", "work main"),
        ("earlier", "EXCEPTION_ACCESS_VIOLATION", "fault work main earlier"),
        ("malloc-hurry", "EXCEPTION_ACCESS_VIOLATION", ""),
        ("heap-hurry", "EXCEPTION_ACCESS_VIOLATION", ""),
    ],
)
def test_crash_handler(state, reason, functions):
    """Names are sought in the process itself, so without a usable heap there are only offsets."""
    cpu = "i686" if state in ("thread", "earlier") else "x86_64"
    with tempfile.TemporaryFile("w+") as errors:
        status = subprocess.call(
            [tool("wine"), crashing(cpu), state], env=ENVIRONMENT, stderr=errors, timeout=60
        )
        errors.seek(0)
        report = errors.read()
    assert status != 0 or "overflow" in state  # Wine ends only that thread.
    assert (status == 42) == (state == "earlier")
    assert re.search(rf"Crash in thread \d+: {reason}.*Stack:.*crashing\.exe\+0x", report, re.S)
    assert re.search(".*".join(functions.split()), report.partition("With names:")[2], re.S), report


@functools.cache
def crashing(cpu):
    source, folder = ROOT / "tests/dropins/programs/crash.c", folder_for(cpu)
    return compile_for(cpu, folder / "crashing.exe", source, f"-L{folder}", "-lunspool")
