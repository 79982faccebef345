"""Files made to cost far more than their size: each gives its answer, or a clear refusal, within a
cap on memory and CPU time. Most have many records that point to one large thing."""

import json
import random
import re
import resource
from struct import pack

import harness
import pytest
from harness import IS_SANITIZED, capped, run, tool, unspool
from images import TEXT, arm64ec, elf, pe, uleb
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


def long_fde(rows, first=b""):
    cie = b"\xff\xff\xff\xff\1\0\1\x78\x10\x0c\7\x08\x90\1"
    fde = pack("<IQQ", 0, TEXT, rows) + first + b"\x41\x0e\x10\x41\x0e\x08" * (rows // 2)
    frames = b"".join(pack("<I", len(record)) + record for record in (cie, fde))
    return elf({".debug_frame": frames}, code=b"\x50\x58" * (rows // 2))


def long_stack_cfi(rows):
    head = "MODULE linux x86_64 1 a\n"
    head += f"STACK CFI INIT {TEXT:x} {rows:x} .ra: .cfa 8 - ^ .cfa: $rsp 8 +\n"
    steps = (f"STACK CFI {TEXT + i:x} .cfa: $rsp {8 + i % 2 * 8} +\n" for i in range(1, rows))
    return (head + "".join(steps)).encode()


@pytest.mark.parametrize("make", [long_fde, long_stack_cfi])
def test_a_function_of_very_many_rows(ask, make):
    rows = objects(ask(make(MANY), "rules"))
    assert [row["rule"].split()[0] for row in rows] == ["cfa=rsp+8", "cfa=rsp+16"] * (MANY // 2)


def test_very_many_rows_in_one_remembered_state(ask):
    file = long_fde(MANY, first=b"\x0a")
    *rows, refusal = objects(ask(file, "rules", status=1))
    assert len(rows) > 2000 and "past the limit for going through all its rows" in refusal["error"]
    [row] = objects(ask(file, "rules", hex(TEXT + MANY - 1)))
    assert row["rule"].startswith("cfa=rsp+16")


@pytest.mark.parametrize("first", [b"", b"\x0a"], ids=["plain", "remembered"])
def test_checking_a_function_of_very_many_rows(ask, first):
    result = ask(long_fde(MANY, first), "check", status=None)
    said = result.stdout + result.stderr
    if "needs capstone" in said:
        pytest.skip("this build has no capstone")
    assert ("past the limit for going through all its rows" in said) == bool(first)
    assert result.returncode == bool(first), said


@pytest.mark.parametrize("size", [1, MANY], ids=["apart", "overlapping"])
def test_many_addresses_in_a_long_breakpad_function(ask, size):
    text = f"MODULE linux x86_64 1 a\nFILE 0 a.c\nINLINE_ORIGIN 0 in\nFUNC 0 {MANY:x} 0 out\n"
    text += "INLINE 0 7 0 0 " + " ".join(f"{i:x} 1" for i in range(0, MANY, 2)) + "\n"
    text += "".join(f"{i:x} {size:x} {i + 1} 0\n" for i in range(MANY))
    asked = range(1, MANY, 5)
    frames = objects(ask(text.encode(), "symbolize", input="".join(f"{i:x}\n" for i in asked)))
    lines = [[place["line"] for place in (*frame.get("inlined", []), frame)] for frame in frames]
    assert lines == [[i + 1] if i % 2 else [i + 1, 7] for i in asked]


def test_many_macho_sections(ask):
    segment = pack("<II56xI4x", 0x19, 72 + 80 * 1025, 1025) + bytes(80 * 1025)
    file = pack("<6I8x", 0xFEEDFACF, 0x01000007, 3, 6, 1, len(segment)) + segment
    result = ask(file, "rules", status=1)
    assert "limit of 1,024" in result.stdout + result.stderr


def unit(entries, table=0):
    return pack("<IHIB", 7 + len(entries), 4, table, 8) + entries


# A root with a range of code and a line table; and blocks, with a link or with a list of ranges.
ROOT = b"\1" + pack("<QII", TEXT, 64, 0)
ABBREVIATIONS = b"\1\x11\1\x11\1\x12\6\x10\x17\0\0" + b"\2\x13\1\0\0" + b"\3\x01\1\1\x13\0\0"
ABBREVIATIONS += b"\4\x2e\0\x55\x17\0\0" + b"\5\x01\1\0\0\0"


def line_table(lists, program=b""):
    header = b"\1\1\1\0\1\1" + lists
    return pack("<IHBBI", 8 + len(header + program), 5, 8, 0, len(header)) + header + program


FILLER = b"".join(uleb(code) + b"\x34\0\0\0" for code in range(2, 20_000))
DWARF = {
    "link to its sibling": {".debug_info": unit(ROOT + b"\3" + pack("<I", 28) + b"\0\0")},
    "an entry has no abbreviation": {".debug_info": unit(ROOT + b"\5" * MANY + b"\6")},
    "a string is missing": {".debug_line": line_table(b"\1\1\x1f\1" + bytes(6), b"\1")},
    "a string has no end": {".debug_line": line_table(b"\1\1\x08" + uleb(2**61) + b"a\0" * 99)},
    "files without names": {".debug_line": line_table(b"\0\0\0" + uleb(2**40))},
    "more abbreviations than the limit": {  # Each unit's table is the tail of the one before.
        ".debug_abbrev": FILLER + b"\1\x11\0\0\0\0",
        ".debug_info": b"".join(unit(b"\1", table=6 * i + 5 * 126) for i in range(10_000)),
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


@pytest.mark.parametrize(
    "name",
    [
        *("_Z1f" + part * (4000 // len(part)) for part in ["P", "1aI", "U1a", "Z1a", "DTng", "A_"]),
        *("_Z1fI" + part * (4000 // len(part)) for part in ["J", "Xng", "L_Z1fI", "Xtl1adi1a"]),
        "_Z1f" + "P" * 4000 + "i",
        *("?f@@YAX" + part * (4000 // len(part)) for part in ["PA", "V?$a@", "P6A", "V?1??f@@YAX"]),
        "?" + "?$" * 2000,
        *("_R" + part * (4000 // len(part)) for part in ["Nv", "I", "IC1a"]),
    ],
    ids=lambda name: name[:14],
)
def test_names_that_nest_without_end(tmp_path, name):
    def small_stack():
        resource.setrlimit(resource.RLIMIT_STACK, ((2048 if IS_SANITIZED else 256) << 10,) * 2)

    (tmp_path / "file").write_bytes(elf({}, [(name, TEXT, 1)]))
    assert unspool("symbolize", tmp_path / "file", hex(TEXT), preexec_fn=small_stack).stdout


def searched_pack(levels):
    """GCC's demangler searches the whole pattern for its pack, and writes nothing meanwhile."""
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    ends = "".join(f"S{base(digits, levels - 1 + i)}_E" for i in range(levels))
    return "_Z1fDp" + "1aI" * levels + "1b" + ends


def test_names_that_grow_in_builds_without_llvm(tmp_path):
    (tmp_path / "main.c").write_text(
        "#include <stdio.h>\n#include <unspool/symbols.h>\n"
        "int main(int n, char **w) { char t[999]; while (*++w) usp_demangle(*w, t, 999), puts(t); }"
    )
    parts = [f"base/{name}.c" for name in ("alloc", "arena", "os_linux", "out_of_memory", "text")]
    parts += [f"symbols/demangle/{name}.c" for name in ("budget", "demangle", "gnu")]
    flags = "-D_GNU_SOURCE", "-DUSP_WITH_CXXABI=1", "-I.", "-I../include", "-lsupc++"
    run(
        tool("gcc"),
        tmp_path / "main.c",
        *parts,
        *flags,
        "-o",
        tmp_path / "main",
        cwd=harness.ROOT / "src",
    )
    endless = [make(60) for make in (itanium, empty_packs, searched_pack)]
    found = run(tmp_path / "main", itanium(1), searched_pack(1), *endless, **capped())
    assert found.stdout.splitlines() == ["f(a, void (a, a))", "f((a<b, b>)...)", *endless]


def test_arm64ec_has_rules_in_the_registers_of_x86_64(ask):
    """Its header says x86-64. Only its load configuration points to the hybrid metadata."""
    rows = [objects(ask(arm64ec(), "rules", hex(at)))[0] for at in (0x1208, 0x1210, 0x121C, 0x1230)]
    assert [re.sub(r" \S*mm\S+=undefined", "", row["rule"]) for row in rows] == [
        "cfa=rsp+16 rbx=[cfa-16] rip=[cfa-8]",
        "cfa=rsp rip=mm0",
        "cfa=rsp+32 r12=[cfa-32] r13=[cfa-24] rip=[cfa-16]",
        "cfa=rsp rip=mm0",
    ]
    assert "ARM64EC metadata" in str(ask(arm64ec(0x9000), "rules", status=None))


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


def test_threads_that_share_a_deep_stack(ask):
    depth, dump = 50_000, Dump()
    stack = b"".join(pack("<QQ", STACK + 16 * (i + 1), APP + 0x800) for i in range(depth))
    thread = dump.thread(1, x64(APP + 0x800, STACK, STACK), stack)
    dump.list(3, *[thread] * 2000)
    dump.list(4, dump.module())
    threads = ask(dump.content(), "dump", "--no-symbols").stdout.split('"frames":')[1:]
    depths = [thread.count('"pc"') for thread in threads]
    assert len(threads) == 2000 and depths[:10] == [depths[0]] * 10 and depths[0] >= depth
    assert 1 << 19 < sum(depths) < (1 << 20) + 3 * depth and depths[-1] == 1
    assert '"frame-limit"' in threads[-1] and "threads share their stacks" in threads[-1]


def test_modules_that_each_claim_all_of_the_memory(ask):
    count, size, dump = 2000, 8 << 20, Dump()
    header = pe(b"", {}, size=2 * size)[:0x200].replace(
        pack("<II", TEXT, 0), pack("<II", TEXT, 2 * size)
    )
    memory = (header.ljust(TEXT, b"\0") * count).ljust(size, b"\0")
    # Pieces that lie apart in the file have to be copied to make a section.
    dump.list(5, dump.memory(APP + size, memory), dump.memory(APP, memory))
    bases = [APP + i * TEXT for i in range(count)]
    dump.list(4, *(pack("<QI", base, TEXT) + dump.module()[12:] for base in bases))
    dump.list(3, *(dump.thread(base, x64(base + 0x800, STACK)) for base in bases))
    [result] = objects(ask(dump.content(), "dump"))
    refused = ["more often than the limit" in json.dumps(module) for module in result["modules"]]
    assert not refused[0] and refused[-1]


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


def mapping(start, size=4096, path=b"/a", offset=0):
    return perf_record(1, pack("<2I3Q8s8xQ", 1, 1, start, size, offset, path, 1))


def fork(pid, kind=7):
    return perf_record(kind, pack("<4IQ8xQ", pid, 1, pid, 1, 2, 2))


def sample(pc):
    return perf_record(9, pack("<Q2IQ4Q", pc, 1, 1, 1, 2, STACK, pc, 0))


# The same with the sp and the pc, and the record that names the CPU.
WALKED_EVENT = perf_record(64, pack("<2I4QQ32xQ8x", 1, 96, 0, 1, 0x3007, 0, 1 << 18, 0x180))
WALKED_EVENT += perf_record(80, pack("<QI12s", 6, 12, b"x86_64"))


def test_forks_of_many_mappings(ask):
    file = PERF + EVENT + b"".join(mapping(number << 12) for number in range(1, 4096))
    forks = b"".join(map(fork, range(2, 20_000)))
    assert "over 4194304 mappings" in ask(file + forks, "report", status=1).stderr


def test_short_lives_with_many_mappings(ask):
    file = PERF + EVENT + b"".join(mapping(number << 12) for number in range(1, 8000))
    lives = (fork(2) + fork(2, kind=4)) * MANY
    assert "over 1024 mappings of code for each" in ask(file + lives, "report", status=1).stderr


def test_many_mappings_from_the_top_down(ask):
    """Each goes before all the others, and every fourth is followed by a sample."""
    starts = range(2 * MANY << 12, 0, -4096)
    records = (mapping(at) + sample(at + 8) * (at % 16384 == 0) for at in starts)
    result = ask(PERF + WALKED_EVENT + b"".join(records), "report", "--no-symbols")
    assert result.stdout.count('"offset":"0x8"') == len(starts) // 4


def test_mappings_that_cut_one_another(ask):
    chance, records, pages, expected = random.Random(0), [], {}, []
    for number in range(5000):
        first, count, path = chance.randrange(1, 500), chance.choice([1, 2, 3, 40]), f"/{number}"
        records.append(mapping(first << 12, count << 12, path.encode()))
        pages |= dict.fromkeys(range(first, first + count), path[1:])
        for page in chance.sample(range(1, 550), chance.choice([0, 0, 0, 5])):
            records.append(sample(page << 12))
            expected.append(pages.get(page))
    samples = objects(ask(PERF + WALKED_EVENT + b"".join(records), "report", "--no-symbols"))
    assert [sample["frames"][0].get("module") for sample in samples] == expected
