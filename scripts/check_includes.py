"""Checks that includes point one way, and that dependencies stay in their folders."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LAYERS = [
    "base",
    "arch",
    "formats",
    "analysis",
    "space",
    "unwind",
    "inspect",
    "symbols",
    "runtimes",
    "targets",
    "profile",
]
CLIENTS = ["cli", "examples", "bench", "bindings", "dropins", "fetch", "heap"]
CONFINED = {
    r"capstone/": ["src/arch"],
    r"(libdwarf[^/]*/)?(lib)?dwarf\.h": ["src/symbols"],
    r"(windows|unistd|pthread|dlfcn|link|dirent|fcntl)\.h|(sys|linux)/": [
        "src/base",
        "src/targets",
    ],
}


def faults(path: Path) -> Iterator[str]:
    name = path.relative_to(ROOT).as_posix()
    folder, layer = name.split("/")[:2]
    text = path.read_text()
    for header in re.findall(r'^#\s*include [<"](.+)[>"]', text, re.M):
        top = header.split("/")[0]
        is_private = top in LAYERS and (ROOT / "src" / header).exists()
        if is_private and (folder != "src" or LAYERS.index(top) > LAYERS.index(layer)):
            yield f"{name} may not include {header}"
        for pattern, homes in CONFINED.items():
            if folder == "src" and re.match(pattern, header) and not name.startswith(tuple(homes)):
                yield f"{name}: {header} belongs in {' or '.join(homes)}"
    is_portable = folder == "src" and layer != "base"
    if is_portable and (extension := re.search(r"__attribute__|__builtin_|__asm__", text)):
        yield f"{name}: {extension[0]} belongs in src/base"


def main() -> int:
    files = [file for top in ["src", "include", *CLIENTS] for file in (ROOT / top).rglob("*.[ch]")]
    found = [fault for file in sorted(files) for fault in faults(file)]
    print(*found, sep="\n", end="\n" if found else "")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
