"""Dumps as they are stored and sent: packed, piped, in a log, and apart from their programs."""

import json
import subprocess
import tarfile
import zipfile
from struct import pack

import pytest
import reports
from harness import SHARED, UNSPOOL, capped, needs_shared, run, tool, unspool, unspool_json
from minidumps import APP, STACK, Dump, old_arm64, x64
from parked import build, parked

FRAMES = pack("<8Q", STACK + 16, APP + 0x200, STACK + 32, APP + 0x300, 0, 0, 0, 0)


@pytest.fixture
def plain(tmp_path):
    dump = Dump()
    dump.list(3, dump.thread(1, x64(APP + 0x100, STACK, STACK), FRAMES))
    dump.list(4, dump.module())
    return dump.write(tmp_path / "a.dmp")


def output(*command, **options):
    return subprocess.run(command, capture_output=True, check=True, **options).stdout


def packed(path, kind):
    result = path.with_suffix(".packed")
    if kind == "zip":
        with zipfile.ZipFile(result, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("notes.txt", "It crashed.")
            archive.write(path, "inner/crash")
    elif kind == "tar":
        with tarfile.open(result, "w:gz") as archive:
            archive.add(path)
    else:
        result.write_bytes(output(tool(kind), "-c", path) if kind else path.read_bytes())
    return result


@pytest.mark.parametrize("kind", ["", "gzip", "xz", "lz4", "zstd", "zip", "tar"])
def test_packed_and_piped(plain, kind):
    [expected] = unspool_json("dump", plain)
    path = packed(plain, kind)
    assert unspool_json("dump", path) == [expected | {"source": str(path)}]
    for name in "-", "/dev/stdin":
        found = output(UNSPOOL, "dump", "--format=json", name, input=path.read_bytes())
        assert json.loads(found) == expected | {"source": name}


@pytest.mark.parametrize("kind", ["gzip", "xz"])
def test_packed_twice(plain, kind):
    path = packed(packed(plain, kind).rename(plain.with_name("inner")), "zip")
    assert unspool_json("dump", path)[0]["threads"] == unspool_json("dump", plain)[0]["threads"]


@pytest.mark.parametrize("kind", ["gzip", "xz"])
def test_read_up_to_the_cut(plain, kind):
    path = packed(plain, kind)
    path.write_bytes(path.read_bytes()[:-4])
    [result] = unspool_json("dump", path)
    assert result["threads"] == unspool_json("dump", plain)[0]["threads"]
    assert f"the {kind} stream is cut or damaged (it ends early)" in result["warnings"]


def test_what_cannot_be_unpacked(plain, tmp_path):
    path = packed(plain, "gzip")
    path.write_bytes(path.read_bytes()[:40])
    assert "cut or damaged" in unspool("dump", path, status=1).stderr
    plain.write_text("No dump.")
    assert "no file in it" in unspool("dump", packed(plain, "zip"), status=1).stderr
    with open("/dev/zero", "rb") as zeros:
        unspool("dump", "-", stdin=zeros, status=1, **capped())


def test_microdump(tmp_path):
    module = f"{APP:X} 0 9000 {'AB' * 16}0 libapp.so"
    text = reports.microdump("arm64", old_arm64(APP + 0x100, STACK, STACK), STACK, FRAMES, module)
    (tmp_path / "libapp.so.sym").write_text(
        f"MODULE Linux arm64 {'AB' * 16}0 libapp.so\nFUNC 100 10 0 inner\nFUNC 1f0 200 0 outer\n"
    )
    bare = "".join(line.split(": ", 1)[1] + "\n" for line in text.splitlines()[::2])
    for content in [*reports.as_saved(text), bare.encode()]:
        (tmp_path / "log").write_bytes(content)
        [result] = unspool_json("dump", "--search", tmp_path, tmp_path / "log")
        names = [frame["function"] for frame in result["threads"][0]["frames"]]
        assert names == ["inner", "outer", "outer"] and "warnings" not in result
        assert (result["os"], result["os_version"], result["cpu_count"]) == ("android", "a/b:14", 8)
        assert (result["crash"]["reason"], result["crash"]["address"]) == ("SIGSEGV", "0x45")
    (tmp_path / "log").write_text(text.replace(f"S {STACK + 16:X} ", "X ").split("-----END")[0])
    [result] = unspool_json("dump", tmp_path / "log")
    assert len(result["threads"][0]["frames"]) == 2 and len(result["warnings"]) == 2


@needs_shared
def test_real_microdump_gives_breakpads_frames():
    folder = SHARED / "corpus/microdumps"
    [result] = unspool_json("dump", "--search", folder, folder / "arm.txt")
    lines = (folder / "arm.expected.txt").read_text().splitlines()
    want = [line.split("|")[2:6] for line in lines if line.startswith("0|")]
    *frames, entry = result["threads"][0]["frames"]
    fields = "module", "function", "file", "line"
    assert [[str(frame.get(field, "")) for field in fields] for frame in frames] == want
    ours = unspool("dump", "--format=breakpad", "--search", folder, folder / "arm.txt").stdout
    stacks = [
        [line for line in text if line.startswith("0|")] for text in (ours.split("\n"), lines)
    ]
    assert stacks[0][:-1] == stacks[1]
    # Breakpad stops before _start, which its symbols lack.
    assert (entry["offset"], result["threads"][0]["stop"]) == ("0x15d84", "guessed")


def test_renamed_program(tmp_path):
    with parked(tmp_path, build(tmp_path / "app")) as target:
        core = target.crash()
    (tmp_path / "store").mkdir()
    moved = (tmp_path / "app").rename(tmp_path / "store/release-7")
    for options in ("--search", moved.parent), ("--executable", moved):
        [result] = unspool_json("dump", "--registers", *options, core)
        target.check(result)
        main = result["modules"][result["main_module"]]
        assert (main["name"], main["symbols_file"]) == ("app", str(moved))
    assert {"rflags", "eflags", "cpsr"} & result["threads"][0]["frames"][0]["registers"].keys()
    other = run("sh", "-c", "command -v env").stdout.strip()
    assert "build id" in unspool("dump", "--executable", other, core, status=1).stderr
