"""PE images from real compilers: emulated instruction by instruction, and against llvm-readobj."""

import ctypes as c
import re
from pathlib import Path
from struct import pack_into

import pytest
from emulator import FRAMES, check_steps, struct, u32, u64
from harness import BUILD, only_in_full, run, tool, unspool

pefile = pytest.importorskip("pefile")

NO_ANALYSIS = 8
WINE = Path("/usr/lib/x86_64-linux-gnu/wine/x86_64-windows")


def check(dll, cpu):
    image = pefile.PE(str(dll))
    base = image.OPTIONAL_HEADER.ImageBase
    entry = base + image.DIRECTORY_ENTRY_EXPORT.symbols[0].address
    assert check_steps(dll, "windows", cpu, base, image.get_memory_mapped_image(), entry) > 400


@pytest.mark.parametrize(
    ("cpu", "flags"),
    [
        ("x86_64", "-O2"),
        ("x86_64", "-O1 -fno-omit-frame-pointer"),
        ("arm64", "-O2"),
        ("arm64", "-O0"),
        ("arm64", "-Os -fno-omit-frame-pointer"),
        ("arm64", "-O2 -mbranch-protection=pac-ret"),
    ],
)
def test_clang_output_at_every_instruction(tmp_path, cpu, flags):
    code, dll = tmp_path / "frames.obj", tmp_path / "frames.dll"
    (tmp_path / "runtime.c").write_text("int _fltused;")
    target = [f"--target={cpu}-pc-windows-msvc", "-mno-stack-arg-probe", *flags.split()]
    run(tool("clang"), *target, "-c", FRAMES, "-o", code)
    run(tool("clang"), *target, "-c", "runtime.c", "-o", "runtime.obj", cwd=tmp_path)
    run(tool("lld-link"), "/dll", "/noentry", f"/out:{dll}", code, tmp_path / "runtime.obj")
    check(dll, cpu)


@pytest.mark.parametrize("flags", ["-O2", "-O0"])
def test_gcc_output_at_every_instruction(tmp_path, flags):
    dll = tmp_path / "frames.dll"
    # With -fipa-ra, gcc's static functions would not keep to the calling convention.
    options = ["-shared", "-nostdlib", "-mno-stack-arg-probe", "-fno-ipa-ra", "-Wl,-e0", flags]
    run(tool("x86_64-w64-mingw32-gcc"), *options, FRAMES, "-o", dll)
    check(dll, "x86_64")


Row = struct(
    size=u32,
    reserved=u32,
    start=u64,
    end=u64,
    low=u64,
    high=u64,
    source=c.c_char_p,
    rule=c.c_char_p,
)
VISIT = c.CFUNCTYPE(c.c_int32, c.c_void_p, c.POINTER(Row))


def rules_at(path, addresses):
    """The function's range and the table's rule, for each address."""
    library, module, rows = c.CDLL(str(BUILD / "libunspool.so")), c.c_void_p(), []
    assert library.usp_module_open(bytes(path), 0, c.byref(module), None) == 0
    visit = VISIT(lambda _, row: rows.append((row[0].low, row[0].high, row[0].rule.decode())) or 1)
    for at in addresses:
        library.usp_module_each_rule(module, u64(at), u64(at + 1), NO_ANALYSIS, visit, None, None)
    library.usp_module_release(module)
    return rows


def body_rule(text):
    """The locations that llvm-readobj's codes stand for, once the whole prologue has run."""
    frame = re.search(r"SET_FPREG reg=(\w+), offset=(\w+)", text)
    frame = (frame[1].lower(), -int(frame[2], 16)) if frame else ("rsp", 0)
    base, offset, saved = "rsp", 0, {}
    for code, rest in re.findall(r"0x\w\w: (\w+) ?(.*)", text):
        fields = dict(re.findall(r"(\w+)=(\w+)", rest))
        if code == "PUSH_NONVOL":
            saved[fields["reg"].lower()] = (base, offset)
            offset += 8
        elif code.startswith("ALLOC"):
            offset += int(fields["size"])
        elif code == "SET_FPREG":
            base, offset = frame
        elif code.startswith("SAVE_NONVOL"):
            saved[fields["reg"].lower()] = (frame[0], frame[1] + int(fields["offset"], 16))
    cfa = offset + 8
    places = {
        name: ("cfa", at - cfa) if on == base else (on, at) for name, (on, at) in saved.items()
    }
    slots = {f"{name}=[{on}{at:+}]".replace("+0]", "]") for name, (on, at) in places.items()}
    return {f"cfa={base}{cfa:+}".removesuffix("+0"), "rip=[cfa-8]", *slots}


@only_in_full  # The windows stage, which installs Wine, runs it.
@pytest.mark.parametrize("name", ["ntdll.dll", "kernelbase.dll", "ucrtbase.dll", "user32.dll"])
def test_tables_of_wine_equal_llvm_readobj(name, tmp_path):
    # Without symbols to search, llvm-readobj is a hundred times faster.
    run(tool("llvm-strip"), WINE / name, "-o", tmp_path / name)
    entries = run(tool("llvm-readobj"), "--unwind", tmp_path / name).stdout.split("RuntimeFunction")
    expected = {}
    for text in entries[1:]:
        start, end = (
            int(x, 16) for x in re.findall(r"(?:Start|End)Address: .*?\((\w+)\)", text)[:2]
        )
        body = start + int(re.search(r"PrologSize: (\d+)", text)[1])
        if body < end and "MACHFRAME" not in text:
            expected[body] = (start, end, body_rule(text))
    assert len(expected) > 0.95 * len(entries) > 500
    for want, (low, high, rule) in zip(
        expected.values(), rules_at(WINE / name, expected), strict=True
    ):
        got = {word.removesuffix("+0") for word in rule.split() if not word.startswith("xmm")}
        assert (low, high, got) == want


def facts_of(image, kind):
    lines = [
        line.split() for line in run(BUILD / "tests/bin/image_facts", image).stdout.splitlines()
    ]
    return {(int(line[1], 16), *line[2:]) for line in lines if line[0] == kind}


@pytest.mark.parametrize("cpu", ["i686", "x86_64"])
def test_imports_exports_and_guard_tables_equal_pefile(tmp_path, cpu):
    (tmp_path / "a.c").write_text("""
        __declspec(dllimport) int early(void), later(void), last(void);
        static int hidden(void) { return early() + later() + last(); }
        __declspec(dllexport) void *shown(void) { return hidden; }
        void *__stdcall __delayLoadHelper2(void *a, void *b) { return a; }
        extern char __guard_fids_table[], __guard_fids_count[];
        enum { AT = sizeof(void *) == 8 ? 16 : 20 };
        const void *const _load_config_used[32] = {
            (void *)sizeof(void *[32]), [AT] = __guard_fids_table, __guard_fids_count};
    """)
    machine = "i386" if cpu == "i686" else "i386:x86-64"
    for name, exports in (("now", "early\nlast"), ("delayed", "later")):
        (tmp_path / "a.def").write_text(f"LIBRARY {name}.dll\nEXPORTS\n{exports}\n")
        run(tool("llvm-dlltool"), "-m", machine, "-d", "a.def", "-l", f"{name}.lib", cwd=tmp_path)
    options = [f"--target={cpu}-pc-windows-msvc", "-Xclang", "-cfguard-no-checks"]
    run(tool("clang"), *options, "-c", "a.c", "-o", "a.obj", cwd=tmp_path)
    options = ["/dll", "/noentry", "/guard:cf,nolongjmp", "/delayload:delayed.dll", "/map:a.map"]
    run(tool("lld-link"), *options, "a.obj", "now.lib", "delayed.lib", cwd=tmp_path)

    image = pefile.PE(str(tmp_path / "a.dll"))
    libraries = image.DIRECTORY_ENTRY_IMPORT + image.DIRECTORY_ENTRY_DELAY_IMPORT
    imports = {(item.address, item.name.decode()) for entry in libraries for item in entry.imports}
    assert facts_of(tmp_path / "a.dll", "import") == imports and len(imports) == 3
    linked = dict(re.findall(r" _?(shown|hidden) +(\w+)", (tmp_path / "a.map").read_text()))
    expected = {(int(linked["shown"], 16), "shown"), (int(linked["hidden"], 16), "-")}
    assert expected <= facts_of(tmp_path / "a.dll", "function")


def test_fpo_records_in_the_image(tmp_path):
    """No linker at hand writes them, so the entry for the CodeView record is turned into one."""
    run(
        tool("clang"),
        "--target=i686-pc-windows-msvc",
        "-c",
        "-xc",
        "-",
        "-oa.obj",
        input="int f(void) { return 1; }",
        cwd=tmp_path,
    )
    run(tool("lld-link"), "/dll", "/noentry", "/debug", "a.obj", cwd=tmp_path)
    image = pefile.PE(str(tmp_path / "a.dll"))
    entry = image.DIRECTORY_ENTRY_DEBUG[0].struct
    entry.Type, entry.SizeOfData = 3, 16
    content = image.write()
    pack_into("<3IH2B", content, entry.PointerToRawData, 0x1000, 9, 5, 1, 3, 2)
    (tmp_path / "fpo.dll").write_bytes(content)
    body = image.OPTIONAL_HEADER.ImageBase + 0x1004
    low, high, rule = rules_at(tmp_path / "fpo.dll", [body])[0]
    assert (low, high) == (body - 4, body + 5) and "cfa=esp+32" in rule


def test_rules_do_not_see_a_return_inside_an_instruction(tmp_path):
    source = "int g(int); int f(void) { return g(0xc3c3) + 1; } int g(int a) { return a; }"
    options = ["--target=x86_64-pc-windows-msvc", "-c", "-xc", "-", "-oa.obj"]
    run(tool("clang"), *options, input=source, cwd=tmp_path)
    run(tool("lld-link"), "/dll", "/noentry", "a.obj", cwd=tmp_path)
    listing = unspool("rules", tmp_path / "a.dll", "--no-analysis").stdout
    assert listing.count("cfa=rsp+48") == 1, listing
