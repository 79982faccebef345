"""Profiles that are taken under Wine, and read on this host."""

import sys
from pathlib import Path

import pytest
from harness import ROOT
from test_wine import compile_for, folder_for
from wine import wine

sys.path.insert(0, str(ROOT / "tests/profile"))
from profiling import assert_seventy_thirty, count_with, folded, parse_folded, samples

pytestmark = pytest.mark.sampled

SOURCE = Path(__file__).parent / "profiled.c"


@pytest.mark.parametrize("options", [[], ["--wall"]])
def test_a_program_with_a_plugin(tmp_path, options):
    plugin = ["-shared", "-DPLUGIN", f"-I{ROOT}/examples"]
    compile_for("x86_64", tmp_path / "worker.dll", SOURCE, *plugin)
    program = compile_for("x86_64", tmp_path / "host program.exe", SOURCE)
    path = tmp_path / "r"
    wine(folder_for("x86_64") / "unspool.exe", "record", "-o", path, *options, "--", program)
    stacks = folded(path, "--search", tmp_path)
    working = type(stacks)({stack: n for stack, n in stacks.items() if "plugin_work" in stack})
    assert_seventy_thirty(working)
    assert count_with(working, "mainCRTStartup", "main", "plugin_work") == working.total()
    assert not options or stacks.total() > working.total() + 10
    inside = [s for s in samples(path) if s["frames"][0].get("module") == "worker.dll"]
    assert {sample["stop"] for sample in inside} == {"complete"}


@pytest.mark.parametrize("cpu", ["x86_64", "i686"])
def test_cpu_time_is_not_charged_to_the_wait(tmp_path, cpu):
    program = compile_for(cpu, tmp_path / "bursts.exe", SOURCE.with_name("bursts.c"))
    wine(folder_for("x86_64") / "unspool.exe", "record", "-o", tmp_path / "r", "--", program)
    stacks = folded(tmp_path / "r", "--search", tmp_path)
    assert count_with(stacks, "compute") > 0.7 * stacks.total() > 10


def test_a_dll_is_not_blamed_for_the_next_at_its_address(tmp_path):
    for name in "first", "second":
        link = "-Wl,--image-base=0x30000000,--disable-dynamicbase,--build-id"
        source = SOURCE.with_name("plugin.c")
        compile_for(
            "x86_64", tmp_path / f"{name}.dll", source, "-shared", f"-Drelay=in_{name}", link
        )
    program = compile_for("x86_64", tmp_path / "swapper.exe", SOURCE.with_name("swapper.c"))
    wine(folder_for("x86_64") / "unspool.exe", "record", "-o", tmp_path / "r", "--", program)
    stacks = folded(tmp_path / "r", "--search", tmp_path)
    for name, other in ("first", "second"), ("second", "first"):
        assert count_with(stacks, f"use_{name}", f"in_{name}") > 10
        assert not count_with(stacks, f"use_{name}", f"in_{other}")


def test_the_suspending_example():
    output = wine(folder_for("x86_64") / "example_suspend_sampler_windows.exe")
    assert_seventy_thirty(parse_folded(output))


def test_the_suspending_example_of_release_0_1():
    folder = folder_for("x86_64")
    source = ROOT / "tests/profile/examples-0.1/suspend_sampler_windows.c"
    program = compile_for("x86_64", folder / "earlier.exe", source, f"-L{folder}", "-lunspool")
    assert_seventy_thirty(parse_folded(wine(program)))
