"""Every real dump and symbol file, cut and with a byte changed, gives a result or an error within
2 seconds and 512 MiB. With UNSPOOL_CORPUS=full, at 100 lengths and with 1,000 changes."""

import json
import os
import random
import shutil
import subprocess
from functools import cache

import pytest
from harness import IS_SANITIZED, SHARED, UNSPOOL, capped, needs_shared, unspool_json

CORPUS = SHARED / "corpus"
CUTS, CHANGES = (100, 1000) if os.environ.get("UNSPOOL_CORPUS") == "full" else (4, 12)
DUMPS, SYMBOLS = sorted(CORPUS.glob("*.dmp")), sorted(CORPUS.glob("symbols/**/*.sym"))
pytestmark = needs_shared


def damaged(source, path):
    """Leaves each variant at `path` in turn, without writing a large file anew."""
    whole, choose = source.read_bytes(), random.Random(source.name)
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, path)
    with path.open("r+b", buffering=0) as file:
        for at in (choose.randrange(len(whole)) for _ in range(CHANGES)):
            byte = whole[at] ^ choose.randrange(1, 256)
            os.pwrite(file.fileno(), bytes([byte]), at)
            yield f"byte {at} set to {byte}"
            os.pwrite(file.fileno(), whole[at : at + 1], at)
        for size in (len(whole) * part // CUTS for part in reversed(range(CUTS))):
            file.truncate(size)
            yield f"cut at {size}"


def survive(dump, symbols, variants):
    worst_seconds = worst_mib = count = 0
    for variant in variants:
        command = [UNSPOOL, "dump", "--format=json", "--search", symbols, dump]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, **capped()
        ) as child:
            output = child.stdout.read()
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
        assert child.returncode in (0, 1), variant
        result = json.loads(output)
        assert result["error"] if child.returncode else result["threads"], variant
        assert b"out of memory" not in output, variant
        worst_seconds = max(worst_seconds, usage.ru_utime + usage.ru_stime)
        worst_mib = max(worst_mib, usage.ru_maxrss >> 10)
        assert IS_SANITIZED or (worst_seconds < 2 and worst_mib < 512), variant
        count += 1
    assert count == CUTS + CHANGES
    print(f"{count} variants: at most {worst_seconds:.2f} s of CPU time and {worst_mib} MiB")


@cache
def dumps_by_module_id():
    found = {}
    for dump in unspool_json("dump", "--search", CORPUS / "symbols", *DUMPS):
        walked = {frame.get("module") for each in dump["threads"] for frame in each["frames"]}
        found |= {one.get("id"): dump["source"] for one in dump["modules"] if one["name"] in walked}
    return found


@pytest.mark.parametrize("source", DUMPS, ids=lambda path: path.name)
def test_dump(tmp_path, source):
    survive(tmp_path / "a.dmp", CORPUS / "symbols", damaged(source, tmp_path / "a.dmp"))


@pytest.mark.parametrize("source", SYMBOLS, ids=lambda path: path.name)
def test_symbol_file(tmp_path, source):
    path = tmp_path / source.relative_to(CORPUS / "symbols")
    survive(dumps_by_module_id()[source.parent.name], tmp_path, damaged(source, path))
