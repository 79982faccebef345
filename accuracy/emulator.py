"""Forced execution in Unicorn, beside a shadow stack.

A run enters a random function with junk arguments, flips some branches, and skips or redirects
indirect calls. A sampled frame counts only once its call has really returned to the recorded
address, so the samples hold nothing that the junk broke.
"""

import contextlib
import itertools
import random
from dataclasses import dataclass

import unicorn

from .cpus import ARM64, X86, Cpu
from .images import Image
from .instructions import PAGE, Code, Kind
from .minidump import Thread

HEAP, STACK, REGION_SIZE = 0x2000000, 0x3000000, 0x40000
FIRST_SP, RED_ZONE = STACK + REGION_SIZE - PAGE, 128
MIN_CALLS, MAX_CALLS, MAX_STEPS, MAX_JUNK_PAGES = 2, 12, 4000, 120
POINTER_SHARE, SAMPLED_SHARE, FLIPPED_SHARE, SKIPPED_SHARE = 0.7, 0.05, 0.3, 0.6

# A thread and its true frames, by pc.
Samples = dict[int, tuple[Thread, list[int]]]


@dataclass
class Call:
    return_address: int
    sp: int
    popped: int  # The bytes of arguments that the callee is taken to pop, if it cannot be run.
    saved: list[int]
    has_returned: bool = False


class Emulator:
    def __init__(self, image: Image, system: str, cpu: Cpu) -> None:
        self.image, self.cpu, self.code = image, cpu, Code(image, cpu)
        self.functions = self.code.functions()
        self.random = random.Random(1)
        words = (self.junk_word() for _ in range(REGION_SIZE // cpu.word))
        self.junk = b"".join(map(self.to_bytes, words))
        self.registers = [self.register(name) for name in cpu.registers]
        self.sp, self.pc = self.registers[-2:]
        self.link = self.register(cpu.link_register) if cpu.link_register else None
        self.pushed_by_call = 0 if self.link else cpu.word
        # MSVC's stack cookie helpers for arm64 return with the stack pointer moved.
        self.sp_changes = (0, 16) if (system, cpu) == ("windows", ARM64) else (0,)
        # Only on x86 may a callee pop its arguments, so that the stack pointer proves nothing.
        self.callees_pop = cpu is X86
        checked = ("edi", "esi", "ebx", "ebp") if self.callees_pop else ()
        self.callee_saved = [self.register(name) for name in checked]

    def register(self, name: str) -> int:
        architecture = self.cpu.engine[0]
        constants = getattr(unicorn, f"{architecture.lower()}_const")
        return int(getattr(constants, f"UC_{architecture}_REG_{name.upper()}"))

    def read(self, register: int) -> int:
        return int(self.uc.reg_read(register))

    def to_bytes(self, word: int) -> bytes:
        return word.to_bytes(self.cpu.word, "little")

    def junk_word(self) -> int:
        if self.random.random() < POINTER_SHARE:
            return HEAP + 16 * self.random.randrange(REGION_SIZE // 32)
        return self.random.randrange(9)

    def sample(self, seed: int, runs: int) -> Samples:
        self.random.seed(seed)
        self.boot()
        samples: Samples = {}
        self.sampled = samples.keys()
        for _ in range(runs):
            if self.junk_pages <= MAX_JUNK_PAGES * 2 // 3:
                samples |= self.run()
        return samples

    def boot(self) -> None:
        architecture, mode = self.cpu.engine
        self.uc = uc = unicorn.Uc(
            getattr(unicorn, f"UC_ARCH_{architecture}"), getattr(unicorn, f"UC_MODE_{mode}")
        )
        regions = {self.image.module.base: self.image.memory, HEAP: self.junk, STACK: self.junk}
        for address, content in regions.items():
            uc.mem_map(address, len(content) + -len(content) % PAGE)
            uc.mem_write(address, content)
        if self.cpu is ARM64:
            uc.reg_write(self.register("cpacr_el1"), 3 << 20)  # Enables floating point.
        self.junk_pages = 0
        unmapped = unicorn.UC_HOOK_MEM_READ_UNMAPPED | unicorn.UC_HOOK_MEM_WRITE_UNMAPPED
        uc.hook_add(unicorn.UC_HOOK_CODE, lambda _, pc, size, __: self.step(pc, pc + size))
        uc.hook_add(unmapped, lambda _, __, address, *___: self.map_junk(address))
        uc.hook_add(unicorn.UC_HOOK_MEM_FETCH_UNMAPPED, lambda *_: False)

    def map_junk(self, address: int) -> bool:
        self.junk_pages += 1
        page = address - address % PAGE
        try:
            self.uc.mem_map(page, PAGE, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE)
            self.uc.mem_write(page, self.junk[:PAGE])
        except unicorn.UcError:
            return False
        return self.junk_pages < MAX_JUNK_PAGES

    def run(self) -> Samples:
        self.calls: list[Call] = []
        self.pending: list[tuple[Thread, list[Call]]] = []
        self.steps, self.pushes, self.last = 0, 0, Kind.OTHER
        for register in self.registers[:-2]:
            self.uc.reg_write(register, self.junk_word())
        pc, sp = self.random.choice(self.functions), FIRST_SP - self.pushed_by_call
        while True:
            self.uc.reg_write(self.sp, sp)
            with contextlib.suppress(unicorn.UcError):
                self.uc.emu_start(pc, until=1)
            if not self.left_by_tail_call():
                break
            pc, sp = self.calls[-1].return_address, self.calls[-1].sp + self.calls[-1].popped
        samples = {}
        for thread, calls in self.pending:
            proven = list(itertools.takewhile(lambda call: call.has_returned, calls))
            if len(proven) >= MIN_CALLS:
                pc = thread.registers[-1]
                samples[pc] = thread, [pc, *(call.return_address for call in proven)]
        return samples

    def left_by_tail_call(self) -> bool:
        """True after a jump out of the image, with the return address where a callee finds it."""
        if not self.calls or self.last is not Kind.LEAVE or self.read(self.pc) in self.code:
            return False
        call, sp = self.calls[-1], self.read(self.sp)
        if sp != call.sp - self.pushed_by_call:
            return False
        if self.link:
            return self.read(self.link) == call.return_address
        return bytes(self.uc.mem_read(sp, self.cpu.word)) == self.to_bytes(call.return_address)

    def step(self, pc: int, next_pc: int) -> None:
        kind, target = self.code[pc]
        self.steps += 1
        if self.calls and pc == self.calls[-1].return_address and self.last is Kind.LEAVE:
            call = self.calls.pop()
            call.has_returned = self.is_clean_return(call)
        self.last = kind
        is_wanted = len(self.calls) >= MIN_CALLS and pc not in self.sampled
        if is_wanted and self.random.random() < SAMPLED_SHARE:
            self.take_sample(pc)
        is_spoilt = kind is Kind.CALL and self.is_overwritten(pc, next_pc)
        if kind is Kind.TRAP or is_spoilt or self.steps > MAX_STEPS:
            self.uc.emu_stop()
        elif kind is Kind.PUSH:
            self.pushes += 1
        elif kind is Kind.BRANCH and target and self.random.random() < FLIPPED_SHARE:
            self.uc.reg_write(self.pc, self.random.choice((target, next_pc)))
        elif kind is Kind.CALL and target != next_pc:
            self.call(next_pc, is_direct=bool(target))

    def is_overwritten(self, start: int, end: int) -> bool:
        """A junk pointer may have led to a write into the code, which then is not what it seems."""
        at = start - self.image.module.base
        return (
            bytes(self.uc.mem_read(start, end - start)) != self.image.memory[at : at + end - start]
        )

    def take_sample(self, pc: int) -> None:
        *general, sp, _ = map(self.read, self.registers)
        if STACK + 2 * RED_ZONE < sp < FIRST_SP:
            start, end = sp - RED_ZONE, FIRST_SP + 3 * RED_ZONE
            stack = bytes(self.uc.mem_read(start, end - start))
            self.pending.append((Thread([*general, sp, pc], start, stack), self.calls[::-1]))

    def call(self, return_address: int, is_direct: bool) -> None:
        sp, popped = self.read(self.sp), 0
        if self.callees_pop and self.code[return_address].kind is not Kind.DROP_ARGUMENTS:
            guesses = self.pushes, self.pushes, self.random.randint(0, self.pushes)
            popped = self.cpu.word * self.random.choice(guesses)
        self.pushes = 0
        # Also for a skipped call, or code that runs on past a no-return call could still return.
        if self.link:
            self.uc.reg_write(self.link, return_address)
        is_winding_down = self.steps > MAX_STEPS // 2 or len(self.calls) > MAX_CALLS
        if is_winding_down or (not is_direct and self.random.random() < SKIPPED_SHARE):
            self.jump(return_address, sp + popped)
            return
        self.calls.append(Call(return_address, sp, popped, list(map(self.read, self.callee_saved))))
        if not is_direct:
            if not self.link:
                self.uc.mem_write(sp - self.cpu.word, self.to_bytes(return_address))
            self.jump(self.random.choice(self.functions), sp - self.pushed_by_call)

    def jump(self, pc: int, sp: int) -> None:
        self.uc.reg_write(self.sp, sp)
        self.uc.reg_write(self.pc, pc)

    def is_clean_return(self, call: Call) -> bool:
        if not self.callees_pop:
            return abs(self.read(self.sp) - call.sp) in self.sp_changes
        # A wrong guess of what a skipped callee pops shows as wrongly restored registers.
        # Prologue helpers are excused, and are known by their change of ebp.
        now = list(map(self.read, self.callee_saved))
        return now == call.saved or now[-1] != call.saved[-1]
