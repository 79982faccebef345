"""A dump learns nothing of a local file unless it knows the file's id."""

import json
import os
import re
import struct

import pytest
from harness import run, unspool

BASE = 0x400000


def write_dump(path, module, offset, build_id=b""):
    """A Linux minidump with one module, and one thread in it."""
    data = bytearray(32 + 3 * 12)

    def put(content):
        at = len(data)
        data.extend(content + bytes(-len(content) % 8))
        return len(content), at

    name = put(struct.pack("<I", 2 * len(module)) + module.encode("utf-16-le") + bytes(2))[1]
    context = bytearray(1232)
    struct.pack_into("<I", context, 48, 0x10000F)
    struct.pack_into("<Q", context, 152, 0x7000)
    struct.pack_into("<Q", context, 248, BASE + offset)
    system = struct.pack("<H18xI", 9, 0x8201) + bytes(32)
    thread = struct.pack("<II20xQ4I", 1, 1, 0x7000, *put(bytes(64)), *put(bytes(context)))
    codeview = put(b"LEpB" + build_id) if build_id else (0, 0)
    modules = struct.pack("<IQI8xI52xII24x", 1, BASE, 0x5000, name, *codeview)
    streams = [(7, put(system)), (3, put(thread)), (4, put(modules))]
    struct.pack_into("<4I", data, 0, 0x504D444D, 0xA793, len(streams), 32)
    for index, (kind, where) in enumerate(streams):
        struct.pack_into("<3I", data, 32 + 12 * index, kind, *where)
    path.write_bytes(data)


@pytest.fixture
def library(tmp_path):
    path = tmp_path / "library"
    run("gcc", "-g", "-shared", "-xc", "-", "-o", path, input="int secret(void) { return 1; }")
    offset = int(re.search(r"(\w+) T secret", run("nm", path).stdout)[1], 16)
    build_id = bytes.fromhex(re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)[1])
    return path, offset, build_id


@pytest.mark.parametrize("claimed", [b"", b"\1" * 20], ids=["no-id", "another-id"])
@pytest.mark.parametrize("form", ["json", "text"])
def test_every_path_gets_the_same_answer(tmp_path, library, claimed, form):
    path, offset, _ = library
    probed, dump = tmp_path / "probed", tmp_path / "a.dmp"
    write_dump(dump, str(probed), offset, claimed)
    absent = unspool("dump", "--format", form, dump)
    for name in "probed", "probed.debug":
        made = tmp_path / name
        for make in (
            lambda at: os.link(path, at),
            lambda at: at.write_text("text"),
            os.mkfifo,
            os.mkdir,
        ):
            make(made)
            present = unspool("dump", "--format", form, dump)
            assert (present.stdout, present.stderr) == (absent.stdout, absent.stderr)
            os.rmdir(made) if made.is_dir() else made.unlink()


def function_in(*arguments):
    dump = json.loads(unspool("dump", "--format", "json", *arguments).stdout)
    return dump["threads"][0]["frames"][0].get("function")


def test_file_is_used_with_its_id_or_on_request(tmp_path, library):
    path, offset, build_id = library
    dump = tmp_path / "a.dmp"
    write_dump(dump, str(path), offset, build_id)
    assert function_in(dump) == "secret"
    write_dump(dump, str(path), offset)
    assert function_in(dump) is None
    assert function_in(dump, "--search", tmp_path) == "secret"
