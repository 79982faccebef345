"""The registers of one frame."""

import functools
from collections.abc import Iterator, MutableMapping
from typing import Any

from ._engine import ffi, lib
from ._native import Bytes, Pointer, text
from .enums import Cpu
from .errors import ArgumentError

_ROLES = {
    Cpu.X86: {"pc": "eip", "sp": "esp", "fp": "ebp"},
    Cpu.X86_64: {"pc": "rip", "sp": "rsp", "fp": "rbp"},
    Cpu.ARM: {"fp": "r7"},
    Cpu.RISCV64: {"fp": "s0"},
}


@functools.cache
def _indexes(cpu: Cpu) -> dict[str, int]:
    """Every name of a register. The engine's own come first."""
    names = {text(lib.usp_register_name(cpu.number, index)): index for index in range(64)}
    indexes = {name: index for name, index in names.items() if name}
    if cpu is Cpu.ARM64:
        indexes |= dict.fromkeys(("fp", "x29"), lib.USP_ARM64_FP)
        indexes |= dict.fromkeys(("lr", "x30"), lib.USP_ARM64_LR)
    return indexes | {role: indexes[name] for role, name in _ROLES.get(cpu, {}).items()}


class Registers(MutableMapping[str, int]):
    """The known registers by name. "pc", "sp" and "fp" work on every CPU.

    `after_call` says that the pc is a return address, not an interrupted instruction.
    """

    def __init__(self, cpu: Cpu | str, /, *, after_call: bool = False, **values: int) -> None:
        self._struct = ffi.new("usp_registers *")
        lib.usp_registers_init(self._struct, Cpu(cpu).number)
        self.after_call = after_call
        self.update(values)

    @classmethod
    def _copy_of(cls, struct: Pointer) -> "Registers":
        registers = cls.__new__(cls)
        registers._struct = ffi.new("usp_registers *", struct[0])
        return registers

    @classmethod
    def from_windows_context(cls, cpu: Cpu | str, context: Bytes) -> "Registers":
        registers, content = cls(cpu), ffi.from_buffer(context)
        if lib.usp_registers_from_windows_context(
            registers.cpu.number, content, len(content), registers._struct
        ):
            raise ArgumentError(f"{len(content)} bytes are not a CONTEXT of {cpu}")
        return registers

    def to_windows_context(self, context: Bytes) -> bytes:
        """A copy of the CONTEXT that was walked, with these registers stored in it."""
        copy = bytearray(context)
        if lib.usp_registers_to_windows_context(self._struct, ffi.from_buffer(copy), len(copy)):
            raise ArgumentError(f"{len(copy)} bytes are not a CONTEXT of {self.cpu}")
        return bytes(copy)

    @property
    def cpu(self) -> Cpu:
        return Cpu.from_number(self._struct.cpu)

    @property
    def after_call(self) -> bool:
        return bool(self._struct.flags & lib.USP_REGISTERS_AFTER_CALL)

    @after_call.setter
    def after_call(self, value: bool) -> None:
        self._struct.flags = lib.USP_REGISTERS_AFTER_CALL if value else 0

    def _known_index(self, name: str) -> int:
        index = _indexes(self.cpu)[name]
        if not self._struct.known >> index & 1:
            raise KeyError(name)
        return index

    def __getitem__(self, name: str) -> int:
        return int(self._struct.value[self._known_index(name)])

    def __setitem__(self, name: str, value: int) -> None:
        if name not in _indexes(self.cpu):
            raise ArgumentError(f"{self.cpu} has no register {name!r}")
        lib.usp_registers_set(self._struct, _indexes(self.cpu)[name], value)

    def __delitem__(self, name: str) -> None:
        self._struct.known &= ~(1 << self._known_index(name))

    def __iter__(self) -> Iterator[str]:
        unseen = self._struct.known
        for name, index in _indexes(self.cpu).items():
            if unseen >> index & 1:
                unseen ^= 1 << index
                yield name

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __reduce__(self) -> Any:
        return functools.partial(Registers, after_call=self.after_call, **self), (self.cpu,)

    def __repr__(self) -> str:
        values = "".join(f", {name}={value:#x}" for name, value in self.items())
        return f"Registers({self.cpu.value!r}{values})"
