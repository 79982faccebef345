"""Truth by single-stepping a native program beside a shadow stack. The dumps are ELF cores."""

import re
import subprocess
from pathlib import Path

from . import images
from .job import Job

MAX_SAMPLES = 2000


def copy_libraries(job: Job) -> None:
    """The copies have other build ids, so that no file matches them once they are gone."""
    listing = subprocess.check_output(["ldd", job.binary], text=True)
    for name, path in re.findall(r"(\S+) => (/\S+)", listing):
        build_id = images.load(Path(path), job.cpu.name).module.codeview.removeprefix(b"LEpB")
        (job.scratch / name).write_bytes(Path(path).read_bytes().replace(build_id, build_id[::-1]))


def make(job: Job) -> None:
    step = job.compile("gcc", "step", "step.c", "core.c")
    environment = {"LC_ALL": "C", "PERL_HASH_SEED": "1"}
    if job.is_alone:
        copy_libraries(job)
        environment["LD_LIBRARY_PATH"] = str(job.scratch)
    folder, count = job.binary.parent, str(job.subject.samples or MAX_SAMPLES)
    with (folder / "truth.jsonl").open("w") as truth:
        subprocess.run(
            [step, folder, count, job.binary, *job.arguments],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=truth,
            check=True,
        )
