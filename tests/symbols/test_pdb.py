"""Program databases."""

import random
import re
import struct

import pytest
from harness import SHARED, needs_shared, unspool, unspool_json
from naming import (
    PROGRAMS,
    as_input,
    assert_agrees,
    build_pe,
    chain,
    code_of,
    has_parser_chain,
    names,
)


@pytest.mark.parametrize("cpu", ["x86_64", "i686", "aarch64"])
def test_inlined_calls(tmp_path, cpu):
    program = build_pe(tmp_path / "parser.exe", cpu)
    frames = names(program, code_of(program))
    assert has_parser_chain(frames)
    assert {frame.get("function") for frame in frames} - {None} == {"parse", "hidden", "main"}


def test_agrees_with_llvm(tmp_path):
    program = build_pe(
        tmp_path / "machine.exe",
        "x86_64",
        "-std=c++17",
        source=PROGRAMS / "machine.cpp",
        entry="start",
    )
    code = code_of(program)
    frames = names(program, code)
    inside = [address for address, frame in zip(code, frames, strict=True) if "file" in frame]
    assert len(inside) > 0.9 * len(code)
    assert_agrees(program, random.Random(3).sample(inside, 10_000))
    found = {name for frame in frames for name, _ in chain(frame)}
    assert {"machine::Register<7>::store", "machine::rotate", "machine::execute<7>(int)"} <= found


def test_folded_functions_are_ambiguous(tmp_path):
    program = build_pe(
        tmp_path / "folded.exe",
        "x86_64",
        "-ffunction-sections",
        source=PROGRAMS / "folded.c",
        link=["/opt:icf,ref"],
    )
    frames = names(program, code_of(program))
    assert {tuple(sorted(f["candidates"])) for f in frames if "ambiguous" in f} == {
        ("apples", "pears")
    }
    assert "dropped" not in {frame.get("function") for frame in frames}


class Streams(list):
    """A multi-stream file, to rewrite as Microsoft's tools would."""

    def __init__(self, content):
        self.header = content[:32]
        size, _, _, directory_size, _, map_block = struct.unpack_from("<6I", content, 32)

        def gather(numbers, at, length):
            blocks = struct.unpack_from(f"<{-(-length // size)}I", numbers, at)
            return b"".join(content[b * size : (b + 1) * size] for b in blocks)[:length]

        directory = gather(content, map_block * size, directory_size)
        (count,) = struct.unpack_from("<I", directory)
        at = 4 + 4 * count
        for length in struct.unpack_from(f"<{count}i", directory, 4):
            self.append(bytearray(gather(directory, at, max(length, 0))))
            at += 4 * -(-max(length, 0) // size)

    def set_optional(self, position, content):
        self.append(content)
        struct.pack_into("<H", self[3], len(self[3]) - 22 + 2 * position, len(self) - 1)

    def optional(self, position):
        return self[struct.unpack_from("<H", self[3], len(self[3]) - 22 + 2 * position)[0]]

    def write(self, path, size=512):
        """Stores each stream's blocks backward, so that none is contiguous."""
        blocks = [b""] * 3

        def scatter(content):
            pieces = [content[at : at + size] for at in range(0, len(content), size)]
            blocks.extend(reversed(pieces))
            return b"".join(struct.pack("<I", len(blocks) - 1 - i) for i in range(len(pieces)))

        directory = struct.pack(f"<{len(self) + 1}I", len(self), *map(len, self))
        directory += b"".join(map(scatter, self))
        map_block = scatter(scatter(directory))
        blocks[0] = (
            self.header + struct.pack("<5I", size, 1, len(blocks), len(directory), 0) + map_block
        )
        path.write_bytes(b"".join(bytes(block).ljust(size, b"\0") for block in blocks))


def strip_to_publics(streams):
    """Empties the stream of every module."""
    info = streams[3]
    at, end = 64, 64 + struct.unpack_from("<I", info, 24)[0]
    while at < end:
        struct.pack_into("<H3I", info, at + 34, 0xFFFF, 0, 0, 0)
        at = info.index(b"\0", info.index(b"\0", at + 64) + 1) + 4 & ~3


@pytest.mark.parametrize("cpu", ["x86_64", "i686"])
def test_a_public_symbol_does_not_name_the_static_function_after_it(tmp_path, cpu):
    source = tmp_path / "two.c"
    source.write_text(
        "volatile int x;\nstatic int inner(int);\nint main(void) { return inner(x) + inner(2); }\n"
        "static __attribute__((noinline)) int inner(int n) {\n"
        "volatile int a[9]; return a[n] + x; }\n"
    )
    program = build_pe(tmp_path / "two.exe", cpu, source=source)
    truth = names(program, code_of(program))
    streams = Streams((tmp_path / "two.pdb").read_bytes())
    strip_to_publics(streams)
    streams.write(tmp_path / "two.pdb")
    pairs = zip(truth, names(program, code_of(program)), strict=True)
    inner = next(frame["offset"] for frame in truth if frame.get("function") == "inner")
    assert {(a["function"], b["function"]) for a, b in pairs if "line" in a} == {
        ("main", "main"),
        ("inner", f"sub_{inner[2:]}"),
    }


@pytest.mark.parametrize("headers", ["kept apart", "left", "overwritten"])
@pytest.mark.parametrize("publics_only", [False, True])
def test_omap_translates_addresses(tmp_path, publics_only, headers):
    program = build_pe(tmp_path / "parser.exe", "i686")
    code, pdb = code_of(program), tmp_path / "parser.pdb"
    streams = Streams(pdb.read_bytes())
    if publics_only:
        strip_to_publics(streams)
        streams.write(pdb)
    before = [chain(frame) for frame in names(program, code)]

    # The first 10 bytes, which begin a function, move behind all the rest.
    start, cut, end = 0x1000, 0x100A, 0x1000 + len(code)
    seam = end - 10
    streams.set_optional(3, struct.pack("<6I", start, cut, seam, start, end, 0))
    streams.set_optional(4, struct.pack("<6I", start, seam, cut, start, end, 0))
    if headers == "kept apart":
        streams.set_optional(10, bytes(streams.optional(5)))
    if headers != "left":
        struct.pack_into("<II", streams.optional(5), 8, 0x5000, 0x3000)
    streams.write(pdb)
    after = [chain(frame) for frame in names(program, code)]
    for found, expected in zip(after, before[10:] + before[:10], strict=True):
        assert found == expected or (expected[0][0] or "sub_").startswith("sub_")
    assert after[0][-1][0] == after[-1][-1][0] == "parse"


def test_frame_data_gives_rules_and_follows_omap(tmp_path):
    build_pe(tmp_path / "parser.exe", "i686")
    pdb = tmp_path / "parser.pdb"

    def rule_at(address):
        return unspool_json("rules", pdb, f"{address:x}")[0]["rule"]

    # parse begins with a push, of one byte.
    before = [rule_at(0x1000), rule_at(0x1001)]
    assert before[0].startswith("cfa=esp+4 ") and before[1].startswith("cfa=esp+8 ")
    streams = Streams(pdb.read_bytes())
    streams.set_optional(3, struct.pack("<4I", 0x5000, 0x1000, 0x5100, 0))
    streams.set_optional(4, struct.pack("<4I", 0x1000, 0x5000, 0x1100, 0))
    streams.set_optional(10, streams.optional(5))
    streams.write(pdb)
    assert [rule_at(0x5000), rule_at(0x5001)] == before


@needs_shared
@pytest.mark.parametrize("name", ["omap_reorder_funcs", "omap_stretched"])
def test_real_omap_agrees_with_dia(name):
    pdb = SHARED / f"corpus/pdb/{name}.pdb"
    answers = pdb.with_suffix(".sym")
    text = answers.read_text(errors="replace")
    rows = re.findall(r"^([0-9a-f]+) [1-9a-f]\w* (\d+) \d+$", text, re.M)
    lines = {int(address, 16): int(line) for address, line in rows}
    assert [frame.get("line", 0) for frame in names(pdb, lines)] == list(lines.values())

    def rule_at(rows, address):
        return [
            row["rule"] for row in rows if int(row["start"], 16) <= address < int(row["end"], 16)
        ]

    ours, theirs = (unspool_json("rules", file) for file in (pdb, answers))
    starts = [int(start, 16) for start in re.findall(r"^STACK WIN . (\w+)", text, re.M)]
    # dump_syms can move two records to one address, and then does not say which holds.
    starts = [start for start in starts if starts.count(start) == 1]
    assert len(starts) > 200 and all(rule_at(ours, start) for start in starts)
    assert [rule_at(ours, at) for at in starts] == [rule_at(theirs, at) for at in starts]


def test_a_public_without_bounds_is_marked_and_ends_with_its_object(tmp_path):
    source = tmp_path / "two.c"
    source.write_text(
        "volatile int x;\nstatic int inner(int);\nint main(void) { return inner(x) + inner(2); }\n"
        "static __attribute__((noinline)) int inner(int n) { return n * x; }\n"
    )
    program, pdb = build_pe(tmp_path / "two.exe", source=source), tmp_path / "two.pdb"
    truth = names(program, code_of(program))
    inner = next(int(frame["offset"], 16) for frame in truth if frame.get("function") == "inner")
    streams = Streams(pdb.read_bytes())
    strip_to_publics(streams)
    streams.write(pdb)
    assert {
        frame.get("nearest")
        for frame in names(program, code_of(program))
        if frame.get("function") != "main"
    } == {None}
    assert names(program, [0x140000000 + inner])[0]["function"] == f"sub_{inner:x}"
    found = [
        (frame.get("function"), frame.get("nearest"))
        for frame in names(pdb, [0x1000, inner, 0x1800])
    ]
    assert found == [("main", None), ("main", True), (None, None)]


def test_an_inlined_function_in_an_anonymous_namespace(tmp_path):
    source = tmp_path / "hidden.cpp"
    source.write_text(
        "volatile int x;\n"
        "namespace a { namespace QA0xc3a0617d { inline void crash() { x = 1; } } }\n"
        "int main() { a::QA0xc3a0617d::crash(); }\n"
    )
    program, pdb = build_pe(tmp_path / "hidden.exe", source=source), tmp_path / "hidden.pdb"
    pdb.write_bytes(pdb.read_bytes().replace(b"QA0x", b"?A0x"))  # As MSVC writes it.
    found = {name for frame in names(program, code_of(program)) for name, _ in chain(frame)}
    assert "a::`anonymous namespace'::crash" in found


def test_inlined_calls_in_separated_code(tmp_path):
    """Only MSVC splits functions, so the second half of one is declared to be split off."""
    source = tmp_path / "split.c"
    source.write_text(
        "volatile int x;\nstatic inline void inner(void) {\nx = 1;\nx = 2; }\n"
        "int main(void) { x = 0;\ninner(); return 0; }\n"
    )
    program, pdb = build_pe(tmp_path / "split.exe", source=source), tmp_path / "split.pdb"
    before = [chain(frame) for frame in names(program, code_of(program))]
    assert before[10][0] == ("inner", 3) and before[20][0] == ("inner", 4)

    streams = Streams(pdb.read_bytes())
    number, symbols_size = struct.unpack_from("<HI", streams[3], 64 + 34)
    module, at, records = streams[number], 4, {}
    while at < symbols_size:
        length, kind = struct.unpack_from("<HH", module, at)
        records[kind], at = at, at + 2 + length
    procedure, site = records[0x1110], records[0x114D]
    (size,) = struct.unpack_from("<I", module, procedure + 16)
    struct.pack_into("<I", module, procedure + 16, 20)
    # One row at offset 10; then in chunk 1, a line further on, one of 10 bytes at offset 0.
    site_end = site + 2 + struct.unpack_from("<H", module, site)[0]
    notes = bytes([11, 2 << 4 | 10, 2, 1, 11, 2 << 4, 4, 10])
    assert site_end - site - 16 == len(notes)
    module[site + 16 : site_end] = notes
    separated = struct.pack("<HH6I2H2H", 30, 0x1132, 0, 0, size - 20, 0, 20, 0, 1, 1, 2, 6)
    module[symbols_size:symbols_size] = separated
    struct.pack_into("<I", streams[3], 64 + 36, symbols_size + len(separated))
    streams.write(pdb)
    assert [chain(frame) for frame in names(program, code_of(program))] == before


def test_a_damaged_list_of_modules_is_reported(tmp_path):
    program = build_pe(tmp_path / "parser.exe")
    streams = Streams((tmp_path / "parser.pdb").read_bytes())
    first_contribution = 64 + struct.unpack_from("<I", streams[3], 24)[0] + 4
    struct.pack_into("<H", streams[3], first_contribution + 16, 99)
    streams.write(tmp_path / "parser.pdb")
    result = unspool("symbolize", program, hex(code_of(program).start))
    assert "parse" in result.stdout and "the PDB is damaged" in result.stderr


def test_damage_never_crashes(tmp_path):
    program = build_pe(tmp_path / "parser.exe", "i686")
    pdb, addresses = tmp_path / "parser.pdb", as_input(code_of(program))
    content, chance = pdb.read_bytes(), random.Random(4)
    for _ in range(40):
        streams = Streams(content)
        victim = chance.choice([stream for stream in streams if stream])
        for _ in range(6):
            victim[chance.randrange(len(victim))] = chance.choice([0, 255, chance.randrange(256)])
        streams.write(pdb)
        assert unspool("symbolize", program, input=addresses).stdout
    pdb.write_bytes(content[: len(content) // 2])
    assert "parser.pdb: the PDB's" in unspool("symbolize", "--explain", program, "0").stderr
