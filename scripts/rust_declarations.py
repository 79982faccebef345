"""Prints the public headers as Rust, for the unspool-sys crate."""

import re
import sys
from collections.abc import Iterator
from typing import Any

from abi import ROOT, c_ast, evaluate, parse_headers

SCALARS = {"void": "c_void", "char": "c_char", "int": "c_int", "size_t": "usize", "double": "f64"}
SCALARS |= {f"{u}int{n}_t": f"{u or 'i'}{n}" for u in ("", "u") for n in (8, 16, 32, 64)}
KEYWORDS = {"type", "in", "ref", "match", "move", "loop", "use", "fn", "impl", "where", "box"}


def identifier(name: str) -> str:
    return f"{name}_" if name in KEYWORDS else name


def is_void(node: Any) -> bool:
    return isinstance(node, c_ast.TypeDecl) and getattr(node.type, "names", None) == ["void"]


def signature(function: Any) -> str:
    given = [each for each in function.args.params if not is_void(each.type)]
    listed = ", ".join(
        f"{identifier(each.name or '_')}: {spell(each.type, True)}" for each in given
    )
    return f"({listed})" + ("" if is_void(function.type) else f" -> {spell(function.type)}")


def spell(node: Any, is_parameter: bool = False) -> str:
    if isinstance(node, c_ast.TypeDecl):
        name: str = getattr(node.type, "name", None) or node.type.names[0]
        return SCALARS.get(name, name)
    if isinstance(node, c_ast.ArrayDecl) and not is_parameter:
        length = getattr(node.dim, "value", None) or f"{node.dim.name} as usize"
        return f"[{spell(node.type)}; {length}]"
    if isinstance(node.type, c_ast.FuncDecl):
        return f'Option<unsafe extern "C" fn{signature(node.type)}>'
    return f"*{'const' if 'const' in getattr(node.type, 'quals', []) else 'mut'} {spell(node.type)}"


def enumerators(node: Any) -> list[str]:
    is_enum = isinstance(node.type, c_ast.Enum)
    return [constant.name for constant in node.type.values.enumerators] if is_enum else []


def declarations(nodes: list[Any], values: dict[str, str]) -> Iterator[str]:
    for before, node in zip([None, *nodes], nodes, strict=False):
        inner = getattr(node.type, "type", None)
        if names := enumerators(node):
            # By the headers' custom, an enum that follows an integer's typedef lists its values.
            is_typed = isinstance(before, c_ast.Typedef) and re.fullmatch(
                r"[iu]\d+", spell(before.type)
            )
            kind = before.name if before and is_typed else "u32"
            yield from (f"pub const {name}: {kind} = {values[name]};" for name in names)
        elif isinstance(node.type, c_ast.FuncDecl):
            yield f'extern "C" {{ pub fn {node.name}{signature(node.type)}; }}'
        elif isinstance(node.type, c_ast.TypeDecl) and isinstance(inner, c_ast.Struct):
            fields = [f"pub {identifier(f.name)}: {spell(f.type)}" for f in inner.decls or []]
            traits = "#[derive(Clone, Copy)] " if fields else ""
            body = ", ".join(fields) or "_opaque: [u8; 0]"
            yield f"#[repr(C)] {traits}pub struct {node.name} {{ {body} }}"
        else:
            yield f"pub type {node.name} = {spell(node.type)};"


def main() -> None:
    source, nodes = parse_headers(ROOT / "include", without=["fetch.h"])
    names = [name for node in nodes for name in enumerators(node)]
    values = dict(zip(names, evaluate(ROOT / "include", source, names, "-m64"), strict=True))
    header = "// Written from include/unspool by `./dev packages --update`."
    sys.stdout.write("".join(f"{line}\n" for line in [header, *declarations(nodes, values)]))


if __name__ == "__main__":
    main()
