"""Building subjects, recording them, and reading the results."""

import json
import math
import re
from collections import Counter
from pathlib import Path

import pytest
from harness import ROOT, run, tool, unspool

HERE = Path(__file__).parent
PROGRAMS = HERE / "programs"
PERF_RECORD = ["record", "--no-buildid-cache", "--no-bpf-event", "-ecpu-clock", "-F999"]


def compile_c(output, source, *options):
    flags = ["-O2", "-g", "-D_GNU_SOURCE", "-pthread", f"-I{ROOT}/examples"]
    run(tool("gcc"), *flags, PROGRAMS / source, *options, "-o", output)
    return output


def record(path, *arguments, status=0, **options):
    """Skips the test if it asks for perf events and may not have them."""
    result = unspool("record", "-o", path, *arguments, status=None, **options)
    if "perf events" in result.stderr and not result.stderr.count(" samples ("):
        pytest.skip(result.stderr)
    assert result.returncode == status, result.stderr
    return path


def record_shapes(program, *options):
    run(tool("g++"), "-O2", "-g", "-pthread", *options, PROGRAMS / "shapes.cpp", "-o", program)
    return record(program.with_suffix(".rec"), "--method=perf", "--", program)


def perf_record(path, *arguments, status=0):
    perf = [tool("perf"), *PERF_RECORD, "-o", path]
    if run(*perf, "--no-buildid", "true", status=None).returncode:
        pytest.skip("perf events are not allowed here")
    run(*perf, *arguments, status=status)
    return path


def parse_folded(text):
    stacks = Counter()
    for line in text.splitlines():
        stack, count = line.rsplit(" ", 1)
        stacks[tuple(stack.split(";"))] += int(count)
    return stacks


def folded(path, *arguments, **options):
    return parse_folded(unspool("report", "--format=folded", path, *arguments, **options).stdout)


def samples(path, *arguments):
    lines = unspool("report", "--format=json", path, *arguments).stdout.splitlines()
    return [json.loads(line) for line in lines]


def count_with(stacks, *parts):
    """Of the stacks with frames that hold these whole words, in this order. * is any letters.

    Part of a word would also match what the kernel or the loader now and then adds to a profile.
    """
    patterns = (re.escape(part).replace(r"\*", r"\w*") for part in parts)
    words = [re.compile(rf"(?<!\w){pattern}(?!\w)") for pattern in patterns]

    def has(stack):
        frames = iter(stack)
        return all(any(map(word.search, frames)) for word in words)

    return sum(count for stack, count in stacks.items() if has(stack))


def share_complete(listed):
    return sum(sample["stop"] == "complete" for sample in listed) / len(listed)


def assert_seventy_thirty(stacks, seventy="seventy", thirty="thirty"):
    """Within five standard errors, and two points for the loops' own difference in speed."""
    more, less = count_with(stacks, seventy), count_with(stacks, thirty)
    assert more + less > max(50, 0.8 * stacks.total()), stacks
    assert abs(more / (more + less) - 0.7) < 5 * math.sqrt(0.21 / (more + less)) + 0.02
