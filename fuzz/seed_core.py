"""Writes a small x86-64 core in which the given library is mapped, as a seed."""

import struct
import sys
from pathlib import Path

BASE, STACK = 0x400000, 0x700000


def note(kind: int, data: bytes) -> bytes:
    return struct.pack("<III8s", 5, len(data), kind, b"CORE") + data + bytes(-len(data) % 4)


def core(library: bytes) -> bytes:
    status = bytearray(336)
    struct.pack_into("<H", status, 12, 11)
    struct.pack_into("<4Q", status, 112 + 16 * 8, BASE + 0x1400, 0, 0, STACK)
    files = struct.pack("<5Q", 1, 4096, BASE, BASE + 0x4000, 0) + b"/seed.so\0"
    stack = b"".join(struct.pack("<Q", BASE + 0x1400 + 4 * i) for i in range(32))
    segments = [
        (4, 0, 0, note(1, bytes(status)) + note(0x46494C45, files)),
        (1, 5, BASE, library.ljust(4096, b"\0") + library),
        (1, 6, STACK, stack),
    ]
    out = b"\x7fELF\2\1\1".ljust(16, b"\0")
    out += struct.pack("<HHIQQQI6H", 4, 62, 1, 0, 64, 0, 0, 64, 56, len(segments), 0, 0, 0)
    offset = len(out) + 56 * len(segments)
    for kind, flags, address, data in segments:
        out += struct.pack("<II6Q", kind, flags, offset, address, 0, len(data), len(data), 4)
        offset += len(data)
    return out + b"".join(data for *_, data in segments)


if __name__ == "__main__":
    sys.stdout.buffer.write(core(Path(sys.argv[1]).read_bytes()))
