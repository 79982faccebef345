"""generate.py OUTPUT FOLDER HEADER...: writes the extension's C source from the public headers."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import cffi

CALLBACK = re.compile(r"(\w[\w ]*?[ *]+)\(\*(?:usp_)?(\w+?)(?:_fn)?\)(\([^)]*\));")


def plain(text: str) -> str:
    """Without what cffi cannot parse."""
    text = re.sub(r"/\*.*?\*/", "", text, flags=re.S)
    if sys.platform != "win32":
        text = re.sub(r"#ifdef _WIN32.*?#endif", "", text, flags=re.S)
    return re.sub(r"^#.*|\bUSP_API\b", "", text, flags=re.M)


def declarations(header: Path, seen: set[Path]) -> Iterator[str]:
    """The header as plain C, after all that it includes."""
    if header in seen or header.name == "export.h":
        return
    seen.add(header)
    text = header.read_text()
    for name in re.findall(r"^#include <unspool/(.+)>", text, re.M):
        yield from declarations(header.with_name(name), seen)
    yield plain(text)


def entry_points(api: str) -> Iterator[str]:
    """A way into Python for each kind of callback: usp_read_fn gets python_read."""
    for result, name, parameters in CALLBACK.findall(api):
        yield f'extern "Python" {result.removeprefix("typedef ")} python_{name}{parameters};'


def main(output: str, folder: str, *roots: str) -> None:
    seen: set[Path] = set()
    api = "".join(text for root in roots for text in declarations(Path(folder, root), seen))
    own = Path(__file__).with_name("frames.h")
    api += plain(own.read_text())
    builder = cffi.FFI()
    builder.cdef(api + "\n".join(entry_points(api)))
    includes = [f"<unspool/{root}>" for root in roots] + [f'"{own.name}"']
    builder.set_source("unspool._engine", "".join(f"#include {name}\n" for name in includes))
    builder.emit_c_code(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
