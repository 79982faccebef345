"""Truth by sampling a program under Wine or qemu, from the system's own unwinder.

The dumps are minidumps. They list every module, the system's under ids that no file has.
"""

import contextlib
import hashlib
import io
import os
import random
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from struct import Struct

from . import cases, images, minidump
from .job import Job
from .minidump import Module, Thread

SAMPLES, MAX_RUNS, QEMU_SECONDS, WINE_SECONDS = 500, 50, 900, 60
OUTPUT = "samples"
GNU_TRIPLETS = {"arm64": "aarch64-linux-gnu"}
HEADER, FRAME, MODULE = Struct("<3Q33Q"), Struct("<Q"), Struct("<QQ112s")  # See programs/sample.h.


@dataclass(frozen=True)
class Sample:
    thread: Thread
    frames: list[int]
    modules: list[tuple[int, int, bytes]]

    @property
    def is_in_module(self) -> bool:
        """False in the code that Wine or qemu has in place of a kernel."""
        return any(0 <= self.frames[0] - base < size for base, size, _ in self.modules)


def read_samples(path: Path, register_count: int) -> Iterator[Sample]:
    file = io.BytesIO(path.read_bytes())
    while len(header := file.read(HEADER.size)) == HEADER.size:
        frame_count, module_count, stack_size, *registers = HEADER.unpack(header)
        frames = file.read(frame_count * FRAME.size)
        modules = file.read(module_count * MODULE.size)
        stack = file.read(stack_size)
        if len(stack) == stack_size:  # The program's exit can cut the last sample.
            yield Sample(
                Thread(registers[:register_count], registers[register_count - 2], stack),
                [pc for (pc,) in FRAME.iter_unpack(frames)],
                list(MODULE.iter_unpack(modules)),
            )


def run(job: Job, command: list[str | Path], environment: dict[str, str], seconds: int) -> None:
    quiet = subprocess.DEVNULL  # Under Wine, CPython cannot start with a file as its error stream.
    subprocess.run(
        command,
        cwd=job.root,
        env=environment,
        stdin=quiet,
        stdout=quiet,
        stderr=quiet,
        timeout=seconds,
        check=True,
    )


def sample(job: Job, run_once: Callable[[], None]) -> list[Sample]:
    """Repeats the program until it has been sampled at enough addresses."""
    by_pc: dict[int, Sample] = {}
    count = job.subject.samples or SAMPLES
    for _ in range(MAX_RUNS):
        run_once()
        taken = read_samples(job.scratch / OUTPUT, len(job.cpu.registers))
        by_pc |= {one.frames[0]: one for one in taken if one.is_in_module}
        if len(by_pc) >= count:
            break
    return random.Random(1).sample(list(by_pc.values()), min(count, len(by_pc)))


def sample_under_wine(job: Job) -> list[Sample]:
    compiler = "x86_64-w64-mingw32-gcc"
    sampler = job.compile(compiler, "sampler.dll", "-shared", "sampler_windows.c", "-lntdll")
    preload = job.compile(compiler, "preload.exe", "preload_windows.c")
    program = job.root / job.subject.file
    environment = os.environ | {
        "WINEPREFIX": str(job.scratch / "wine"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe=",
        "WINEPATH": ";".join(f"Z:{(job.root / file).parent}" for file in job.subject.libraries),
        "SAMPLES": f"Z:{job.scratch / OUTPUT}",
    }
    line = subprocess.list2cmdline([f"Z:{program}".replace("/", "\\"), *job.arguments])

    def run_once() -> None:
        # Now and then the sampled program hangs under Wine. The samples up to there are good.
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                run(job, ["wine", preload, f"Z:{sampler}", line], environment, WINE_SECONDS)
        finally:
            subprocess.run(["wineserver", "--kill"], env=environment, check=False)

    return sample(job, run_once)


def sample_under_qemu(job: Job) -> list[Sample]:
    triplet = GNU_TRIPLETS[job.cpu.name]
    sampler = job.compile(f"{triplet}-gcc", "sampler.so", "-shared", "-fPIC", "sampler_linux.c")
    folders = [f"/usr/{triplet}/lib", *(job.root / top / triplet for top in ("lib", "usr/lib"))]
    command: list[str | Path] = [f"qemu-{triplet.split('-')[0]}", "-L", f"/usr/{triplet}"]
    command += ["-singlestep"]  # Otherwise signals arrive only between basic blocks.
    command += ["-E", f"LD_PRELOAD={sampler}"]
    command += ["-E", "LD_LIBRARY_PATH=" + ":".join(map(str, folders))]
    environment = {"PATH": os.environ["PATH"], "LC_ALL": "C", "SAMPLES": str(job.scratch / OUTPUT)}
    command += [job.binary, *job.arguments]
    return sample(job, lambda: run(job, command, environment, QEMU_SECONDS))


def missing_module(system: str, name: str, size: int) -> Module:
    digest = hashlib.sha1(name.encode()).digest()
    if system == "windows":
        record = images.pdb_record(digest[:16], 1, Path(name).stem + ".pdb")
        timestamp = int.from_bytes(digest[16:], "little")
        return Module("C:\\Windows\\System32\\" + name, 0, size, record, timestamp)
    return Module("/usr/lib/" + name, 0, size, b"LEpB" + digest)


def make(job: Job) -> None:
    folder = job.binary.parent
    samples = sample_under_wine(job) if job.system == "windows" else sample_under_qemu(job)
    names = [Path(file).name for file in (job.subject.file, *job.subject.libraries)]
    present = {name: images.load(folder / name, job.cpu.name).module for name in names}

    def describe(base: int, size: int, padded_name: bytes) -> Module:
        name = padded_name.partition(b"\0")[0].decode()
        module = present.get(name) or missing_module(job.system, name, size)
        return replace(module, base=base, size=size)

    made = []
    for number, one in enumerate(samples):
        made.append(cases.Case(f"{number:05}.dmp", one.frames))
        modules = [describe(*module) for module in one.modules]
        minidump.write(folder / made[-1].file, job.system, job.cpu, modules, one.thread)
    cases.write(folder, made)
