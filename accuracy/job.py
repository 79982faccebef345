"""What a source of truth is given, to make the cases of one binary."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from .cpus import Cpu
from .subjects import Subject

PROGRAMS = Path(__file__).with_name("programs")


@dataclass(frozen=True)
class Job:
    system: str
    cpu: Cpu
    is_alone: bool  # The system's libraries must not be found.
    subject: Subject
    root: Path  # Where the subject was unpacked.
    binary: Path  # Its copy, in the folder that gets the cases.
    scratch: Path  # A folder that is removed afterwards.

    @property
    def arguments(self) -> list[str]:
        if self.subject.run is None:
            raise SystemExit(f'{self.subject.file} needs "run", a list of arguments')
        return self.subject.run

    def compile(self, compiler: str, name: str, *arguments: str) -> Path:
        """Builds a program from the sources in accuracy/programs."""
        command = [compiler, "-O2", "-Wall", "-Wextra", *arguments, "-o", str(self.scratch / name)]
        subprocess.run(command, cwd=PROGRAMS, check=True)
        return self.scratch / name
