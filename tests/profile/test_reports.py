"""Narrowing, inspecting and comparing profiles."""

import json
import re
from collections import Counter

import pytest
from harness import unspool
from profiling import PROGRAMS, count_with, folded, record_shapes, samples

pytestmark = pytest.mark.sampled


@pytest.fixture(scope="module")
def before(tmp_path_factory):
    return record_shapes(tmp_path_factory.mktemp("before") / "old")


@pytest.fixture(scope="module")
def after(tmp_path_factory):
    return record_shapes(tmp_path_factory.mktemp("after") / "new", "-DSLOWER")


def test_names_are_short_unless_asked(before):
    def names(*options):
        return {name for stack in folded(before, *options) for name in stack if "::add" in name}

    assert names() == {"shop::cart::add"}
    assert len(names("--full-names")) == 2
    assert any("cart<char>::add<int>" in name for name in names("--full-names"))


def test_filters(before):
    everything, listed = folded(before), samples(before)
    helper = Counter({stack: n for stack, n in everything.items() if stack[0] == "helper"})
    assert folded(before, "--thread=helper") == helper
    tid = next(sample["tid"] for sample in listed if sample["thread"] == "helper")
    assert count_with(folded(before, f"--thread={tid}"), "helper") == helper.total() > 100
    assert folded(before, f"--process={listed[0]['pid']}") == everything
    assert not folded(before, f"--process={tid}")
    through = count_with(everything, "shop::cart::add")
    for pattern in ("add", "cart::add", "shop::*"):
        assert folded(before, "--function", pattern).total() == through
    assert folded(before, "--function=add", "--full-names").total() == through
    assert folded(before, "--without=add").total() == everything.total() - through
    assert sum(sample["count"] for sample in samples(before, "--function=add")) == through
    assert "no stack passes" in unspool("report", before, "--function=ad").stderr


@pytest.mark.parametrize("form", ["top", "json"])
def test_printed_formats_go_to_a_file_too(before, tmp_path, form):
    assert not unspool("report", before, "--format", form, "-o", tmp_path / "out").stdout
    assert (tmp_path / "out").read_text() == unspool("report", before, "--format", form).stdout
    said = unspool("report", before, "--format", form, "-o", tmp_path / "no/out", status=1).stderr
    assert "no/out: No such file" in said


def test_times(before):
    listed = samples(before)
    middle = next(s["time"] for s in listed if s["thread"] == "helper") - listed[0]["time"]
    first, second = (folded(before, side, f"{middle / 1e9:.9f}") for side in ("--to", "--from"))
    assert first + second == folded(before)
    assert count_with(first, "early") > 100
    assert count_with(second, "early") == count_with(first, "late") == 0
    assert "later than" in unspool("report", before, "--from=2", "--to=1", status=2).stderr
    assert "a number" in unspool("report", before, "--from=-1", status=2).stderr


def section(text, heading):
    rows = text.split(f"  {heading}\n")[1].split("\n\n")[0]
    return {name: int(count) for count, name in re.findall(r"% +(\d+)  (.*)", rows)}


def test_callers_callees_and_lines(before):
    stacks = folded(before)
    text = unspool("report", before, "--function=add").stdout
    callers = {name: count_with(stacks, name, "shop::cart::add") for name in ("early", "late")}
    assert section(text, "called by") == callers
    source = (PROGRAMS / "shapes.cpp").read_text().splitlines()
    hot = next(number for number, line in enumerate(source, 1) if "The hot line" in line)
    assert next(iter(section(text, "line"))).endswith(f"shapes.cpp:{hot}")
    callees = section(unspool("report", before, "--function=main").stdout, "calls")
    assert list(callees.items())[0] == ("early", count_with(stacks, "main", "early"))


def test_a_planted_regression_tops_the_comparison(before, after):
    lines = unspool("report", after, "--baseline", before).stdout.splitlines()
    *_, own, _, name = lines[3].split()
    assert name == "regressed"
    assert 10 < float(own.rstrip("%")) < 30
    assert unspool("report", before, "--baseline", after).stdout.splitlines()[3].split()[0] < "0"
    unspool("report", after, "--baseline", before, "--format=pprof", status=2)


def test_the_firefox_profilers_tables_hold_each_sample(before):
    profile = json.loads(unspool("report", before, "--format=firefox").stdout)
    assert profile["meta"]["interval"] == pytest.approx(1, abs=0.01)
    stacks, times = Counter(), []
    for thread in profile["threads"]:
        for table in (value for value in thread.values() if isinstance(value, dict)):
            assert all(len(c) == table["length"] for c in table.values() if isinstance(c, list))
        paths, tree = {None: ()}, thread["stackTable"]
        for index, (prefix, frame) in enumerate(zip(tree["prefix"], tree["frame"], strict=True)):
            name = thread["funcTable"]["name"][thread["frameTable"]["func"][frame]]
            paths[index] = (*paths[prefix], thread["stringArray"][name])
        stacks.update(paths[stack] for stack in thread["samples"]["stack"])
        assert thread["samples"]["time"] == sorted(thread["samples"]["time"])
        times += thread["samples"]["time"]
    assert stacks == folded(before, "--no-threads")
    true = sorted(sample["time"] for sample in samples(before))
    assert sorted(times) == pytest.approx([(time - true[0]) / 1e6 for time in true], abs=0.002)


def test_a_packed_recording_needs_nothing_else(before, tmp_path):
    unspool("pack", before, "-o", tmp_path / "packed")
    elsewhere = ["--no-own-path", "--cache", tmp_path / "empty"]
    assert not count_with(folded(before, *elsewhere), "early")
    for options in (["--full-names"], ["--function=add"], ["--no-inline"], ["--format=json"]):
        there = unspool("report", tmp_path / "packed", *elsewhere, *options)
        here = unspool("report", before, *options).stdout.splitlines()
        for theirs, ours in zip(there.stdout.splitlines(), here, strict=True):
            assert theirs == ours
        assert "no names" not in there.stderr
    unspool("pack", tmp_path / "missing", status=1)
    assert not (tmp_path / "missing.packed").exists()
