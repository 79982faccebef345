"""32-bit ARM and RISC-V as targets: compilers' tables beside the analyser, chains, and devices."""

import re
import sys
from struct import pack

import pytest
from harness import ROOT, SHARED, UNSPOOL, needs_shared, run, tool, unspool, unspool_json
from minidumps import JIT, LINUX, Dump, arm64

SOURCES = [ROOT / "src/formats/dwarf" / name for name in ("program.c", "expression.c", "entry.c")]
TRIPLETS = {"arm": "arm-linux-gnueabihf", "riscv64": "riscv64-linux-gnu"}
CODE, STACK = 0x400000, 0x10000


def build(path, cpu, flags, *libraries):
    includes = f"-I{ROOT}/src", f"-I{ROOT}/include"
    shared = "-shared", "-fPIC", "-nostdlib"
    run(
        f"{TRIPLETS[cpu]}-gcc", *flags.split(), *includes, *shared, *SOURCES, *libraries, "-o", path
    )
    return path


@pytest.mark.parametrize(
    ("cpu", "flags"),
    [
        ("arm", "-O2 -g -mthumb"),
        ("arm", "-O2 -g -marm"),
        ("riscv64", "-O2 -fasynchronous-unwind-tables -fno-omit-frame-pointer -mno-relax"),
    ],
)
def test_analysis_agrees_with_cfi(tmp_path, cpu, flags):
    report = unspool("check", build(tmp_path / "library", cpu, flags), status=None).stdout
    counts = re.search(r"table at (\d+),\s+disagrees at (\d+), and cannot tell at (\d+)", report)
    agreeing, disagreeing, undecided = map(int, counts.groups())
    print(agreeing, disagreeing, undecided)
    assert agreeing > 2000 and disagreeing <= agreeing // 200 and undecided <= agreeing // 10


@pytest.mark.parametrize("strip", [[], ["--strip-all"]])
def test_frames_that_millicode_builds(tmp_path, strip):
    """With -msave-restore, a prologue is a call to __riscv_save_n, and an epilogue a jump."""
    flags = "-Os -msave-restore -mno-plt -fasynchronous-unwind-tables"
    library = build(tmp_path / "library", "riscv64", flags, "-lgcc")
    listing = run("riscv64-linux-gnu-objdump", "-d", library).stdout
    assert listing.count("<__riscv_save_") > 20
    run("riscv64-linux-gnu-objcopy", *strip, library)
    tables, derived = rules(library, "--no-analysis"), rules(library, "--no-tables")
    calls = [int(at, 16) for at in re.findall(r"^ +(\w+):.*\tjalr?\t(?!t0,)", listing, re.M)]
    assert len(calls) > 100
    for call in calls:
        want, got = (set(side[call]["rule"].split()) for side in (tables, derived))
        assert want <= got, hex(call)


def rules(binary, option):
    rows = (row for row in unspool_json("rules", option, binary) if "rule" in row)
    return {
        address: row
        for row in rows
        for address in range(int(row["start"], 16), int(row["end"], 16), 2)
    }


@pytest.mark.parametrize("library", ["libc.so.6", "libstdc++.so.6"])
def test_ehabi_agrees_with_analysis_at_calls(library):
    binary = f"/usr/{TRIPLETS['arm']}/lib/{library}"
    tables, derived = rules(binary, "--no-analysis"), rules(binary, "--no-tables")
    listing = run(f"{TRIPLETS['arm']}-objdump", "-d", "-Mforce-thumb", binary).stdout
    calls = [
        int(at, 16) for at in re.findall(r"^ +(\w+):\tf\w{3} [ef]\w{3} \tblx?\t", listing, re.M)
    ]
    pairs = [
        [re.findall(r"(?:cfa|lr)=\S+", side[call]["rule"]) for side in (tables, derived)]
        for call in calls
        if call in tables and call in derived
    ]
    pairs = [(a, b) for a, b in pairs if a[0][:6] == b[0][:6]]  # The same register has the CFA.
    print(len(pairs), sum(a != b for a, b in pairs))
    assert len(pairs) > 3000 and sum(a != b for a, b in pairs) <= len(pairs) // 100


@pytest.mark.parametrize(
    ("code", "rule"),
    [
        # memcpy jumps into an unrolled loop, before the part of it that has a frame.
        (
            ".arm; f: cmp r2, #64; bge 1f; add pc, pc, r3; ldr r3, [r1]; here: str r3, [r0]; bx lr;"
            "1: str r8, [sp, #-32]!; cmp r0, #0; beq 2f; nop; 2: ldr r8, [sp], #32; bx lr",
            "cfa=sp",
        ),
        # Two Thumb stubs that read as ARM, and then a function.
        (
            ".thumb; g: .rept 990; nop; .endr; bx lr; nop; .rept 4; movs r1, #2; b.n g; .endr;"
            ".thumb_func; f: ldr r3, [r0]; ldr r2, [r1]; adds r3, r2; push {r4, lr}; sub sp, #16;"
            "here: blx r3; add sp, #16; pop {r4, pc}",
            "cfa=sp+24 r4=[cfa-8] lr=[cfa-4]",
        ),
        # A pool that lies before its load, and that reads as a Thumb load of the code after it.
        (
            ".arm; f: bx lr; push {r4, lr}; b 1f; pool: .word 0x47704b03; 1: ldr r0, pool;"
            "sub sp, #16; here: mov r1, r0; mov r2, r0; blx r3; add sp, #16; pop {r4, pc}",
            "cfa=sp+24 r4=[cfa-8] lr=[cfa-4]",
        ),
        # Landing pads that read as ARM, and then a function.
        (
            ".thumb; g: .rept 990; nop; .endr; push {r4, lr}; pop {r4, pc}; .rept 3;"
            "add r0, sp, #8; b.n 1f; .endr; add r0, sp, #8; 1: blx r3; blx r3;"
            ".thumb_func; f: push {r4, lr}; sub sp, #16; here: blx r3; add sp, #16; pop {r4, pc}",
            "cfa=sp+24 r4=[cfa-8] lr=[cfa-4]",
        ),
        # A case of a switch in a frame of -mapcs-frame, whose epilogue loads the sp.
        (
            ".arm; f: mov ip, sp; push {fp, ip, lr, pc}; sub fp, ip, #4; sub sp, #8; cmp r0, #1;"
            "ldrls pc, [r1, r0, lsl #2]; sub sp, fp, #12; ldm sp, {fp, sp, pc};"
            "here: blx r3; sub sp, fp, #12; ldm sp, {fp, sp, pc}",
            "cfa=sp+24 r11=[cfa-16] lr=[cfa-8]",
        ),
        (
            ".arm; f: mov ip, sp; push {fp, ip, lr, pc}; sub fp, ip, #4; blx r2;"
            "ldm sp, {fp, sp, lr}; here: bx r3",
            "cfa=sp",
        ),
        # Only the flags tell whether the frame is still there.
        (
            ".arm; f: push {r4, lr}; cmp r0, #0; popeq {r4, lr}; here: bxeq r3;"
            "blx r3; pop {r4, pc}",
            None,
        ),
    ],
    ids=["unrolled", "stubs", "pool", "pads", "apcs-case", "apcs-tail", "flags"],
)
def test_arm_code_from_real_libraries(tmp_path, code, rule):
    source, binary = tmp_path / "f.s", tmp_path / "f"
    caller = ".syntax unified; .type f, %function; .thumb; push {lr}; bl f; pop {pc}; .align 2"
    source.write_text(f"{caller}; {code}\n")
    run("arm-linux-gnueabihf-gcc", "-shared", "-nostdlib", source, "-o", binary)
    [here] = re.findall(r"(\w+) t here", run("arm-linux-gnueabihf-nm", binary).stdout)
    run("arm-linux-gnueabihf-strip", binary)
    assert rules(binary, "--no-tables").get(int(here, 16), {}).get("rule") == rule


@pytest.mark.parametrize(
    ("cpu", "code", "rule"),
    [
        (
            "arm",
            ".cfi_sections .debug_frame; .arm; push {r4, lr}; .cfi_def_cfa_offset 8;"
            ".cfi_offset lr, -4; sub sp, #16; .cfi_def_cfa_offset 24; blx r3; add sp, #16;"
            "here: pop {r4, pc}",
            "cfa=sp+8 r4=[cfa-8] lr=[cfa-4]",
        ),
        *(
            (
                "riscv64",
                f"addi sp, sp, -{size}; .cfi_def_cfa_offset {size}; sd ra, 8(sp);"
                f".cfi_offset ra, {8 - size}; jalr a2; ld ra, 8(sp); addi sp, sp, {size};"
                "here: ret",
                "cfa=sp",
            )
            for size in (16, 144, 1024)
        ),
    ],
    ids=["arm", "riscv64-16", "riscv64-144", "riscv64-1024"],
)
def test_an_epilogue_that_the_table_leaves_out(tmp_path, cpu, code, rule):
    """As LLVM's do. The table's rule would skip the caller."""
    source, binary = tmp_path / "f.s", tmp_path / "f"
    source.write_text(f".type f, %function; f: .cfi_startproc; {code}; .cfi_endproc\n")
    run(f"{TRIPLETS[cpu]}-gcc", "-shared", "-nostdlib", source, "-o", binary)
    [here] = re.findall(r"(\w+) t here", run(f"{TRIPLETS[cpu]}-nm", binary).stdout)
    [row] = unspool_json("rules", binary, f"0x{here}")
    assert row["rule"] == rule


def test_arm64_tables_without_epilogues_agree_with_those_that_have_them(tmp_path):
    """Without asynchronous tables, clang writes what it always did before version 15."""
    source = """void g(void *); double h(double);
    int framed(int n) { char b[99]; g(b); return n; }
    int saves(int a, int b) { g(0); g(0); return a + b; }
    double real(double x) { return h(x) + x; }
    int leaf(int n) { volatile int b[9]; return b[n]; }
    void tail(void *p) { g(p); g(p); }"""
    build = [tool("clang"), "--target=aarch64-linux-gnu", "-O2", "-shared", "-nostdlib", "-fPIC"]
    build += ["-fuse-ld=lld", "-xc", "-"]
    run(*build, "-o", tmp_path / "whole", input=source)
    body_only = "-fno-asynchronous-unwind-tables", "-funwind-tables"
    run(*build, *body_only, "-o", tmp_path / "old", input=source)

    def returns(name):
        code = run("aarch64-linux-gnu-objdump", "-dj.text", tmp_path / name).stdout
        ends = re.findall(r"(\w+):\t\w+ \t(?:ret|b\t)", code)
        return [unspool_json("rules", tmp_path / name, f"0x{at}")[0]["rule"] for at in ends]

    assert returns("old") == returns("whole") == ["cfa=sp"] * 5


@pytest.mark.parametrize("size", [16, 144, 1024])
def test_riscv_entry_without_directives_gives_way_to_the_code(tmp_path, size):
    source, binary = tmp_path / "f.s", tmp_path / "f"
    source.write_text(
        f"f: .cfi_startproc; addi sp, sp, -{size}; sd ra, 8(sp); jalr a2; here: ld ra, 8(sp);"
        f"addi sp, sp, {size}; ret; .cfi_endproc\n"
    )
    run("riscv64-linux-gnu-gcc", "-shared", "-nostdlib", source, "-o", binary)
    [here] = re.findall(r"(\w+) t here", run("riscv64-linux-gnu-nm", binary).stdout)
    [row] = unspool_json("rules", binary, f"0x{here}")
    assert row["rule"] == f"cfa=sp+{size} ra=[cfa-{size - 8}]"


def arm(fp, pc):
    def context(value):
        registers = [value if i == fp else 0 for i in range(13)]
        return pack("<17I", 0x40000002, *registers, STACK, pc + 8, pc).ljust(368, b"\0")

    return 5, 4, context


def riscv64(pc):
    def context(value):
        registers = [pc, pc + 8, STACK, *[0] * 5, value, *[0] * 23]
        return pack("<II32Q", 0x8000001, 1, *registers).ljust(524, b"\0")

    return 0x8006, 8, context


@pytest.mark.parametrize(
    ("cpu", "offset", "mode"),
    [
        (arm(7, CODE + 0x801), 0, 1),  # Thumb
        (arm(11, CODE + 0x800), 0, 0),  # clang's ARM
        (arm(11, CODE + 0x800), 4, 0),  # gcc's ARM
        (riscv64(CODE + 0x800), 16, 0),
    ],
)
def test_chain_through_missing_code(tmp_path, cpu, offset, mode):
    processor, word, context = cpu
    returns = [CODE + 0x1124, CODE + 0x3234, CODE + 0x5344]
    stack = b""
    for i, address in enumerate(returns):
        record = STACK + 32 * (i + 2) - 2 * word + offset, address | mode
        stack += b"".join(value.to_bytes(word, "little") for value in record).rjust(32, b"\0")
    dump = Dump(processor, LINUX)
    dump.list(3, dump.thread(1, context(STACK + 32 - 2 * word + offset), stack + bytes(64)))
    dump.list(4, dump.module())
    [result] = unspool_json("dump", "--no-symbols", dump.write(tmp_path / "chain.dmp"))
    frames = result["threads"][0]["frames"]
    assert [int(frame["pc"], 16) for frame in frames] == [CODE + 0x800, *returns]
    assert [frame["trust"] for frame in frames[1:]] == ["frame-pointer"] * 3
    assert [int(frame["sp"], 16) for frame in frames] == [STACK + 32 * i for i in range(4)]


@pytest.mark.parametrize(("between", "stop"), [(0, "complete"), (CODE + 0x2234, "guessed")])
def test_a_record_past_another_return_address_is_a_guess(tmp_path, between, stop):
    """A register that is no frame pointer can point at what an earlier call has left."""
    words = [STACK + 64, CODE + 0x1124, 0, between, 0, 0, 0, CODE + 0x3234]
    words += [1, STACK + 0x200, 0, 0, 6, 4096]  # The program's arguments.
    processor, _, context = riscv64(JIT)
    dump = Dump(processor, LINUX)
    dump.list(3, dump.thread(1, context(STACK + 16), pack("<14Q", *words) + bytes(1024)))
    dump.list(4, dump.module())
    [result] = unspool_json("dump", "--no-symbols", dump.write(tmp_path / "chain.dmp"))
    [thread] = result["threads"]
    assert (thread["frames"][-1]["pc"], thread["stop"]) == (hex(CODE + 0x3234), stop)


def test_set_ra_state(tmp_path):
    (tmp_path / "f.s").write_text(
        "f: .cfi_startproc\npaciasp\n.cfi_escape 0x2b, 2, 0x7f\nnop\n.cfi_escape 0x2b, 1, 0\n"
        "autiasp\n.cfi_escape 0x2b, 0, 0\nret\n.cfi_endproc\n"
    )
    target = "--target=aarch64-linux-gnu", "-march=armv8.3-a", "-fuse-ld=lld"
    run(tool("clang"), *target, "-shared", "-nostdlib", tmp_path / "f.s", "-o", tmp_path / "f")
    found = rules(tmp_path / "f", "--no-analysis")
    assert ["signed" in found[at]["rule"] for at in sorted(found)[::2]] == [
        False,
        True,
        True,
        False,
    ]


def core(machine, notes, memory):
    """Of a 64-bit CPU. A note is its owner, its type and its content. Memory that is None is a
    page that was left out."""
    listed = b"".join(
        pack("<3I8s", len(owner) + 1, len(content), kind, owner) + content
        for owner, kind, content in notes
    )
    offset, headers = 64 + 56 * (len(memory) + 1), b""
    for address, content in (0, listed), *memory.items():
        kind, flags = (1, 6 if address == max(memory) else 5) if address else (4, 0)
        held = len(content or b"")
        headers += pack("<II6Q", kind, flags, offset, address, 0, held, held or 4096, 4)
        offset += held
    head = b"\x7fELF\2\1\1".ljust(16, b"\0") + pack("<HHI3Q4x", 4, machine, 1, 0, 64, 0)
    head += pack("<6H", 64, 56, len(memory) + 1, 0, 0, 0)
    return head + headers + listed + b"".join(filter(None, memory.values()))


def test_riscv_frame_grows_with_the_vector_length(tmp_path):
    """The function is clang's, and the core has the length where Linux puts it."""
    (tmp_path / "f.c").write_text(
        "#include <riscv_vector.h>\n"
        "void use(void *);\n"
        "void f(void) { vint8m2_t room; use(&room); use(0); }\n"
        "void _start(void) { f(); use(0); }\n"
        "__attribute__((weak)) void use(void *room) {}\n"
    )
    program = tmp_path / "f"
    target = "--target=riscv64-linux-gnu", "-march=rv64gcv", "-mno-relax", "-fuse-ld=lld", "-O2"
    options = "-static", "-nostdlib", "-fasynchronous-unwind-tables", "-fno-inline"
    run(
        tool("clang"),
        *target,
        *options,
        "-Wl,--build-id,--no-rosegment",
        tmp_path / "f.c",
        "-o",
        program,
    )
    listing = run("riscv64-linux-gnu-objdump", "-d", program).stdout
    in_f, _, in_start = (int(at, 16) for at in re.findall(r"\tjalr?\t.*\n +(\w+):", listing))
    fixed = int(re.search(r"<f>:\n.*sp,sp,-(\d+)", listing)[1])

    def walk(vlenb, note):
        stack = pack("<Q", in_start).rjust(fixed + 2 * vlenb, b"\0") + bytes(64)
        status = bytes(112) + pack("<3Q", in_f, 0, 0x7000_0000).ljust(264, b"\0")
        notes = [(b"CORE", 1, status), *[(b"LINUX", 0x901, pack("<32xQ", vlenb))] * note]
        memory = {0x10000: program.read_bytes(), 0x7000_0000: stack}
        (tmp_path / "core").write_bytes(core(243, notes, memory))
        [result] = unspool_json("dump", "--no-symbols", tmp_path / "core")
        return [(int(f["pc"], 16), f["trust"]) for f in result["threads"][0]["frames"]]

    for vlenb in 16, 64:
        assert walk(vlenb, True) == [(in_f, "context"), (in_start, "cfi")]
    assert (in_start, "cfi") not in walk(64, False)


def test_core_that_lists_no_files(tmp_path):
    """As qemu-user writes it: without the code or the headers, but with the loader's list."""
    (tmp_path / "f.s").write_text(
        ".globl _start; _start: .cfi_startproc; .cfi_undefined ra; jalr a0; nop; .cfi_endproc\n"
    )
    (tmp_path / "g.s").write_text("g: .cfi_startproc; nop; ret; .cfi_endproc\n")
    (tmp_path / "lib").mkdir()
    program, library = tmp_path / "renamed", tmp_path / "lib/libg.so"
    run("riscv64-linux-gnu-gcc", "-shared", "-nostdlib", tmp_path / "f.s", "-o", program)
    run("riscv64-linux-gnu-gcc", "-shared", "-nostdlib", tmp_path / "g.s", "-o", library)
    start, g = (
        int(re.search(rf"(\w+) [tT] {name}\n", run("riscv64-linux-gnu-nm", file).stdout)[1], 16)
        for file, name in ((program, "_start"), (library, "g"))
    )
    data, loaded, loader = CODE + 0x1000, 0x800000, 0x900000
    dynamic = pack("<4Q", 21, 7, 21, data + 32)  # The first only looks like DT_DEBUG.
    debug = pack("<5Q", 1, data + 72, 0, 0, loader)
    link = pack("<4Q", loaded, data + 104, loaded + 0x1000, data + 72)  # A list without an end.
    memory = {
        CODE: None,
        data: dynamic + debug + link + b"/lib/libg.so\0bin/app\0",
        loaded: None,
        loaded + 0x1000: bytes(64),
        0x7000_0000: bytes(64),
    }
    status = bytes(112) + pack("<3Q", loaded + g, CODE + start + 2, 0x7000_0000).ljust(264, b"\0")
    given = pack("<10Q", 3, CODE + 64, 7, loader, 9, CODE + start, 31, data + 117, 0, 0)
    (tmp_path / "core").write_bytes(core(243, [(b"CORE", 1, status), (b"CORE", 6, given)], memory))
    files = "--executable", program, "--search", library.parent
    [result] = unspool_json("dump", *files, tmp_path / "core")
    [thread] = result["threads"]
    frames = [(frame["module"], int(frame["offset"], 16)) for frame in thread["frames"]]
    assert (frames, thread["stop"]) == ([("libg.so", g), ("app", start + 2)], "complete")


@pytest.mark.parametrize(("top", "bits"), [(0x7F_0000_0000, 39), (0xFFFF_0000_0000, 48)])
def test_minidump_without_its_authentication_mask(tmp_path, top, bits):
    returns = [top + 0x1124, top + 0x3234]
    codes = [0x2A5 << bits & (1 << 55) - 1, 1 << bits]
    records = [(STACK + 16 * (i + 1), returns[i] | codes[i]) for i in range(2)]
    stack = b"".join(pack("<2Q", *record) for record in records) + bytes(64)
    dump = Dump(12, LINUX)
    dump.list(3, dump.thread(1, arm64(top + 0x800, STACK, STACK), stack))
    dump.list(4, pack("<Q", top) + dump.module()[8:])
    [result] = unspool_json("dump", "--no-symbols", dump.write(tmp_path / "signed.dmp"))
    assert [int(frame["pc"], 16) for frame in result["threads"][0]["frames"][1:]] == returns


def test_perf_data_of_a_kernel_with_39_bit_addresses(tmp_path):
    def record(kind, body):
        return pack("<IHH", kind, 2, 8 + len(body)) + body

    top, with_chains = 0x7F_0000_0000, 0x27
    chain = 2**64 - 512, top + 0x800, top + 0x1124 | 0x2A5 << 39
    content = (
        b"PERFILE2" + pack("<Q", 16) + record(64, pack("<2I4Q56x", 1, 96, 0, 1, with_chains, 0))
    )
    content += record(80, pack("<QI12s", 6, 12, b"aarch64"))
    content += record(1, pack("<2I3Q8s", 1, 1, top, 0x9000, 0, b"/absent"))
    content += record(9, pack("<Q2I5Q", top + 0x800, 1, 1, 1, len(chain), *chain))
    (tmp_path / "perf.data").write_bytes(content)
    [sample] = unspool_json("report", tmp_path / "perf.data")
    assert [frame["offset"] for frame in sample["frames"]] == ["0x800", "0x1124"]


@needs_shared
def test_snapshots_from_android_devices(monkeypatch):
    monkeypatch.setenv("UNSPOOL", str(UNSPOOL))
    result = run(sys.executable, "-B", SHARED / "corpus/check_android.py")
    assert result.stdout == "13 passed, 0 failed\n"
