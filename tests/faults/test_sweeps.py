"""Each allocation and each read of a workflow fails in turn; sweep.c judges every run."""

import contextlib
import re
import shutil
import struct
import subprocess
import time

import pytest
from harness import (
    BUILD,
    ROOT,
    SHARED,
    needs_shared,
    only_in_full,
    run,
    tool,
    unspool,
    unspool_json,
)
from images import TEXT, elf
from naming import build, build_pe, code_of, pe_ids, split_debug
from parked import build as build_parked
from parked import parked
from profiling import compile_c, perf_record

BARE = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]


@contextlib.contextmanager
def running(folder, *flags):
    small = "prlimit", "--stack=262144", "env", "MALLOC_ARENA_MAX=1"  # For the sake of its core.
    with parked(folder, *small, build_parked(folder / "parked", *flags)) as target:
        yield target


def core_of(folder, *flags):
    with running(folder, *flags) as target:
        return target.gcore()


def names_in(binary):
    code = code_of(binary)
    return "names", binary, code.start, code.stop


def core(folder):
    yield "dump", core_of(folder, "-g")


def compressed_core_without_tables(folder):
    run(tool("zstd"), "-1", core_of(folder, *BARE), "-o", folder / "core.zst")
    yield "dump", folder / "core.zst"


def minidump(folder):
    program = folder / "symbols/crasher"
    program.parent.mkdir()
    source = ROOT / "tests/bindings/programs/crasher.c"
    run("gcc", "-O2", "-DBUILD=0", f"-Wl,--build-id=0x{'01' * 20}", source, "-o", program)
    (folder / "dumps").mkdir()
    run(program, f"{folder}/dumps/", 1)
    yield "dump", min((folder / "dumps").iterdir())


def process(folder):
    with running(folder) as target:
        yield "process", target.pid


def sampler(folder):
    with running(folder) as target:
        yield "sampler", target.pid


def perf_events(folder):
    if unspool("record", "--method=perf", "--", "true", cwd=folder, status=None).returncode:
        pytest.skip("perf events are not permitted")
    program, sign = folder / "spinner", folder / "has_begun"
    run("gcc", "-O2", ROOT / "tests/faults/subjects/spinner.c", "-o", program)
    sign.write_bytes(b"\0")
    with subprocess.Popen([program, sign]) as target:
        try:
            while sign.read_bytes() == b"\0" and target.poll() is None:
                time.sleep(0.001)
            yield "perf", target.pid
        finally:
            target.kill()


def space(folder):
    (folder / "perf.map").write_text("1000 8 first\n200000 20 second\n")
    yield "space", core_of(folder), "perf.map"


def analysis(folder):
    yield "rules", build_parked(folder / "parked")


def analysis_of_x86(folder):
    yield "rules", build_pe(folder / "parser.exe", "i686")


def dwarf(folder):
    program = build(folder / "parser", "-gz")
    split_debug(program, folder / "symbols/PARSER.debug")
    yield names_in(program)


def split_dwarf(folder):
    yield names_in(build(folder / "parser", "-gsplit-dwarf"))


def mini_debug_info(folder):
    program = build(folder / "parser", "-g0")
    run(tool("xz"), split_debug(program, folder / "names"))
    run("objcopy", f"--add-section=.gnu_debugdata={folder}/names.xz", program)
    yield names_in(program)


def downloaded_pdb(folder):
    program = build_pe(folder / "parser.exe")
    stored = folder / "store/parser.pdb" / pe_ids(program)[1]
    stored.mkdir(parents=True)
    shutil.move(folder / "parser.pdb", stored)
    yield names_in(program)


def pdb_in_a_cabinet(folder):
    program = build_pe(folder / "parser.exe")
    stored = folder / "symbols/parser.pdb" / pe_ids(program)[1]
    stored.mkdir(parents=True)
    run(tool("gcab"), "-cz", stored / "parser.pd_", "parser.pdb", cwd=folder)
    (folder / "parser.pdb").unlink()
    yield names_in(program)


def dwarf_with_a_supplement(folder):
    programs = build(folder / "parser"), build(folder / "other", "-O1")
    run(tool("dwz"), "-m", folder / "common.debug", *programs)
    yield names_in(programs[0])


def breakpad(folder):
    program = build_pe(folder / "parser.exe")
    (folder / "parser.pdb").unlink()
    (folder / "symbols").mkdir()
    (folder / "symbols/parser.sym").write_text(
        f"MODULE windows x86_64 {pe_ids(program)[1]} parser.pdb\n"
        "FILE 0 parser.c\nINLINE_ORIGIN 0 peek\nFUNC 1000 20 0 parse\nINLINE 0 7 0 0 1008 8\n"
        "1000 10 3 0\n1010 10 4 0\nPUBLIC 1020 0 main\nPUBLIC 1030 0 other\n"
        "STACK CFI INIT 1000 20 .cfa: $rsp 8 + .ra: .cfa 8 - ^\n"
    )
    found = unspool_json("symbolize", "--search", folder / "symbols", program, "140001009")
    assert found[0]["inlined"][0]["function"] == "peek"
    yield names_in(program)


MANGLED = [
    "_ZNK6shapes7PolygonILi3EE4areaEv",
    "_Z5parsePKc@plt",
    "_Z5parsePKc@@VERSION_1",
    "_ZN5words5tally28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE",
    "_RNvCs1234_5words5tally",
    "?area@Shape@shapes@@UEBANXZ",
    "??1Shape@shapes@@UEAA@XZ",
]


def demangling(_):
    yield "demangle", *MANGLED


def mangled_symbols(folder):
    symbols = [(name, TEXT + 3 * i, 3) for i, name in enumerate(MANGLED)]
    (folder / "mangled").write_bytes(elf({}, symbols))
    yield "names", folder / "mangled", TEXT, TEXT + 3 * len(MANGLED)


def perf_data(folder):
    """Cut after a few samples, and without the kernel, whose symbols take long to read."""
    subject = compile_c(folder / "subject", "subject.c", "-g0")
    path = perf_record(folder / "perf.data", "--call-graph=dwarf", "--all-user", subject, "calls")
    content = bytearray(path.read_bytes())
    start, size = struct.unpack_from("<2Q", content, 40)
    end, samples = start, 0
    while samples < 6 and end < start + size:
        kind, length = struct.unpack_from("<I2xH", content, end)
        end, samples = end + length, samples + (kind == 9)
    struct.pack_into("<Q", content, 48, end - start)
    content[72:104] = bytes(32)
    path.write_bytes(content[:end])
    yield "report", path


def perf_data_of_another_kernel(folder):
    """Its samples wait for the task that would read the kernel's names."""

    def record(kind, body):
        return struct.pack("<IHH", kind, 1, 8 + len(body)) + body

    content = b"PERFILE2" + struct.pack("<Q", 16)
    content += record(64, struct.pack("<2I5Q48x", 1, 96, 0, 1, 0x3007, 0, 1 << 18))
    content += record(67, struct.pack("<I24s24s", 0, b"\1" * 20, b"[kernel.kallsyms]"))
    content += record(9, struct.pack("<Q2I3Q", 2**64 - 4096, 1, 1, 1, 0, 0)) * 2
    (folder / "perf.data").write_bytes(content)
    assert "another kernel" in unspool("report", folder / "perf.data").stderr
    yield "report", folder / "perf.data"


def recording(_):
    yield "report", ROOT / "tests/profile/version1.rec"


def own_process(folder):
    source = ROOT / "tests/targets/subjects/plugin.c"
    run("gcc", "-O2", "-shared", "-fPIC", *BARE, source, "-o", folder / "plugin.so")
    yield "self", folder / "plugin.so"


WORKFLOWS = [
    *(core, compressed_core_without_tables, minidump, process, sampler, space, own_process),
    *(analysis, analysis_of_x86, dwarf, split_dwarf, mini_debug_info, downloaded_pdb, breakpad),
    *(demangling, mangled_symbols, perf_data, perf_data_of_another_kernel, recording),
    *(
        pytest.param(rarer, marks=only_in_full)
        for rarer in (pdb_in_a_cabinet, dwarf_with_a_supplement, perf_events)
    ),
]


@pytest.fixture(scope="module", params=WORKFLOWS, ids=lambda prepare: prepare.__name__)
def workflow(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    with contextlib.contextmanager(request.param)(folder) as words:
        yield folder, words


def sweep(folder, *words):
    """The runs that went wrong, and how many noticed their fault."""
    result = run(BUILD / "tests/bin/sweep", *words, cwd=folder, status=None, timeout=500)
    if result.returncode == 77:
        pytest.skip("a sanitizer's allocator cannot be replaced")
    assert result.returncode == 0, result.stderr
    *faults, totals = result.stdout.splitlines()
    print(totals, *faults, result.stderr[:2000], sep="\n")
    return faults, int(re.search(r"(\d+) noticed", totals)[1])


@pytest.mark.parametrize("duration", ["once", pytest.param("lasting", marks=only_in_full)])
def test_own_allocations(workflow, duration):
    folder, words = workflow
    faults, noticed = sweep(folder, "own", duration, *words)
    assert not faults and noticed > 5


@only_in_full
def test_allocations_of_libraries(workflow):
    """docs/limits.md says what capstone, libarchive and libdwarf leave unchecked."""
    folder, words = workflow
    faults, _ = sweep(folder, "libraries", "once", *words)
    known = r"crashed \S*/lib(capstone|archive)|(crashed|leaked) \S*/libdwarf"
    assert not [fault for fault in faults if not re.match(known, fault)]


@only_in_full
@needs_shared
@pytest.mark.parametrize("name", sorted(dump.name for dump in SHARED.glob("corpus/*.dmp")))
def test_the_corpus(tmp_path, name):
    (tmp_path / "symbols").symlink_to(SHARED / "corpus/symbols")
    faults, noticed = sweep(tmp_path, "own", "once", "dump", SHARED / "corpus" / name)
    assert not faults and noticed > 5


@pytest.mark.parametrize("flags", [[], BARE], ids=["tables", "analysis"])
def test_reads(tmp_path, flags):
    dump = core_of(tmp_path, *flags)
    for duration in "once", "lasting":
        faults, noticed = sweep(tmp_path, "reads", duration, "reads", dump)
        assert not faults and noticed > (20 if duration == "lasting" else 0)
