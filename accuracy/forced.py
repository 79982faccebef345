"""Truth for binaries that cannot run here, by forced execution. The dumps are minidumps."""

import os
import pickle
import signal

from . import cases, images, minidump
from .emulator import Emulator, Samples
from .job import Job

SAMPLES, MAX_BATCHES, RUNS_PER_BATCH, SECONDS_PER_BATCH = 2000, 1000, 25, 10


def batch(emulator: Emulator, seed: int) -> Samples:
    """Runs in a child, because junk can abort or hang Unicorn."""
    source, sink = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            signal.alarm(SECONDS_PER_BATCH)
            os.close(2)
            with open(sink, "wb") as pipe:
                pickle.dump(emulator.sample(seed, RUNS_PER_BATCH), pipe)
            os._exit(0)
        finally:
            os._exit(1)
    os.close(sink)
    with open(source, "rb") as pipe:
        data = pipe.read()
    return dict(pickle.loads(data)) if os.waitpid(child, 0)[1] == 0 else {}


def make(job: Job) -> None:
    folder, count = job.binary.parent, job.subject.samples or SAMPLES
    image = images.load(job.binary, job.cpu.name)
    emulator = Emulator(image, job.system, job.cpu)
    samples: Samples = {}
    for seed in range(MAX_BATCHES):
        samples = batch(emulator, seed) | samples
        if len(samples) >= 2 * count:
            break
    made = []
    for number, pc in enumerate(emulator.random.sample(sorted(samples), min(count, len(samples)))):
        thread, frames = samples[pc]
        made.append(cases.Case(f"{number:05}.dmp", frames, open_ended=True))
        minidump.write(folder / made[-1].file, job.system, job.cpu, [image.module], thread)
    cases.write(folder, made)
