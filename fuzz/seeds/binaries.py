"""Seeds that compilers and linkers make from program.c, with as little padding as they allow."""

import shutil
import struct
import subprocess
from collections.abc import Iterator
from functools import cache
from itertools import cycle
from pathlib import Path

from images import arm64ec, with_three_byte_indexes

PROGRAM = Path(__file__).with_name("program.c")
CPUS = ["i686", "x86_64", "aarch64"]  # In the order of usp_cpu.
COMPILE = "-Os -fasynchronous-unwind-tables -fno-ident"
GNU_LINK = "-Wl,--build-id,-z,max-page-size=16,-z,noseparate-code"


def run(command: str) -> None:
    words = command.split()
    if words[0] in ("clang-16", "gcc"):  # So that the seeds are the same wherever they are made.
        words += [f"-fdebug-prefix-map={Path.cwd()}=.", f"-fdebug-prefix-map={PROGRAM.parent}=/s"]
    if words[0] == "clang-16":  # It takes the linker beside it, which in /usr/bin can be older.
        words[0] = str(Path(shutil.which(words[0]) or words[0]).resolve())
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL)


@cache
def elf(cpu: str, flags: str = "") -> bytes:
    run(
        f"clang-16 --target={cpu}-linux-gnu {COMPILE} -fPIC -shared -nostdlib -fuse-ld=lld "
        f"-Wl,--build-id,-z,max-page-size=16,-z,norelro {flags} {PROGRAM} -o out"
    )
    return Path("out").read_bytes()


def changed(binary: bytes, options: str) -> bytes:
    Path("out").write_bytes(binary)
    run(f"llvm-objcopy-16 {options} out")
    return Path("out").read_bytes()


def section(binary: bytes, name: str) -> bytes:
    if binary.startswith(b"MZ"):
        size, offset = struct.unpack_from("<II", binary, binary.index(name.encode()) + 16)
        return binary[offset:][:size]
    changed(binary, f"--dump-section {name}=section")
    return Path("section").read_bytes()


def zstd(data: bytes) -> bytes:
    command = ["zstd", "--no-check"]
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout


@cache
def pe(cpu: str, flags: str = "", link: str = "") -> bytes:
    machine = {"i686": "i386", "x86_64": "i386:x86-64", "aarch64": "arm64"}[cpu]
    Path("other.def").write_text("LIBRARY other.dll\nEXPORTS\nimported\n")
    run(f"llvm-dlltool-16 -m {machine} -d other.def -l other.lib")
    run(f"clang-16 --target={cpu}-pc-windows-msvc {COMPILE} {flags} -c {PROGRAM} -o p.obj")
    underscore = "_" * (cpu == "i686")
    run(
        "lld-link-16 /dll /noentry /export:entry /filealign:16 /align:16 /driver /Brepro "
        f"/alternatename:__chkstk={underscore}entry /alternatename:{underscore}_fltused="
        f"{underscore}entry /pdbaltpath:p.pdb /pdbsourcepath:/s p.obj other.lib {link} /out:p.dll"
    )
    return Path("p.dll").read_bytes()


@cache
def macho(cpu: str, flags: str = "") -> bytes:
    run(
        f"clang-16 --target={cpu}-apple-macos11 {COMPILE} -shared -nostdlib -fuse-ld=lld "
        f"-fno-stack-protector -Wl,-undefined,dynamic_lookup {flags} {PROGRAM} -o out"
    )
    return Path("out").read_bytes()


def without_padding(file: bytes) -> bytes:
    """A Mach-O file without the zeros that fill its segments' last pages."""
    segment, symbols, dynamic_symbols, function_starts = 0x19, 2, 0xB, 0x26
    out, at, shift = bytearray(), 32, 0

    def move(*fields: int) -> None:
        for field in fields:
            struct.pack_into("<I", out, field, struct.unpack_from("<I", out, field)[0] - shift)

    for _ in range(struct.unpack_from("<I", file, 16)[0]):
        kind, size = struct.unpack_from("<II", file, at)
        if kind == segment:
            offset, length = struct.unpack_from("<QQ", file, at + 40)
            content = file[offset:][:length].rstrip(b"\0") + bytes(16)
            shift = offset - len(out)
            out += content
            struct.pack_into("<Q", out, at + 48, len(content))
            move(at + 40, *range(at + 120, at + size, 80))
        elif kind == symbols:
            move(at + 8, at + 16)
        elif kind == function_starts:
            move(at + 8)
        elif kind == dynamic_symbols:
            move(at + 56)
        at += size
    return bytes(out)


def universal(*slices: bytes) -> bytes:
    head, offset = struct.pack(">II", 0xCAFEBABE, len(slices)), 8 + 20 * len(slices)
    for one in slices:
        head += struct.pack(">5I", *struct.unpack_from("<II", one, 4), offset, len(one), 0)
        offset += len(one)
    return head + b"".join(slices)


def with_small_blocks(pdb: bytes, size: int = 512) -> bytes:
    """The same streams in an eighth of the space."""

    def words(data: bytes) -> list[int]:
        return [word for (word,) in struct.iter_unpack("<I", data)]

    def gather(blocks: list[int], length: int) -> bytes:
        return b"".join(pdb[old * block :][:old] for block in blocks)[:length]

    def scatter(data: bytes) -> list[int]:
        first = len(out) // size
        out.extend(data + bytes(-len(data) % size))
        return list(range(first, len(out) // size))

    def packed(numbers: list[int]) -> bytes:
        return struct.pack(f"<{len(numbers)}I", *numbers)

    old, _, _, length, _, root = words(pdb[32:56])
    count, *rest = words(gather(words(gather([root], 4 * -(-length // old))), length))
    lengths, rest = [length % 0xFFFFFFFF for length in rest[:count]], rest[count:]
    out, directory = bytearray(size), [count, *lengths]
    for length in lengths:
        used = -(-length // old)
        directory += scatter(gather(rest[:used], length))
        rest = rest[used:]
    (root,) = scatter(packed(scatter(packed(directory))))
    out[:56] = pdb[:32] + packed([size, 1, len(out) // size, 4 * len(directory), 0, root])
    return bytes(out)


def with_mini_debug_info() -> bytes:
    Path("mini").write_bytes(changed(elf("x86_64"), "--only-keep-debug"))
    run("xz --force mini")
    return changed(elf("x86_64"), "--strip-all --add-section .gnu_debugdata=mini.xz")


def with_old_debug_records(dll: bytes) -> bytes:
    """Turns the debug directory's two entries into FPO records and a CodeView record of NB10."""
    out, record = bytearray(dll), dll.index(b"RSDS")
    entries = record - 2 * 28
    out[record : record + 4] = b"NB10"
    code = struct.unpack_from("<I", dll, dll.index(b".text") + 12)[0]
    fpo = b"".join(struct.pack("<3IHBB", code + 32 * i, 32, i, 1, 3, i * 0x61) for i in range(3))
    struct.pack_into("<4I", out, entries + 28 + 12, 3, len(fpo), 0, len(out))
    return bytes(out) + fpo


def with_regular_page(dylib: bytes) -> bytes:
    """Has the compressed page of __unwind_info read as one of the other kind."""
    out, (section,) = (
        bytearray(dylib),
        struct.unpack_from("<I", dylib, dylib.index(b"__unwind_info") + 48),
    )
    (index,) = struct.unpack_from("<I", out, section + 20)
    start, page = struct.unpack_from("<II", out, section + index)
    struct.pack_into("<IHHII", out, section + page, 2, 8, 1, start, 0x01000000)
    return bytes(out)


def others() -> list[bytes]:
    """For the CPUs that have only ELF."""
    return [elf("armv7a", "-mthumb"), elf("armv7a", "-marm"), elf("riscv64", "-mno-relax")]


def with_sframe() -> bytes:
    run(f"gcc -Os -Wa,--gsframe -fPIC -shared -nostdlib {PROGRAM} -o gnu {GNU_LINK}")
    return Path("gnu").read_bytes().replace(b"P\xe5td", bytes(4)).replace(b".eh_fr", b".xx_fr")


def binary() -> Iterator[bytes]:
    files = [elf(cpu) for cpu in CPUS] + [pe(cpu, link="/debug:symtab") for cpu in CPUS]
    files += [
        elf("x86_64", "-Wl,--no-eh-frame-hdr,--hash-style=sysv,-e,entry -fcf-protection"),
        elf("aarch64", "-mbranch-protection=standard -Wl,--hash-style=gnu"),
        elf("i686", "-g1 -fno-asynchronous-unwind-tables -gz"),
        changed(elf("x86_64"), "--strip-sections"),
        with_mini_debug_info(),
        with_sframe(),
        arm64ec(),
        *others(),
        pe("x86_64", "-fno-omit-frame-pointer", "/debug"),
        pe("aarch64", "-mbranch-protection=standard -fno-omit-frame-pointer"),
        without_padding(macho("x86_64", "-fomit-frame-pointer")),
        without_padding(macho("arm64", "-fomit-frame-pointer")),
        with_old_debug_records(pe("i686", "-O1", "/debug /safeseh")),
        with_regular_page(without_padding(macho("x86_64", "-fno-plt"))),
        universal(without_padding(macho("x86_64"))),
    ]
    return (file + bytes([way]) for file in files for way in range(4))


def with_own_split_unit(version: int) -> bytes:
    """The harness offers the input as every file, so here it holds the package's sections too."""
    run(
        f"clang-16 {COMPILE} -O2 -fPIC -gdwarf-{version} -gsplit-dwarf -c {PROGRAM} -o split.o "
        "-fdebug-compilation-dir=."
    )
    run("ld.lld-16 -shared -z max-page-size=16 split.o -o split")
    run("llvm-dwp-16 split.dwo -o split.dwp")
    names = [f".debug_{name}.dwo" for name in ("info", "abbrev", "str", "str_offsets")]
    names += [".debug_cu_index", ".debug_rnglists.dwo"]
    names = [name for name in names if name.encode() in Path("split.dwp").read_bytes()]
    run(f"llvm-objcopy-16 {' '.join(f'--dump-section {n}={n}' for n in names)} split.dwp")
    return changed(Path("split").read_bytes(), " ".join(f"--add-section {n}={n}" for n in names))


def dwarf() -> Iterator[bytes]:
    unused = "-R .debug_loc* -R .eh_frame* -R .comment --wildcard --only-keep-debug"
    for flags in ("-gdwarf-2", "-gdwarf-4 -ffunction-sections", "-gdwarf-5 -ffunction-sections"):
        yield changed(elf("x86_64", flags), unused)
    yield changed(elf("i686", "-gdwarf-3"), unused)
    yield changed(elf("aarch64", "-gdwarf-5 -gdwarf64"), unused)
    for kind in ("zlib", "zstd"):
        run(f"gcc -Os -g -fPIC -shared -nostdlib {PROGRAM} -o gnu {GNU_LINK}")
        run(f"objcopy --only-keep-debug --compress-debug-sections={kind} gnu packed")
        yield Path("packed").read_bytes()
    for version in (4, 5):
        run(f"gcc -O2 -gdwarf-{version} -fPIC -shared -nostdlib {PROGRAM} -o gnu {GNU_LINK}")
        yield changed(Path("gnu").read_bytes(), unused)
        yield changed(with_own_split_unit(version), unused)
    Path("twin").write_bytes(Path("gnu").read_bytes())
    run("dwz -m common gnu twin")
    yield changed(Path("gnu").read_bytes(), unused)
    yield pe("x86_64", "-gdwarf", "/debug:dwarf")
    yield with_three_byte_indexes(2)


def symbol_file() -> Iterator[bytes]:
    for cpu in CPUS:
        pe(cpu, "-g -gcodeview -gcolumn-info -gno-codeview-command-line", "/debug")
        yield with_small_blocks(Path("p.pdb").read_bytes())
    yield from (path.read_bytes() for path in sorted(PROGRAM.parent.glob("*.sym")))


def code() -> Iterator[bytes]:
    for number, cpu in enumerate(CPUS):
        for is_pe, file in enumerate((elf(cpu), pe(cpu))):
            text = section(file, ".text")
            for start, choices in zip(range(0, len(text), 96), cycle((2, 12, 20))):
                yield bytes([number + 5 * (is_pe + choices)]) + text[start : start + 192]
    for number, file in zip((3, 3, 4), others(), strict=True):
        text = section(file, ".text")
        for start, choices in zip(range(0, len(text), 96), cycle((2, 12, 20))):
            yield bytes([number + 5 * choices]) + text[start : start + 192]
