"""Running tools and the unspool command from tests."""

import json
import os
import resource
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("UNSPOOL_BUILD", ROOT / "build"))
UNSPOOL = BUILD / "unspool"
SHARED = ROOT.parent / "shared"
IS_SANITIZED = UNSPOOL.exists() and b"__asan_init" in UNSPOOL.read_bytes()

WITHOUT_SHARED = "../shared is absent"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason=WITHOUT_SHARED)


def only_if(applies):
    """Marks a test that means nothing in some builds, or that another stage runs. It is then not
    collected, whereas a test that lacks something is skipped."""
    return pytest.mark.only_if(applies)


only_in_full = only_if("UNSPOOL_FULL" in os.environ)


def tool(*names):
    """The first of these programs that is installed, with or without a version suffix."""
    for name in names:
        for suffix in ("-16", "-19", "-18", "-17", ""):
            if path := shutil.which(name + suffix):
                # clang takes the linker that is beside it, which in /usr/bin can be of any version.
                at_home = Path(path).resolve().with_name(name)
                return str(at_home) if suffix and at_home.exists() else path
    pytest.skip(f"{names[0]} is not installed")


def run(*command, status=0, timeout=120, **options):
    """Runs a command, checks its exit status unless that is None, and returns the result."""
    result = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
        **options,
    )
    assert status in (None, result.returncode), f"{command}:\n{result.stdout}{result.stderr}"
    return result


def capped(size=512 << 20):
    """Options for `run` that cap its memory and its CPU time."""

    def cap():
        if not IS_SANITIZED:  # Its shadow memory is past any cap.
            resource.setrlimit(resource.RLIMIT_DATA, (size, size))
        resource.setrlimit(resource.RLIMIT_CPU, (30 if IS_SANITIZED else 5,) * 2)

    return {"preexec_fn": cap}


def unspool(*arguments, **options):
    return run(UNSPOOL, *arguments, **options)


def unspool_json(subcommand, *arguments, **options):
    """The objects that a subcommand prints with --format json."""
    output = unspool(subcommand, "--format", "json", *arguments, **options).stdout
    return [json.loads(line) for line in output.splitlines()]
