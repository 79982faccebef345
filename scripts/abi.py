"""Checks headers and libraries against the recorded ABI. Additions pass; other changes fail.

The record has a line for each fact that a compiled client relies on. Offsets and sizes are given
for x86-64 and x86.
"""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pycparser.c_generator  # type: ignore[import-not-found, import-untyped, unused-ignore]

ROOT = Path(__file__).resolve().parent.parent
c_ast = pycparser.c_ast
STANDARD_TYPES = ["size_t", *(f"{u}int{bits}_t" for u in ("", "u") for bits in (8, 16, 32, 64))]


def output_of(*command: str | Path, given: str | None = None) -> str:
    return subprocess.run(
        command, input=given, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def spelling(node: Any) -> str:
    """A type without the names of parameters, which are free to change."""
    pending = [node]
    while pending:
        part = pending.pop()
        if isinstance(part, c_ast.TypeDecl):
            part.declname = None
        pending += part
    return str(pycparser.c_generator.CGenerator().visit(c_ast.Typename(None, [], None, node)))


def evaluate(include: Path, source: str, expressions: list[str], flag: str) -> list[str]:
    """Asks the compiler, without running anything."""
    asks = "".join(f'__asm__("#= %c0" : : "i"({expression}));' for expression in expressions)
    command = ["gcc", flag, "-ffreestanding", f"-I{include}", "-S", "-o-", "-xc", "-"]
    assembly = output_of(*command, given=f"{source}void ask(void) {{{asks}}}")
    return re.findall(r"#= (-?\d+)", assembly)


def declared(node: Any) -> Iterator[tuple[str, str, str | None]]:
    """Each fact's subject, its text, and a C expression whose value completes it."""
    inner = node.type.type if isinstance(node.type, c_ast.TypeDecl) else node.type
    if isinstance(inner, c_ast.Enum):
        for constant in inner.values.enumerators:
            yield f"constant {constant.name}", "", constant.name
    elif isinstance(inner, c_ast.Struct) and inner.decls:
        if inner.decls[0].name != "size":  # Otherwise it may grow.
            yield f"struct {node.name}", "size ", f"sizeof({node.name})"
        for field in inner.decls:
            if field.name != "reserved":
                offset = f"offsetof({node.name}, {field.name})"
                yield f"field {node.name}.{field.name}", f"{spelling(field.type)} at ", offset
    else:
        kind = "type" if isinstance(node, c_ast.Typedef) else "function"
        yield f"{kind} {node.name}", spelling(node.type), None


def parse_headers(include: Path, without: Sequence[str] = ()) -> tuple[str, list[Any]]:
    """A source file that includes the headers, and their declarations."""
    headers = sorted(header.name for header in include.glob("unspool/*.h"))
    source = "".join(f"#include <unspool/{name}>\n" for name in headers if name not in without)
    # As for Windows, which has more functions and no attributes.
    plain = ["-D_WIN32", "-DUNSPOOL_EXPORT_H", "-DUSP_API="]
    text = output_of("gcc", "-E", "-P", "-ffreestanding", *plain, f"-I{include}", "-", given=source)
    tree = pycparser.CParser().parse(
        "".join(f"typedef int {name};" for name in STANDARD_TYPES) + text
    )
    return source, tree.ext[len(STANDARD_TYPES) :]


def header_facts(include: Path) -> dict[str, str]:
    source, nodes = parse_headers(include)
    found = [fact for node in nodes for fact in declared(node)]
    asked = [expression for _, _, expression in found if expression]
    wide, narrow = (evaluate(include, source, asked, flag) for flag in ("-m64", "-m32"))
    values = {
        e: w if w == n else f"{w} or {n}" for e, w, n in zip(asked, wide, narrow, strict=True)
    }
    return {
        subject: start + values.get(expression or "", "") for subject, start, expression in found
    }


def library_facts(library: Path) -> dict[str, str]:
    soname = re.findall(r"SONAME +(\S+)", output_of("objdump", "-p", library))[0]
    symbols = re.findall(r" T (\w+)(\S*)", output_of("nm", "-D", "--defined-only", library))
    return {f"export {name}": soname + version for name, version in symbols}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="*", type=Path, help="without any, exports are skipped")
    parser.add_argument("--include", type=Path, default=ROOT / "include")
    parser.add_argument("--record", type=Path, default=ROOT / "scripts/abi.txt")
    parser.add_argument("--update", action="store_true", help="record the ABI as it is now")
    arguments = parser.parse_args()

    facts = header_facts(arguments.include)
    for library in arguments.libraries:
        facts |= library_facts(library)
    if arguments.update:
        arguments.record.write_text("".join(f"{key}: {facts[key]}\n" for key in sorted(facts)))
        return 0
    recorded = dict(line.split(": ", 1) for line in arguments.record.read_text().splitlines())
    breaks = [
        f"ABI break: {subject} was '{was}', and is {repr(now) if now else 'gone'}"
        for subject, was in recorded.items()
        if (now := facts.get(subject)) != was
        and (arguments.libraries or not subject.startswith("export "))
    ]
    additions = len(facts.keys() - recorded.keys())
    print(*breaks, f"ABI: {len(breaks)} breaks, {additions} unrecorded additions", sep="\n")
    if breaks or additions:
        print("To record the ABI as it is now: ./dev packages --update")
    return 1 if breaks else 0


if __name__ == "__main__":
    sys.exit(main())
