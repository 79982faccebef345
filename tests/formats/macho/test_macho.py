"""Mach-O images from clang and lld, emulated."""

import ctypes as c
import re
from itertools import pairwise

import pytest
from emulator import FRAMES, Error, check_steps
from harness import BUILD, run, tool, unspool_json


def build(folder, cpu, flags="-O2"):
    code, library = folder / f"{cpu}.o", folder / f"{cpu}.dylib"
    options = [f"--target={cpu}-apple-macos11", "-fno-stack-protector", "-fno-stack-check"]
    run(tool("clang"), *options, *flags.split(), "-c", FRAMES, "-o", code)
    platform = ["-arch", cpu, "-platform_version", "macos", "11", "11", "-no_fixup_chains"]
    run(tool("ld64.lld"), *platform, "-dylib", code, "-o", library)
    return library


def check(library, cpu, through=None):
    symbols = run(tool("llvm-nm"), library).stdout
    entry = int(re.search(r"(\w+) T _run_frames", symbols)[1], 16)
    # lld lays the file out as it is mapped.
    base, memory = 0x1000_0000, library.read_bytes()
    binary = through or library
    assert check_steps(binary, "macos", cpu, base, memory, base + entry, only_calls=True) > 20


@pytest.mark.parametrize("cpu", ["x86_64", "arm64"])
@pytest.mark.parametrize("flags", ["-O2", "-O2 -fomit-frame-pointer", "-O0"])
def test_every_encoding_restores_every_register(tmp_path, cpu, flags):
    check(build(tmp_path, cpu, flags), cpu)


def test_universal_binary(tmp_path):
    slices = {cpu: build(tmp_path, cpu) for cpu in ("x86_64", "arm64")}
    universal = tmp_path / "universal.dylib"
    run(tool("llvm-lipo"), "-create", *slices.values(), "-output", universal)
    for cpu, library in slices.items():
        check(library, cpu, through=universal)
    api, module, error = c.CDLL(str(BUILD / "libunspool.so")), c.c_void_p(), Error()
    assert api.usp_module_open(bytes(universal), 1, c.byref(module), c.byref(error)) != 0
    assert b"no slice for x86; it has x86_64, arm64" in error.message


@pytest.mark.parametrize("cpu", ["x86_64", "arm64"])
def test_names_of_a_stripped_build_and_from_its_dsym(tmp_path, cpu):
    library = build(tmp_path, cpu, "-O2 -g")
    listing = run(tool("llvm-nm"), "-n", library).stdout
    functions = [(int(at, 16), name) for at, name in re.findall(r"(\w+) [tT] _(\w+)", listing)]
    # Each function's first instruction, and the one before the next function.
    probes = [(at, *own) for own, (end, _) in pairwise(functions) for at in (own[0], end - 4)]
    shipped = tmp_path / "shipped" / library.name
    shipped.parent.mkdir()
    run(tool("llvm-strip"), "-x", library, "-o", shipped)

    def symbolize():
        return unspool_json("symbolize", shipped, input="".join(f"{p[0]:#x}\n" for p in probes))

    bare = [name if name == "run_frames" else f"sub_{start:x}" for _, start, name in probes]
    assert [frame["function"] for frame in symbolize()] == bare
    run(tool("dsymutil"), library, "-o", f"{shipped}.dSYM")
    firsts = symbolize()[::2]
    assert [frame["function"] for frame in firsts] == [p[2] for p in probes[::2]]
    source = FRAMES.read_text().splitlines()
    assert all(frame["function"] in source[frame["line"] - 1] for frame in firsts[-3:])
