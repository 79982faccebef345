"""The command's usage, exit statuses and handling of bad input."""

import json
import os
import struct
from pathlib import Path

import pytest
from harness import unspool, unspool_json

BINARY = Path("/bin/true")


@pytest.mark.parametrize("name", ["dump", "pid", "rules", "check", "symbolize"])
def test_help(name):
    assert f"\n  {name} " in unspool("--help").stdout
    assert unspool(name, "--help").stdout.startswith(f"Usage: unspool {name} ")


@pytest.mark.parametrize(
    "words, complaint",
    [
        (["walk"], "unknown command 'walk'"),
        (["dump"], "name a minidump or core"),
        (["dump", "--fast", "a"], "unknown option '--fast'"),
        (["dump", "--format", "xml", "a"], "takes text|json|breakpad, not 'xml'"),
        (["dump", "a", "--search"], "a value must follow"),
        (["dump", "--max-frames=-1", "a"], "takes a number"),
        (["pid", "12x"], "not a process id"),
        (["rules", BINARY, "main"], "not a hexadecimal address"),
    ],
)
def test_wrong_usage(words, complaint):
    result = unspool(*words, status=2)
    assert complaint in result.stderr
    assert not result.stdout


def test_each_bad_file_gets_its_own_line(tmp_path):
    core = bytearray(BINARY.read_bytes()[:4096])
    struct.pack_into("<HH", core, 16, 4, 258)
    for name, content in {"empty": b"", "text": b"hello\n", "other": core, '"\033\n': b"?"}.items():
        (tmp_path / name).write_bytes(content)
    os.mkfifo(tmp_path / "pipe")
    causes = {
        tmp_path / "absent": "No such file",
        tmp_path / "empty": "the file is empty",
        tmp_path / "text": "neither a minidump nor an ELF core",
        tmp_path / "other": "LoongArch",
        tmp_path / '"\033\n': "neither",
        tmp_path / "pipe": "not a regular file",
        tmp_path: "a folder",
        BINARY: "an ELF binary, not a core",
    }
    results = unspool_json("dump", *causes, status=1)
    assert [result["source"] for result in results] == [str(path) for path in causes]
    for result, cause in zip(results, causes.values(), strict=True):
        assert result["error"].startswith(result["source"])
        assert cause in result["error"]
    text = unspool("dump", *causes, status=1).stderr
    assert "\033" not in text
    assert text.count("\n") == len(causes)


def test_invalid_utf8_stays_valid_json():
    output = unspool(
        "dump", "--format=json", os.fsdecode(b"a\xff\xc0\x80\xc2\x9b"), status=1
    ).stdout
    assert output.isascii()
    assert json.loads(output)["source"] == "a\ufffd\ufffd\ufffd\x9b"


def test_rules_at_an_address():
    entry = struct.unpack_from("<Q", BINARY.read_bytes(), 24)[0]
    [row] = unspool_json("rules", BINARY, f"{entry + 8:x}")
    assert (row["rule"], row["source"], row["function_start"]) == (
        "outermost",
        ".eh_frame",
        hex(entry),
    )
    assert "not in its code" in unspool("rules", BINARY, "ffffffff", status=1).stderr
    assert "\033[" in unspool("rules", "--color=always", BINARY).stdout


def test_damaged_table_is_named(tmp_path):
    data = bytearray(BINARY.read_bytes())
    data[data.rindex(b"\1zR\0")] = 9
    (tmp_path / "damaged").write_bytes(data)
    problems = {
        row.get("problem") for row in unspool_json("rules", "--no-analysis", tmp_path / "damaged")
    }
    assert "a CIE has an unknown version" in problems
    assert any(row["source"] == "analysis" for row in unspool_json("rules", tmp_path / "damaged"))
