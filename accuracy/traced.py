"""Truth from qemu's log of every instruction, beside a shadow stack. The dumps are minidumps.

A second run, which takes the same course, is stopped through qemu's debugger port at the first
visit to each chosen address.
"""

import random
import re
import socket
import subprocess
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from . import cases, images, minidump
from .job import Job
from .minidump import Module, Thread

SAMPLES, GUEST_BASE, ABOVE_FIRST_SP, TIMEOUT_SECONDS = 3000, 1 << 40, 8192, 60
KERNEL_HELPERS = 0xFFFF0
LISTED = re.compile(rb"0x(\w+): +(\w+(?: \w{4})?)  +(\S+) *(.*)")
CONDITION = rb"(eq|ne|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)?"
CALL = re.compile(rb"blx?" + CONDITION + rb" .*|jalr? ra,.*")
RETURN = re.compile(rb"ret |bx\w* lr|mov\w* pc, lr|pop\S* .*pc}|ldr\S* pc, \[sp\].*")


class Guest(NamedTuple):
    triplet: str
    order: list[int]  # The debugger's number for each of the CPU's `registers`.


GUESTS = {
    "arm": Guest("arm-linux-gnueabihf", [*range(13), 14, 13, 15]),
    "riscv64": Guest("riscv64-linux-gnu", [1, *range(3, 32), 2, 32]),
}


class Instruction(NamedTuple):
    end: int
    calls: bool
    returns: bool


def first_visits(log: Iterable[bytes]) -> dict[int, list[int]]:
    """The stack at each, in order, up to the first return that a longjmp makes."""
    listed: dict[int, Instruction] = {}
    visits: dict[int, list[int]] = {}
    stack: list[int] = []
    last = Instruction(0, False, False)
    for line in log:
        if line.startswith(b"Trace"):
            pc = int(line.split(b"/")[1], 16)
            if pc != last.end and last.calls:
                stack.append(last.end)
            elif pc != last.end and last.returns and (not stack or stack.pop() != pc):
                break
            if pc not in visits and pc >> 12 != KERNEL_HELPERS:
                visits[pc] = [pc, *reversed(stack)]
            # qemu itself runs the helpers that the kernel maps for older ARM programs.
            last = Instruction(0, False, True) if pc >> 12 == KERNEL_HELPERS else listed[pc]
        elif found := LISTED.match(line):
            address, text = int(found[1], 16), found[3] + b" " + found[4].strip()
            end = address + len(found[2].replace(b" ", b"")) // 2
            listed[address] = Instruction(
                end, bool(CALL.fullmatch(text)), bool(RETURN.fullmatch(text))
            )
    return visits


class Debugger:
    """The little of GDB's remote protocol that is needed."""

    def __init__(self, port: Path) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(TIMEOUT_SECONDS)
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while self.socket.connect_ex(str(port)) and time.monotonic() < deadline:
            time.sleep(0.01)

    def ask(self, request: str) -> str:
        self.socket.sendall(f"+${request}#{sum(request.encode()) % 256:02x}".encode())
        reply = b""
        while reply[-3:-2] != b"#":
            if not (more := self.socket.recv(65536)):
                raise SystemExit("qemu's second run took another course")
            reply += more
        return reply[reply.index(b"$") + 1 : -3].decode()

    def run_to(self, pc: int) -> None:
        for request in f"Z0,{pc:x},2", "c", f"z0,{pc:x},2":
            self.ask(request)

    def registers(self, job: Job) -> list[int]:
        data, word = bytes.fromhex(self.ask("g")), job.cpu.word
        order = GUESTS[job.cpu.name].order
        return [int.from_bytes(data[word * i :][:word], "little") for i in order]


def mapped(pid: int, known: dict[str, Module]) -> list[Module]:
    bases: dict[str, int] = {}
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        start, name = int(line.split("-")[0], 16), line.rpartition("/")[2]
        if name in known and GUEST_BASE <= start < 2 * GUEST_BASE:
            bases.setdefault(name, start - GUEST_BASE)
    return [replace(known[name], base=base) for name, base in bases.items()]


def stop_at(
    job: Job, pid: int, debugger: Debugger, pcs: list[int], known: dict[str, Module]
) -> Iterator[tuple[Thread, list[Module]]]:
    *_, first_sp, first_pc = debugger.registers(job)
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for pc in pcs:
            if pc != first_pc:
                debugger.run_to(pc)
            registers = debugger.registers(job)
            sp = registers[-2]
            memory.seek(GUEST_BASE + sp)
            stack = memory.read(first_sp + ABOVE_FIRST_SP - sp)
            yield Thread(registers, sp, stack), mapped(pid, known)


def make(job: Job) -> None:
    """Without "run", the subject is a library, and programs/libraries.c is run instead."""
    folder, triplet = job.binary.parent, GUESTS[job.cpu.name].triplet
    files = [job.root / file for file in (job.subject.file, *job.subject.libraries)]
    program = files[0]
    if job.subject.run is None:
        program = job.compile(f"{triplet}-gcc", "libraries", "libraries.c", "-lm")
        (folder / program.name).write_bytes(program.read_bytes())
        files.append(program)
    known = {f.resolve().name: images.load(folder / f.name, job.cpu.name).module for f in files}
    qemu = [f"qemu-{job.cpu.name}", "-L", f"/usr/{triplet}", "-B", hex(GUEST_BASE), "-seed", "1"]
    command = [str(program), *(job.subject.run or [])]
    path = ":".join(sorted({str(file.parent) for file in files}))
    environment = {"PERL_HASH_SEED": "1", "TZ": "CET-1CEST,M3.5.0,M10.5.0/3"}
    qemu += ["-E", f"LD_LIBRARY_PATH={path}"]

    def start(*options: str) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [*qemu, *options, *command],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )

    with start("-singlestep", "-d", "in_asm,exec,nochain") as process:
        visits = first_visits(process.stderr or [])
        process.kill()
    count = min(job.subject.samples or SAMPLES, len(visits))
    chosen = set(random.Random(1).sample(list(visits), count))
    pcs = [pc for pc in visits if pc in chosen]
    made = []
    with start("-g", str(job.scratch / "port")) as process:
        try:
            stops = stop_at(job, process.pid, Debugger(job.scratch / "port"), pcs, known)
            for number, (pc, (thread, modules)) in enumerate(zip(pcs, stops, strict=True)):
                made.append(cases.Case(f"{number:05}.dmp", visits[pc]))
                minidump.write(folder / made[-1].file, job.system, job.cpu, modules, thread)
        finally:
            process.kill()
    cases.write(folder, made)
