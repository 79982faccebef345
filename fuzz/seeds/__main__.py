"""Writes each harness's seeds to a folder of its name: python3 fuzz/seeds FOLDER"""

import os
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests/support"))

from binaries import binary, code, dwarf, symbol_file
from dumps import dump
from streams import pieces, samples, walk
from texts import text, trace

from runtimes import go_binaries, runtime


def main() -> None:
    root = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        makers = binary, code, dump, dwarf, pieces, runtime, samples, symbol_file, text, trace, walk
        for make in makers:
            folder = root / make.__name__
            folder.mkdir(parents=True, exist_ok=True)
            for number, seed in enumerate([*make(), *(go_binaries() if make is binary else ())]):
                (folder / str(number)).write_bytes(seed)


if __name__ == "__main__":
    main()
