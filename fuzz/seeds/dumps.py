"""Minidumps and cores that have every stream and note that is read."""

from collections.abc import Iterator
from struct import pack

from binaries import CPUS, elf, pe, zstd
from minidumps import APP, GUID, JIT, LINUX, MACOS, STACK, WINDOWS, Dump, arm64, old_arm64, x64, x86


def stack(word: str, code: int = APP + 0x300) -> bytes:
    values = [code + 12 * i if i % 3 else STACK + 8 * (i + 3) for i in range(18)]
    return pack(f"<18{word}", *values)


def windows_streams(out: Dump, processor: int) -> None:
    out.stream(14, pack("<3IQI4xI", 12, 24, 1, 0x800000, 0x1000, 7) + out.text("gone.dll"))
    out.stream(15, pack("<3I", 24, 1, 42))
    out.stream(16, pack("<2IQ", 16, 48, 1) + pack("<Q16xQ2I8x", APP, 0x9000, 0x1000, 0x20))
    entry = pack("<2I", 0, 0x40) if processor == 12 else pack("<3I", 0, 0x20, 0x48)
    table = pack("<3Q2I", JIT, JIT + 0x20, JIT, 1, 4) + entry + bytes(4)
    out.stream(13, pack("<6I", 24, 32, 0, len(entry), 1, 0) + table)
    info = bytes([8, 0, 0x20, 8, 2, 0xE4, 0, 0] if processor == 12 else [1, 4, 1, 0, 4, 0x42, 0, 0])
    chained = pack("<4I", 0x21, 0, 0x20, 0x40)
    out.stream(9, pack("<4Q", 1, len(out.data) + 32, JIT, 0x58) + bytes(0x40) + info + chained)


def minidump(processor: int, system: int, context: bytes, image: bytes, code: int) -> bytes:
    out = Dump(processor, system)
    threads = [out.thread(1, context, stack("Q" if processor else "I"), teb=0x70000)]
    out.list(3, *threads)
    codeview = b"LEpB" + GUID if system == LINUX else b"RSDS" + GUID + b"\1\0\0\0a.pdb\0"
    out.list(4, out.module("/a/app", b"" if image else codeview).replace(b"\xab\0\x5f", bytes(3)))
    parked = out.memory(0x71488, pack("<Q", 0x71490) + bytes(4) + x86(APP + 9, STACK))
    out.list(5, parked if code == 0 else out.memory(APP, image))
    out.list(24, pack("<I", 1) + out.text("w\U0001f600\ud800") + bytes(4))
    out.crash(1 + (code == 6), code, 1, [1, 8, 2], context)
    if system == WINDOWS:
        windows_streams(out, processor)
    elif system == LINUX:
        out.stream(0x47670004, b"Name:\ta\nTgid:\t42\n")
        out.stream(0x47670009, b"10000-20000 rw-p 0 0:0 0\n400000-409000 r-xp 0 8:1 2 /a/app\n")
    return out.content()


def core(cpu: str, has_header: bool) -> bytes:
    word, size = ("I", 4) if cpu == "i686" else ("Q", 8)
    machine, count, pc, sp = {"i686": (3, 17, 12, 15), "x86_64": (62, 27, 16, 19)}.get(
        cpu, (183, 34, 32, 31)
    )

    def words(*values: int) -> bytes:
        return pack(f"<{len(values)}{word}", *values)

    def note(kind: int, data: bytes, owner: bytes = b"CORE") -> bytes:
        return pack("<III8s", len(owner) + 1, len(data), kind, owner) + data + bytes(-len(data) % 4)

    registers = [STACK] * count
    registers[pc], registers[sp] = APP + 0x480, STACK
    notes = note(1, pack("<12xH", 11).ljust(32 + 10 * size, b"\0") + words(*registers, 0))
    notes += note(3, bytes(16 + 3 * size) + b"app".ljust(16, b"\0"))
    notes += note(6, words(33, JIT, 0, 0)) + note(0x53494749, pack("<3I", 11, 0, 1) + words(8, 8))
    notes += note(0x46494C45, words(1, 4096, APP, APP + 0x4000, 0) + b"/app (deleted)\0")
    notes += note(0x405, pack("<2IH", 1, 1, 32), b"LINUX") + note(0x406, bytes(16), b"LINUX")
    segments = [
        (4, 0, 0, notes),
        (1, 5, APP, elf(cpu) if has_header else b""),
        (1, 6, STACK, stack(word, APP + 0x480)),
        (1, 5, JIT, b"\x7fELF"),
    ]
    header, each = 40 + 3 * size, 8 + 6 * size
    out = b"\x7fELF" + pack("<3B9xHHI", size // 4, 1, 1, 4, machine, 1) + words(0, header, 0)
    out += pack("<I6H", 0, header, each, len(segments), 0, 0, 0)
    offset = header + each * len(segments)
    for kind, flags, address, data in segments:
        fields = words(offset, address, 0, len(data), 0x4000)
        flagged = pack("<I", flags)
        out += pack("<I", kind) + (fields + flagged if size == 4 else flagged + fields) + words(4)
        offset += len(data)
    return out + b"".join(data for *_, data in segments)


def dump() -> Iterator[bytes]:
    start = (APP + 0x300, STACK, STACK)
    yield minidump(0, WINDOWS, x86(*start), pe("i686"), 0xC0000005)
    yield minidump(9, WINDOWS, x64(JIT + 8, STACK), b"", 0xC0000409)
    yield minidump(9, WINDOWS, x64(*start), b"", 0)
    yield minidump(9, WINDOWS, x64(*start, cs=0x23), b"", 0xC0000006)
    yield minidump(12, WINDOWS, arm64(JIT + 8, STACK), b"", 0xE06D7363)
    yield minidump(12, MACOS, arm64(*start), b"", 1)
    yield minidump(9, LINUX, x64(*start), b"", 6)
    yield minidump(0x8003, LINUX, old_arm64(*start), b"", 11)
    yield from (core(cpu, has_header) for cpu in CPUS for has_header in (True, False))
    yield zstd(core("x86_64", False))
