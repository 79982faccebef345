"""Just enough of PE, ELF and Mach-O to lay a binary out in memory and name it in a minidump."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from struct import pack, unpack, unpack_from

import pefile
from elftools.elf.elffile import ELFFile

from .minidump import Module

SHF_EXECINSTR = 4
DEBUG_DIRECTORY, DEBUG_TYPE_CODEVIEW = 6, 2
LC_SEGMENT_64, LC_UUID, S_ATTR_PURE_INSTRUCTIONS = 0x19, 0x1B, 0x80000000
MACHO_CPU_TYPES = {"x64": 0x1000007, "arm64": 0x100000C}


@dataclass(frozen=True)
class Image:
    module: Module
    memory: bytes
    code: list[range]


def load(path: Path, cpu: str) -> Image:
    data = path.read_bytes()
    if data.startswith(b"MZ"):
        return load_pe(path.name, data)
    if data.startswith(b"\x7fELF"):
        return load_elf(path.name, data)
    return load_macho(path.name, macho_slice(data, cpu))


def lay_out(segments: Sequence[tuple[int, int, bytes]]) -> bytes:
    """A segment is an offset, a size in memory and the bytes that the file holds."""
    memory = bytearray(max(at + size for at, size, _ in segments))
    for at, _, data in segments:
        memory[at : at + len(data)] = data
    return bytes(memory)


def span(start: int, size: int) -> range:
    return range(start, start + size)


def load_pe(name: str, data: bytes) -> Image:
    pe = pefile.PE(data=data, fast_load=True)
    pe.parse_data_directories([DEBUG_DIRECTORY])
    base, size = pe.OPTIONAL_HEADER.ImageBase, pe.OPTIONAL_HEADER.SizeOfImage
    sections = [(s.VirtualAddress, 0, s.get_data()) for s in pe.sections]
    code = [
        span(base + s.VirtualAddress, s.Misc_VirtualSize)
        for s in pe.sections
        if s.IMAGE_SCN_MEM_EXECUTE
    ]
    records = (
        data[entry.struct.PointerToRawData :][: entry.struct.SizeOfData]
        for entry in getattr(pe, "DIRECTORY_ENTRY_DEBUG", [])
        if entry.struct.Type == DEBUG_TYPE_CODEVIEW
    )
    path = "C:\\Program Files\\App\\" + name
    module = Module(path, base, size, next(records, b""), pe.FILE_HEADER.TimeDateStamp)
    return Image(module, lay_out([(0, size, data[:1024]), *sections]), code)


def load_elf(name: str, data: bytes) -> Image:
    elf = ELFFile(io.BytesIO(data))
    base = 0x56000000 if elf.elfclass == 32 else 0x7F5600000000
    segments = [(s["p_vaddr"], s["p_memsz"], s.data()) for s in elf.iter_segments("PT_LOAD")]
    code = [
        span(base + s["sh_addr"], s["sh_size"])
        for s in elf.iter_sections()
        if s["sh_flags"] & SHF_EXECINSTR
    ]
    memory = lay_out(segments)
    build_id = elf.get_section_by_name(".note.gnu.build-id").data()[16:]
    return Image(Module("/opt/app/" + name, base, len(memory), b"LEpB" + build_id), memory, code)


def macho_slice(data: bytes, cpu: str) -> bytes:
    if not data.startswith(b"\xca\xfe\xba\xbe"):
        return data
    slices = (unpack_from(">I4xII", data, 8 + 20 * i) for i in range(data[7]))
    return next(data[at : at + size] for kind, at, size in slices if kind == MACHO_CPU_TYPES[cpu])


def load_macho(name: str, data: bytes) -> Image:
    base, at, uuid, segments, code = 0x10A000000, 32, bytes(16), [], []
    for _ in range(unpack_from("<I", data, 16)[0]):
        command, command_size = unpack_from("<II", data, at)
        if command == LC_UUID:
            uuid = data[at + 8 : at + 24]
        if command == LC_SEGMENT_64:
            address, size, offset, stored, count = unpack_from("<4Q8xI", data, at + 24)
            segments.append((address, size, data[offset : offset + stored]))
            for section in range(at + 72, at + 72 + 80 * count, 80):
                start, length, flags = unpack_from("<32xQQ16xI", data, section)
                if flags & S_ATTR_PURE_INSTRUCTIONS:
                    code.append(span(base + start, length))
        at += command_size
    memory = lay_out(segments)
    guid = pack("<IHH8s", *unpack(">IHH8s", uuid))
    path = "/Applications/App.app/Contents/Frameworks/" + name
    return Image(Module(path, base, len(memory), pdb_record(guid, 0, name)), memory, code)


def pdb_record(guid: bytes, age: int, name: str) -> bytes:
    return pack("<4s16sI", b"RSDS", guid, age) + name.encode() + b"\0"
