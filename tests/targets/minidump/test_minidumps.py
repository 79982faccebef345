"""Minidumps of every layout, written here field by field, and the real ones of the corpus."""

import struct
import sys
from struct import pack

import pytest
from harness import SHARED, UNSPOOL, needs_shared, run, unspool, unspool_json
from minidumps import APP, GUID, JIT, LINUX, MACOS, STACK, Dump, arm64, old_arm64, x64, x86


def walk(dump, folder):
    return unspool_json("dump", dump.write(folder / "a.dmp"))[0]


def offsets(thread, count=2):
    return [int(frame["pc"], 16) - APP for frame in thread["frames"][:count]]


def chain(word="Q"):
    """A stack whose frame pointer, at 16, leads to APP + 0x800."""
    return pack(f"<16x2{word}64x", 0, APP + 0x800)


@pytest.mark.parametrize(
    ("processor", "cpu", "context", "word"),
    [
        (0, "x86", x86, "I"),
        (9, "x86_64", x64, "Q"),
        (12, "arm64", arm64, "Q"),
        (0x8003, "arm64", old_arm64, "Q"),
    ],
)
def test_every_context_layout(tmp_path, processor, cpu, context, word):
    dump = Dump(processor, LINUX)
    thread = dump.thread(7, context(APP + 0x100, STACK, STACK + 16), chain(word))
    dump.list(3, thread, padding=bytes(4))
    dump.list(4, dump.module("/bin/app", b"LEpB" + GUID + b"tail"))
    result = walk(dump, tmp_path)
    assert (result["os"], result["cpu"]) == ("linux", cpu)
    assert offsets(result["threads"][0]) == [0x100, 0x800]
    assert result["modules"][0]["id"] == "030201000504070608090A0B0C0D0E0F0"
    assert result["modules"][0]["code_id"] == (GUID + b"tail").hex()


def test_wow64_threads_in_both_layers(tmp_path):
    dump, teb = Dump(), 0x70000
    running = dump.thread(1, x64(APP + 0x100, STACK, STACK + 16, cs=0x23), chain("I"))
    dump.list(3, running, dump.thread(2, x64(0x7FF0_0000_0000, 0x50000), teb=teb))
    parked = bytes(4) + x86(APP + 0x104, STACK, STACK + 16)
    dump.list(5, dump.memory(teb + 0x1488, pack("<Q", 0x80000)), dump.memory(0x80000, parked))
    dump.list(4, dump.module())
    result = walk(dump, tmp_path)
    assert result["cpu"] == "x86"
    assert [offsets(thread) for thread in result["threads"]] == [[0x100, 0x800], [0x104, 0x800]]


@pytest.mark.parametrize(
    "content",
    [b"some log text. " * 60, bytes([1]) * 900, b"ab\x64\x86" + x86(APP, STACK)],
    ids=["text", "ones", "another machine"],
)
def test_a_native_process_may_keep_anything_in_a_tls_slot(tmp_path, content):
    dump, teb = Dump(), 0x70000
    dump.list(3, dump.thread(1, x64(APP + 0x100, STACK), teb=teb))
    dump.list(5, dump.memory(teb + 0x1488, pack("<Q", 0x80000)), dump.memory(0x80000, content))
    assert walk(dump, tmp_path)["cpu"] == "x86_64"


@pytest.mark.parametrize("processor", [0, 9])
@pytest.mark.parametrize("word", [0xD3F6A0, 0xFFFFFFFF])
def test_an_x86_context_with_extended_state(tmp_path, processor, word):
    """It is as long as an x86-64 context, and has an FPU register where that has its flags."""
    context, dump = bytearray(x86(APP + 0x100, STACK).ljust(1663, b"\0")), Dump(processor)
    context[:4], context[48:52] = pack("<I", 0xC001007F), pack("<I", word)
    dump.list(3, dump.thread(1, bytes(context)))
    result = walk(dump, tmp_path)
    assert (result["cpu"], result["threads"][0]["frames"][0]["pc"]) == ("x86", hex(APP + 0x100))


def test_a_module_at_a_very_long_path_keeps_its_name(tmp_path):
    dump = Dump()
    dump.list(3, dump.thread(1, x64(APP + 0x100, STACK)))
    dump.list(4, dump.module("\\\\?\\C:\\" + "folder\\" * 4000 + "app.exe"))
    assert walk(dump, tmp_path)["modules"][0]["name"] == "app.exe"


def test_an_exception_whose_stack_is_in_other_memory(tmp_path):
    dump, other = Dump(0), 0x30000
    dump.list(3, dump.thread(1, x86(APP, STACK)), dump.thread(2, x86(APP, STACK), bytes(64)))
    dump.list(5, dump.memory(other, chain("I")))
    dump.list(4, dump.module())
    dump.list(24, pack("<I", 2) + dump.text('w\U0001f600"\ud800') + bytes(4))
    dump.crash(2, 0xC0000005, 0, [1, 2**64 - 16], x86(APP + 0x100, other, other + 16))
    result = walk(dump, tmp_path)
    assert result["crashed_thread"] == 1
    assert result["crash"] == {
        "reason": "EXCEPTION_ACCESS_VIOLATION / WRITE",
        "address": "0xfffffff0",
    }
    assert result["threads"][1]["name"] == 'w\U0001f600"\ufffd'
    assert offsets(result["threads"][1]) == [0x100, 0x800]


def test_function_tables_of_generated_code(tmp_path):
    dump = Dump()
    stack = pack("<7Q", *[APP + 0x666] * 5, APP + 0x800, 0)
    dump.list(3, dump.thread(1, x64(JIT + 8, STACK), stack))
    dump.list(4, dump.module())
    dump.list(5, dump.memory(JIT + 0x100, bytes([1, 4, 1, 0, 4, 0x42, 0, 0])))
    table = pack("<3Q2I", JIT, JIT + 0x20, JIT, 1, 4) + bytes(88) + pack("<3I4x", 0, 0x20, 0x100)
    dump.stream(13, pack("<6I", 24, 32, 88, 12, 1, 0) + table)
    result = walk(dump, tmp_path)
    caller = result["threads"][0]["frames"][1]
    assert (caller["pc"], caller["trust"]) == (hex(APP + 0x800), "cfi")
    assert len(result["modules"]) == 1


def test_a_full_dump_of_many_gigabytes_is_not_read(tmp_path):
    dump, hole = Dump(9, LINUX), 6 << 30
    dump.list(3, dump.thread(1, x64(APP + 0x100, STACK, STACK + 16)))
    dump.list(4, dump.module())
    dump.stream(9, pack("<6Q", 2, 1 << 20, 1 << 40, hole, STACK, len(chain())))
    with dump.write(tmp_path / "full.dmp").open("r+b") as file:
        file.seek((1 << 20) + hole)
        file.write(chain())
    assert offsets(unspool_json("dump", tmp_path / "full.dmp")[0]["threads"][0]) == [0x100, 0x800]


def test_the_link_register_names_the_caller_of_missing_code(tmp_path):
    """The leaf is in one library, its caller in another, and above dyld's frame lies debris."""
    dump, leaf, dyld = Dump(12, MACOS), 0x1_8000_0000, 0x1_9000_0000
    stack = pack("<16x4Q", STACK + 32, dyld + 0x2000, 0, 0)
    stack += pack("<2Q", APP + 32, APP + 0x900) * 99
    context = bytearray(arm64(leaf + 0x1000, STACK, STACK + 16))
    context[248:256] = pack("<Q", APP + 0x800)
    dump.list(3, dump.thread(1, bytes(context), stack))
    others = [
        pack("<Q", base) + dump.module(path)[8:]
        for base, path in [(leaf, "/usr/lib/libsystem_platform.dylib"), (dyld, "/usr/lib/dyld")]
    ]
    dump.list(4, dump.module("/app"), *others)
    (thread,) = walk(dump, tmp_path)["threads"]
    pcs = [int(frame["pc"], 16) for frame in thread["frames"]]
    assert (pcs, thread["stop"]) == ([leaf + 0x1000, APP + 0x800, dyld + 0x2000], "complete")


def test_a_macos_library_that_is_only_in_the_shared_cache(tmp_path):
    dump = Dump(12, MACOS)
    context = arm64(APP + 0x100, STACK, STACK + 16)
    dump.list(3, dump.thread(1, context, pack("<16x2Q64x", 1, APP + 0x800)))
    dump.list(4, dump.module("/usr/lib/system/libsystem_c.dylib", b"RSDS" + GUID + bytes(5)))
    dump.crash(1, 1, 1, [], context)
    result = walk(dump, tmp_path)
    assert result["crash"]["reason"] == "EXC_BAD_ACCESS / KERN_INVALID_ADDRESS"
    assert result["modules"][0]["code_id"] == "030201000504070608090A0B0C0D0E0F"
    assert result["threads"][0]["frames"][1]["trust"] == "frame-pointer"
    assert "dyld shared cache" in result["threads"][0]["stop_detail"]


def test_an_unsupported_cpu_is_named(tmp_path):
    path = Dump(1, LINUX).write(tmp_path / "mips.dmp")
    assert "MIPS" in unspool_json("dump", path, status=1)[0]["error"]


def test_a_dump_cut_or_damaged_anywhere(tmp_path):
    dump = Dump(9, LINUX)
    threads = [dump.thread(i, x64(APP + 0x100, STACK, STACK + 16), chain()) for i in (1, 2)]
    dump.list(4, dump.module())
    dump.list(3, *threads)
    whole = dump.write(tmp_path / "whole.dmp").read_bytes()
    variants = [whole[:size] for size in range(0, len(whole), 16)]
    for at in [*range(4, 72, 4), *range(len(whole) - 220, len(whole), 4)]:
        variants.append(whole[:at] + struct.pack("<i", -16) + whole[at + 4 :])
    paths = [tmp_path / f"{i}.dmp" for i in range(len(variants))]
    for path, content in zip(paths, variants, strict=True):
        path.write_bytes(content)
    results = unspool_json("dump", *paths, status=1)
    assert [result["source"] for result in results] == [str(path) for path in paths]

    paths[0].write_bytes(whole[:-8])
    assert offsets(unspool_json("dump", paths[0])[0]["threads"][0]) == [0x100, 0x800]
    printed = unspool("dump", paths[0])
    assert "threads is cut or damaged: 1 of 2" in printed.stdout + printed.stderr


@needs_shared
def test_the_corpus():
    run(sys.executable, SHARED / "corpus/check.py", env={"UNSPOOL": str(UNSPOOL)})
