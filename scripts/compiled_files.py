"""Prints each of the project's own C files that a build folder compiles, once."""

import json
import sys
from pathlib import Path


def main(build: Path) -> None:
    commands = json.loads((build / "compile_commands.json").read_text())
    files = {Path(command["file"]) for command in commands}
    for file in sorted(files):
        if file.suffix == ".c" and build.resolve() not in file.parents:
            print(file)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
