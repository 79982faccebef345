"""Erases a binary's unwind tables, and leaves its code as it is."""

import io
from pathlib import Path

import pefile
from elftools.elf.elffile import ELFFile

EXCEPTION_DIRECTORY = 3


def wipe_tables(path: Path) -> None:
    data = bytearray(path.read_bytes())
    (wipe_pe if data.startswith(b"MZ") else wipe_elf)(data)
    path.write_bytes(data)


def zero(data: bytearray, offset: int, size: int) -> None:
    data[offset : offset + size] = bytes(size)


def wipe_pe(data: bytearray) -> None:
    pe = pefile.PE(data=bytes(data), fast_load=True)
    directory = pe.OPTIONAL_HEADER.DATA_DIRECTORY[EXCEPTION_DIRECTORY]
    zero(data, pe.get_offset_from_rva(directory.VirtualAddress), directory.Size)
    zero(data, directory.get_file_offset(), directory.sizeof())


def wipe_elf(data: bytearray) -> None:
    elf = ELFFile(io.BytesIO(data))
    names = elf.get_section(elf["e_shstrndx"])["sh_offset"]
    for i, segment in enumerate(elf.iter_segments()):
        if segment["p_type"] in ("PT_GNU_EH_FRAME", "PT_ARM_EXIDX"):
            zero(data, elf["e_phoff"] + i * elf["e_phentsize"], 4)
    for section in elf.iter_sections():
        if section.name.startswith((".eh_frame", ".ARM.ex")):
            zero(data, section["sh_offset"], section["sh_size"])
            name = names + section["sh_name"]
            data[name : name + 3] = b".xx"
        if section.name == ".note.gnu.build-id":  # So that no debug file supplies the tables.
            data[section["sh_offset"] + 16] ^= 0xFF
