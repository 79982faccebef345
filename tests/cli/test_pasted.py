"""symbolize, on what glibc and AddressSanitizer really print, and on the forms of other tools."""

import json
import os
import re
import shutil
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


def address_of(app, function):
    return int(re.search(rf"(\w+) [Tt] {function}\n", run("nm", app).stdout)[1], 16)


def id_of(app):
    return re.search(r"ID: (\w+)", run("readelf", "-n", app).stdout)[1]


def functions(*words, lines, **options):
    frames = unspool_json("symbolize", *words, input="\n".join(lines), **options)
    return [frame.get("function") for frame in frames]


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
    main = address_of(app, "main") + 1
    offset, build_id = main - 0x400000, id_of(app)
    lines = [
        f"app+{offset:#x}",
        f"{offset:x}",
        f"00000000`{main:08x}",
        f"    1  0x7ff600001000  cfi            APP+{offset:#x}",
        f"01 000000fc`218fea60 00007ff6`1bcfa9a3     app+{offset:#x}",
        "app!main+0x1",
        f"F DEBUG   :   #01 pc {main:016x}  /data/base.apk!libx.so (f+4) (BuildId: {build_id})",
        f"1   app \t{0x10E300000 + offset:#x} 0x10e300000 + {offset}",
        f"app + {offset:#x}",
        f"{main:#x},",
        f"\x1b[31mapp\x1b[0m+{offset:#x}",
        f"#0  0x000055d0c0de1183 n/a (app + {offset:#x})",
        f"#0  {main:#x} in ?? () from /srv/app",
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


@pytest.mark.parametrize("margin", ["", "Jan 5 10:00:01 app[77]: "])
def test_own_crash_report(tmp_path, margin):
    app = build(tmp_path)
    main, build_id = address_of(app, "main"), id_of(app)
    (tmp_path / "new").mkdir()
    other = build(tmp_path / "new", "-fstack-protector-all")

    def names(entries, *words, name="app"):
        frames = [f"  #{number}  {name}+{main:#x}" for number in (0, 1)]
        head = "Crash in thread 7: SIGSEGV", "Modules:", *entries, "Stack:"
        lines = [*head, *frames, f"  #2  {main:#x}"]
        return functions(*words, lines=[margin + line for line in lines])[-3:]

    # The instruction before main is the last of inner.
    right = ["main", "inner", None]
    for words in [], [app], [other], ["--search", other.parent]:
        assert names([f"  {build_id} {app}"], *words) == right
    for words in [other], ["--search", other.parent]:
        assert names([f"  {build_id} /gone/app"], *words) == [None] * 3
    assert names([f"  {build_id} {app}", f"  {id_of(other)} {other}"]) == [None] * 3
    shutil.copy(app, tmp_path / "my app")
    assert names([f"  (no id) {tmp_path}/my app"], name="my app") == ["main", None, None]


def test_return_addresses_in_numbered_stacks(tmp_path):
    app = build(tmp_path)
    main = address_of(app, "main")
    lines = [
        f"Module renamed with build-id {id_of(app)}",
        f"#0  0x000055d0c0de1183 n/a (renamed + {main:#x})",
        f"#1  0x000055d0c0de1183 n/a (renamed + {main:#x})",
        f"#1  {main:#x} in ?? ()",
        "#2  <signal handler called>",
        f"#3  {main:#x} in ?? ()",
    ]
    assert functions(app, lines=lines) == [None, "main", "inner", "inner", None, "main"]


def test_paths_with_blanks(tmp_path):
    main = int(re.findall(r"\(\+(\w+)\)", run(build(tmp_path)).stderr)[1], 16)
    (tmp_path / "my dir").mkdir()
    run("objcopy", "-g", "--redefine-sym=main=spaced", "app", "my dir/my app", cwd=tmp_path)
    paths = "./my dir/my app", "at 10:00 my dir/my app", "./gone dir/my app", "said my ./app"
    lines = [f"{path}(+{main:#x})[0x56491ae2d1aa]" for path in paths]
    assert functions(lines=lines, cwd=tmp_path) == ["spaced", "spaced", None, "main"]


def test_frames_of_other_modules(tmp_path):
    app = build(tmp_path)
    main = address_of(app, "main") + 1
    lines = [
        f"#3  {main:#x} in ?? () from /usr/lib/libother.so",
        f"#1 {main:#x}  (<unknown module>)",
        f"app.old+{main:#x}",
        f"app.dll+{main:#x}",
    ]
    for name in "app", "app.exe":
        app = app.rename(tmp_path / name)
        own = [f"{name}+{main:#x}", f"app+{main:#x}"]
        assert functions(app, lines=lines + own) == [None] * len(lines) + ["main"] * 2


def test_a_build_that_cannot_be_checked(tmp_path):
    app = build(tmp_path)
    frame = f"#0 0x55d0c0de11a8 ({app}+{address_of(app, 'main'):#x})"
    for words in [], ["--search", tmp_path]:
        assert (
            "the text gives no build id for app" in unspool("symbolize", *words, input=frame).stderr
        )
    assert not unspool("symbolize", input=f"{frame} (BuildId: {id_of(app)})").stderr


def test_a_rebuilt_program_lends_no_names(tmp_path):
    text = run(build(tmp_path)).stderr
    build(tmp_path, "-fpatchable-function-entry=256")
    result = unspool("symbolize", input=text)
    assert result.stdout.splitlines()[:2] == text.splitlines()[:2]
    assert "no call precedes" in result.stderr


@pytest.mark.parametrize("flag", ["-pie", "-static"])
def test_backtrace_from_a_signal_handler(tmp_path, flag):
    (tmp_path / "a.c").write_text("""#include <execinfo.h>
#include <signal.h>
#include <unistd.h>
static void handle(int n) { void *p[8]; backtrace_symbols_fd(p, backtrace(p, 8), 2); _exit(0); }
static void fault(volatile int *p) { *p = 1; }
int main(void) { signal(SIGSEGV, handle); fault(0); }
""")
    run(tool("gcc"), "-g", flag, "a.c", "-o", "app", cwd=tmp_path)
    # A static program prints no name for itself.
    text = re.sub(r"^\[", f"{tmp_path}/app[", run(tmp_path / "app").stderr, flags=re.M)
    assert named(text=text) == [("handle", 4), ("fault", 5), ("main", 6)]


def test_other_text_stays(tmp_path):
    app = build(tmp_path)
    main = address_of(app, "main")
    text = f"42\nadded\nlibfoo.so+0x10\nrbp+0x10\nThe count is\n{main:x}\n"
    assert unspool("symbolize", app, input=text).stdout == text
    assert functions(app, lines=["42", f"{main:x}"]) == [None, "main"]
    assert functions(app, lines=["one\0\0two", "a\0b\0c", f"\0\0app+{main:#x}"]) == [
        None,
        None,
        "main",
    ]


@pytest.mark.parametrize("flag", ["-pie", "-no-pie", "-Wl,-z,noseparate-code"])
def test_kernel_log(tmp_path, flag):
    app = build(tmp_path, flag)
    code = re.search(r"LOAD +\w+ (\w+) \w+ \w+ (\w+) R E", run("readelf", "-lW", app).stdout)
    address, size = int(code[1], 16), int(code[2], 16)
    start, length = 0x55D0C0DE1000, (address % 4096 + size + 4095) & -4096
    ip = start + address_of(app, "main") - (address & -4096)
    lines = [
        f"app[77]: segfault at 0 ip {ip:016x} sp 00007ffc error 4 in app[{start:x}+{length:x}]",
        f"traps: app[77] trap int3 ip:{ip:x} sp:7ffc error:0 in app[1183,{start:x}+{length:x}]",
        f"app[77]: segfault at 0 ip {ip:016x} sp 00007ffc error 4 in app[{start:x}+77000]",
    ]
    for words in [app], ["--search", tmp_path]:
        assert functions(*words, lines=lines) == ["main", "main", None]


def test_symbols_are_found_by_name(tmp_path):
    (tmp_path / "app.sym").write_text(
        f"MODULE windows x86 {'AB' * 16}1 app.pdb\nFUNC 4290 20 0 parse\n"
    )
    lines = ["app.exe+0x429e", "app+0x429e", "other.exe+0x429e"]
    assert functions("--search", tmp_path, lines=lines) == ["parse", "parse", None]
    assert functions(tmp_path / "app.sym", lines=lines) == ["parse", "parse", None]
