"""Writing ETL traces event by event."""

from collections.abc import Sequence
from struct import pack
from uuid import UUID

IMAGE_ID = UUID("b3e675d7-2554-4f18-830b-2762732560de")
CLR = UUID("e13c0d23-ccbc-4e12-931b-d9cc2eee27e4")
CLR_RUNDOWN = UUID("a669021c-c450-4609-a035-5af59af4df18")
START, END, RUNDOWN = 1, 2, 3
PID, TID, APP, NTDLL = 1000, 1004, 0x400000, 0x77000000
BASE = [NTDLL + 0x20, NTDLL + 0x10]  # The two frames below a thread's start routine.


def wide(text: str) -> bytes:
    return (text + "\0").encode("utf-16-le")


def xpress(data: bytes) -> bytes:
    """[MS-XCA]'s plain LZ77, with matches for runs of one byte only."""
    tokens: list[tuple[bool, bytearray]] = []
    shared: bytearray | None = None
    at = 0
    while at < len(data):
        length = 0
        while (
            at and at + length < len(data) and length < 60000 and data[at + length] == data[at - 1]
        ):
            length += 1
        if length < 3:
            tokens.append((False, bytearray(data[at : at + 1])))
            at += 1
            continue
        token, rest = bytearray(pack("<H", min(length - 3, 7))), length - 10
        if rest >= 0 and shared is not None:
            shared[2] |= min(rest, 15) << 4
            shared = None
        elif rest >= 0:
            token.append(min(rest, 15))
            shared = token
        if rest >= 15:
            token += bytes([rest - 15]) if rest < 270 else pack("<BH", 255, length - 3)
        tokens.append((True, token))
        at += length
    out = bytearray()
    for first in range(0, len(tokens) + 1, 32):
        group = tokens[first : first + 32]
        flags = "".join("01"[is_match] for is_match, _ in group).ljust(32, "1")
        out += pack("<I", int(flags, 2)) + b"".join(token for _, token in group)
    return bytes(out)


class Trace:
    """Its clock counts 100 ns. Events go to the buffer of `cpu`."""

    def __init__(self, bits: int = 64, compressed: bool = False) -> None:
        self.is_wide, self.compressed = bits == 64, compressed
        self.kernel = 0xFFFFF80000000000 if self.is_wide else 0x82000000
        self.cpu = self.lost = 0
        self.open: dict[int, bytearray] = {}
        self.buffers: list[bytes] = []

    def words(self, *numbers: int) -> bytes:
        return pack(f"<{len(numbers)}{'Q' if self.is_wide else 'I'}", *numbers)

    def add(self, event: bytes) -> None:
        self.open.setdefault(self.cpu, bytearray()).extend(event + bytes(-len(event) % 8))
        if len(self.open[self.cpu]) > 60000:
            self.flush(self.cpu)

    def flush(self, cpu: int) -> None:
        self.buffers.append(self._buffer(bytes(self.open.pop(cpu)), cpu, self.compressed))

    @staticmethod
    def _buffer(events: bytes, cpu: int, compressed: bool) -> bytes:
        stored, filled = xpress(events) if compressed else events + b"\xff" * 16, 72 + len(events)
        flags = 0x20 | 0x40 * compressed
        return pack("<II32xH6xIH18x", 72 + len(stored), filled, cpu, filled, flags) + stored

    def _system(self, time: int, hook: int, data: bytes, version: int, pid: int = PID) -> bytes:
        head = version, 1 + self.is_wide, 0xC0, 32 + len(data), hook, TID, pid, time
        return pack("<HBBHHIIQ8x", *head) + data

    def system(self, time: int, hook: int, data: bytes, version: int = 2) -> None:
        self.add(self._system(time, hook, data, version))

    def perfinfo(self, time: int, hook: int, data: bytes) -> None:
        self.add(pack("<HBBHHQ", 2, 0x10 + self.is_wide, 0xC0, 16 + len(data), hook, time) + data)

    def classic(self, time: int, guid: UUID, kind: int, data: bytes) -> None:
        head = 48 + len(data), 0x14 if self.is_wide else 0x0A, 0xC0, kind, time, guid.bytes_le
        self.add(pack("<HBBB11xQ16s8x", *head) + data)

    def process(self, time: int, pid: int, name: str, kind: int = RUNDOWN) -> None:
        user = self.words(1, 0) + pack("<BB6xI", 1, 1, 18)
        data = self.words(0) + pack("<I12x", pid) + self.words(0) + bytes(4) + user
        self.system(time, 0x300 | kind, data + name.encode() + b"\0", 4)

    def thread(self, time: int, pid: int, tid: int, kind: int = RUNDOWN, name: str = "") -> None:
        data = pack("<II", pid, tid) + self.words(*[0] * 7) + bytes(8) + wide(name)
        self.system(time, 0x500 | kind, data, 3)

    def image(self, time: int, pid: int, base: int, name: str, kind: int = RUNDOWN) -> None:
        data = self.words(base, 0x10000) + pack("<I12x", pid) + self.words(0) + bytes(16)
        hook = 0x30A if kind == START else 0x1400 | kind
        self.system(time, hook, data + wide(f"\\Device\\HarddiskVolume2\\{name}"))

    def identify(self, time: int, base: int, pdb: str, guid: UUID, age: int = 1) -> None:
        self.classic(time, IMAGE_ID, 0, self.words(base, 0x10000) + pack("<II", PID, 0x5F00AB))
        codeview = pack("<I16sI", PID, guid.bytes_le, age) + pdb.encode() + b"\0"
        self.classic(time, IMAGE_ID, 36, self.words(base) + codeview)

    def method(self, time: int, guid: UUID, event: int, address: int, name: str) -> None:
        """With an extension before its data, as events have when their stacks are logged."""
        data = pack("<4H8x", 16, 5, 0, 8) + pack("<16xQI8x", address, 0x100)
        data += wide("App.Program") + wide(name) + wide("void ()")
        head = 80 + len(data), 0x12 + self.is_wide, 0xC0, 1, TID, PID, time, guid.bytes_le, event
        self.add(pack("<HBBIIIQ16sH38x", *head) + data)

    def sample(self, time: int, pc: int, tid: int = TID, flags: int = 0) -> None:
        self.perfinfo(time, 0xF2E, self.words(pc) + pack("<IHH", tid, 1, flags))

    def stack(self, time: int, cause: int, pcs: Sequence[int], tid: int = TID) -> None:
        self.perfinfo(time, 0x1820, pack("<QII", cause, PID, tid) + self.words(*pcs))

    def key(self, time: int, cause: int, key: int, is_user: bool = True) -> None:
        self.perfinfo(time, 0x1825 + is_user, pack("<QII", cause, PID, TID) + self.words(key))

    def cached(self, time: int, key: int, pcs: Sequence[int], at_end: bool = False) -> None:
        self.perfinfo(time, 0x1823 + at_end, self.words(key, *pcs))

    def walked(self, time: int, pcs: Sequence[int], tid: int = TID) -> None:
        self.sample(time, pcs[0], tid)
        self.stack(time + 1, time, pcs, tid)

    def heap(self, time: int, kind: int, *words: int) -> None:
        self.system(time, 0x1000 | kind, self.words(*words) + bytes(4))

    def start(self, merged: bool = True) -> "Trace":
        """A process with a thread, app.exe, ntdll.dll and the kernel."""
        self.process(1, PID, "app.exe")
        self.thread(1, PID, TID)
        self.image(1, 0, self.kernel, "ntoskrnl.exe")
        self.image(1, PID, NTDLL, "ntdll.dll")
        if merged:
            self.identify(1, APP, "C:\\build\\app.pdb", UUID(int=7))
        self.image(1, PID, APP, "app.exe")
        return self

    def content(self) -> bytes:
        for cpu in list(self.open):
            self.flush(cpu)
        count, size = 1 + len(self.buffers), 8 if self.is_wide else 4
        data = pack("<I32x5I", 65536, count, 1, size, self.lost, 3000) + self.words(0, 0)
        data += pack("<184xQ8xII", 10_000_000, 1, 0) + wide("session") + wide("trace.etl")
        first = self._system(0, 0, data, 2)
        return self._buffer(first + bytes(-len(first) % 8), 0, False) + b"".join(self.buffers)
