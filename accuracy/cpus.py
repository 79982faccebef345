"""What the sets need to know of each CPU. A new CPU is one more entry here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from struct import pack


@dataclass(frozen=True)
class Cpu:
    name: str
    word: int
    registers: list[str]  # The general registers, then the stack pointer and the pc.
    link_register: str | None
    engine: tuple[str, str]  # The architecture and mode, as Unicorn and capstone both call them.
    processor: int  # Its number in a minidump.
    context: Callable[[Sequence[int]], bytes]  # A minidump's context, from `registers`.


def x86_context(values: Sequence[int]) -> bytes:
    *general, sp, pc = values
    return pack("<I152x12I", 0x10003, *general, pc, 0x23, 0x202, sp, 0x2B).ljust(716, b"\0")


def x64_context(values: Sequence[int]) -> bytes:
    *general, sp, pc = values
    return pack("<48xI68x17Q", 0x100003, *general[:4], sp, *general[4:], pc).ljust(1232, b"\0")


def arm64_context(values: Sequence[int]) -> bytes:
    return pack("<I4x33Q", 0x400003, *values).ljust(912, b"\0")


def arm_context(values: Sequence[int]) -> bytes:
    *general, lr, sp, pc = values
    return pack("<17I", 0x40000002, *general, sp, lr, pc).ljust(368, b"\0")


def riscv64_context(values: Sequence[int]) -> bytes:
    ra, *general, sp, pc = values
    return pack("<II32Q", 0x8000001, 1, pc, ra, sp, *general).ljust(524, b"\0")


X86 = Cpu(
    name="x86",
    word=4,
    registers=["edi", "esi", "ebx", "edx", "ecx", "eax", "ebp", "esp", "eip"],
    link_register=None,
    engine=("X86", "32"),
    processor=0,
    context=x86_context,
)
X64 = Cpu(
    name="x64",
    word=8,
    registers=["rax", "rcx", "rdx", "rbx", "rbp", "rsi", "rdi"]
    + [f"r{i}" for i in range(8, 16)]
    + ["rsp", "rip"],
    link_register=None,
    engine=("X86", "64"),
    processor=9,
    context=x64_context,
)
ARM64 = Cpu(
    name="arm64",
    word=8,
    registers=[f"x{i}" for i in range(31)] + ["sp", "pc"],
    link_register="x30",
    engine=("ARM64", "ARM"),
    processor=12,
    context=arm64_context,
)
ARM = Cpu(
    name="arm",
    word=4,
    registers=[f"r{i}" for i in range(13)] + ["lr", "sp", "pc"],
    link_register="lr",
    engine=("ARM", "THUMB"),
    processor=5,
    context=arm_context,
)
RISCV64 = Cpu(
    name="riscv64",
    word=8,
    registers=[f"x{i}" for i in range(1, 32) if i != 2] + ["sp", "pc"],
    link_register="x1",
    engine=("RISCV", "RISCV64"),
    processor=0x8006,
    context=riscv64_context,
)
CPUS = {cpu.name: cpu for cpu in (X86, X64, ARM, ARM64, RISCV64)}
