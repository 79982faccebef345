"""etl.py UNSPOOL TRACE: compares each sample with dissect.etl's events, and then races the two."""

import bisect
import json
import struct
import sys
import tempfile
import zipfile
from collections import Counter, defaultdict
from importlib import import_module
from pathlib import Path
from typing import Any

from measure import Command, output, race
from perf_report import peak_megabytes

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/support"))
from traces import APP, BASE, Trace

READ_ALL = "import sys; from dissect.etl import ETL; sum(1 for _ in ETL(open(sys.argv[1], 'rb')))"
Stack = tuple[int, ...]


class Events:
    """The kernel's events as dissect.etl finds them, all in memory and joined going forward."""

    def __init__(self, path: Path) -> None:
        self.samples: list[tuple[int, int, int, bool]] = []
        self.parts: dict[int, list[tuple[int, int, Stack | int]]] = defaultdict(list)
        self.keys: dict[int, list[tuple[int, Stack]]] = defaultdict(list)
        self.bases: dict[str, set[int]] = defaultdict(set)
        with path.open("rb") as file:
            trace = import_module("dissect.etl").ETL(file)
            self.word = "Q" if trace.is_64bit else "I"
            self.kernel = 1 << 8 * trace.pointer_size - 1
            for record in trace:
                if hasattr(record.header, "group"):
                    self.note(record.header.group, record.header.opcode, record.header)
        for parts in self.parts.values():
            parts.sort(key=lambda entry: entry[0])
        for stacks in self.keys.values():
            stacks.sort()
        self.samples.sort()

    def words(self, data: bytes) -> Stack:
        return tuple(word for (word,) in struct.iter_unpack(f"<{self.word}", data))

    def note(self, group: int, opcode: int, header: Any) -> None:
        time, data = header.time_delta, bytes(header.payload)
        if (group, opcode) == (0x0F, 46):
            pc, thread, flags = struct.unpack_from(f"<{self.word}I2xB", data)
            self.samples.append((time, thread, pc, bool(flags & 3)))
        elif group == 0x18 and opcode in (35, 36):
            self.keys[self.words(data)[0]].append((time, self.words(data)[1:]))
        elif group == 0x18:
            cause, thread = struct.unpack_from("<Q4xI", data)
            part = self.words(data[16:])
            self.parts[thread].append((time, cause, part if opcode == 32 else part[0]))
        elif (group == 0x14 and opcode in (2, 3, 4)) or (group, opcode) == (0x03, 10):
            path = data[struct.calcsize(f"<3{self.word}") + 32 :].decode("utf-16-le")
            self.bases[path.split("\0")[0].split("\\")[-1]].add(self.words(data[:8])[0])

    def resolve(self, time: int, part: Stack | int) -> Stack:
        if isinstance(part, tuple):
            return part
        return next((stack for then, stack in self.keys[part] if then >= time), ())

    def stack_of(self, time: int, thread: int, pc: int, is_interrupt: bool) -> Stack:
        logged = self.parts[thread]
        later = logged[bisect.bisect_left(logged, time, key=lambda entry: entry[0]) :]
        stack = sum((self.resolve(then, part) for then, cause, part in later if cause == time), ())
        if stack and stack[-1] >= self.kernel and not is_interrupt:
            owed = (self.resolve(then, part) for then, cause, part in later if cause < time)
            stack += next((part for part in owed if part and part[0] < self.kernel), ())
        return stack if stack[:1] == (pc,) else (pc, *stack)

    def is_at(self, frame: dict[str, str], address: int) -> bool:
        if "module" not in frame:
            return int(frame["pc"], 16) == address
        return address - int(frame["offset"], 16) in self.bases[frame["module"]]


def compare(unspool: str, path: Path) -> str:
    events = Events(path)
    lines = output([unspool, "report", "--format=json", "--no-symbols", path]).splitlines()
    ours = sorted(map(json.loads, lines), key=lambda sample: (sample["time"], sample["tid"]))
    theirs = [sample for sample in events.samples if sample[1] or sample[3]]
    equal = 0
    for sample, event in zip(ours, theirs, strict=True):
        stack, frames = events.stack_of(*event), sample["frames"]
        is_alike = sample["tid"] == event[1] and len(stack) == len(frames)
        equal += is_alike and all(map(events.is_at, frames, stack))
    idle = Counter(sample[1] == 0 for sample in theirs)
    summary = f"{equal} of {len(theirs)} samples equal, {idle[True]} of them interrupts while idle"
    if equal < len(theirs):
        sys.exit(summary)
    return summary


def measure_memory(unspool: str, path: Path) -> None:
    for count in 20_000, 2_000_000:
        trace = Trace().start()
        for number in range(count):
            trace.cpu = number % 8
            trace.sample(10 * number + 10, APP)
            trace.key(10 * number + 11, 10 * number + 10, number % 100)
        for key in range(100):
            trace.cached(10 * count + 20, key, [APP, *[APP + key] * 30, *BASE], at_end=True)
        path.write_bytes(trace.content())
        print(f"  {count} samples take {peak_megabytes([unspool, 'report', '--offline', path])} MB")


def main(unspool: str, given: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(given)
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                name = next(name for name in archive.namelist() if name.endswith(".etl"))
                path = Path(archive.extract(name, folder))
        ours: Command = [unspool, "report", "--offline", "--format=folded"]
        contestants: dict[str, list[Command]] = {
            "unspool report": [[*ours, path]],
            "unspool report, as given": [[*ours, given]],
            "dissect.etl, only reading": [[sys.executable, "-c", READ_ALL, path]],
        }
        race(f"ETL trace ({compare(unspool, path)})", contestants, rounds=3)
        measure_memory(unspool, Path(folder, "long.etl"))


if __name__ == "__main__":
    main(*sys.argv[1:])
