"""Writing small x86-64 binaries field by field."""

from collections.abc import Iterable
from struct import pack

TEXT = 0x1000


def uleb(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + uleb(value >> 7)


def elf(
    sections: dict[str, bytes],
    symbols: Iterable[tuple[str, int, int]] = (),
    code: bytes = b"\xc3" * 64,
    loads: Iterable[int] = (TEXT,),
) -> bytes:
    """`code` is mapped at each of `loads`. A symbol is a name, an address and a size."""
    strings, table = bytearray(1), bytearray(24)
    for name, address, size in symbols:
        table += pack("<IBxHQQ", len(strings), 0x12, 1, address, size)
        strings += name.encode() + b"\0"
    every = {".text": code, ".strtab": bytes(strings), ".symtab": bytes(table), **sections}
    names = "\0".join(["", *every, ".shstrtab", ""]).encode()
    every[".shstrtab"] = names
    addresses = list(loads)
    offset = 64 + 56 * (len(addresses) + 1)
    segments = pack("<II6Q", 1, 4, 0, 0, 0, 64, 64, 1)
    segments += b"".join(
        pack("<II6Q", 1, 5, offset, a, 0, len(code), len(code), 1) for a in addresses
    )
    headers = bytes(64)
    for name, data in every.items():
        kind, flags, address = (1, 6, TEXT) if name == ".text" else (1 + (name == ".symtab"), 0, 0)
        where = names.index(b"\0" + name.encode() + b"\0") + 1
        headers += pack("<II4QI20x", where, kind, flags, address, offset, len(data), 2)
        offset += len(data)
    head = b"\x7fELF\2\1\1".ljust(16, b"\0") + pack("<HHI3Q4x", 3, 62, 1, 0, 64, offset)
    head += pack("<6H", 64, 56, len(addresses) + 1, 64, len(every) + 1, len(every))
    return head + segments + b"".join(every.values()) + headers


def pe(content: bytes, directories: dict[int, tuple[int, int]], size: int = 0) -> bytes:
    """One executable section at TEXT, of `size` bytes in memory. A directory is a range of RVAs."""
    size = max(size, len(content))
    optional = pack("<H22xQ24xI48xI", 0x20B, 0, TEXT + size, 16)
    optional += b"".join(pack("<II", *directories.get(i, (0, 0))) for i in range(16))
    head = b"MZ".ljust(0x3C, b"\0") + pack("<I4sHH12xH2x", 0x40, b"PE", 0x8664, 1, len(optional))
    section = pack("<8s4I12xI", b".text", size, TEXT, len(content), 0x200, 0x60000020)
    return (head + optional + section).ljust(0x200, b"\0") + content


def with_three_byte_indexes(index: int) -> bytes:
    """DWARF 5 for one function, "third", whose name and address are both at `index`."""
    root = b"\1\x11\1\x72\x17\x73\x17\x11\x2b\x12\x0b\0\0"
    function = b"\2\x2e\0\3\x27\x11\x2b\x12\x0b\0\0"
    three = index.to_bytes(3, "little")
    entries = pack("<BII3sB", 1, 8, 8, three, 64) + b"\2" + 2 * three + b"\x20\0"
    offsets, addresses = bytes(4 * index) + pack("<I", 6), bytes(8 * index) + pack("<Q", TEXT)
    sections = {
        ".debug_abbrev": root + function + b"\0",
        ".debug_info": pack("<IHBBI", 8 + len(entries), 5, 1, 8, 0) + entries,
        ".debug_str": b"wrong\0third\0",
        ".debug_str_offsets": pack("<IH2x", 4 + len(offsets), 5) + offsets,
        ".debug_addr": pack("<IHBx", 4 + len(addresses), 5, 8) + addresses,
    }
    return elf(sections, [("symbol", TEXT + 32, 32)])


def arm64ec(metadata_at: int = TEXT + 0x100) -> bytes:
    """An x86-64 function at TEXT + 0x200, and after it an arm64 one that saves x19, x20 and lr."""
    x64, arm64, tables = TEXT + 0x200, TEXT + 0x210, TEXT + 0x160
    content = pack("<I196xQ", 208, metadata_at).ljust(0x100, b"\0")
    content += pack("<3I52x2I", 1, tables, 2, tables + 32, 8).ljust(0x60, b"\0")
    content += pack("<4I", x64 | 2, 16, arm64 | 1, 48) + pack("<3I4x", x64, x64 + 16, tables + 40)
    content += pack("<2I", arm64, 2 << 23 | 1 << 21 | 2 << 16 | 8 << 2 | 1)
    content += bytes([1, 1, 1, 0, 1, 0x30])  # push rbx
    return pe(content.ljust(0x240, b"\0"), {3: (tables + 16, 12), 10: (TEXT, 64)})


def without_eh_frame(file: bytes) -> bytes:
    """A 64-bit ELF file in which neither a section's name nor a segment leads to that table."""
    content = bytearray(file.replace(b".eh_frame\0", b".xx_frame\0"))
    for at in range(64, 64 + 56 * content[56], 56):
        if content[at : at + 4] == b"P\xe5td":
            content[at : at + 4] = bytes(4)
    return bytes(content)
