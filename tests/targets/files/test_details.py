"""What a minidump says besides its stacks. bench/dump_fields.py compares it all with a peer's."""

from struct import pack

from harness import SHARED, capped, needs_shared, unspool, unspool_json
from minidumps import APP, MACOS, STACK, Dump, x64

CORPUS = SHARED / "corpus"


def started(dump, teb=0):
    context = bytearray(x64(APP + 0x104, STACK))
    context[68:72] = pack("<I", 0x246)
    dump.list(3, dump.thread(1, bytes(context), teb=teb))
    module = bytearray(dump.module())
    module[24:40] = pack("<4I", 0xFEEF04BD, 0x10000, 0x10002, 0x30004)
    dump.list(4, bytes(module))
    return bytes(context)


def utf8(dump, content):
    return dump.add(pack("<I", len(content)) + content + b"\0")[4:]


def test_windows(tmp_path):
    dump = Dump()
    dump.crash(1, 0xC0000409, 0, [57], started(dump, teb=0x7FF000000000))
    dump.list(5, dump.memory(0x7FF000000000, pack("<104xI", 87)))
    dump.stream(12, pack("<4IQ", 16, 32, 1, 0, 4) + dump.text("File") + dump.text("a") + bytes(16))
    names = [text.encode("utf-16-le").ljust(256, b"\0") for text in ("p != 0", "parse", "a.c")]
    dump.stream(0x47670002, b"".join(names) + pack("<II", 41, 1))
    pairs = dump.add(pack("<I", 1) + utf8(dump, b'k"\x1b') + utf8(dump, b""))
    objects = dump.add(pack("<I", 1) + utf8(dump, b"url") + pack("<I", 1) + utf8(dump, b"a|b"))
    links = dump.add(pack("<II", 1, 0) + dump.add(pack("<I16x", 1) + objects))
    dump.stream(0x43500001, pack("<I32x", 1) + pairs + links)
    [result] = unspool_json("dump", "--registers", dump.write(tmp_path / "a.dmp"))
    assert result["exception"]["subcode_name"] == "FAST_FAIL_CONTROL_INVALID_RETURN_ADDRESS"
    assert result["assertion"] == {
        "expression": "p != 0",
        "function": "parse",
        "file": "a.c",
        "line": 41,
    }
    assert result["annotations"] == {'k"\x1b': ""}
    assert result["modules"][0]["annotations"] == {"url": "a|b"}
    assert result["modules"][0]["version"] == "1.2.3.4"
    assert result["handles"] == [{"handle": "0x4", "type": "File", "name": "a"}]
    assert result["threads"][0]["last_error"] == 87
    assert result["threads"][0]["frames"][0]["registers"]["rflags"] == "0x246"
    text = unspool("dump", tmp_path / "a.dmp").stdout
    assert "Assertion: p != 0 in parse at a.c:41" in text and "\x1b" not in text


def test_mac(tmp_path):
    dump = Dump(system=MACOS)
    dump.crash(1, 3, 1, [], started(dump))
    record = dump.add(pack("<5Q", 0, 5, 0, 0, 9) + b"app.exe\0abort() called\0\0\0\0")
    dump.stream(0x4D7A0001, pack("<3I", 0, 1, 40) + record)
    [result] = unspool_json("dump", dump.write(tmp_path / "a.dmp"))
    assert result["crash"]["reason"] == "EXC_ARITHMETIC / EXC_I386_DIV"
    assert result["modules"][0]["crash_info"] == {"message": "abort() called", "abort_cause": "0x9"}


def test_annotations_are_limited(tmp_path):
    dump = Dump()
    started(dump)
    pairs = dump.add(pack("<I", 20000) + utf8(dump, b"x" * 100000) * 40000)
    dump.stream(0x43500001, pack("<I32x", 1) + pairs + bytes(8))
    [result] = unspool_json("dump", dump.write(tmp_path / "a.dmp"), **capped())
    assert "16 MiB" in result["warnings"][0]


@needs_shared
def test_real_dumps():
    names = "windows-x64-invalid-parameter", "more/macos-annotations", "linux-x64-breakpad"
    windows, mac, linux = unspool_json("dump", *[CORPUS / f"{name}.dmp" for name in names])
    assert (windows["assertion"]["line"], windows["os_version"]) == (32, "10.0.17134")
    assert mac["annotations"]["prod"] == "xcuitest" and mac["uptime"] == 54
    assert linux["lsb_release"]["codename"] == "xenial" and linux["mapping_count"] == 35


@needs_shared
def test_breakpad_format_is_minidump_stackwalks():
    """Its last line has a name from kernel32's symbols, which are not at hand."""
    words = (
        "--format=breakpad",
        "--search",
        CORPUS / "symbols",
        CORPUS / "windows-x86-stack-win.dmp",
    )
    theirs = (CORPUS / "windows-x86-stack-win.machine-readable.txt").read_text().splitlines()
    assert unspool("dump", *words).stdout.splitlines()[:-1] == theirs[:-1]
