"""The binaries that sets are made from, and how to obtain them."""

import getpass
import json
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Subject:
    """An entry of subjects.json. docs/accuracy.md explains the fields."""

    file: str
    libraries: list[str] = field(default_factory=list)
    run: list[str] | None = None
    samples: int | None = None
    npm: str = ""
    conda: str = ""
    debian: str = ""
    platform: str = ""


def read(path: Path) -> dict[str, list[Subject]]:
    lists = json.loads(path.read_text())
    return {key: [Subject(**entry) for entry in entries] for key, entries in lists.items()}


def obtain(subject: Subject, cache: Path) -> Path:
    """The folder that the subject's paths start from."""
    packages = subject.npm or subject.conda or subject.debian
    if not packages:
        return Path.cwd()
    root = cache / "packages" / re.sub(r"\W", "_", packages + subject.platform)
    if not (root / subject.file).exists():
        shutil.rmtree(root, ignore_errors=True)
        root.parent.mkdir(parents=True, exist_ok=True)
        unpack = unpack_npm if subject.npm else unpack_conda if subject.conda else unpack_debian
        unpack(subject, root)
    return root


def run(*command: str | Path, cwd: Path | None = None) -> None:
    subprocess.run(command, cwd=cwd, stdout=sys.stderr, check=True)


def unpack_npm(subject: Subject, root: Path) -> None:
    root.mkdir()
    run("npm", "pack", "--silent", subject.npm, cwd=root)
    run("tar", "xzf", *root.glob("*.tgz"), "--strip-components=1", cwd=root)


def unpack_conda(subject: Subject, root: Path) -> None:
    options = ["-qy", "--no-deps", "-c", "conda-forge", "--platform", subject.platform]
    run("micromamba", "create", *options, "-p", root, *subject.conda.split())


def unpack_debian(subject: Subject, root: Path) -> None:
    """Gives apt lists of its own, so that the system need not take on another architecture."""
    state = root.parent / f"apt-{subject.platform}"
    (state / "partial").mkdir(parents=True, exist_ok=True)
    root.mkdir()
    settings = {
        "APT::Architecture": subject.platform,
        "APT::Architectures": subject.platform,
        "APT::Sandbox::User": getpass.getuser(),
        "Dir::State::lists": state,
        "Dir::State::status": "/dev/null",
        "Dir::Cache": state,
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    run(*apt, "update")
    run(*apt, "download", *subject.debian.split(), cwd=root)
    for archive in root.glob("*.deb"):
        run("dpkg-deb", "--extract", archive, root)
