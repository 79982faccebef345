"""generate.py OUTPUT FOLDER HEADER...: writes the extension's C source from the public headers."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import cffi

CALLBACK = re.compile(r"(\w[\w ]*?[ *]+)\(\*(?:usp_)?(\w+?)(?:_fn)?\)(\([^)]*\));")


def declarations(header: Path, seen: set[Path]) -> Iterator[str]:
    """The header as plain C, after all that it includes."""
    if header in seen or header.name == "export.h":
        return
    seen.add(header)
    text = re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.S)
    for name in re.findall(r"#include <unspool/(.+)>", text):
        yield from declarations(header.with_name(name), seen)
    if sys.platform != "win32":
        text = re.sub(r"#ifdef _WIN32.*?#endif", "", text, flags=re.S)
    yield re.sub(r"^#.*|\bUSP_API\b", "", text, flags=re.M)


def entry_points(api: str) -> Iterator[str]:
    """A way into Python for each kind of callback: usp_read_fn gets python_read."""
    for result, name, parameters in CALLBACK.findall(api):
        yield f'extern "Python" {result.removeprefix("typedef ")} python_{name}{parameters};'


def main(output: str, folder: str, *roots: str) -> None:
    seen: set[Path] = set()
    api = "".join(text for root in roots for text in declarations(Path(folder, root), seen))
    builder = cffi.FFI()
    builder.cdef(api + "\n".join(entry_points(api)))
    builder.set_source("unspool._engine", "".join(f"#include <unspool/{r}>\n" for r in roots))
    builder.emit_c_code(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
