"""Seeds that are sequences of records, lines or choices."""

import os
import random
import zlib
from collections.abc import Iterator
from pathlib import Path
from struct import pack

from binaries import CPUS, PROGRAM, elf, run, section, zstd

MEMORY, JIT, STACK, KERNEL = 0x400000, 0x900000, 0x10000, 0xFFFFFFFF81000000
NAMES = [
    "_ZNKSt6vectorIiSaIiEE4sizeEv@@GLIBCXX_3.4",
    "_ZN2ns1fIJiPFvRKNS_1AEEEEEvDpT_S4_@plt",
    "_ZN4core3ptr13drop$LT$T$GT$7_$u7b$.17h0123456789abcdefE",
    "_RNvMsr_NtCs3ssYzQotkvD_3std4pathINtB5_7PathBufTjB2_EE3new",
    "_Z1fIJicEEDTflplsZT_EDpFvT_S0_E",
    "_ZN1AcvT_IiEEv",
    "_RINvC1a1fFG_UKCRL0_aEuDINtC1a1TAhj4_Ep1xSB8_EL_Kan1_EB2_",
    "??$t@$1??_9A@@$BA@AA$H?m@A@@QEAAXXZA@$0A@$$V$$CBH$$YU@@@@YAHP8A@@EBAHXZPEQA@@HY01H@Z",
    "??R<lambda_1>@?0??f@@YAHXZ@QEBA?A?<auto>@@$$QEAW4E@?A0x1@@_N@Z",
    "??__E?s@A@@2HA@@YAXXZ",
    "??_7B@@6BA@@@",
    "?area@Shape@shapes@@UEBANXZ",
    "??$f@V?$vector@HV?$allocator@H@std@@@std@@@@YAXP6AXAEAV0@0@Z0@Z",
]


def jitdump(eh_frame: bytes) -> bytes:
    def entry(kind: int, body: bytes) -> bytes:
        return pack("<IIQ", kind, 16 + len(body), 5) + body

    out = pack("<6I2Q", 0x4A695444, 1, 40, 62, 0, 1, 0, 0)
    out += entry(4, pack("<3Q", len(eh_frame), 0, 0) + eh_frame)
    out += entry(0, pack("<2I4Q", 1, 1, JIT, JIT, 32, 1) + b"compiled\0")
    return out + entry(1, pack("<2I5Q", 1, 1, JIT, JIT, JIT + 64, 32, 1))


def pieces() -> Iterator[bytes]:
    yield from (b"\0" + name.encode() for name in NAMES)
    yield b"\1" + b"400000-409000 r-xp 00001000 08:01 12 /a b (deleted)\n7f00-7f10 rw-p 0 0:0 0\n"
    Path("a.pdb").write_bytes(PROGRAM.read_bytes()[:300])
    os.utime("a.pdb", (10**9, 10**9))
    for options in ("-c", "-cz"):
        run(f"gcab {options} a.pd_ a.pdb")
        yield b"\2" + Path("a.pd_").read_bytes()
    yield b"\3" + b"900000 20 compiled\r\n0x900010 0x20 again\n900100 100 [jit]\n900110 4 in\n"
    for number, cpu in enumerate(CPUS):
        word = "I" if cpu == "i686" else "Q"
        eh_frame = section(elf(cpu), ".eh_frame")
        head = pack(f"<II2{word}", 1, 0, 0, MEMORY + 32).ljust(32, b"\0")
        head += pack(f"<3{word}Q", 0, 0, MEMORY + 64, len(elf(cpu))).ljust(32, b"\0")
        yield bytes([7 * number + 4]) + jitdump(eh_frame)
        yield bytes([7 * number + 5]) + head + elf(cpu)
        yield bytes([7 * number + 6]) + eh_frame + bytes(4)


def record(kind: int, body: bytes, misc: int = 2) -> bytes:
    return pack("<IHH", kind, misc, 8 + len(body)) + body


def perf_attribute(fields: int, mask: int) -> bytes:
    return pack("<2I5Q24x2Q2I", 1, 96, 0, 1000, fields, 15, 1 << 18 | 1 << 25, 0, mask, 64, 1)


def perf_records(cpu: str, is_full: bool) -> tuple[bytes, bytes]:
    """An event's attribute, and a process that maps a binary and a JIT, is sampled, and forks."""
    mask, count, fp, sp, pc = {
        "i686": (0x1FF, 9, 6, 7, 8),
        "x86_64": (0xFF01FF, 17, 6, 7, 8),
        "aarch64": (2**33 - 1, 33, 29, 31, 32),
    }[cpu]
    word = "I" if cpu == "i686" else "Q"

    def side(kind: int, body: bytes, misc: int = 2) -> bytes:
        return record(kind, body + pack("<2IQ", 1, 1, 1) + pack("<Q", 7) * is_full, misc)

    def mapping(address: int, path: bytes) -> bytes:
        return side(10, pack("<2I3QB23x8x", 1, 1, address, 0x1000, 0, 20) + path + b"\0", 0x4002)

    def sample(at: int) -> bytes:
        registers = [0] * count
        registers[fp], registers[sp], registers[pc] = STACK, STACK, at
        chain = [2**64 - 128, KERNEL + 0x110, 2**64 - 512, at, JIT + 4, MEMORY + 0x490]
        body = pack("<Q", 7) * is_full + pack("<Q2I2Q", at, 1, 1, 9, 100)
        body += pack("<5Q", 1, 0, 0, 0, 7) * is_full + pack("<7Q", 6, *chain)
        body += pack("<2I4Q", 4, 0, 1, 0, 0, 0) * is_full
        body += pack(f"<{count + 1}Q", 1 + (word == "Q"), *registers)
        stack = pack(f"<4{word}", STACK + 512, JIT + 4, MEMORY + 0x490, 0)
        return record(9, body + pack("<Q", len(stack)) + stack + pack("<Q", len(stack)))

    out = side(1, pack("<2I3Q", 0, 0, KERNEL, 4096, KERNEL) + b"[kernel.kallsyms]_text\0", 1)
    out += side(3, pack("<2I", 1, 1) + b"app\0", 0x2002)
    out += mapping(MEMORY, b"/app") + mapping(JIT, b"//anon") + mapping(8192, b"/jit-1.dump")
    out += mapping(0x7000, b"[vdso]") + sample(MEMORY + 0x480) + record(68, b"") + sample(JIT + 2)
    out += side(7, pack("<4IQ", 2, 1, 2, 1, 1)) + side(2, pack("<2Q", 7, 3))
    out += side(4, pack("<4IQ", 2, 1, 2, 1, 1))
    return perf_attribute(0x13D37 if is_full else 0x3127, mask), out


def perf_data(cpu: str) -> Iterator[bytes]:
    build_id = record(67, pack("<I20sB3x", 0, b"id", 20) + b"/app\0", 0x8002)
    name = pack("<I", 8) + cpu.encode() + b"\0"
    attribute, records = perf_records(cpu, False)
    start = b"PERFILE2" + pack("<Q", 16) + record(64, attribute + pack("<Q", 7))
    yield start + record(80, pack("<Q", 6) + name) + build_id + records + elf(cpu)
    yield start + record(66, pack("<2I", 0, 0)) + record(81, zstd(records))
    attribute, records = perf_records(cpu, True)
    attributes = (attribute + pack("<2Q", 96, 8)) * 2
    data = 104 + len(attributes)
    end = data + len(records)
    head = b"PERFILE2" + pack("<6Q16xQ16xQ", 104, 112, 104, 224, data, len(records), 0x44, 7)
    features = pack("<4Q", end + 32, len(build_id), end + 32 + len(build_id), len(name))
    yield head + attributes + records + features + build_id + name


def packed_heap(is_deflated: bool) -> bytes:
    """A recording with the records of version 1.2."""

    def record(kind: int, body: bytes) -> bytes:
        return bytes([kind, len(body)]) + body

    records = record(2, b"\0\x10\1\0") + record(11, b"int a<b>::operator<(c) [clone .cold]\0")
    records += record(12, bytes([1, 1, 0, 1, 7, 0, 0])) + record(4, b"\1\1main\0")
    for stack in (0, 2, 1, 1), (1, 1, 1):
        records += record(10, bytes([1, 1, 1, 3, 30, 2, 20, 1, 10, *stack]))
    if is_deflated:
        records = record(13, bytes([len(records)]) + zlib.compress(records))
    return b"UNSPOOLR" + pack("<HHI", 1, 2, 3) + records + record(8, b"")


def samples() -> Iterator[bytes]:
    recording = (PROGRAM.parents[2] / "tests/profile/version1.rec").read_bytes()
    yield from (recording + bytes([choices]) for choices in (0, 5, 10, 19))
    yield from (packed_heap(is_deflated) + b"\x04" for is_deflated in (False, True))
    files = (file for cpu in CPUS for file in perf_data(cpu))
    yield from (file + bytes([number]) for number, file in enumerate(files))


CALLS = [b"\x55\xe8\0\0\0\0\x5d\xc3", b"\x55\xe8\0\0\0\0\x5d\xc3", pack("<I", 0x94000000) * 2]


def deep_walk(cpu: int, flags: int, choose: random.Random) -> bytes:
    """Sound frames of every shape up to the stack's end, since chance gives only short walks."""
    word, fp_number = ((4, 5), (8, 6), (8, 29))[cpu]
    saves = [0x80 | fp_number, 2]
    tables = [[0x0E, 2 * word], [0x0E, 4 * word], [0x0E, 4 * word, *saves]]
    tables += [[0x0C, fp_number, 2 * word, *saves], [0x0C, fp_number, 4 * word, *saves]]
    tables += [[0] * 9 + [choose.randrange(128) | 1, 3]]  # No entry; which word to change, and how.
    stack, sp, fp, pc = bytearray(b"\xf0" * 194), 194, 0xF0, 0
    while sp >= 4:
        function = choose.randrange(6 if sp < 128 else 3)  # A byte cannot point any higher.
        stack[sp - 1] = pc
        if function >= 2:
            stack[sp - 2], fp = fp, (0xF1, 110 + sp, 108 + sp, 110 + sp)[function - 2]
        sp -= 4 if function else 2
        pc = 16 * function + (3, 3, 2)[cpu] + 4 * choose.randrange(2)
    out = bytes([cpu + 3, flags, pc, sp, fp]).ljust(36, b"\0")
    out += b"".join(bytes(table).ljust(23, b"\0") for table in tables)
    return out + CALLS[cpu] * 24 + stack[:192]


def walk() -> Iterator[bytes]:
    """For each CPU and format, functions that are all calls and tables that are all valid."""
    frames = b"\x41\x0e\x10\x0a\x83\x02\x44\x0b\x16\x03\x02\x77\x08"
    windows = [frames, b"\1\4\2\0\4\x12\1\x50", pack("<I", 0x08200008) + b"\xe1\x81\xe4"]
    compact = [frames, pack("<I", 0x02020400), pack("<I", 0x04000001)]
    choose = random.Random(0)
    for cpu in range(3):
        for form, table in enumerate((windows[cpu], frames, windows[cpu], compact[cpu])):
            for flags in (1, 8, 0x62):
                values = [
                    choose.choice((3, 7, 18, 19, 35, 90, 97, 101, 112 + i)) for i in range(128)
                ]
                out = bytes([cpu + 3 * form, flags, 3, 0, 114, *values[:31]])
                out += table.ljust(23, b"\0") * 6 + CALLS[cpu] * 24
                yield out + bytes(values).ljust(192, b"\xf0")
        # None of these flags keeps a walk from the cache, as USP_WALK_NO_ANALYSIS would.
        yield from (deep_walk(cpu, flags, choose) for flags in (0, 1, 2, 4, 0x40) * 2)
