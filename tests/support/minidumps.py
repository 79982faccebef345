"""Writing minidumps field by field."""

from pathlib import Path
from struct import pack

APP, STACK, JIT = 0x400000, 0x10000, 0x900000
WINDOWS, MACOS, LINUX = 2, 0x8101, 0x8201
GUID = bytes(range(16))


def x86(pc: int, sp: int, fp: int = 0) -> bytes:
    return (pack("<I176x3I4xI", 0x10003, fp, pc, 0x23, sp)).ljust(716, b"\0")


def x64(pc: int, sp: int, fp: int = 0, cs: int = 0x33) -> bytes:
    return pack("<48xI4xH94x2Q80xQ", 0x100003, cs, sp, fp, pc).ljust(1232, b"\0")


def arm64(pc: int, sp: int, fp: int = 0, flags: int = 0x400003, size: int = 912) -> bytes:
    return pack("<Q232x4Q", flags, fp, 0, sp, pc).ljust(size, b"\0")


def old_arm64(pc: int, sp: int, fp: int = 0) -> bytes:
    return arm64(pc, sp, fp, 0x80000006, 796)


class Dump:
    def __init__(self, processor: int = 9, system: int = WINDOWS) -> None:
        self.data = bytearray(32 + 12 * 16)
        self.streams: list[bytes] = []
        self.stream(7, pack("<H18xI32x", processor, system))

    def add(self, content: bytes) -> bytes:
        self.data += content
        return pack("<II", len(content), len(self.data) - len(content))

    def text(self, text: str) -> bytes:
        units = text.encode("utf-16-le", "surrogatepass")
        return self.add(pack("<I", len(units)) + units)[4:]

    def stream(self, kind: int, content: bytes) -> None:
        self.streams.append(pack("<I", kind) + self.add(content))

    def thread(self, number: int, context: bytes, stack: bytes = b"", teb: int = 0) -> bytes:
        return pack("<I12xQQ", number, teb, STACK) + self.add(stack) + self.add(context)

    def module(self, path: str = "app.exe", codeview: bytes = b"") -> bytes:
        head = pack("<QI4xI", APP, 0x9000, 0x5F00AB) + self.text(path)
        return head + bytes(52) + self.add(codeview) + bytes(24)

    def memory(self, address: int, content: bytes) -> bytes:
        return pack("<Q", address) + self.add(content)

    def crash(self, number: int, code: int, flags: int, words: list[int], context: bytes) -> None:
        record = pack("<I4xII8xQI4x", number, code, flags, APP, len(words))
        record += b"".join(pack("<Q", word) for word in words).ljust(120, b"\0")
        self.stream(6, record + self.add(context))

    def list(self, kind: int, *items: bytes, padding: bytes = b"") -> None:
        self.stream(kind, pack("<I", len(items)) + padding + b"".join(items))

    def content(self) -> bytes:
        head = pack("<4s3I16x", b"MDMP", 0xA793, len(self.streams), 32) + b"".join(self.streams)
        return head + self.data[len(head) :]

    def write(self, path: Path) -> Path:
        path.write_bytes(self.content())
        return path
