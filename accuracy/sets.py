"""The sets: where the truth of each comes from, and what unspool must score on it."""

import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import forced, sampled, stepped, traced
from .cpus import CPUS
from .job import Job
from .score import Floor
from .subjects import Subject, obtain
from .wipe import wipe_tables


@dataclass(frozen=True)
class Set:
    name: str  # SYSTEM-CPU, and then -bare for wiped tables or -alone for missing libraries.
    make_cases: Callable[[Job], None]
    floor: Floor

    def choose(self, lists: dict[str, list[Subject]]) -> list[Subject]:
        """A variant shares its plain set's binaries, unless it gets its truth in another way."""
        plain = SETS["-".join(self.name.split("-")[:2])]
        shared = lists.get(plain.name, []) if plain.make_cases is self.make_cases else []
        return lists.get(self.name, shared)

    def prepare(self, subject: Subject, folder: Path, cache: Path) -> Path:
        """Returns the subject's binary, in a folder with its cases, which are made on first use."""
        name = Path(subject.file).name
        binary, stamp = folder / name / name, folder / name / "subject"
        if stamp.exists() and stamp.read_text() == repr(subject):
            return binary
        print(f"Making the cases of {name} for {self.name}", file=sys.stderr)
        system, cpu, *variant = self.name.split("-")
        root = obtain(subject, cache)
        shutil.rmtree(binary.parent, ignore_errors=True)
        binary.parent.mkdir(parents=True)
        for file in subject.file, *subject.libraries:
            shutil.copy(root / file, binary.parent)
            if "bare" in variant:
                wipe_tables(binary.parent / Path(file).name)
        with tempfile.TemporaryDirectory() as scratch:
            is_alone = "alone" in variant
            self.make_cases(Job(system, CPUS[cpu], is_alone, subject, root, binary, Path(scratch)))
        stamp.write_text(repr(subject))
        return binary


EXACT, NEARLY_EXACT = Floor(exact=100), Floor(exact=99.8)
ALONE = Floor(found=97, invented=0.5)

SETS = {
    entry.name: entry
    for entry in (
        Set("linux-x64", stepped.make, EXACT),
        Set("linux-x64-bare", stepped.make, EXACT),
        Set("linux-x64-alone", stepped.make, ALONE),
        Set("linux-x86", forced.make, NEARLY_EXACT),
        Set("linux-x86-bare", forced.make, NEARLY_EXACT),
        Set("linux-arm64", forced.make, NEARLY_EXACT),
        Set("linux-arm64-bare", forced.make, NEARLY_EXACT),
        Set("linux-arm64-alone", sampled.make, ALONE),
        Set("linux-arm", traced.make, Floor(exact=99.5)),
        Set("linux-arm-bare", traced.make, Floor(exact=99.5)),
        Set("linux-riscv64", traced.make, Floor(exact=99.5)),
        Set("linux-riscv64-bare", traced.make, Floor(exact=99.5)),
        Set("windows-x64", forced.make, NEARLY_EXACT),
        Set("windows-x64-bare", forced.make, NEARLY_EXACT),
        Set("windows-x64-alone", sampled.make, ALONE),
        Set("windows-x86", forced.make, NEARLY_EXACT),
        Set("windows-arm64", forced.make, NEARLY_EXACT),
        Set("macos-x64", forced.make, NEARLY_EXACT),
        Set("macos-arm64", forced.make, NEARLY_EXACT),
    )
}
