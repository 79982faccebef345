"""Each way of getting unspool, used from outside the checkout."""

import os
import re
import sys
import zipfile

import pytest
from harness import ROOT, only_in_full, run

CLIENT = """
#include <stdio.h>
#include <unspool/unspool.h>
#ifdef FETCH
#include <unspool/fetch.h>
#endif
int main(void) {
    void *pcs[16];
    char name[32];
#ifdef FETCH
    usp_fetcher_destroy(NULL);
#endif
    usp_demangle("main", name, sizeof name);
    usp_symbolizer_destroy(NULL);
    return usp_self_init() || usp_backtrace(pcs, 16) < 3 || puts(name) < 0;
}
"""

WALK_BOTH = """
import sys, unspool
print(unspool.open("crash.dmp", "symbols").crashed_thread.stack)
print(unspool.attach(int(sys.argv[1])).threads[0].stack)
print(open("/proc/self/maps").read())
"""


def assert_walked_both(output):
    assert re.search(r"store.* at .*crasher\.c:\d+", output) and "wait_for_input at" in output
    assert len(re.findall(r"^ +complete$", output, re.M)) == 2


def assert_command_works(command, inbox, waiting, **options):
    dump = run(command, "dump", "--search", inbox / "symbols", inbox / "crash.dmp", **options)
    assert_walked_both(dump.stdout + run(command, "pid", waiting, **options).stdout)


def pip_install(source, folder, inbox, waiting):
    """Into a new environment. Returns the interpreter's memory map, among other things."""
    alone = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    python = folder / "venv/bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", source, env=alone, timeout=590)
    assert_command_works(folder / "venv/bin/unspool", inbox, waiting, env=alone)
    heap = folder / "venv/bin/unspool", "record", "--heap", "-o", folder / "r", "ls"
    assert re.search(r"unspool: [1-9]\d* allocations", run(*heap, env=alone).stderr)
    output = run(python, "-c", WALK_BOTH, waiting, cwd=inbox, env=alone).stdout
    assert_walked_both(output)
    return output


def test_repaired_wheel(packages, tmp_path, inbox, waiting):
    (wheel,) = packages.glob("repaired/*.whl")
    loaded = pip_install(wheel, tmp_path, inbox, waiting)
    (command,) = tmp_path.glob("venv/lib/*/site-packages/unspool.scripts/unspool")
    for listing in loaded, run("ldd", command).stdout:
        for library in "capstone", "dwarf":
            paths = re.findall(rf"/\S*/lib{library}\S*", listing)
            assert paths and all("/unspool.libs/" in path for path in paths)
    names = {name.rsplit("/", 1)[-1] for name in zipfile.ZipFile(wheel).namelist()}
    assert {"NOTICE", "LGPL-2.1", "py.typed"} <= names


@only_in_full
def test_sdist(tmp_path, inbox, waiting):
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", "-o", tmp_path, ROOT)
    pip_install(*tmp_path.glob("*.tar.gz"), tmp_path, inbox, waiting)


@only_in_full
def test_git_url(tmp_path, inbox, waiting):
    pip_install(f"git+{ROOT.as_uri()}", tmp_path, inbox, waiting)


def test_deb(packages, tmp_path, inbox, waiting):
    run("cpack", "--config", packages / "cmake/CPackConfig.cmake", "-B", tmp_path)
    (deb,) = tmp_path.glob("*.deb")
    depends = run("dpkg-deb", "--field", deb, "Depends").stdout
    assert "libdwarf" in depends and "libcapstone" in depends and "libcurl" in depends
    run("dpkg-deb", "--extract", deb, tmp_path / "root")
    for path in "lib/libunspool.so.0", "share/doc/unspool/NOTICE", "include/unspool/unspool.h":
        assert (tmp_path / "root/usr" / path).exists()
    assert_command_works(tmp_path / "root/usr/bin/unspool", inbox, waiting)


@pytest.mark.parametrize("name", ["unspool", "unspool-fetch"])
@pytest.mark.parametrize("is_static", [False, True])
def test_pkg_config(name, is_static, installed, tmp_path):
    query = "pkg-config", "--cflags", "--libs", *["--static"] * is_static, name
    flags = run(*query, env=installed).stdout.split() + ["-DFETCH"] * (name != "unspool")
    if is_static:
        flags = [re.sub("^-l(unspool.*)", r"-l:lib\1.a", flag) for flag in flags]
    run("gcc", "-xc", "-", "-xnone", *flags, "-o", tmp_path / "a", input=CLIENT)
    assert run(tmp_path / "a", env=None if is_static else installed).stdout == "main\n"
    run(
        "gcc",
        "-shared",
        "-fPIC",
        "-xc",
        "-",
        "-xnone",
        *flags,
        "-o",
        tmp_path / "a.so",
        input=CLIENT,
    )
    assert not exported_by(tmp_path / "a.so")


def exported_by(library):
    return re.findall(r" (usp_\w+)", run("nm", "--dynamic", "--defined-only", library).stdout)


def build_clients(folder, finding, targets, *options):
    lists = f"cmake_minimum_required(VERSION 3.20)\nproject(client CXX)\n{finding}\n"
    for target in targets:
        lists += f"add_executable(with_{target} client.cpp)\n"
        lists += f"target_link_libraries(with_{target} unspool::{target})\n"
        lists += f"target_compile_definitions(with_{target} PRIVATE FETCH)\n" * ("fetch" in target)
    lists += "add_library(plugin SHARED client.cpp)\n"
    lists += f"target_link_libraries(plugin unspool::{targets[-1]})\n"
    (folder / "CMakeLists.txt").write_text(lists)
    (folder / "client.cpp").write_text(CLIENT)
    run("cmake", "-GNinja", "-S", folder, "-B", folder / "build", *options)
    run("cmake", "--build", folder / "build", timeout=400)
    assert not exported_by(folder / "build/libplugin.so")
    for target in targets:
        assert run(folder / f"build/with_{target}").stdout == "main\n"


def test_find_package(prefix, tmp_path):
    targets = "unspool", "static", "fetch", "fetch_static"
    finding = "find_package(unspool 0.1 REQUIRED)"
    build_clients(tmp_path, finding, targets, f"-DCMAKE_PREFIX_PATH={prefix}")


def test_add_subdirectory_of_a_minimal_build(tmp_path):
    finding = f"add_subdirectory({ROOT} unspool EXCLUDE_FROM_ALL)"
    build_clients(tmp_path, finding, ["unspool", "static"], "-C", ROOT / "cmake/minimal.cmake")
    needed = run("objdump", "-p", tmp_path / "build/unspool/libunspool.so").stdout
    assert not re.search(r"NEEDED +lib(?!c\.|dl\.|pthread\.)", needed)


def test_drop_ins_are_installed(prefix):
    for path in "lib/libunspool-preload.so", "libexec/unspool/llvm-symbolizer":
        assert (prefix / path).exists()
    assert run(prefix / "libexec/unspool/addr2line", "-e", "/bin/sh", "0").stdout == "??:0\n"
    crash = run(prefix / "bin/unspool", "catch", "--", "sh", "-c", "kill -SEGV $$", status=-11)
    assert "With names" in crash.stderr


def test_the_heap_library_is_installed(prefix, tmp_path):
    said = run(prefix / "bin/unspool", "record", "--heap", "-o", tmp_path / "r", "ls").stderr
    assert re.search(r"[1-9]\d* allocations \(0 lost\)", said)
