"""Names without debug information: never those of a neighbour."""

import bisect
import random
import re
import shutil
from pathlib import Path

import pytest
from harness import UNSPOOL, run, tool, unspool, unspool_json
from naming import (
    PROGRAMS,
    addresses_of,
    build,
    build_id,
    build_pe,
    code_of,
    functions,
    names,
)


def test_a_stripped_libc_blames_no_neighbour(tmp_path):
    libc = Path(run(tool("gcc"), "-print-file-name=libc.so.6").stdout.strip())
    identity = build_id(libc)
    debug = Path(f"/usr/lib/debug/.build-id/{identity[:2]}/{identity[2:]}.debug")
    if not debug.exists():
        pytest.skip("libc6-dbg is not installed")
    bare = tmp_path / "bare.so"
    run(tool("objcopy"), "-R", ".note.gnu.build-id", "-R", ".gnu_debuglink", libc, bare)
    extents = {}
    for name, start, size in functions(debug):
        extents.setdefault(name.split("@")[0], []).append(range(start, start + size))
    starts = sorted({extent.start for each in extents.values() for extent in each})
    addresses = random.Random(2).sample(code_of(bare), 50_000)
    named = unnamed = 0
    for address, frame in zip(addresses, names(bare, addresses), strict=True):
        name = frame.get("function", "")
        if name.startswith("sub_"):
            unnamed += 1
            # No other function begins between; a signal trampoline's entry begins a byte early.
            start = int(name[4:], 16)
            assert start <= address, frame
            assert bisect.bisect(starts, address) <= bisect.bisect(starts, start + 1), frame
        elif name:
            named += 1
            assert any(address in extent for extent in extents[name]), frame
    print(f"{named} named and {unnamed} unnamed of {len(addresses)}")
    assert named > 10_000 and unnamed > 10_000


def test_an_unnamed_function_has_one_name(tmp_path):
    library = build(tmp_path / "parser.so", "-shared", "-fPIC")
    hidden, parse = addresses_of("hidden", library), addresses_of("parse", library)
    run(tool("strip"), library)
    assert {frame["function"] for frame in names(library, hidden)} == {f"sub_{hidden.start:x}"}
    assert {frame["function"] for frame in names(library, parse)} == {"parse"}


def test_mini_debug_info(tmp_path):
    program = build(tmp_path / "parser")
    hidden = addresses_of("hidden", program)
    mini = tmp_path / "mini"
    run(tool("objcopy"), "--only-keep-debug", program, mini)
    run(tool("objcopy"), "-S", "--keep-symbol=hidden", mini)
    run(tool("xz"), mini)
    run(tool("objcopy"), "-S", f"--add-section=.gnu_debugdata={mini}.xz", program)
    assert {frame["function"] for frame in names(program, hidden)} == {"hidden"}


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("gcc", ""),
        ("gcc", "-fcf-protection -Wl,-z,ibtplt"),
        ("gcc", "-fuse-ld=gold"),
        ("clang", "-fuse-ld=lld"),
        ("gcc", "-m32"),
        ("aarch64-linux-gnu-gcc", ""),
    ],
)
def test_plt_entries_are_named_for_their_targets(tmp_path, compiler, flags):
    source = tmp_path / "calls.c"
    source.write_text("int one(void), two(void);\nint both(void) { return one() + two(); }\n")
    library = build(
        tmp_path / "calls.so",
        "-shared",
        "-fPIC",
        "-nostdlib",
        *flags.split(),
        source=source,
        compiler=compiler,
    )
    objdump = tool("aarch64-linux-gnu-objdump" if "aarch64" in compiler else "objdump")
    entries = re.findall(r"(\w+) <(\w+@plt)>:", run(objdump, "-d", library).stdout)
    assert len(entries) == 2
    for start, name in entries:
        frames = names(library, range(int(start, 16), int(start, 16) + 16))
        assert {frame.get("function") for frame in frames} == {name}


@pytest.mark.parametrize("cpu", ["x86_64", "aarch64"])
def test_pe_exports_reach_only_as_far_as_their_function(tmp_path, cpu):
    program = build_pe(tmp_path / "parser.exe", cpu, link=["/export:parse"])
    truth = names(program, code_of(program))
    (tmp_path / "parser.pdb").unlink()
    guessed = names(program, code_of(program))
    for right, frame in zip(truth, guessed, strict=True):
        assert (frame.get("function") == "parse") == (
            right.get("function") == "parse" and "line" in right
        )


def test_import_thunks(tmp_path):
    source = PROGRAMS / "parser.c"
    program = build(tmp_path / "parser.exe", "-s", source=source, compiler="x86_64-w64-mingw32-gcc")
    assert "malloc" in {frame.get("function") for frame in names(program, code_of(program))}


def test_names_stay_text(tmp_path):
    program = build(tmp_path / "parser", "-g0")
    start = addresses_of("parse", program)[:1]
    run(tool("objcopy"), '--redefine-sym=parse=a"b\x1b[2J', program)
    assert names(program, start)[0]["function"] == 'a"b\x1b[2J'
    assert "\x1b[2J" not in unspool("symbolize", program, hex(start[0])).stdout


def test_a_bad_line_is_reported_and_the_rest_go_on(tmp_path):
    program = shutil.copy(build(tmp_path / "parser"), tmp_path / "copy")
    start = addresses_of("parse", program).start
    result = unspool(
        "symbolize",
        "--format",
        "json",
        program,
        status=1,
        input=f"nonsense\n\n {start:X}\r\n0x1{'0' * 16}\n{start:#x}",
    )
    lines = result.stdout.splitlines()
    assert ["error" in line for line in lines] == [False, False, True, False]
    assert lines[0] == '{"text":"nonsense"}'
    assert '"parse"' in lines[1] and lines[1] == lines[3]


def test_a_signal_trampoline_is_named_as_a_return_address(tmp_path):
    source, program = tmp_path / "main.c", tmp_path / "static"
    source.write_text("#include <signal.h>\nint main(void) { return !signal(2, SIG_IGN); }\n")
    run(tool("gcc"), "-static", source, "-o", program)
    listed = [line.split() for line in run("nm", program).stdout.splitlines()]
    addresses = [words[0] for words in listed if words[-1] == "__restore_rt"]
    if not addresses:
        pytest.skip("this C library has no trampoline of its own")
    frames = unspool_json("symbolize", "--return-addresses", program, *addresses)
    assert frames[0]["function"] == "__restore_rt"


def test_padding_is_not_a_reason_to_read_all_code(tmp_path):
    function = ".p2align 4; {0}: .cfi_startproc; ret; .cfi_endproc; .size {0}, 1\n"
    source, library = tmp_path / "large.s", tmp_path / "large.so"
    source.write_text(function.format("first") + function.format("second") + ".fill 64 << 20\n")
    run(tool("gcc"), "-shared", "-nostdlib", source, "-o", library)
    first = int(re.search(r"(\w+) t first", run("nm", library).stdout)[1], 16)

    def peak_megabytes(address):
        result = run(tool("time"), "-f", "%M", UNSPOOL, "symbolize", library, hex(address))
        return int(result.stderr.split()[-1]) >> 10

    assert peak_megabytes(first + 3) < peak_megabytes(first) + 32
