"""A case is a dump with its true stack. A folder lists its cases in truth.jsonl."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class Case:
    file: str
    stack: list[int]  # The pc, then each return address.
    open_ended: bool = False  # The frames beyond `stack` are not known.


def read(folder: Path) -> list[Case]:
    return [Case(**json.loads(line)) for line in (folder / "truth.jsonl").read_text().splitlines()]


def write(folder: Path, cases: Iterable[Case]) -> None:
    (folder / "truth.jsonl").write_text("".join(json.dumps(asdict(case)) + "\n" for case in cases))
