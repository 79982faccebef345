"""A process walks itself.

For another CPU, UNSPOOL_BUILD is a cross build, UNSPOOL_CC the compiler with its flags, and
UNSPOOL_RUNNER the emulator.
"""

import json
import os
import re
from pathlib import Path

import pytest
from harness import BUILD, ROOT, only_if, run

HERE = Path(__file__).parent
SUBJECTS = HERE.parent / "subjects"
CC = [*os.environ.get("UNSPOOL_CC", "gcc").split(), "-O2", "-D_GNU_SOURCE", "-pthread"]
RUNNER = os.environ.get("UNSPOOL_RUNNER", "").split()
MACHINE = run(*CC, "-dumpmachine").stdout
ALIGNMENT = 64 if MACHINE.startswith("arm") else 256  # Its assembler goes no further.
LIBC_HAS_TABLES = not MACHINE.startswith(("arm", "riscv"))
LIBRARY = BUILD / "libunspool.so"
BARE = ["-fomit-frame-pointer", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
# An emulator uses an address again only if the loader asks for it.
AT_ONE_ADDRESS = ["-Wl,-Ttext-segment=0x50000000"] if RUNNER else []
PLUGINS = {
    "small": [],
    "large": ["-DFRAME=400"],
    "small-without-id": ["-Wl,--build-id=none"],
    "large-without-id": ["-Wl,--build-id=none", "-DFRAME=400"],
    "raising": ["-DRAISES"],
    "bare": BARE,
    "other-bare": [*BARE, "-DFRAME=400"],
    "small-bare-without-id": [*BARE, "-Wl,--build-id=none"],
    "large-bare-without-id": [*BARE, "-Wl,--build-id=none", "-DFRAME=400"],
    "debug-frame": [*BARE, "-g", "-DFRAME=600"],
}


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    folder = tmp_path_factory.mktemp("self")
    for name, flags in PLUGINS.items():
        run(
            *CC,
            "-shared",
            "-fPIC",
            "-fomit-frame-pointer",
            f"-falign-functions={ALIGNMENT}",  # So that all builds have the same offsets.
            *flags,
            *AT_ONE_ADDRESS,
            SUBJECTS / "plugin.c",
            "-o",
            folder / f"{name}.so",
        )
    program = folder / "in_process"
    run(*CC, f"-I{ROOT}/include", *HERE.glob("*.c"), LIBRARY, f"-Wl,-rpath,{BUILD}", "-o", program)
    return lambda name: run(*RUNNER, program, name, folder).stdout


@pytest.mark.parametrize(
    "name",
    [
        "plain",
        "random",
        "coroutine",
        "fork",
        "copy",
        "descriptors",
        "corrupt",
        "signals",
        "wild_call",
        "constructor",
        "prepared",
        "overflow",
        "refresh",
        "range_in_library",
        "forged",
        "adjoining",
        "jumped_out",
        "stalled",
        # qemu has no filters, and itself faults on a system call that races with munmap.
        *([] if RUNNER else ["seccomp", "located_late"]),
    ],
)
def test_scenario(scenario, name):
    scenario(name)


@only_if(MACHINE.startswith("aarch64"))
def test_new_thread_does_not_return_through_the_link_register(scenario):
    scenario("cloned")


def test_library_replaced_at_the_same_address(scenario):
    if not all(map(int, scenario("replaced").split())):
        pytest.skip("the frames were right, but this system never reused an address")


def test_walk_fits_a_small_stack(scenario):
    used = int(scenario("small_stack"))
    print(used)
    assert 0 < used <= 4096


def test_signal_storm(scenario):
    counts = json.loads(scenario("storm"))
    print(counts)
    assert counts["samples"] >= (100000 if LIBC_HAS_TABLES else 30000)
    assert counts["wrong"] == 0
    assert counts["nested"] > 100
    # What is left is in the start-up code that linkers add to each plugin, which has no tables.
    most = counts["samples"] // 20 if LIBC_HAS_TABLES else counts["samples"] - 100
    assert counts["incomplete"] < most


def test_unwinder_loaded_late(tmp_path):
    run(*CC, SUBJECTS / "late_unwinder.c", "-o", tmp_path / "late")
    frames, allocations = map(int, run(*RUNNER, tmp_path / "late", LIBRARY).stdout.split())
    assert frames >= (7 if LIBC_HAS_TABLES else 3)
    assert allocations == 0


def test_library_binds_at_load_and_exports_only_its_api():
    dynamic = run("readelf", "-W", "--dynamic", "--segments", "--dyn-syms", LIBRARY).stdout
    assert "BIND_NOW" in dynamic
    assert " TLS " not in dynamic
    symbols = [
        line.split() for line in dynamic.splitlines() if " GLOBAL " in line and " UND " not in line
    ]
    headers = "".join(header.read_text() for header in (ROOT / "include/unspool").glob("*.h"))
    names = {symbol[-1].split("@")[0] for symbol in symbols} - {"UNSPOOL_0"}
    assert "usp_backtrace" in names
    # Such as libatomic's, which RISC-V needs to swap a byte.
    assert re.findall(r" GLOBAL .* UND ([^@\s]+)$", dynamic, re.M) == []
    assert [name for name in names if f"{name}(" not in headers] == []
