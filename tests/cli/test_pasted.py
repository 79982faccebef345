"""symbolize, on what glibc and AddressSanitizer really print, and on the forms of other tools."""

import json
import os
import re
import subprocess

import pytest
import reports
from harness import UNSPOOL, run, tool, unspool, unspool_json

SOURCE = """#include <execinfo.h>
#include <stdlib.h>
static void inner(int count) {
    void *pcs[8];
    if (count > 1)
        ((char *)malloc(1))[count] = 1;
    backtrace_symbols_fd(pcs, backtrace(pcs, 8), 2);
}
int main(int count, char **words) {
    inner(count);
    return 0;
}
"""


def build(folder, *flags):
    (folder / "a.c").write_text(SOURCE)
    run(tool("gcc"), "-g", *flags, "a.c", "-o", "app", cwd=folder)
    return folder / "app"


def named(*words, text):
    frames = unspool_json("symbolize", *words, input=text)
    return [(f["function"], f["line"]) for f in frames if f.get("file", "").endswith("/a.c")]


@pytest.mark.parametrize("flags", [["-pie"], ["-no-pie"], ["-rdynamic"]])
def test_backtrace_symbols(tmp_path, flags):
    app = build(tmp_path, *flags)
    text = run(app).stderr
    assert named(app, text=text) == named(text=text) == [("inner", 7), ("main", 10)]
    logged = "".join(f"Jan 5 10:00:01 host app[77]: {line}\n" for line in text.splitlines())
    for content in reports.as_saved(logged):
        out = subprocess.run([UNSPOOL, "symbolize", app], input=content, capture_output=True)
        assert out.returncode == 0 and re.search(rb"^Jan 5.*  main at .*a.c:10$", out.stdout, re.M)


@pytest.mark.parametrize("flag", ["-pie", "-no-pie"])
def test_sanitizer(tmp_path, flag):
    app = build(tmp_path, flag, "-fsanitize=address")
    text = run(app, "1", status=1, env=os.environ | {"ASAN_OPTIONS": "symbolize=0"}).stderr
    (tmp_path / "kept").mkdir()
    app.rename(tmp_path / "kept/app")
    assert named("--search", tmp_path / "kept", text=text)[:2] == [("inner", 6), ("main", 10)]
    lines = unspool("symbolize", input=text).stdout.splitlines()
    assert [line for line in lines if "+0x" not in line and not line.startswith(" " * 8)] == [
        line for line in text.splitlines() if "+0x" not in line and not line.startswith(" " * 8)
    ]


def test_other_forms(tmp_path):
    app = build(tmp_path, "-no-pie")
    main = int(re.search(r"(\w+) T main", run("nm", app).stdout)[1], 16) + 1
    offset, build_id = main - 0x400000, re.search(r"ID: (\w+)", run("readelf", "-n", app).stdout)[1]
    lines = [
        f"app+{offset:#x}",
        f"{offset:x}",
        f"00000000`{main:08x}",
        f"    1  0x7ff600001000  cfi            APP.exe+{offset:#x}",
        f"01 000000fc`218fea60 00007ff6`1bcfa9a3     app+{offset:#x}",
        "app!main+0x1",
        f"F DEBUG   :   #01 pc {main:016x}  /data/base.apk!libx.so (f+4) (BuildId: {build_id})",
        f"1   app \t{0x10E300000 + offset:#x} 0x10e300000 + {offset}",
    ]
    assert named(app, text="\n".join(lines)) == [("main", 9)] * len(lines)
    assert named(app, text="\r".join(lines)) == [("main", 9)] * len(lines)
    assert named("--search", tmp_path, text=lines[6]) == [("main", 9)]
    running = f"{0x7F0000000000 + offset:#x}"
    assert named("--load-address=7f00`00000000", app, text=running) == [("main", 9)]
    assert "--load-address" in unspool("symbolize", app, running).stderr
    assert "RVA" in unspool("symbolize", app, f"{offset:x}").stderr
    other = unspool("symbolize", "--format=json", app, input="see\tthis \x1b\n").stdout
    assert json.loads(other) == {"text": "see\tthis \x1b"}
    assert "not text" in unspool("symbolize", app, input="a\0b\0", status=1).stderr
