"""Writes a minidump of one thread: its registers, its stack and the modules, with no code pages."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from struct import pack, pack_into

from .cpus import Cpu

PLATFORMS = {"windows": 2, "macos": 0x8101, "linux": 0x8201}
THREAD_LIST, MODULE_LIST, MEMORY_LIST, SYSTEM_INFO = 3, 4, 5, 7
HEADER_SIZE, STREAM_ENTRY_SIZE = 32, 12


@dataclass(frozen=True)
class Module:
    path: str
    base: int
    size: int
    codeview: bytes
    timestamp: int = 0


@dataclass(frozen=True)
class Thread:
    registers: Sequence[int]
    stack_address: int
    stack: bytes


def write(path: Path, system: str, cpu: Cpu, modules: Sequence[Module], thread: Thread) -> None:
    out = bytearray(HEADER_SIZE + 4 * STREAM_ENTRY_SIZE)

    def add(data: bytes) -> bytes:
        """Appends `data`, and returns its size and offset."""
        out.extend(bytes(-len(out) % 8) + data)
        return pack("<II", len(data), len(out) - len(data) if data else 0)

    def add_text(text: str) -> bytes:
        units = text.encode("utf-16-le")
        return add(pack("<I", len(units)) + units + bytes(2))[4:]

    def describe(module: Module) -> bytes:
        head = pack("<QI4xI", module.base, module.size, module.timestamp)
        return head + add_text(module.path) + bytes(52) + add(module.codeview) + bytes(24)

    stack = pack("<Q", thread.stack_address) + add(thread.stack)
    machine = pack("<3H2B4I", cpu.processor, 6, 0, 2, 1, 10, 0, 19045, PLATFORMS[system])
    streams = {
        SYSTEM_INFO: machine + add_text("") + bytes(28),
        THREAD_LIST: pack("<II20x", 1, 4242) + stack + add(cpu.context(thread.registers)),
        MODULE_LIST: pack("<I", len(modules)) + b"".join(map(describe, modules)),
        MEMORY_LIST: pack("<I", 1) + stack,
    }
    pack_into("<4s3I", out, 0, b"MDMP", 0xA793, len(streams), HEADER_SIZE)
    for i, (kind, data) in enumerate(streams.items()):
        pack_into("<I8s", out, HEADER_SIZE + i * STREAM_ENTRY_SIZE, kind, add(data))
    path.write_bytes(out)
