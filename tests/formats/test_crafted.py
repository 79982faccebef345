"""Files made to cost far more than their size: each gives its answer, or a clear refusal, within a
cap on memory and CPU time. Most have many records that point to one large thing."""

import json
from struct import pack

import pytest
from harness import capped, unspool
from images import TEXT, elf, pe, uleb
from minidumps import APP, GUID, STACK, Dump, x64

MANY = 100_000


@pytest.fixture
def ask(tmp_path):
    """Runs a subcommand on a file with this content."""

    def run_on(content, subcommand, *words, **options):
        (tmp_path / "file").write_bytes(content)
        words = subcommand, "--format=json", tmp_path / "file", *words
        return unspool(*words, **capped(), **options)

    return run_on


def objects(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_segments_that_share_their_code(ask):
    file = elf({}, code=b"\xc3" * 4096, loads=range(TEXT, TEXT + (5000 << 12), 4096))
    rows = ask(file, "rules", "--no-analysis", status=None).stdout
    assert 0 < rows.count("no table or analysis") <= len(file) // 4096 + 1


def test_exports_that_share_a_long_name(ask):
    arrays = TEXT + 40 + 60_000
    content = pack("<16x6I", 1, 1, MANY, arrays, arrays + 4, arrays + 4 + 4 * MANY)
    content += b"n" * 59_999 + b"\0" + pack("<I", TEXT + 64)
    content += pack("<I", TEXT + 40) * MANY + bytes(2 * MANY)
    [frame] = objects(ask(pe(content, {0: (TEXT, 40)}), "symbolize", hex(TEXT + 64)))
    assert frame["function"] == "n" * 59_999


def test_a_name_past_the_limit_costs_only_itself(ask):
    file = elf({}, [("n" * 65_537, TEXT, 1), ("short", TEXT + 1, 1)])
    long, short = objects(ask(file, "symbolize", hex(TEXT), hex(TEXT + 1)))
    assert (long["function"], short["function"]) == ("sub_1000", "short")


def test_one_wide_symbol_around_many(ask):
    symbols = [("wide", TEXT, 4 * MANY)] + [("f", TEXT + 1 + i, 1) for i in range(2 * MANY)]
    addresses = f"{TEXT + 3 * MANY:x}\n" * MANY
    result = ask(elf({}, symbols, bytes(4 * MANY)), "symbolize", input=addresses)
    assert result.stdout.count('"wide"') == MANY


def test_a_function_of_gigabytes_without_code(ask):
    table = pack("<3I", TEXT + 16, 0xF000_0000, TEXT + 12) + bytes([1, 0, 0, 0])
    file = bytearray(pe(table, {3: (TEXT, 12)}, size=0xF000_0000))
    assert ask(file, "rules").returncode == 0
    text = b"MODULE windows x86 1 a\nSTACK WIN 0 10 f0000000 0 0 0 4 8 0 0 0\n"
    assert "0xf0000010" in ask(text, "rules").stdout


def test_a_large_cie(ask):
    body = b"\xff\xff\xff\xff\1\0\1\x78\x10\x0c\7\x08\x90\1" + bytes(4098)
    frames = pack("<I", len(body)) + body + pack("<IIQQ", 20, 0, TEXT, 8)
    assert "limit of 4 KiB" in ask(elf({".debug_frame": frames}), "check", status=None).stdout


def test_many_macho_sections(ask):
    segment = pack("<II56xI4x", 0x19, 72 + 80 * 1025, 1025) + bytes(80 * 1025)
    file = pack("<6I8x", 0xFEEDFACF, 0x01000007, 3, 6, 1, len(segment)) + segment
    result = ask(file, "rules", status=1)
    assert "limit of 1,024" in result.stdout + result.stderr


def unit(entries):
    return pack("<IHIB", 7 + len(entries), 4, 0, 8) + entries


# A root with a range of code and a line table; and blocks, with a link or with a list of ranges.
ROOT = b"\1" + pack("<QII", TEXT, 64, 0)
ABBREVIATIONS = b"\1\x11\1\x11\1\x12\6\x10\x17\0\0" + b"\2\x13\1\0\0" + b"\3\x0b\0\1\x13\0\0"
ABBREVIATIONS += b"\4\x2e\0\x55\x17\0\0" + b"\5\x01\1\0\0\0"


def line_table(lists, program=b""):
    header = b"\1\1\1\0\1\1" + lists
    return pack("<IHBBI", 8 + len(header + program), 5, 8, 0, len(header)) + header + program


FILLER = b"".join(uleb(code) + b"\x34\0\0\0" for code in range(2, 20_000))
DWARF = {
    "link to its sibling": {".debug_info": unit(ROOT + b"\5\3" + pack("<I", 29) + b"\0\0")},
    "a string has no end": {".debug_line": line_table(b"\1\1\x08" + uleb(2**61) + b"a\0" * 99)},
    "files without names": {".debug_line": line_table(b"\0\0\0" + uleb(2**40))},
    "more abbreviations than the limit": {
        ".debug_abbrev": FILLER + b"\1\x11\0\0\0\0",
        ".debug_info": unit(b"\1") * 20_000,
    },
    "more attributes than the limit": {
        ".debug_abbrev": b"\1\x11\0" + b"\x3f\x19" * MANY + b"\0\0\0",
        ".debug_info": unit(b"\1") * 20_000,
    },
    "more line tables than the limit": {
        ".debug_abbrev": b"\1\x11\0\x10\x17\0\0\0",
        ".debug_info": unit(b"\1" + bytes(4)) * 20_000,
        ".debug_line": line_table(bytes(4), (b"\0\x65\x80" + bytes(100)) * 10_000),
    },
    "more address ranges than the limit": {
        ".debug_info": unit(ROOT + b"\4\0\0\0\0" * 20_000 + b"\0"),
        ".debug_ranges": pack("<QQ", 1, 2) * 20_000 + bytes(16),
    },
    "limit of 4 GiB or 1032 to 1": {".zdebug_str": b"ZLIB" + pack(">Q", 2**31) + bytes(8)},
}


@pytest.mark.parametrize("problem", DWARF)
def test_dwarf(ask, problem):
    sections = {".debug_abbrev": ABBREVIATIONS, ".debug_info": unit(ROOT + b"\0"), **DWARF[problem]}
    result = ask(elf(sections, [("kept", TEXT, 64)]), "symbolize", hex(TEXT + 1))
    if "no libdwarf" in result.stderr:
        pytest.skip("this build has no libdwarf")
    assert objects(result)[0]["function"] == "kept" and problem in result.stderr


def base(digits, number):
    return (
        base(digits, number // len(digits)).lstrip("0") + digits[number % len(digits)]
        if number
        else "0"
    )


def itanium(levels):
    """Each parameter is a function of two of the one before."""
    steps = [f"S{base('0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ', i)}_" for i in range(levels)]
    return "_Z1f1a" + "".join(f"Fv{step * 2}E" for step in ["S_", *steps[:-1]])


def empty_packs(levels):
    """Each level writes the one inside twice, and then takes it back."""
    steps = [f"S{base('0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ', 2 + 2 * i)}_" for i in range(levels)]
    return "_Z1fIJEEvDpFvT_E" + "".join(f"DpFvS0_{step * 2}E" for step in steps)


def packs(levels):
    return "_Z1fIJiiiEEv" + "DpFvT_" * levels + "E" * levels


def rust(levels):
    digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
    name, last = "IC1aTuuE", 4
    for _ in range(levels):
        name, last = name + "T" + f"B{base(digits, last - 1)}_" * 2 + "E", len(name)
    return f"_R{name}E"


def msvc_templates(levels):
    return "?f@@YAX" + "V?$a@" * levels + "Vb@@" + "V1@@@" * levels + "@Z"


def msvc_parameters(levels):
    return "?f@@YAXPAH" + "".join(f"P6AX{str(i) * levels}@Z" for i in range(min(levels, 9))) + "@Z"


@pytest.mark.parametrize(
    ("make", "small"),
    [
        (itanium, "f(a, void (a, a), void (void (a, a), void (a, a)))"),
        (empty_packs, "void f<>()"),
        (packs, "void f<int, int, int>(void (int, void (int), void (int), void (int)), "),
        (rust, "a::<((), ()), (((), ()), ((), ())), ((((), ()), ((), ())), (((), ()), ((), ())))>"),
        (msvc_templates, "f(class a<class a<class b, class b>, class a<class b, class b>>)"),
        (msvc_parameters, "f(int *, void (__cdecl *)(int *, int *), void (__cdecl *)(void "),
    ],
)
def test_names_that_grow_without_end(ask, make, small):
    file = elf({}, [(make(2), TEXT, 1), (make(60), TEXT + 1, 1), ("_RC1a", TEXT + 2, 1)])
    if objects(ask(file, "symbolize", hex(TEXT + 2)))[0]["function"] != "a":
        pytest.skip("this build has not LLVM's demanglers")
    modest, endless = objects(ask(file, "symbolize", hex(TEXT), hex(TEXT + 1)))
    assert modest["function"].startswith(small)
    assert endless["function"] in (make(60), "f")


def dump_with_thread():
    dump = Dump()
    dump.list(3, dump.thread(1, x64(APP, STACK)))
    return dump


def test_memory_ranges_that_share_their_bytes(ask):
    dump = dump_with_thread()
    location = dump.add(bytes(1 << 20))
    dump.list(5, *(pack("<Q", APP + (number << 20)) + location for number in range(1000)))
    [result] = objects(ask(dump.content(), "dump"))
    assert result["warnings"] == ["the dump lists more memory than it can hold; some is left out"]


def test_modules_that_share_a_long_path(ask):
    dump = dump_with_thread()
    entry = pack("<QI8x", APP, 4096) + dump.text("\uffff" * 1024)
    dump.stream(14, pack("<3I", 12, 24, 4 * MANY) + entry * (4 * MANY))
    assert len(ask(dump.content(), "dump").stdout) < 1000 * MANY


def test_a_cabinet_that_claims_gigabytes(tmp_path):
    dump = dump_with_thread()
    dump.list(4, dump.module(codeview=b"RSDS" + GUID + b"\1\0\0\0a.pdb\0"))
    folder = tmp_path / "a.pdb/030201000504070608090A0B0C0D0E0F1"
    folder.mkdir(parents=True)
    cabinet = pack("<4s4xI4xI4x2B5H", b"MSCF", 70, 44, 3, 1, 1, 1, 0, 0, 0) + pack("<IHH", 62, 1, 1)
    (folder / "a.pd_").write_bytes(cabinet + pack("<I12x", 2**30) + b"a\0" + bytes(8))
    words = "--explain", "--search", tmp_path, dump.write(tmp_path / "a.dmp")
    result = unspool("dump", *words, env={"XDG_CACHE_HOME": str(tmp_path)}, **capped())
    if "no libmspack" in result.stderr:
        pytest.skip("this build has no libmspack")
    assert "limit of 4 GiB or 1032 to 1" in result.stdout + result.stderr


def perf_record(kind, body):
    return pack("<IHH", kind, 2, 8 + len(body)) + body


PERF = b"PERFILE2" + pack("<Q", 16)
EVENT = perf_record(64, pack("<2I4QQ48x", 1, 96, 0, 1, 0x3007, 0, 1 << 18))


def test_perf_events(ask):
    assert "over 65536 events" in ask(PERF + EVENT * 65_537, "report", status=1).stderr


def test_forks_of_many_mappings(ask):
    def mapping(number):
        return perf_record(1, pack("<2I3Q8s8xQ", 1, 1, number << 12, 4096, 0, b"/a", 1))

    def fork(pid):
        return perf_record(7, pack("<4IQ8xQ", pid, 1, pid, 1, 2, 2))

    file = PERF + EVENT + b"".join([*map(mapping, range(1, 4096)), *map(fork, range(2, 20_000))])
    assert "over 4194304 mappings" in ask(file, "report", status=1).stderr
