"""Building fixtures, naming their addresses, and comparing the names with llvm-symbolizer's."""

import json
import os
import random
import re
from pathlib import Path

from harness import run, tool, unspool_json

PROGRAMS = Path(__file__).resolve().parent / "programs"
PARSER = PROGRAMS / "parser.c"

# No test may reach a server that the user has named.
for variable in list(os.environ):
    if variable.startswith(("DEBUGINFOD_", "_NT_SYMBOL_PATH")):
        del os.environ[variable]


def line_of(mark, source=PARSER):
    lines = source.read_text().splitlines()
    return next(number for number, text in enumerate(lines, 1) if f"/* {mark} */" in text)


def build(output, *flags, source=PARSER, compiler="gcc"):
    output.parent.mkdir(parents=True, exist_ok=True)
    run(tool(compiler), "-O2", "-g", source, "-o", output, *flags, cwd=output.parent)
    return output


def build_pe(output, cpu="x86_64", *flags, source=PARSER, entry="main", link=()):
    """A program with a PDB beside it, which it names without a folder."""
    target = f"--target={cpu}-pc-windows-msvc"
    code = build(
        output.with_suffix(".obj"),
        target,
        "-gcodeview",
        "-c",
        *flags,
        source=source,
        compiler="clang",
    )
    run(
        tool("lld-link"),
        "/debug",
        "/nodefaultlib",
        f"/entry:{entry}",
        "/subsystem:console",
        "/pdbaltpath:%_PDB%",
        f"/out:{output}",
        code,
        *link,
    )
    return output


def split_debug(binary, debug, objcopy="objcopy"):
    debug.parent.mkdir(parents=True, exist_ok=True)
    run(tool(objcopy), "--only-keep-debug", binary, debug)
    run(tool(objcopy), "--strip-all", binary)
    return debug


def build_id(binary):
    return re.search(r"Build ID: (\w+)", run(tool("readelf"), "-n", binary).stdout)[1]


def pe_ids(binary):
    """The code id and the debug id, as symbol stores write them."""
    text = run(tool("llvm-readobj"), "--file-headers", "--coff-debug-directory", binary).stdout
    stamp = int(re.search(r"TimeDateStamp: .*\((0x\w+)\)", text)[1], 16)
    size = int(re.search(r"SizeOfImage: (\d+)", text)[1])
    guid = re.search(r"PDBGUID: [({](.*)[)}]", text)[1]
    if " " in guid:
        raw = bytes.fromhex(guid)
        guid = (raw[3::-1] + raw[5:3:-1] + raw[7:5:-1] + raw[8:]).hex()
    return f"{stamp:08X}{size:x}", guid.replace("-", "").upper() + "1"


def functions(binary):
    """(name, start, size) for each function in the symbol table."""
    rows = (line.split() for line in run(tool("nm"), "-S", binary).stdout.splitlines())
    return [(r[3], int(r[0], 16), int(r[1], 16)) for r in rows if len(r) == 4 and r[2] in "tTwWi"]


def addresses_of(name, binary):
    return next(range(at, at + size) for found, at, size in functions(binary) if found == name)


def code_of(binary):
    for row in map(str.split, run(tool("llvm-objdump"), "-h", binary).stdout.splitlines()):
        if len(row) > 3 and row[1] in (".text", "__text"):
            return range(int(row[3], 16), int(row[3], 16) + int(row[2], 16))
    raise AssertionError(f"{binary} has no code")


def sample(binary, count=10_000):
    """Addresses inside functions; the padding between them belongs to none."""
    inside = {at + i for _, at, size in functions(binary) for i in range(size)}
    return random.Random(1).sample(sorted(inside), min(count, len(inside)))


def as_input(addresses):
    return "".join(f"{address:#x}\n" for address in addresses)


def names(binary, addresses, *options, **settings):
    return unspool_json("symbolize", *options, binary, input=as_input(addresses), **settings)


def chain(frame):
    """(function, line) from the innermost call out."""
    return [(call.get("function"), call.get("line")) for call in [*frame.get("inlined", []), frame]]


def has_parser_chain(frames):
    return [(name, line_of(name)) for name in ("peek", "token", "parse")] in map(chain, frames)


def disagreements(binary, addresses, peer_binary=None):
    """Where the raw name, file, line or inlined calls differ from llvm-symbolizer's."""
    peer = run(
        tool("llvm-symbolizer"),
        "--output-style=JSON",
        "--no-demangle",
        f"--obj={peer_binary or binary}",
        input=as_input(addresses),
    )
    found = []
    for frame, line in zip(names(binary, addresses), peer.stdout.splitlines(), strict=True):
        theirs = [
            (call["FunctionName"], os.path.normpath(call["FileName"]), call["Line"])
            for call in json.loads(line)["Symbol"]
        ]
        ours = [
            (
                call.get("raw_name", call.get("function", "")),
                os.path.normpath(call.get("file", "")),
                call.get("line", 0),
            )
            for call in [*frame.get("inlined", []), frame]
        ]
        # Where it has no line, llvm-symbolizer gives the file that the symbol table names.
        if [c if c[2] else c[0] for c in ours] != [c if c[2] else c[0] for c in theirs]:
            found.append((frame["pc"], ours, theirs))
    return found


def assert_agrees(binary, addresses, peer_binary=None):
    wrong = disagreements(binary, addresses, peer_binary)
    print(f"{binary.name}: {len(addresses) - len(wrong)} of {len(addresses)} agree")
    assert len(wrong) <= len(addresses) * 0.005, wrong[:3]
