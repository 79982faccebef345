"""A frame is named from the build that was mapped when its stack was taken, or not at all."""

import contextlib
import os
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, ROOT, run, tool, unspool, unspool_json

SUBJECTS = Path(__file__).parent / "subjects"
LINK = [f"-I{ROOT}/include", BUILD / "libunspool.so", f"-Wl,-rpath,{BUILD}"]
IDS = {"id": "-Wl,--build-id", "no-id": "-Wl,--build-id=none"}
FIRST, SECOND = "take first enter call", "take other enter call"
AS_ROOT = [] if os.getuid() == 0 else ["unshare", "--map-root-user"]


def build_plugin(path, inner, *flags, weight=2):
    defines = f"-DINNER={inner}", f"-DWEIGHT={weight}"
    source = SUBJECTS / "named_plugin.c"
    run("gcc", "-O2", "-shared", "-fPIC", *defines, *flags, source, "-o", path)


def build_namer(path, *flags):
    run("gcc", "-O2", "-D_GNU_SOURCE", SUBJECTS / "self_namer.c", *LINK, *flags, "-o", path)


@pytest.fixture(scope="module", params=IDS)
def built(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    build_plugin(folder / "a.so", "first", IDS[request.param])
    build_plugin(folder / "b.so", "other", IDS[request.param], weight=3)
    build_plugin(folder / "twin.so", "other", IDS[request.param])  # GNU ld gives it a.so's id.
    build_namer(folder / "namer", IDS[request.param])
    return folder


@pytest.fixture
def folder(built):
    """A copy of the builds that any user can reach."""
    with tempfile.TemporaryDirectory() as name:
        shutil.copytree(built, name, dirs_exist_ok=True)
        os.mkdir(f"{name}/empty")
        os.chmod(name, 0o755)
        yield Path(name)


def steps(folder, *words, runner=()):
    return [
        line.strip() for line in run(*runner, "./namer", *words, cwd=folder).stdout.splitlines()
    ]


@pytest.mark.parametrize("privilege", [[], ["setuid"]], ids=["as-is", "unprivileged"])
@pytest.mark.parametrize(
    "load, change",
    [
        ("dlopen", "chdir:."),
        ("dlopen", "chdir:/"),
        ("dlopen", "sh:rm a.so namer"),
        ("dlopen", "sh:mv a.so empty; mv namer empty"),
        ("dlopen", "sh:mv b.so a.so; mv twin.so namer"),
        ("dlmopen", "chdir:."),
        ("memfd-open", "sh:rm a.so"),
        ("memfd-closed", "sh:rm a.so"),
    ],
)
def test_mapped_file_is_reached(folder, load, change, privilege):
    assert steps(folder, f"{load}:./a.so", "take", change, *privilege, "bare") == [FIRST]


def test_mapped_file_is_reached_from_a_jail(folder):
    assert steps(folder, "dlopen:./a.so", "chroot:empty", "take", "bare", runner=AS_ROOT) == [FIRST]


def test_program_started_through_the_loader(folder):
    loader = run("readelf", "-p", ".interp", folder / "namer").stdout.split()[-1]
    assert steps(folder, "dlopen:./a.so", "take", "bare", runner=[loader]) == [FIRST]


@pytest.mark.parametrize("other", ["b.so", "twin.so"])
def test_bare_address_is_named_from_what_is_there_now(folder, other):
    words = "dlopen:./a.so", "take", "bare", "dlclose", f"dlopen:./{other}", "bare"
    assert steps(folder, *words, "dlclose", "bare") == [FIRST, SECOND, "take none none call"]


@pytest.mark.parametrize("other", ["b.so", "twin.so"])
def test_table_keeps_the_module_of_each_stack(folder, other):
    first = "dlopen:./a.so", "take", "take", "dlclose"
    second = f"dlopen:./{other}", "take", "take", "dlclose"
    assert steps(folder, *first, *second, *first, *second, "table") == [FIRST, SECOND]


@pytest.mark.parametrize(
    "built, other", [("id", "b.so"), ("no-id", "b.so"), ("no-id", "twin.so")], indirect=["built"]
)
def test_rebuilt_library_lends_no_names(folder, other):
    replace = f"sh:sleep 0.02; cp {other} a.so"
    words = "dlopen:./a.so", "take", "dlclose", replace, "dlopen:./a.so", "take", "bare", "table"
    bare, old, *new = steps(folder, *words)
    assert bare == SECOND
    assert old in ("take ? ? call", "take ? enter call")
    # Without an id, a twin is the same in memory, and so the same stack.
    assert new == [SECOND] or (other == "twin.so" and not new)


def test_twin_is_named_once_it_is_loaded(folder):
    if "Build ID" in run("readelf", "-n", folder / "a.so").stdout:
        (folder / "b.so").replace(folder / "twin.so")
    use = f"dlopen:{folder}/a.so", "take", "table"
    first, *_, last = steps(folder, *use, "dlclose", "sh:sleep 0.02; cp twin.so a.so", *use)
    assert (first, last) == (FIRST, SECOND)


def test_relative_path_outlasts_the_working_folder(folder):
    assert steps(folder, "dlopen:./a.so", "take", "dlclose", "chdir:/", "table") == [FIRST]


def test_touched_library_keeps_its_names(folder):
    touch = "sh:sleep 0.02; touch a.so"
    assert steps(folder, f"dlopen:{folder}/a.so", "take", touch, "table") == [FIRST]


def folded(*arguments, cwd):
    report = unspool("report", "--format", "folded", "--no-threads", *arguments, cwd=cwd).stdout
    return sorted(line.rsplit(" ", 1)[0] for line in report.splitlines())


def test_recording_keeps_the_module_of_each_stack(folder):
    uses = [
        word
        for name in "ab"
        for word in (f"dlopen:{folder}/{name}.so", "take", "record", "dlclose")
    ]
    steps(folder, *uses)
    assert folded("own.rec", cwd=folder) == ["call;enter;first;take", "call;enter;other;take"]
    shutil.copy(folder / "b.so", folder / "a.so")
    assert sum("other" in stack for stack in folded("own.rec", cwd=folder)) == 1


SPINNER = """
#include <time.h>
__attribute__((noinline)) static void NAME(void) {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 4; clock() < end;)
        for (volatile int i = 0; i < 100000; i++) {}
}
int main(void) { NAME(); return 0; }
"""


@pytest.mark.parametrize("method", ["perf", "suspend"])
@pytest.mark.parametrize("ids", IDS)
def test_program_overwritten_between_its_runs(tmp_path, ids, method):
    for name in "early", "later":
        run(
            "gcc",
            "-O1",
            "-g",
            f"-DNAME={name}",
            IDS[ids],
            "-xc",
            "-",
            "-o",
            tmp_path / name,
            input=SPINNER,
        )
    script = "cp early app; ./app; cp later app; ./app"
    options = ["--cache", tmp_path / "kept", "--method", method, "-o", "r"]
    unspool("record", *options, "--", "sh", "-c", script, cwd=tmp_path)

    def weights(cache="empty"):
        words = "report", "--cache", tmp_path / cache, "--format", "folded", "r"
        report = unspool(*words, cwd=tmp_path).stdout.splitlines()
        total = sum(int(line.split()[-1]) for line in report)
        return [
            sum(int(line.split()[-1]) for line in report if f";{name}" in line) / total
            for name in ("early", "later")
        ]

    assert all(0.25 < share < 0.75 for share in weights("kept"))
    early, later = weights()
    assert early == 0 and 0.25 < later < 0.75
    shutil.copy(tmp_path / "early", tmp_path / "app")
    early, later = weights()
    assert later == 0 and 0.25 < early < 0.75


def test_vdso_is_named_in_a_recording(tmp_path):
    source = "#include <time.h>\nint main(void) { for (int i = 0; i < 2e7; i++) time(0); }"
    run("gcc", "-O1", "-xc", "-", "-o", tmp_path / "app", input=source)
    unspool("record", "-o", "r", "--", "./app", cwd=tmp_path)
    assert any(
        stack.endswith(("main;__vdso_time", "main;time")) for stack in folded("r", cwd=tmp_path)
    )


def move_program_headers(path):
    """As some versions of patchelf do, puts them in a new segment, far from their file offset."""
    data = bytearray(path.read_bytes())
    offset, count = struct.unpack_from("<Q", data, 32)[0], struct.unpack_from("<H", data, 56)[0]
    headers = [list(struct.unpack_from("<IIQQQQQQ", data, offset + 56 * i)) for i in range(count)]
    last = max(i for i, header in enumerate(headers) if header[0] == 1)
    data += bytes(-len(data) % 4096)
    address = (headers[last][3] + headers[last][6] + 0x9FFF) & ~0xFFF
    size = 56 * (count + 1)
    headers.insert(last + 1, [1, 6, len(data), address, address, size, size, 4096])
    data[offset : offset + 56 * count] = bytes(56 * count)
    struct.pack_into("<Q", data, 32, len(data))
    struct.pack_into("<H", data, 56, count + 1)
    path.write_bytes(data + b"".join(struct.pack("<IIQQQQQQ", *header) for header in headers))


def patchelf(path):
    run(tool("patchelf"), "--add-rpath", "/nowhere" * 600, path)


def bolt(path):
    run(tool("llvm-bolt"), path, "-o", f"{path}.bolt", "--reorder-blocks=reverse")
    os.replace(f"{path}.bolt", path)


@contextlib.contextmanager
def parked(folder, *words):
    with subprocess.Popen(["./namer", *words, "park"], cwd=folder, stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline() == b"parked\n"
            while Path(f"/proc/{child.pid}/stat").read_text().split()[2] != "S":
                pass
            yield child.pid
        finally:
            child.kill()


def names(*arguments):
    (thread,) = unspool_json(*arguments)[0]["threads"]
    assert thread["stop"] == "complete", thread
    return " ".join(frame.get("function", "?") for frame in thread["frames"])


@pytest.mark.parametrize("ids", IDS)
@pytest.mark.parametrize(
    "rewrite, flags",
    [
        (patchelf, ["-no-pie"]),
        (patchelf, []),
        (bolt, ["-no-pie"]),
        (bolt, []),
        (move_program_headers, []),
    ],
)
def test_rewritten_binaries(tmp_path, rewrite, flags, ids):
    build_plugin(tmp_path / "a.so", "first", IDS[ids], "-Wl,-q")
    build_namer(tmp_path / "namer", *flags, IDS[ids], "-Wl,-q", "-fno-reorder-blocks-and-partition")
    rewrite(tmp_path / "a.so")
    if rewrite is not move_program_headers:  # Older kernels cannot start such a program.
        rewrite(tmp_path / "namer")
    assert steps(tmp_path, "dlopen:./a.so", "take", "bare", "table") == [FIRST, FIRST]
    with parked(tmp_path, "dlopen:./a.so") as pid:
        assert " first enter call " in names("pid", pid)
        run("gcore", "-o", tmp_path / "core", pid)
    assert " first enter call " in names("dump", tmp_path / f"core.{pid}", "--search", tmp_path)


@pytest.mark.parametrize("load", ["dlopen", "dlmopen", "memfd-open", "memfd-closed"])
def test_pid_reaches_a_deleted_library(folder, load):
    with parked(folder, f"{load}:./a.so", "sh:mv b.so a.so") as pid:
        stack = names("pid", pid)
    can_reach = os.getuid() == 0 or load == "memfd-open"
    assert " first enter call " in stack if can_reach else " enter call " in stack
    assert "other" not in stack


def test_core_uses_only_the_build_that_it_proves(folder):
    with parked(folder, "dlopen:./a.so") as pid:
        run("gcore", "-o", folder / "core", pid)
    core = folder / f"core.{pid}"
    assert " first enter call " in names("dump", core)
    build_plugin(folder / "a.so", "other", "-O0", IDS["no-id"])
    assert "other" not in unspool("dump", core).stdout
