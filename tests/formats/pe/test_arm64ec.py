"""ARM64EC and ARM64X as clang and lld write them, emulated instruction by instruction.

UNSPOOL_LLVM is a folder with a clang and an lld-link of version 20 or later.
"""

import ctypes
import os
import re
from pathlib import Path
from struct import pack, unpack

import pefile
import pytest
import unicorn
from emulator import FRAMES, Cpu, check_steps
from harness import only_if, run, unspool, unspool_json
from minidumps import APP, STACK, Dump

LLVM = Path(os.environ.get("UNSPOOL_LLVM", ""))
HERE = Path(__file__).parent
pytestmark = only_if("UNSPOOL_LLVM" in os.environ)
# Where the loader would have put the emulator's routines.
EXIT, CALL_X64, RETURN_TO_X64, CHECK_CALL = range(0x9000, 0x9010, 4)
RSP, RIP, MM0 = 7, 16, 37


class Image:
    def __init__(self, folder, machine, *sources):
        """A source is a file, its CPU and its options."""
        self.path, objects = folder / "app.dll", []
        for file, cpu, *flags in (*sources, (HERE / "arm64ec_runtime.s", "arm64ec")):
            objects.append(folder / f"{len(objects)}.obj")
            target = f"--target={cpu}-pc-windows-msvc", "-mno-stack-arg-probe", "-w"
            run(LLVM / "clang", *target, *flags, "-c", file, "-o", objects[-1])
        options = f"/machine:{machine}", f"/base:{APP}", "/dll", "/noentry", "/opt:noref"
        run(LLVM / "lld-link", *options, "/debug", "/map", f"/out:{self.path}", *objects)
        listing = re.findall(r"(\S+) +(0{10}\w{6}) ", (folder / "app.map").read_text())
        self.symbols = {name: int(address, 16) for name, address in listing}
        self.headers = pefile.PE(str(self.path))
        self.memory = bytearray(self.headers.get_memory_mapped_image())
        self.memory += bytes(self.headers.OPTIONAL_HEADER.SizeOfImage - len(self.memory))

    def point(self, routine, address):
        at = self.symbols[f"__os_arm64x_{routine}"] - APP
        self.memory[at : at + 8] = pack("<Q", address)

    def is_x64(self, address):
        start, count = unpack("<2I", self.memory[self.symbols["__chpe_metadata"] - APP + 4 :][:8])
        ranges = (unpack("<2I", self.memory[start + 8 * i :][:8]) for i in range(count))
        return any(rva & 2 and 0 <= address - APP - (rva & ~3) < size for rva, size in ranges)


@pytest.mark.parametrize("flags", ["-O2", "-O0", "-Os -fno-omit-frame-pointer"])
def test_registers_at_every_instruction(tmp_path, flags):
    (tmp_path / "stub.s").write_text(".globl accept\naccept: ret\n")
    sources = (FRAMES, "arm64ec", *flags.split()), (tmp_path / "stub.s", "arm64ec")
    image = Image(tmp_path, "arm64ec", *sources)
    image.point("check_icall", image.symbols["accept"])
    entry = image.symbols["#run_frames"]
    assert check_steps(image.path, "windows", "arm64ec", APP, image.memory, entry) > 400


def run_on_both_cpus(image):
    """Plays the emulator as Microsoft's ABI describes it. Yields the registers, the stack and the
    return addresses before each instruction."""
    image.point("dispatch_call_no_redirect", CALL_X64)
    image.point("dispatch_ret", RETURN_TO_X64)
    image.point("check_icall", CHECK_CALL)
    image.point("dispatch_icall", CHECK_CALL)
    memory = (ctypes.c_char * (2 * APP))()
    memory[APP : APP + len(image.memory)] = bytes(image.memory)
    arm64, x64 = Cpu("arm64ec", "windows"), Cpu("x86_64", "windows")
    for cpu in arm64, x64:
        cpu.machine.mem_map_ptr(0, len(memory), unicorn.UC_PROT_ALL, memory)

    def read(number):
        return arm64.machine.reg_read(getattr(unicorn.arm64_const, f"UC_ARM64_REG_X{number}"))

    def write(number, value):
        arm64.machine.reg_write(getattr(unicorn.arm64_const, f"UC_ARM64_REG_X{number}"), value)

    top, callers, was_x64 = STACK + 0x2000, [], False
    values = [0] * 38
    values[2], values[RSP], values[RIP], values[MM0] = 4, top, image.symbols["#in_arm64"], EXIT
    while (pc := values[RIP]) != EXIT:
        sp = values[RSP]
        if pc == CHECK_CALL:  # The target is x86-64 code, so the exit thunk is called instead.
            write(9, read(11))
            write(11, read(10))
            values[RIP] = values[MM0]
        elif pc == CALL_X64:
            memory[sp - 8 : sp] = pack("<Q", values[MM0])
            values[RSP], values[RIP] = sp - 8, read(9)
        elif pc == RETURN_TO_X64:
            values[RIP] = values[MM0]
        elif was_x64 and pc == image.symbols["#in_arm64"]:  # The word before it leads to its thunk.
            write(9, pc)
            [values[MM0]] = unpack("<Q", memory[sp : sp + 8])
            values[RSP] = values[10] = sp + 8
            values[RIP], was_x64 = pc + (unpack("<i", memory[pc - 4 : pc])[0] & ~3), False
        else:
            if callers[-1:] == [pc]:
                callers.pop()
            yield values, memory[STACK:top], callers[::-1]
            was_x64 = image.is_x64(pc)
            cpu = x64 if was_x64 else arm64
            shared = [*range(RIP + 1), *[MM0] * (not was_x64)]
            for i in shared:
                cpu.machine.reg_write(cpu.ids[i], values[i])
            is_call = cpu.is_call(memory[pc : pc + 4])
            cpu.machine.emu_start(pc, 0, count=1)
            for i in shared:
                values[i] = cpu.machine.reg_read(cpu.ids[i])
            if is_call:
                pushed = unpack("<Q", memory[values[RSP] : values[RSP] + 8])[0]
                callers.append(pushed if was_x64 else values[MM0])


def write_dump(path, image, values, stack):
    general = [values[i] for i in (0, 2, 1, 3, 7, 6, 4, 5, *range(8, 17))]
    context = pack("<48xI68x17Q32xQ", 0x10000B, *general, values[MM0]).ljust(1232, b"\0")
    dump = Dump()
    dump.list(3, dump.thread(1, context, stack))
    identity = image.headers.OPTIONAL_HEADER.SizeOfImage, image.headers.FILE_HEADER.TimeDateStamp
    dump.list(4, pack("<QI4xI", APP, *identity) + dump.text("app.dll") + bytes(84))
    return dump.write(path)


@pytest.mark.parametrize("machine", ["arm64ec", "arm64x"])
def test_stacks_through_thunks_and_both_kinds_of_code(tmp_path, machine):
    sources = [
        (HERE / "two_cpus.c", cpu, "-O2", "-gcodeview", "-g") for cpu in ("arm64ec", "x86_64")
    ]
    if machine == "arm64x":
        native = ".section .rdata\n.p2align 3\n.globl _load_config_used\n_load_config_used:\n"
        (tmp_path / "native.s").write_text(native + ".word 320\n.fill 316, 1, 0\n")
        sources.append((tmp_path / "native.s", "aarch64"))
    image = Image(tmp_path, machine, *sources)
    dumps, truths = [], []
    for values, stack, callers in run_on_both_cpus(image):
        dumps.append(write_dump(tmp_path / f"{len(dumps)}.dmp", image, values, stack))
        truths.append([values[RIP], *callers])
    assert len(dumps) > 150 and max(map(len, truths)) == 10
    results = unspool_json("dump", "--search", tmp_path, *dumps)
    stacks = [result["threads"][0]["frames"] for result in results]
    for frames, truth in zip(stacks, truths, strict=True):
        assert [int(frame["pc"], 16) for frame in frames[: len(truth)]] == truth
        assert {frame["trust"] for frame in frames[1 : len(truth)]} <= {"cfi"}
    deepest = stacks[max(range(len(truths)), key=lambda i: len(truths[i]))]
    names = [frame["function"] for frame in deepest[:10] if "thunk" not in frame["function"]]
    assert names == ["leaf", *["in_arm64", "in_x64"] * 2, "in_arm64"]
    if machine == "arm64ec":
        assert "two CPUs" in unspool("check", image.path, status=1).stderr


SYSTEM_CODE = """
    .globl signs, dispatches, caller
    .p2align 2
signs:
    .seh_proc signs
    pacibsp
    .seh_pac_sign_lr
    stp fp, lr, [sp, #-16]!
    .seh_save_fplr_x 16
    .seh_endprologue
    nop
    .seh_endproc
dispatches:
    .seh_proc dispatches
    .seh_ec_context
    .seh_endprologue
    bl signs
    nop
    .seh_endproc
caller:
    bl leaf
leaf:
    ret
"""


def test_signed_return_and_saved_context(tmp_path):
    """As in Windows' own libraries, which sign, and which dispatch exceptions from a CONTEXT."""
    (tmp_path / "system.s").write_text(SYSTEM_CODE)
    image = Image(tmp_path, "arm64ec", (tmp_path / "system.s", "arm64ec"))
    signs, dispatches, caller = (image.symbols[name] for name in ("signs", "dispatches", "caller"))
    saved = pack("<152xQ88xQ32xQ", STACK + 0x600, caller + 4, dispatches + 4)
    stack = pack("<2Q", 0, dispatches + 4 | 0x2B << 48) + saved
    values = [0] * 38
    values[RSP], values[RIP] = STACK, signs + 8
    dump = write_dump(tmp_path / "a.dmp", image, values, stack.ljust(0x2000, b"\0"))
    [result] = unspool_json("dump", "--search", tmp_path, dump)
    frames = [(int(f["pc"], 16), int(f["sp"], 16) - STACK) for f in result["threads"][0]["frames"]]
    assert frames[1:4] == [(dispatches + 4, 16), (caller + 4, 0x600), (dispatches + 4, 0x600)]
