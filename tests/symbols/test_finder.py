"""Where files are looked for, and what is said when they are not there."""

import shutil
import struct

import pytest
from harness import SHARED, needs_shared, run, tool, unspool, unspool_json
from naming import (
    addresses_of,
    build,
    build_id,
    build_pe,
    chain,
    code_of,
    has_parser_chain,
    names,
    pe_ids,
    split_debug,
)


def place(file, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(file, path)


@pytest.mark.parametrize(
    "key",
    [
        "parser.debug",
        "PARSER.DEBUG",
        ".build-id/{head}/{tail}.debug",
        "{id}/debuginfo",
        "_.debug/elf-buildid-sym-{id}/_.debug",
    ],
)
def test_elf_layouts(tmp_path, key):
    program = build(tmp_path / "bin/parser")
    identity = build_id(program)
    store = tmp_path / "store"
    split_debug(program, store / key.format(id=identity, head=identity[:2], tail=identity[2:]))
    assert not has_parser_chain(names(program, code_of(program)))
    # The stripped binary itself, found first, must not end the search.
    options = ["--search", program.parent, "--search", store]
    assert has_parser_chain(names(program, code_of(program), *options))


@pytest.mark.parametrize(
    "key",
    [
        "Parser.PDB",
        "parser.pdb/{id}/parser.pdb",
        "PARSER.pdb/{lower}/parser.PDB",
        "pa/parser.pdb/{id}/parser.pdb",
    ],
)
def test_pdb_layouts(tmp_path, key):
    program = build_pe(tmp_path / "parser.exe")
    identity = pe_ids(program)[1]
    place(
        tmp_path / "parser.pdb",
        tmp_path / "store" / key.format(id=identity, lower=identity.lower()),
    )
    assert has_parser_chain(names(program, code_of(program), "--search", tmp_path / "store"))


@pytest.mark.parametrize("folder", ["", ".debug"])
def test_a_debug_link_is_checked_by_its_checksum(tmp_path, folder):
    program = build(tmp_path / "parser", "-Wl,--build-id=none")
    debug = split_debug(program, tmp_path / folder / "linked.dbg")
    run(tool("objcopy"), f"--add-gnu-debuglink={debug}", program)
    assert has_parser_chain(names(program, code_of(program)))
    assert not has_parser_chain(names(program, code_of(program), "--no-own-path"))
    debug.write_bytes(debug.read_bytes() + b"\0")
    assert not has_parser_chain(names(program, code_of(program)))
    assert "checksum" in unspool("symbolize", "--explain", program, "0").stderr


def test_a_mismatch_is_explained_and_used_only_on_request(tmp_path):
    program = build_pe(tmp_path / "new/parser.exe")
    old = build_pe(tmp_path / "old/parser.exe", "x86_64", "-DOLD")
    (tmp_path / "new/parser.pdb").unlink()
    options = ["--search", old.parent]
    assert not has_parser_chain(names(program, code_of(program), *options))
    report = unspool("symbolize", "--explain", *options, program, "0").stderr
    line = next(line for line in report.splitlines() if str(old.parent / "parser.pdb:") in line)
    assert pe_ids(old)[1][:8] in line and pe_ids(program)[1][:8] in line
    assert f"{tmp_path}/new/parser.pdb: no such file" in report
    assert has_parser_chain(names(program, code_of(program), *options, "--allow-mismatch"))


def test_an_id_and_an_offset_are_enough(tmp_path):
    elf, pe = build(tmp_path / "parser"), build_pe(tmp_path / "parser.exe")
    identity, start = build_id(elf), addresses_of("parse", elf).start
    pe_start = next(f for f in names(pe, code_of(pe)) if f.get("function") == "parse")["offset"]
    split_debug(elf, tmp_path / f"store/.build-id/{identity[:2]}/{identity[2:]}.debug")
    place(tmp_path / "parser.pdb", tmp_path / f"store/parser.pdb/{pe_ids(pe)[1]}/parser.pdb")
    lines = f"{identity}+{start:#x}\nparser.pdb/{pe_ids(pe)[1]}+{pe_start}\n{'ab' * 20}+0x10\n"
    frames = unspool_json("symbolize", "--search", tmp_path / "store", input=lines)
    assert [frame.get("function") for frame in frames] == ["parse", "parse", None]


def test_breakpad_files(tmp_path):
    identity = "0123456789ABCDEF0123456789ABCDEF1"
    file = tmp_path / f"app.pdb/{identity}/app.sym"
    file.parent.mkdir(parents=True)
    file.write_text(
        f"MODULE windows x86_64 {identity} app.pdb\nFILE 0 app.c\nINLINE_ORIGIN 0 peek\n"
        "FUNC 1000 20 0 parse\nINLINE 0 7 0 0 1008 8\n1000 8 5 0\n1008 18 2 0\n"
        "PUBLIC 2000 0 start\n"
        "STACK CFI INIT 2000 10 .cfa: $rsp 8 + .ra: .cfa -8 + ^\n"
        "STACK CFI INIT 2100 10 .cfa: $rsp 8 + .ra: .cfa -8 + ^\n"
    )
    lines = "".join(f"app.pdb/{identity}+{offset}\n" for offset in ["1008", "1020", "2008", "2104"])
    frames = unspool_json("symbolize", "--search", tmp_path, input=lines)
    assert [frame.get("function") for frame in frames] == ["parse", None, "start", "sub_2100"]
    assert frames[0]["line"] == 7
    assert frames[0]["inlined"] == [{"function": "peek", "file": "app.c", "line": 2}]


@pytest.mark.parametrize(
    "name", ["..", "../secret.pdb", "..\\secret.pdb", "/etc/secret.pdb", "a:b.pdb"]
)
def test_a_name_cannot_leave_the_search_folder(tmp_path, name):
    store = tmp_path / "store"
    store.mkdir()
    report = unspool("symbolize", "--explain", "--search", store, f"{name}/{'A' * 33}+0").stderr
    places = [line.split()[1] for line in report.splitlines() if line.endswith("no such file")]
    assert (f"{store}/secret.pdb:" in places) == ("secret" in name)
    for tried in places:
        assert tried.startswith((f"{store}/", "/usr/lib/debug/")) and "/../" not in tried


UUID = "3f2504e0-4f89-11d3-9a0c-0305e82c3301"
DEBUG_ID = UUID.upper().replace("-", "") + "0"


def named_by(folder, records, *words, name="App"):
    text = "\n".join([f"MODULE mac x86_64 {DEBUG_ID} {name}", *records, ""])
    (folder / f"{name}.sym").write_text(text)
    return unspool_json("symbolize", "--search", folder, *words)


@pytest.mark.parametrize("module", [f"App/{UUID}", f"App/{UUID}-0", f"App.NODE/{DEBUG_ID}"])
def test_ids_as_other_tools_write_them(tmp_path, module):
    assert named_by(tmp_path, ["FUNC 10 8 0 run"], f"{module}+12")[0]["function"] == "run"


def test_breakpads_mark_of_folding_counts_unless_every_function_has_it(tmp_path):
    marked = [f"FUNC m {number}0 8 0 f{number}" for number in range(1, 20)] + ["PUBLIC m 900 0 p"]
    words = [f"App/{UUID}+12", f"App/{UUID}+902"]
    for records, expected in ((marked, None), ([*marked, "FUNC 800 8 0 g"], True)):
        frames = named_by(tmp_path, records, *words)
        assert [frame["function"] for frame in frames] == ["f1", "p"]
        assert [frame.get("ambiguous") for frame in frames] == [expected, expected]


def test_what_is_missing_is_named(tmp_path):
    def problem(*options, status):
        return unspool("symbolize", *options, f"App/{UUID}+12", status=status).stderr

    assert "typo: no such folder" in problem("--search", tmp_path / "typo", status=2)
    assert "typo: no such folder" in problem("--symbol-path", tmp_path / "typo", status=2)
    assert "test_finder.py: is a file" in problem("--search", __file__, status=2)
    assert f"no names for App with id {DEBUG_ID[:-1]}: " in problem(status=0)


def test_each_module_is_explained_under_its_own_name(tmp_path):
    words = []
    for name, level in (("one", "-O1"), ("two", "-O2")):
        build(tmp_path / name, "-g", level)
        words.append(f"{name}/{build_id(tmp_path / name)}+1000")
    explained = unspool("symbolize", "--explain", "--search", tmp_path, *words).stderr
    assert f"two: looking for the binary file\n  using {tmp_path}/two: found" in explained


@pytest.mark.parametrize("form", ["text", "json"])
def test_a_cut_debug_file_and_a_missing_part_are_reported(tmp_path, form):
    app, debug = tmp_path / "app", tmp_path / "app.debug"
    build(app, "-g", "-gsplit-dwarf")
    address = f"{addresses_of('main', app)[0]:x}"
    for part in tmp_path.glob("*.dwo"):
        part.unlink()
    assert ".dwo is missing" in unspool("symbolize", "--format", form, app, address).stderr
    split_debug(app, debug)
    debug.write_bytes(debug.read_bytes()[:-100])
    assert "app.debug: is cut" in unspool("symbolize", "--format", form, app, address).stderr


def test_a_public_is_bounded_by_all_that_is_known_or_else_marked(tmp_path):
    records = [
        "FUNC 300 10 0 sized",
        "PUBLIC 100 0 tabled",
        "PUBLIC 200 0 bare",
        "PUBLIC 400 0 last",
    ]
    records += [f"STACK CFI INIT {at} 10 .cfa: $rsp 8 + .ra: .cfa -8 + ^" for at in (100, 140)]
    offsets = ["108", "120", "148", "200", "208", "320", "7000000"]
    frames = named_by(tmp_path, records, *(f"App/{UUID}+{offset}" for offset in offsets))
    assert [(frame.get("function"), frame.get("nearest", False)) for frame in frames] == [
        ("tabled", False),
        (None, False),
        ("sub_140", False),
        ("bare", False),
        ("bare", True),
        (None, False),
        ("last", True),
    ]
    assert "bare (nearest)" in unspool("symbolize", tmp_path / "App.sym", "208").stdout


def test_the_older_inline_records(tmp_path):
    records = [
        "FILE 0 a.cc",
        "FILE 1 b.h",
        "INLINE_ORIGIN 0 1 outer()",
        "INLINE_ORIGIN 1 -1 inner()",
    ]
    records += [
        "FUNC 10 20 0 main",
        "INLINE 0 42 0 14 10",
        "INLINE 1 7 1 18 4",
        "10 4 41 0",
        "18 4 3 1",
    ]
    [frame] = named_by(tmp_path, records, f"App/{UUID}+18")
    assert [
        (call["function"], call["file"], call["line"]) for call in [*frame["inlined"], frame]
    ] == [
        ("inner()", "b.h", 3),
        ("outer()", "b.h", 7),
        ("main", "a.cc", 42),
    ]


@pytest.mark.parametrize("keep", ["--only-keep-debug", "--strip-debug"])
@pytest.mark.parametrize("compiler", ["gcc", "x86_64-w64-mingw32-gcc"])
def test_a_debug_file_with_symbols_but_no_dwarf(tmp_path, compiler, keep):
    program, debug = build(tmp_path / "parser.exe", compiler=compiler), tmp_path / "kept.debug"
    listed = [line.split() for line in run(tool("nm"), program).stdout.splitlines()]
    hidden = [int(words[0], 16) for words in listed if words[-1] == "hidden"]
    run(tool("objcopy"), "--strip-debug", program)
    run(tool("objcopy"), keep, program, debug)
    run(tool("objcopy"), "--strip-all", f"--add-gnu-debuglink={debug}", program)
    assert names(program, hidden)[0]["function"] == "hidden"


def test_a_copy_with_symbols_does_not_hide_one_with_dwarf(tmp_path):
    program = build(tmp_path / "parser")
    (tmp_path / "first").mkdir()
    run(tool("objcopy"), "--strip-debug", program, tmp_path / "first/parser")
    split_debug(program, tmp_path / "second/parser.debug")
    folders = "--search", tmp_path / "first", "--search", tmp_path / "second"
    assert has_parser_chain(names(program, code_of(program), *folders))


def test_each_slice_of_a_universal_binary_is_found_by_its_uuid(tmp_path):
    slices = {}
    for name, cpu in ("first", "arm64"), ("second", "arm64"), ("third", "x86_64"):
        flags = "-c", f"--target={cpu}-apple-macos11", f"-Dparse={name}"
        code = build(tmp_path / f"{name}.o", *flags, compiler="clang")
        version = "-platform_version", "macos", "11", "11"
        run(tool("ld64.lld"), "-arch", cpu, *version, "-e", "_main", code, "-o", tmp_path / name)
        slices[name] = (tmp_path / name).read_bytes()
    head, step = struct.pack(">II", 0xCAFEBABE, len(slices)), 1 << 17
    for number, content in enumerate(slices.values(), 1):
        head += content[4:8][::-1] + struct.pack(">4I", 0, number * step, len(content), 14)
    (tmp_path / "App").write_bytes(
        b"".join(part.ljust(step, b"\0") for part in [head, *slices.values()])
    )
    for name in slices:
        uuid = run(tool("llvm-dwarfdump"), "--uuid", tmp_path / name).stdout.split()[1]
        offset = code_of(tmp_path / name).start - (1 << 32)
        [frame] = unspool_json("symbolize", "--search", tmp_path, f"App/{uuid}+{offset:x}")
        assert frame["function"] == name


@needs_shared
def test_a_real_file_with_the_older_inline_records(tmp_path):
    shutil.copy(SHARED / "corpus/old-inline/linux_inline.sym", tmp_path)
    [result] = unspool_json("dump", "--search", tmp_path, SHARED / "corpus/linux-x64-inlines.dmp")
    frame = result["threads"][result["crashed_thread"]]["frames"][0]
    assert [name for name, _ in chain(frame)] == ["func()", "bar()", "foo()", "main"]
