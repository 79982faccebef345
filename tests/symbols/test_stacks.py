"""Names on the frames of a running program."""

import contextlib
import subprocess
import time
import zipfile
from pathlib import Path

import pytest
from harness import run, tool, unspool, unspool_json
from naming import PROGRAMS, addresses_of, build, build_id, line_of, split_debug

JUMPS = PROGRAMS / "jumps.c"


@contextlib.contextmanager
def waiting(*command):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            while Path(f"/proc/{process.pid}/stat").read_text().rsplit(") ")[1][0] == "R":
                time.sleep(0.005)
            yield process.pid
        finally:
            process.kill()


def frames_by_function(pid, *options):
    frames = unspool_json("pid", *options, pid)[0]["threads"][0]["frames"]
    return {frame.get("function"): frame for frame in frames}


def tail_calls(frame):
    return [(call["function"], call.get("line")) for call in frame.get("tail_calls", [])]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("version", [4, 5])
def test_call_sites_prove_a_chain_of_tail_calls(tmp_path, compiler, version):
    program = build(tmp_path / "jumps", f"-gdwarf-{version}", source=JUMPS, compiler=compiler)
    with waiting(program) as pid:
        frames = frames_by_function(pid)
        assert "tail call" in unspool("pid", pid).stdout
    assert frames["leaf"]["line"] == line_of("leaf", JUMPS)
    assert frames["main"]["line"] == line_of("main", JUMPS)
    assert tail_calls(frames["leaf"]) == [
        (name, line_of(name, JUMPS)) for name in ("middle", "outer")
    ]
    assert [name for name, frame in frames.items() if tail_calls(frame)] == ["leaf"]


def test_of_two_ways_only_what_both_share_is_shown(tmp_path):
    with waiting(build(tmp_path / "jumps", source=JUMPS), "either") as pid:
        assert tail_calls(frames_by_function(pid)["leaf"]) == [("either", None)]


def test_a_direct_call_proves_one_tail_call(tmp_path):
    with waiting(build(tmp_path / "jumps", "-g0", source=JUMPS)) as pid:
        assert tail_calls(frames_by_function(pid)["leaf"]) == [("outer", None)]
        assert list(frames_by_function(pid, "--no-symbols")) == [None]
        modules = unspool_json("pid", pid)[0]["modules"]
    assert next(module for module in modules if module["name"] == "jumps")["symbols"] == "table"


def test_a_function_without_a_name_can_be_a_tail_call(tmp_path):
    program = build(tmp_path / "jumps", "-g0", source=JUMPS)
    outer = addresses_of("outer", program).start
    run(tool("objcopy"), "--strip-symbol=outer", program)
    with waiting(program) as pid:
        assert tail_calls(frames_by_function(pid)["leaf"]) == [(f"sub_{outer:x}", None)]


@pytest.mark.parametrize(
    "flags", ["", "-Wl,-z,ibtplt", "-fuse-ld=mold", "-fuse-ld=lld -Wl,-z,retpolineplt,-z,now"]
)
@pytest.mark.parametrize("has_sections", [True, False])
def test_a_plt_entry_is_no_tail_call(tmp_path, flags, has_sections):
    library = build(tmp_path / "jumps.so", "-shared", "-fPIC", "-Dmain=callee", source=JUMPS)
    source = tmp_path / "main.c"
    source.write_text(
        "int callee(int, char **);\nint (*volatile taken)(int, char **);\n"
        "int main(int n, char **w) { taken = callee; return callee(n, w) + 1; }\n"
    )
    compiler = "clang" if "lld" in flags else "gcc"
    program = build(tmp_path / "main", library, *flags.split(), source=source, compiler=compiler)
    if not has_sections:
        run(tool("llvm-objcopy"), "--strip-sections", program)
    with waiting(program) as pid:
        assert tail_calls(frames_by_function(pid)["callee"]) == []


def test_each_library_in_an_apk_is_its_own_module(tmp_path):
    """Android's loader maps libraries straight from the archive; this program does the same."""
    libraries = []
    for name in ("first", "second"):
        source = tmp_path / f"{name}.c"
        source.write_text(f"int {name}(int (*next)(void)) {{ return next() + 1; }}\n")
        libraries.append(
            build(
                tmp_path / f"lib{name}.so",
                "-shared",
                "-fPIC",
                "-nostdlib",
                f"-Wl,-e,{name},-soname,lib{name}.so",
                source=source,
            )
        )
    archive, offsets = tmp_path / "base.apk", []
    with zipfile.ZipFile(archive, "w") as apk:
        for library in libraries:
            entry = zipfile.ZipInfo(f"lib/{library.name}")
            header_end = apk.fp.tell() + 30 + len(entry.filename)
            entry.extra = bytes(-header_end % 4096)
            offsets.append(str(header_end + len(entry.extra)))
            apk.writestr(entry, library.read_bytes())
    loader = build(tmp_path / "loader", source=PROGRAMS / "apk_loader.c")
    with waiting(loader, archive, *offsets) as pid:
        report = unspool_json("pid", pid)[0]
    found = [frame.get("function") for frame in report["threads"][0]["frames"]]
    assert [name for name in found if name in ("first", "second", "main")] == [
        "second",
        "first",
        "main",
    ]
    assert {build_id(library) for library in libraries} <= {
        m.get("code_id") for m in report["modules"]
    }


def test_a_debug_file_under_the_binarys_name_is_not_taken_for_it(tmp_path):
    program = build(tmp_path / "jumps", source=JUMPS)
    split_debug(program, tmp_path / "symbols/jumps")
    identity, start = build_id(program), addresses_of("leaf", tmp_path / "symbols/jumps").start
    folders = ["--search", tmp_path / "symbols", "--search", tmp_path]
    report = unspool("symbolize", "--explain", *folders, f"jumps/{identity}+{start:x}")
    assert f"using {program}:" in report.stderr and "leaf at" in report.stdout


def test_explain_is_data_too(tmp_path):
    program = build(tmp_path / "jumps", source=JUMPS)
    split_debug(program, tmp_path / "elsewhere/symbols")
    build(tmp_path / "old/jumps.debug", "-O1", source=JUMPS)
    with waiting(program) as pid:
        report = unspool_json("pid", "--explain", "--search", tmp_path / "old", pid)[0]
    module = next(module for module in report["modules"] if module["name"] == "jumps")
    refused = [attempt for attempt in module["tried"] if attempt["status"] == "mismatch"]
    assert [attempt["place"] for attempt in refused] == [f"{tmp_path}/old/jumps.debug"]
    assert (
        build_id(program) in refused[0]["outcome"]
        and build_id(program) in module["symbols_problem"]
    )
