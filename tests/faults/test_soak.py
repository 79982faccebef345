"""A short soak. UNSPOOL_SOAK_SECONDS sets its length, as ./dev soak SECONDS does."""

import json
import os
from pathlib import Path

from harness import BUILD, run

SECONDS = int(os.environ.get("UNSPOOL_SOAK_SECONDS", "2"))


def soak(folder, seconds, loads, *flags):
    source = Path(__file__).parent / "subjects/traced.c"
    for frame in 200, 400:
        options = "-O2", "-shared", "-fPIC", "-Wl,--build-id=sha1", f"-DFRAME={frame}", *flags
        run("gcc", *options, source, "-o", folder / f"{frame}.so")
    words = BUILD / "tests/bin/soak", seconds, loads, "200.so", "400.so"
    output = run(*words, cwd=folder, timeout=seconds + 400).stdout
    print(output)
    return [json.loads(line) for line in output.splitlines()]


def test_no_stack_is_wrong_and_memory_is_flat(tmp_path):
    *_, middle, _, _, last = soak(tmp_path, SECONDS, 5000)
    assert last["wrong"] == 0 and last["samples"] > 1000 and last["nested"] > 0
    assert last["incomplete"] < last["samples"] / 20
    assert last["heap_in_use_kib"] < middle["heap_in_use_kib"] + 256
    assert last["resident_kib"] < middle["resident_kib"] + 4096
    assert last["mappings"] < middle["mappings"] + 100


def test_huge_plugins_stay_right_and_cached(tmp_path):
    """These plugins each span 2^39 bytes."""
    *_, last = soak(tmp_path, 0, 1000, "-Wl,--section-start=far=0x8000000000")
    assert last["wrong"] == 0
    assert last["uncached"] < last["samples"] / 20  # Only rules with expressions.
