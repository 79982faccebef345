"""The copy of compressed DWARF that `unspool pid` keeps in its cache."""

import subprocess

import pytest
from harness import run, tool, unspool_json

UNITS = 12


@pytest.fixture(scope="module")
def waiting(tmp_path_factory):
    """A chain of calls through many units, one of which has DWARF enough to be worth keeping."""
    folder = tmp_path_factory.mktemp("waiting")
    for i in range(UNITS):
        body = f"void f{i + 1}(void);\nvoid f{i}(void) {{\n f{i + 1}();\n}}\n"
        (folder / f"unit{i}.c").write_text("\n" * i + body)
    values = ", ".join(f"value_with_a_long_name_{i}" for i in range(12000))
    (folder / "main.c").write_text(
        f"#include <unistd.h>\nenum {{ {values} }} large;\nvoid f0(void);\n"
        f'void f{UNITS}(void) {{ write(1, "\\n", 1); for (;;) pause(); }}\n'
        "int main(void) { f0(); }\n"
    )
    run(tool("gcc"), "-g", "-gz", "-Wl,--build-id", *folder.glob("*.c"), "-o", folder / "app")
    with subprocess.Popen([folder / "app"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process.pid
        process.kill()


def look(pid, cache, *options):
    """The program's id, and the files and lines of its chain."""
    (report,) = unspool_json("pid", "--cache", cache, *options, pid)
    (module,) = [module for module in report["modules"] if module["name"] == "app"]
    assert "symbols_problem" not in module
    frames = [frame for frame in report["threads"][0]["frames"] if frame["module"] == "app"]
    places = [(f["file"].rsplit("/", 1)[1], f["line"]) for f in frames[1 : UNITS + 1]]
    return module["code_id"], places


EXPECTED = [(f"unit{i}.c", i + 3) for i in reversed(range(UNITS))]


def test_the_copy_gives_the_same_lines_and_is_kept(waiting, tmp_path):
    code_id, places = look(waiting, tmp_path)
    (copy,) = (tmp_path / "derived" / code_id).iterdir()
    inode = copy.stat().st_ino
    assert places == look(waiting, tmp_path)[1] == EXPECTED
    assert copy.stat().st_ino == inode


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: whole.replace(b"unit0.c", b"other.c"),
        lambda whole: whole.replace(b"main\0", b"other"),
        lambda whole: whole[:8192].ljust(len(whole), b"\0"),
    ],
    ids=["file", "function", "zeros"],
)
def test_a_damaged_copy_gives_no_wrong_name_and_is_replaced(waiting, tmp_path, damage):
    (copy,) = (tmp_path / "derived" / look(waiting, tmp_path)[0]).iterdir()
    whole = copy.read_bytes()
    copy.write_bytes(damage(whole))
    (report,) = unspool_json("pid", "--cache", tmp_path, waiting)
    frames = [frame for frame in report["threads"][0]["frames"] if frame["module"] == "app"]
    chain = [f"f{i}" for i in reversed(range(UNITS + 1))]
    assert [frame["function"] for frame in frames] == [*chain, "main", "_start"]
    assert not any(frame.get("file", "").endswith("other.c") for frame in frames)
    assert look(waiting, tmp_path)[1] == EXPECTED
    assert copy.read_bytes() == whole


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_cut_copy_is_replaced(waiting, tmp_path, kept):
    (copy,) = (tmp_path / "derived" / look(waiting, tmp_path)[0]).iterdir()
    whole = copy.read_bytes()
    copy.write_bytes(whole[: int(kept * len(whole))])
    assert look(waiting, tmp_path)[1] == EXPECTED
    assert copy.read_bytes() == whole


def test_a_cache_without_room_changes_nothing(waiting, tmp_path):
    assert look(waiting, tmp_path, "--cache-limit=0")[1] == EXPECTED
    assert not list(tmp_path.iterdir())
    (tmp_path / "file").touch()
    assert look(waiting, tmp_path / "file/cache")[1] == EXPECTED
