"""Rules derived from machine code, beside the compiler's own and on code written to be hard."""

import random
import re
import shutil
from pathlib import Path

import pytest
from harness import run, tool, unspool, unspool_json
from parked import parked

HERE = Path(__file__).parent


def system_library(name, compiler="gcc"):
    return Path(run(tool(compiler), f"-print-file-name={name}").stdout.strip())


@pytest.mark.parametrize("name", ["libc.so.6", "libstdc++.so.6", "python3"])
def test_agrees_with_the_compiler(name):
    path = shutil.which(name, path="/usr/bin") or system_library(name)
    counts = unspool_json("check", "--no-symbols", path)[0]["instructions"]
    print(counts)
    assert counts["agreeing"] > 100000
    assert counts["agreeing"] >= 499 * (counts["disagreeing"] + counts["undecided"])


@pytest.fixture(scope="module")
def msvc_rule(tmp_path_factory):
    folder = tmp_path_factory.mktemp("msvc")
    run(
        tool("clang"),
        "--target=i686-pc-windows-msvc",
        "-c",
        HERE / "msvc.s",
        "-o",
        folder / "a.obj",
    )
    run(
        tool("lld-link"),
        "/entry:entry",
        "/subsystem:console",
        "/safeseh:no",
        "a.obj",
        "/out:a.exe",
        cwd=folder,
    )
    labels = re.findall(r"(\w+) t at_(\w+)", run(tool("llvm-nm"), folder / "a.obj").stdout)
    addresses = {name: hex(0x401000 + int(offset, 16)) for offset, name in labels}
    return lambda name: unspool_json("rules", folder / "a.exe", addresses[name])[0].get("rule")


@pytest.mark.parametrize(
    "label, rule",
    [
        (
            "seh_body",
            "cfa=ebp+8 ebx=[cfa-40] ebp=[cfa-8] esi=[cfa-44] edi=[cfa-48] eip=[cfa-4] arguments=4",
        ),
        ("seh_end", "cfa=esp+4 eip=[cfa-4] arguments=4"),
        ("end_of_helper", "cfa=ebp-4 ebx=[esp+16] ebp=[cfa+4] esi=[esp+12] edi=[esp+8] eip=[esp]"),
        ("eh_body", "cfa=ebp+8 ebx=[cfa-32] ebp=[cfa-8] esi=[cfa-36] edi=[cfa-40] eip=[cfa-4]"),
        ("eh_end", "cfa=esp+4 eip=[cfa-4]"),
        ("probed", "cfa=esp+8200 eip=[cfa-4]"),
        ("pushed_arguments", "cfa=esp+24 ebp=[cfa-16] eip=[cfa-4]"),
        ("after_stdcall", "cfa=esp+16 ebp=[cfa-16] eip=[cfa-4]"),
        ("after_cdecl", "cfa=esp+16 ebp=[cfa-16] eip=[cfa-4]"),
        ("between_imports", "cfa=esp+8 esi=[cfa-8] eip=[cfa-4] search=2"),
        ("after_imports", "cfa=esp+8 esi=[cfa-8] eip=[cfa-4]"),
        ("aligned", "cfa=ebx+8 ebx=[cfa-8] ebp=[ebp] esi=[ebp-36] eip=[cfa-4]"),
        ("case", "cfa=esp+8 edi=[cfa-8] eip=[cfa-4]"),
        ("called_by_pointer", "cfa=esp+4 eip=[cfa-4]"),
        ("finally", "cfa=esp+4 eip=[cfa-4]"),
    ],
)
def test_msvc(msvc_rule, label, rule):
    assert msvc_rule(label) == rule


def assemble(tmp_path, text, *flags):
    (tmp_path / "code.s").write_text(f".intel_syntax noprefix\n.text\n{text}\n")
    run("gcc", "-Wl,-z,noexecstack", *flags, "code.s", "-o", "code", cwd=tmp_path)
    return tmp_path / "code"


def library(tmp_path, body):
    return assemble(tmp_path, f".globl f\n.type f, @function\nf:\n{body}", "-shared", "-nostdlib")


def test_instructions_newer_than_the_decoder(tmp_path):
    newer = """
        kmovd ebx, k1; vpcmpb k1, zmm16, [rdi + 64], 4; vpternlogd zmm1, zmm2, [rip + 0x5c5c], 0x5c
        vbroadcasti128 ymm1, [rsi + 0x5b]; kortestq k1, k2; vpdpbusd zmm1, zmm2, [rax + rbx + 0x58]
        gf2p8affineqb xmm1, xmm2, 0x5d; vaddph zmm1, zmm2, zmm3; tpause ecx
        vpshldq ymm17, ymm1, ymm2, 0x55"""
    rows = unspool_json("rules", library(tmp_path, f"push rbx\n{newer}\npop rbx\nret"))
    entry, body = "cfa=rsp+8 rip=[cfa-8]", "cfa=rsp+16 rbx=[cfa-16] rip=[cfa-8]"
    assert [row.get("rule") for row in rows] == [entry, body, entry]


WRONG_TABLE = """
.globl main
.type main, @function
main: .cfi_startproc
    push rbx
    .cfi_adjust_cfa_offset 8
    mov rbx, rsp
    call forgetful
back: ud2
    .cfi_endproc
.size main, . - main
.type forgetful, @function
forgetful: .cfi_startproc
    push rbx
    lea rdi, [rip + ready]
    call puts@plt
    xor edi, edi
    call fflush@plt
    call pause@plt
    pop rbx
    ret
    .cfi_endproc
.size forgetful, . - forgetful
.data
ready: .asciz "ready"
"""


def test_table_that_omits_a_push(tmp_path):
    program = assemble(tmp_path, WRONG_TABLE)
    with parked(tmp_path, program) as target:
        [thread] = target.walk()["threads"]
    frames = [(frame["function"], frame["trust"]) for frame in thread["frames"]]
    assert frames[1:3] == [("forgetful", "cfi"), ("main", "analysis")]
    assert thread["stop"] == "complete"

    findings = unspool_json("check", program)[0]["findings"]
    [finding] = [finding for finding in findings if finding["kind"] == "disagreement"]
    assert finding["function"] == "forgetful"
    assert (finding["table"][:9], finding["analysis"][:10]) == ("cfa=rsp+8", "cfa=rsp+16")
    assert re.search(r"no-table +_init", unspool("check", program).stdout)


def test_code_that_starts_inside_a_function(tmp_path):
    rows = unspool_json(
        "rules", assemble(tmp_path, "add rsp, 24; pop rbx; pop rbp; ret", "-shared", "-nostdlib")
    )
    assert rows[0]["rule"] == "cfa=rsp+48 rbx=[cfa-24] rbp=[cfa-16] rip=[cfa-8]"


@pytest.mark.parametrize("kind", ["junk", "huge"])
def test_work_is_bounded(tmp_path, kind):
    (tmp_path / "junk").write_bytes(random.Random(1).randbytes(300000))
    huge = "push rbx\n.rept 100000\nmov eax, 1\njz .+3\ncld\n.endr\npop rbx\nret"
    binary = library(tmp_path, '.incbin "junk"' if kind == "junk" else huge)
    assert unspool_json("check", "--no-symbols", binary)[0]["instructions"]["without_table"] > 50000
