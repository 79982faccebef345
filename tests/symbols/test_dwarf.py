"""DWARF of every version, in every container and however it is split."""

import random
import shutil
from pathlib import Path

import pytest
from harness import capped, run, tool, unspool
from images import TEXT, with_three_byte_indexes
from naming import (
    PROGRAMS,
    addresses_of,
    as_input,
    assert_agrees,
    build,
    build_id,
    chain,
    code_of,
    disagreements,
    has_parser_chain,
    line_of,
    names,
    sample,
    split_debug,
)

SHAPES = PROGRAMS / "shapes.cpp"


def test_libc_agrees_with_llvm():
    libc = Path(run(tool("gcc"), "-print-file-name=libc.so.6").stdout.strip()).resolve()
    debug = Path("/usr/lib/debug/.build-id/{}/{}.debug".format(*divide(build_id(libc))))
    if not debug.exists():
        pytest.skip("libc6-dbg is not installed")
    assert_agrees(libc, sample(debug), peer_binary=debug)


def divide(identity):
    return identity[:2], identity[2:]


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_optimised_cxx_agrees_with_llvm(tmp_path, compiler):
    program = build(tmp_path / "shapes", "-O3", source=SHAPES, compiler=compiler)
    addresses = sample(program)
    assert_agrees(program, addresses)
    found = {frame.get("function") for frame in names(program, addresses)}
    assert "shapes::Polygon<3>::area() const" in found


def test_rust_agrees_with_llvm(tmp_path):
    program = tmp_path / "words"
    run(tool("rustc"), "-O", "-g", PROGRAMS / "words.rs", "-o", program)
    addresses = sample(program)
    assert_agrees(program, addresses)
    found = {frame.get("function", "") for frame in names(program, addresses)}
    assert any(name.startswith("words::tally") for name in found)
    assert not [name for name in found if name.startswith(("_R", "_ZN")) or "$LT$" in name]


@pytest.mark.parametrize(
    "compiler, flags",
    [(c, f"-gdwarf-{version}") for c in ("gcc", "clang") for version in (2, 3, 4, 5)]
    + [(c, f"-gdwarf-{v} -gsplit-dwarf") for c in ("gcc", "clang") for v in (4, 5)]
    + [
        ("gcc", "-gz=zlib"),
        ("gcc", "-gz=zlib-gnu"),
        ("gcc", "-Wl,--compress-debug-sections=zstd"),
        ("gcc", "-gdwarf64"),
        ("gcc", "-flto"),
        ("gcc", "-no-pie"),
        ("clang", "-ffunction-sections"),
        ("clang", "--target=i386-linux-gnu -nostdlib -fuse-ld=lld -Wl,-e,main"),
        ("clang", "--target=aarch64-linux-gnu -nostdlib -fuse-ld=lld -Wl,-e,main"),
    ],
)
def test_inlined_calls(tmp_path, compiler, flags):
    program = build(tmp_path / "parser", *flags.split(), compiler=compiler)
    frames = names(program, code_of(program))
    assert has_parser_chain(frames)
    files = {f["file"] for f in frames if f.get("function") == "parse" and "inlined" in f}
    assert files == {str(PROGRAMS / "parser.c")}


@pytest.mark.parametrize("compiler, version", [("g++", 4), ("clang++", 5)])
def test_split_units_in_a_package(tmp_path, compiler, version):
    flags = ["-c", "-gsplit-dwarf", f"-gdwarf-{version}", "-std=c++17"]
    other = build(tmp_path / "other.o", *flags, "-Dmain=other", "-xc++", compiler=compiler)
    machine = build(
        tmp_path / "machine.o", *flags, source=PROGRAMS / "machine.cpp", compiler=compiler
    )
    program = tmp_path / "program"
    run(tool(compiler), "-shared", "-nostdlib", "-Wl,-Bsymbolic", other, machine, "-o", program)
    addresses = sample(program, 2000)
    assert_agrees(program, addresses)
    expected = names(program, addresses)
    run(tool("llvm-dwp"), "-e", program, "-o", tmp_path / "program.dwp")
    for unit in tmp_path.glob("*.dwo"):
        unit.unlink()
    assert names(program, addresses) == expected


@pytest.mark.parametrize("package", ["app.dwp", "app.debug.dwp"])
@pytest.mark.parametrize("asked", ["app", "app.debug"])
def test_a_package_goes_with_a_separate_debug_file(tmp_path, asked, package):
    code = build(tmp_path / "app.o", "-c", "-gsplit-dwarf", compiler="clang")
    program = tmp_path / "app"
    run(tool("clang"), code, "-o", program)
    addresses = sample(program)
    run(tool("llvm-dwp"), "-e", program, "-o", tmp_path / package)
    (tmp_path / "app.dwo").unlink()
    split_debug(program, tmp_path / "app.debug")
    assert has_parser_chain(names(tmp_path / asked, addresses))


@pytest.mark.parametrize("flags", ["", "-gsplit-dwarf", "-gdwarf64", "-flto -fuse-ld=lld"])
def test_a_unit_with_over_65535_strings(tmp_path, flags):
    """clang gives the later ones an index of three bytes. The units around it must not suffer."""
    many = tmp_path / "many.h"
    many.write_text(f"enum {{ {', '.join(f'e{i}' for i in range(66_000))} }} many;")
    flags = ["-gdwarf-5", *flags.split()]

    def unit(name, *own):
        return build(tmp_path / f"{name}.o", "-c", *flags, *own, compiler="clang")

    def renamed(name):
        return unit(name, *(f"-D{word}={name}_{word}" for word in ("main", "parse", "input")))

    program = tmp_path / "program"
    units = renamed("first"), unit("large", "-include", many), renamed("last")
    run(tool("clang"), "-O2", "-rdynamic", *flags, *units, "-o", program)
    holder = tmp_path / "large.dwo" if "-gsplit-dwarf" in flags else program
    assert "DW_FORM_strx3" in run(tool("llvm-dwarfdump"), "--debug-abbrev", holder).stdout
    addresses = sample(program)
    assert not disagreements(program, addresses)
    assert has_parser_chain(names(program, addresses))
    if holder != program:
        run(tool("llvm-dwp"), "-e", program, "-o", tmp_path / "program.dwp")
        holder.unlink()
        assert has_parser_chain(names(program, addresses))


@pytest.mark.parametrize("compiler, flag", [("gcc", "-flto"), ("clang", "-flto"), ("gcc", "dwz")])
def test_references_between_units_that_are_far_apart(tmp_path, compiler, flag):
    """Units are loaded one at a time, and these references lead from one to another."""
    flags = ["-flto", "-fuse-ld=lld" if compiler == "clang" else "-fuse-ld=bfd"] * (flag != "dwz")
    units = []
    for name in "first", "second", "third":
        many = tmp_path / f"{name}.h"
        many.write_text(f"enum {{ {', '.join(f'{name}{i}' for i in range(20_000))} }} {name};")
        renames = [f"-D{word}={name}_{word}" for word in ("main", "parse", "input")]
        own = ["-include", many, *renames * (name != "third"), *flags[:1]]
        units.append(build(tmp_path / f"{name}.o", "-c", *own, compiler=compiler))
    program = tmp_path / "program"
    run(tool(compiler), "-O2", "-g", "-rdynamic", *flags, *units, "-o", program)
    if flag == "dwz":
        run(tool("dwz"), program)
    assert "DW_FORM_ref_addr" in run(tool("llvm-dwarfdump"), "--debug-abbrev", program).stdout
    addresses = code_of(program)
    assert not disagreements(program, addresses)
    assert has_parser_chain(names(program, addresses))


def test_file_names_outlive_libdwarf(tmp_path, monkeypatch):
    """Version 4 has them in the line table, of which libdwarf reads a copy."""
    program = build(tmp_path / "program", "-gdwarf-4")
    monkeypatch.setenv("MALLOC_PERTURB_", "165")
    assert not disagreements(program, code_of(program))


def test_units_that_share_a_split_file_open_it_once(tmp_path):
    """Each would otherwise keep its own copy of sections that are inflated."""
    flags = ["-gdwarf-5", "-gsplit-dwarf", "-flto"]
    renames = [f"-D{word}=other_{word}" for word in ("main", "parse", "input")]
    own = build(tmp_path / "own.o", "-c", *flags, compiler="clang")
    other = build(tmp_path / "other.o", "-c", *flags, *renames, compiler="clang")
    program = tmp_path / "program"
    run(tool("clang"), "-O2", "-fuse-ld=lld", "-rdynamic", *flags, own, other, "-o", program)
    addresses = sample(program)
    assert not disagreements(program, addresses)
    expected = names(program, addresses)
    split, strings = tmp_path / "program_dwo/0.dwo", tmp_path / "strings"
    run(tool("llvm-objcopy"), f"--dump-section=.debug_str.dwo={strings}", split)
    strings.write_bytes(strings.read_bytes() + (b"a" * 63 + b"\0") * (1 << 19))  # 32 MiB
    run(tool("llvm-objcopy"), f"--update-section=.debug_str.dwo={strings}", split)
    run(tool("llvm-objcopy"), "--compress-debug-sections", split)
    assert names(program, addresses, **capped(56 << 20)) == expected


def test_indexes_of_three_bytes(tmp_path):
    (tmp_path / "file").write_bytes(with_three_byte_indexes(0x10203))
    inside, after = names(tmp_path / "file", [TEXT + 31, TEXT + 32])
    assert (inside["function"], after["function"]) == ("third", "symbol")


def test_a_missing_split_unit_leaves_names_and_lines(tmp_path):
    program = build(tmp_path / "parser", "-gsplit-dwarf")
    next(tmp_path.glob("*.dwo")).unlink()
    start = addresses_of("main", program)[:1]
    assert names(program, start)[0]["function"] == "main"
    assert "split unit" in unspool("symbolize", "--explain", program, input=as_input(start)).stderr


@pytest.mark.parametrize("link", ["common.debug", "/nowhere/common.debug"])
def test_dwz_supplement(tmp_path, link):
    program = build(tmp_path / "one")
    other = shutil.copy(program, tmp_path / "two")
    run(tool("dwz"), "-m", "common.debug", "-M", link, program, other, cwd=tmp_path)
    options = []
    if link.startswith("/"):
        filed = tmp_path / "store/.build-id/{}/{}.debug".format(
            *divide(build_id(tmp_path / "common.debug"))
        )
        filed.parent.mkdir(parents=True)
        (tmp_path / "common.debug").rename(filed)
        options = ["--search", tmp_path / "store"]
        assert not has_parser_chain(names(program, code_of(program)))
    assert has_parser_chain(names(program, code_of(program), *options))


def test_a_dwarf_5_supplement(tmp_path):
    for folder, flags in ("right", []), ("wrong", ["-Dpeek=other"]):
        program = build(tmp_path / folder / "one", *flags)
        other = shutil.copy(program, tmp_path / folder / "two")
        run(tool("dwz"), "-5", "-m", "common.debug", program, other, cwd=tmp_path / folder)
    program = tmp_path / "right/one"
    assert has_parser_chain(names(program, code_of(program)))
    shutil.copy(tmp_path / "wrong/common.debug", tmp_path / "right")
    result = unspool("symbolize", program, input=as_input(code_of(program)))
    assert "another checksum" in result.stderr and "other at" not in result.stdout


@pytest.mark.parametrize("cpu", ["x86_64", "i686"])
def test_mingw(tmp_path, cpu):
    program = build(tmp_path / "parser.exe", compiler=f"{cpu}-w64-mingw32-gcc")
    assert has_parser_chain(names(program, code_of(program)))
    objcopy = f"{cpu}-w64-mingw32-objcopy"
    debug = split_debug(program, tmp_path / "parser.dbg", objcopy)
    run(tool(objcopy), f"--add-gnu-debuglink={debug}", program)
    assert has_parser_chain(names(program, code_of(program)))


@pytest.mark.parametrize("cpu", ["x86_64", "arm64"])
def test_dsym(tmp_path, cpu):
    code = build(tmp_path / "parser.o", "-c", f"--target={cpu}-apple-macos11", compiler="clang")
    program = tmp_path / "parser"
    run(
        tool("ld64.lld"),
        "-arch",
        cpu,
        "-platform_version",
        "macos",
        "11",
        "11",
        code,
        "-o",
        program,
    )
    run(tool("dsymutil"), program)
    run(tool("llvm-strip"), program)
    assert has_parser_chain(names(program, code_of(program)))
    shutil.rmtree(tmp_path / "parser.dSYM")
    found = {frame.get("function", "sub_")[:4] for frame in names(program, code_of(program))}
    assert "sub_" in found and "pars" not in found


@pytest.mark.parametrize("linker", ["lld", "gold"])
def test_folded_functions_are_ambiguous_and_dropped_ones_never_match(tmp_path, linker):
    source = PROGRAMS / "folded.c"
    program = build(
        tmp_path / "folded",
        "-ffunction-sections",
        f"-fuse-ld={linker}",
        "-Wl,--icf=all,--gc-sections",
        source=source,
        compiler="clang",
    )
    apples = addresses_of("apples", program)
    assert apples == addresses_of("pears", program)
    frame = names(program, apples[:1])[0]
    assert frame["ambiguous"] and sorted(frame["candidates"]) == ["apples", "pears"]
    assert "ambiguous" not in names(program, addresses_of("main", program)[:1])[0]
    for frame in names(program, range(code_of(program).stop)):
        assert frame.get("function") != "dropped" and frame.get("line") not in (5, 6, 7)


def test_a_return_address_names_the_call(tmp_path):
    program = build(tmp_path / "parser")
    after = [address + 1 for address in addresses_of("main", program)]
    frames = names(program, after, "--return-addresses")
    assert {frame["function"] for frame in frames} == {"main"}
    assert [("main", line_of("main"))] in map(chain, frames)


def test_damage_costs_only_detail(tmp_path):
    program = build(tmp_path / "parser")
    addresses = addresses_of("parse", program)
    content = program.read_bytes()
    rows = [row.split() for row in run(tool("objdump"), "-h", program).stdout.splitlines()]
    sections = [
        (int(r[5], 16), int(r[2], 16)) for r in rows if r[1:] and r[1].startswith(".debug_")
    ]
    chance = random.Random(5)
    for offset, size in sections * 5:
        damaged = bytearray(content)
        for _ in range(4):
            damaged[offset + chance.randrange(size)] = chance.randrange(256)
        program.write_bytes(damaged)
        assert {frame["function"] for frame in names(program, addresses)} == {"parse"}
