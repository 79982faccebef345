"""Small programs whose data is laid out like a runtime's. The real ones take megabytes."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from binaries import run

Fields = Mapping[int, int | str]

CODE = """.text
.globl _start
_start: push %rbx; sub $32, %rsp; test %eax, %eax; jz 1f; call *%rax
1:      add $32, %rsp; pop %rbx; ret
second: push %rbp; mov %rsp, %rbp; mov 56(%rdx), %rsp; call *%rdi; cmp 192(%rbx), %rax; jne second
        mov %rdi, (%rsp); call second; pop %rbp; ret
end:
"""


def struct(name: str, fields: Fields) -> str:
    """Words at these offsets, and zeros between. A text that starts with a dot is a directive."""
    lines = [f".balign 8\n.globl {name}\n{name}:"]
    for offset, value in sorted(fields.items()):
        data = value if str(value).startswith(".") else f".quad {value}"
        lines.append(f".org {name} + {offset}\n{data}")
    return "\n".join(lines) + "\n"


def linked(source: str, way: int = 0) -> bytes:
    Path("runtime.s").write_text(CODE + source)
    run(
        "clang-16 --target=x86_64-linux-gnu -static -nostdlib -fuse-ld=lld "
        "-Wl,-z,max-page-size=16,-z,norelro runtime.s -o out"
    )
    return Path("out").read_bytes() + bytes([way])


def go() -> bytes:
    names = ["main.f", "runtime.systemstack", "runtime.asmcgocall", "runtime.morestack"]
    source = '.section .gopclntab,"a"\nheader: .long 0xfffffff1; .byte 0, 0, 1, 8; .quad 4, 1, 0\n'
    source += ".quad names-header, units-header, files-header, values-header, functions-header\n"
    source += "names:\n" + "".join(f'name{i}: .asciz "{n}"\n' for i, n in enumerate(names))
    source += 'units: .long 0\nfiles: .asciz "f.go"\n'
    source += "values: .byte 0, 2, 1, 16, 8, 0, 2, 9, 0, 0, 4, 2, 5, 0\n.balign 4\nfunctions:\n"
    source += "".join(f".long {9 * i}, record{i}-functions\n" for i in range(4)) + ".long 36\n"
    for i in range(4):
        source += f"record{i}: .long {9 * i}, name{i}-names, 0, 0, 1, 6, 1, 3, 0, 1\n"
        source += f".byte 0, {6 if i else 0}, 0, 4; .long 0, 0, 9, -1, -1, -1, 0\n"
    source += "tree: .long 0, 0, 1, 1\n.data\n"
    source += struct("bss", {0: "all", 8: 1, 16: 1}) + struct("all", {0: "g"})
    saved: Fields = {0: "bss", 8: "g+64", 56: "g", 64: "_start+9", 72: "g"}
    source += struct("g", {**saved, 128: "g+32", 144: 4, 152: 1, 192: 0})
    slices = {8 * word: 1 for word in range(1, 19)}
    bounds: Fields = {176: "_start", 224: "bss", 232: "all", 320: "tree", 328: 0}
    source += '.section .go.module,"aw"\n' + struct("module", {0: "header", **slices, **bounds})
    return linked(source)


def python(minor: int) -> bytes:
    data = 48 if minor < 12 else 40
    source = ".globl _PyEval_EvalFrameDefault\n.set _PyEval_EvalFrameDefault, _start\n"
    source += ".size _PyEval_EvalFrameDefault, 16\n.data\n"
    source += struct("Py_Version", {0: 3 << 24 | minor << 16}) if minor > 10 else ""
    source += struct("ascii", {16: 1, 32: 0x64, data: '.asciz "f"'})
    source += struct("wide", {16: 2, 32: 0x28, 72 if minor < 12 else 56: ".short 0x3c0, 0xdc99"})
    source += struct("lines", {16: 8, 32: ".byte 0xf0, 0x43, 1, 0, 2, 3, 0xd9, 4"})
    if minor < 11:
        source += struct("code", {40: 7, 104: "wide", 112: "ascii", 120: "lines"})
        source += struct("inner", {24: "outer", 32: "code", 96: 1, 104: 2})
        source += struct("outer", {32: "code", 104: 0})
        source += struct("c_frame", {8: "root"}) + struct("root", {8: 0})
        source += struct("state", {24: "inner", 48: "c_frame", 176: "handle"})
        source += struct("handle", {0: "handle", 48: 1}) + struct("interpreter", {8: "state"})
        return linked(source + struct("_PyRuntime", {32: "interpreter"}), minor - 8)
    source += struct("code", {68: 7, 112: "wide", 120: "ascii", 128: "ascii", 136: "lines"})
    if minor == 11:
        source += struct("inner", {32: "code", 48: "outer", 56: "code+186", 64: 0})
        source += struct("outer", {32: "code", 64: 0})
        source += struct("c_frame", {8: "inner", 16: "root"}) + struct("root", {8: "outer", 16: 0})
    else:
        source += struct("inner", {0: "code", 8: "outer", 56: "code+194", 64: 0})
        source += struct("outer", {70: ".byte 3"}) + struct("c_frame", {0: "inner"})
    source += struct("state", {56: "c_frame", 72: "inner", 144: 1, 160: 1})
    source += struct("interpreter", {16: "state", 72: "state"})
    table: dict[int, int | str] = {40: "interpreter"}
    if minor == 13:
        table = {0: '.ascii "xdebugpy"', 40: 640, 72: 72, 168: 8, 184: 72, 200: 160, 232: 8}
        table |= {248: 56, 264: 70, 280: 112, 288: 120, 296: 128, 304: 136, 312: 68, 344: 192}
        table |= {520: 16, 528: 32, 544: 32, 552: 16, 560: 40, 640: "interpreter"}
    return linked(source + struct("_PyRuntime", table))


def hotspot() -> bytes:
    statics = {"AbstractInterpreter _code": "interpreter", "CodeCache _heaps": "heaps"}
    offsets = {"StubQueue _stub_buffer": 0, "StubQueue _buffer_limit": 8}
    offsets |= {"GrowableArrayBase _len": 0, "GrowableArray<int> _data": 8, "CodeHeap _memory": 0}
    offsets |= {"CodeHeap _segmap": 16, "CodeHeap _log2_segment_size": 24, "VirtualSpace _low": 0}
    offsets |= {"VirtualSpace _high": 8, "CodeBlob _name": 0, "CodeBlob _frame_size": 8}
    source, table = ".data\n", ".balign 8\ntable:\n"
    for i, name in enumerate([*statics, *offsets]):
        source += 'type{0}: .asciz "{1}"\nfield{0}: .asciz "{2}"\n'.format(i, *name.split())
        place = f"1, 0, {statics[name]}" if name in statics else f"0, {offsets[name]}, 0"
        table += f".quad type{i}, field{i}, 0, {place}\n"
    source += table + ".quad 0, 0, 0, 0, 0, 0\ninterpreter: .quad queue\nqueue: .quad second, 4\n"
    source += "heaps: .quad array\narray: .quad 1, items\nitems: .quad heap\n"
    source += "heap: .quad _start, end, map, 3\nmap: .byte 0, 1, 2, 0xff\n"
    source += struct("gHotSpotVMStructs", {0: "table"})
    return linked(source + struct("gHotSpotVMStructEntryArrayStride", {0: 48}), 3)


def runtime() -> Iterator[bytes]:
    yield from (go(), hotspot())
    yield from map(python, range(9, 14))


def go_binaries() -> Iterator[bytes]:
    """For the harness of binaries, in each of its ways."""
    return (go() + bytes([way]) for way in range(4))
