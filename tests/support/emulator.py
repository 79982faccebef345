"""Runs a binary for another system in Unicorn, and checks a cursor against a shadow stack."""

import ctypes as c
from pathlib import Path

import pytest
from harness import BUILD

unicorn = pytest.importorskip("unicorn")

FRAMES = Path(__file__).with_name("frames.c")
STACK, STACK_SIZE, EXIT = 0x7000_0000, 0x20_0000, 0x6000_0000
AFTER_CALL, MAY_BLOCK, NO_GUESSES, CFI = 1, 1, 2 | 4, 2
READ = c.CFUNCTYPE(c.c_size_t, c.c_void_p, c.c_uint64, c.c_void_p, c.c_size_t)


def struct(**fields):
    return type("Struct", (c.Structure,), {"_fields_": list(fields.items())})


u32, u64 = c.c_uint32, c.c_uint64
Registers = struct(cpu=u32, flags=u32, known=u64, value=u64 * 64)
SpaceOptions = struct(size=u32, cpu=u32, os=u32, cache_bytes=u32, read=READ)
WalkOptions = struct(size=u32, flags=u32)
ModuleInfo = struct(size=u32, format=u32, cpu=u32, reserved=u32, base=u64)
Error = struct(status=u32, message=c.c_char * 1020)


class Cpu:
    """Unicorn's number for each of our register indexes, and which of them a callee keeps."""

    def __init__(self, name, system):
        self.is_arm64 = name != "x86_64"
        if name == "arm64":
            k = unicorn.arm64_const
            names = [f"X{i}" for i in range(31)] + ["SP", "PC"] + [f"D{i}" for i in range(8, 16)]
            self.ids = [getattr(k, f"UC_ARM64_REG_{n}") for n in names]
            self.code, self.sp, self.pc = 3, 31, 32
            self.kept = [*range(19, 30), *range(33, 41)]
            self.machine = unicorn.Uc(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM)
            self.machine.reg_write(k.UC_ARM64_REG_CPACR_EL1, 3 << 20)
        elif name == "arm64ec":  # arm64 in the registers that stand for those of x86-64.
            k = unicorn.arm64_const
            names = [f"X{i}" for i in (8, 1, 0, 27, 25, 26, 29)] + ["SP"]
            names += [f"X{i}" for i in (2, 3, 4, 5, 19, 20, 21, 22)] + ["PC"] + ["X30"] * 21
            self.ids = [getattr(k, f"UC_ARM64_REG_{n}") for n in names]
            self.code, self.sp, self.pc = 2, 7, 16
            self.kept = [3, 4, 5, 6, 12, 13, 14, 15]
            self.machine = unicorn.Uc(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM)
            self.machine.reg_write(k.UC_ARM64_REG_CPACR_EL1, 3 << 20)
        else:
            names = ["RAX", "RDX", "RCX", "RBX", "RSI", "RDI", "RBP", "RSP"]
            names += [f"R{i}" for i in range(8, 16)]
            names += ["RIP"] + [f"XMM{6 + i // 2}" for i in range(20)]
            self.ids = [getattr(unicorn.x86_const, f"UC_X86_REG_{n}") for n in names]
            self.code, self.sp, self.pc = 2, 7, 16
            self.kept = [3, 6, 12, 13, 14, 15] + [4, 5, *range(17, 37)] * (system == "windows")
            self.machine = unicorn.Uc(unicorn.UC_ARCH_X86, unicorn.UC_MODE_64)

    def registers(self):
        values = [self.machine.reg_read(number) for number in self.ids]
        for i in range(18, 0 if self.is_arm64 else len(values), 2):
            values[i] >>= 64
        return [value % 2**64 for value in values]

    def is_call(self, code):
        if self.is_arm64:
            word = int.from_bytes(code, "little")
            return word >> 26 == 0x25 or word & 0xFFFFFC1F == 0xD63F0000
        code = code[1:] if code[0] >> 4 == 4 else code
        return code[0] == 0xE8 or (code[0] == 0xFF and code[1] >> 3 & 7 == 2)


def check_steps(binary, system, cpu_name, base, memory, entry, only_calls=False):
    """Steps from `entry`, and unwinds one frame at each instruction, or from each call's return
    address. Returns how many were checked."""
    cpu = Cpu(cpu_name, system)
    machine, library = cpu.machine, c.CDLL(str(BUILD / "libunspool.so"))
    machine.mem_map(base, (len(memory) + 0xFFFF) & ~0xFFF)
    machine.mem_write(base, bytes(memory))
    machine.mem_map(STACK, STACK_SIZE)
    for index in cpu.kept:
        machine.reg_write(cpu.ids[index], 0x0101_0101_0101_0101_0101 * index % 2 ** (32 * cpu.code))
    top = STACK + STACK_SIZE - 256
    if cpu.is_arm64:
        machine.reg_write(unicorn.arm64_const.UC_ARM64_REG_X30, EXIT)
        machine.reg_write(cpu.ids[cpu.sp], top)
    else:
        machine.mem_write(top - 8, EXIT.to_bytes(8, "little"))
        machine.reg_write(cpu.ids[cpu.sp], top - 8)

    @READ
    def read(_, address, buffer, size):
        size = min(size, STACK + STACK_SIZE - address) if address >= STACK else 0
        if size > 0:
            c.memmove(buffer, bytes(machine.mem_read(address, size)), size)
        return max(size, 0)

    space, error = c.c_void_p(), Error()
    options = SpaceOptions(
        c.sizeof(SpaceOptions), cpu.code, 3 if system == "windows" else 4, 0, read
    )
    assert library.usp_space_create(c.byref(options), c.byref(space), None) == 0
    info = ModuleInfo(size=c.sizeof(ModuleInfo), base=base)
    status = library.usp_space_add_module_file(space, c.byref(info), bytes(binary), c.byref(error))
    assert status == 0, error.message

    def unwind(values, flags):
        registers = Registers(cpu.code, flags, 2 ** len(values) - 1, (u64 * 64)(*values))
        cursor, walk = (u64 * 512)(), WalkOptions(c.sizeof(WalkOptions), MAY_BLOCK | NO_GUESSES)
        assert library.usp_cursor_init(cursor, space, c.byref(registers), c.byref(walk)) == 0
        library.usp_cursor_step(cursor)
        library.usp_cursor_registers(cursor, c.byref(registers))
        return [
            registers.value[i] if registers.known >> i & 1 else None for i in range(len(values))
        ]

    callers, faults, checked = [], [], set()

    def on_instruction(_, address, size, __):
        values = cpu.registers()
        while callers and (address, values[cpu.sp]) == (callers[-1][cpu.pc], callers[-1][cpu.sp]):
            callers.pop()
        is_call = cpu.is_call(machine.mem_read(address, size))
        after = [address + size if i == cpu.pc else value for i, value in enumerate(values)]
        for start, flags in [(values, 0)] * (not only_calls) + [(after, AFTER_CALL)] * is_call:
            if callers and (address, flags) not in checked:
                checked.add((address, flags))
                got = unwind(start, flags)
                wrong = [i for i in [cpu.pc, cpu.sp, *cpu.kept] if got[i] != callers[-1][i]]
                if wrong:
                    faults.append(f"{address - base:#x} flags {flags}: registers {wrong}")
        if is_call:
            callers.append(after)

    machine.hook_add(unicorn.UC_HOOK_CODE, on_instruction)
    machine.emu_start(entry, EXIT, count=100_000)
    library.usp_space_destroy(space)
    assert not faults, "\n".join(faults[:20])
    assert not callers
    return len(checked)
