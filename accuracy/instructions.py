"""Sorts a binary's instructions into the few kinds that forced execution tells apart."""

from enum import Enum, auto
from typing import NamedTuple

import capstone

from .cpus import Cpu
from .images import Image

PAGE, MAX_INSTRUCTION_SIZE = 4096, 16


class Kind(Enum):
    CALL = auto()
    LEAVE = auto()  # A return or an indirect jump.
    BRANCH = auto()  # A conditional one.
    TRAP = auto()
    PUSH = auto()
    DROP_ARGUMENTS = auto()
    OTHER = auto()


class Instruction(NamedTuple):
    kind: Kind
    target: int | None = None


def classify(mnemonic: str, operands: str) -> Instruction:
    mnemonic, last = mnemonic.split()[-1], operands.split(", ")[-1].lstrip("#")
    target = int(last, 16) if last.startswith("0x") and last.isalnum() else None
    if mnemonic in ("call", "bl", "blr"):
        return Instruction(Kind.CALL, target)
    if mnemonic in ("ret", "jmp", "br"):
        return Instruction(Kind.LEAVE if target is None else Kind.OTHER)
    if mnemonic.startswith(("j", "b.", "cbz", "cbnz", "tbz", "tbnz")):
        return Instruction(Kind.BRANCH, target)
    if mnemonic in ("int3", "int", "ud2", "hlt", "brk", "syscall", "sysenter", "svc", ".byte"):
        return Instruction(Kind.TRAP)
    if f"{mnemonic} {operands}".startswith(("add esp", "pop ecx")):
        return Instruction(Kind.DROP_ARGUMENTS)
    return Instruction(Kind.PUSH if mnemonic == "push" else Kind.OTHER)


class Code:
    def __init__(self, image: Image, cpu: Cpu) -> None:
        architecture, mode = cpu.engine
        self.image = image
        self.disassembler = capstone.Cs(
            getattr(capstone, f"CS_ARCH_{architecture}"), getattr(capstone, f"CS_MODE_{mode}")
        )
        self.disassembler.skipdata = True
        self.decoded: dict[int, Instruction] = {}

    def __contains__(self, address: int) -> bool:
        return any(address in section for section in self.image.code)

    def __getitem__(self, address: int) -> Instruction:
        if address not in self.decoded:
            found = self.decode(address, MAX_INSTRUCTION_SIZE, 1) if address in self else []
            self.decoded[address] = found[0] if found else Instruction(Kind.TRAP)
        return self.decoded[address]

    def decode(self, address: int, size: int, limit: int = 0) -> list[Instruction]:
        start = address - self.image.module.base
        data = self.image.memory[start : start + size]
        listing = self.disassembler.disasm_lite(data, address, limit)
        return [classify(mnemonic, operands) for _, _, mnemonic, operands in listing]

    def functions(self) -> list[int]:
        """The targets of direct calls."""
        targets = {
            target
            for section in self.image.code
            for page in section[::PAGE]
            for kind, target in self.decode(page, min(PAGE, section.stop - page))
            if kind is Kind.CALL and target and target in self
        }
        return sorted(targets)
