"""Apple's reports, named from the dSYM of a program that clang builds."""

import gzip
import re
import shutil
from types import SimpleNamespace

import pytest
import reports
from harness import SHARED, needs_shared, run, tool, unspool, unspool_json

APPLE = SHARED / "corpus/apple"
SOURCE = """static inline __attribute__((always_inline)) int peek(volatile int *p) { return *p; }
__attribute__((noinline)) static int parse(int *p) { return peek(p); }
int main(int count, char **words) { return parse((int *)words) + count; }
"""


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("apple")
    (folder / "a.c").write_text(SOURCE)
    run(tool("clang"), "--target=arm64-apple-macos11", "-O1", "-g", "-c", "a.c", cwd=folder)
    platform = "-arch", "arm64", "-platform_version", "macos", "11", "11"
    run(tool("ld64.lld"), *platform, "a.o", "-o", "built", cwd=folder)
    run(tool("dsymutil"), "built", "-o", "symbols/Renamed.app.dSYM", cwd=folder)
    uuid = run(tool("llvm-dwarfdump"), "--uuid", folder / "built").stdout.split()[1]
    code = run(tool("llvm-objdump"), "-d", folder / "built").stdout
    inner = int(re.search(r"(\w+) <_parse>:", code)[1], 16) & 0xFFFFFF
    outer = int(re.search(r"(\w+):.*\sbl\s", code)[1], 16) + 4 & 0xFFFFFF
    return SimpleNamespace(facts=(uuid, inner, outer), search=("--search", folder / "symbols"))


def saved(folder, content):
    (folder / "report").write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / "report"


def crashed(result):
    return result["threads"][result["crashed_thread"]]["frames"]


def positions(frames):
    return [(frame.get("function"), frame.get("line")) for frame in frames]


@pytest.mark.parametrize("form", [reports.crash, reports.ips])
def test_crash(app, tmp_path, form):
    text = form(*app.facts)
    [result] = unspool_json("dump", "--registers", *app.search, saved(tmp_path, text))
    assert positions(crashed(result)) == [("parse", 2), ("main", 3), ("start", None)]
    assert positions(crashed(result)[0]["inlined"]) == [("peek", 1)]
    registers = crashed(result)[0]["registers"]
    assert (registers["x0"], registers["cpsr"]) == ("0xa5ff0907b303003b", "0x60001000")
    assert result["crash"]["reason"] == "EXC_BAD_ACCESS / KERN_INVALID_ADDRESS"
    assert (result["crash"]["address"], result["time"]) == ("0x10", 1709206604)
    assert (result["os_version"], result["pid"], result["cpu"]) == ("14.3 23D56", 1710, "arm64")
    assert result["crash_info"]["message"] == "out of biscuits"
    assert [thread["name"] for thread in result["threads"]] == ["worker", "com.apple.main-thread"]
    for content in reports.as_saved(text):
        assert unspool_json("dump", "--registers", *app.search, saved(tmp_path, content)) == [
            result
        ]

    first, _, last = crashed(unspool_json("dump", saved(tmp_path, text))[0])
    assert (first["function"], first["nearest"]) == ("wrong(int, char)", True)
    assert "nearest" not in last

    [cut] = unspool_json("dump", saved(tmp_path, text[: text.index("Images") - 8]))
    assert len(crashed(cut)) == 3 and "is cut" in cut["warnings"][0]
    assert "`unspool dump`" in unspool("report", saved(tmp_path, text), status=1).stderr


@pytest.mark.parametrize("form", [reports.sample, reports.spindump])
def test_profile(app, tmp_path, form):
    text, root = form(*app.facts), "My App: com.apple.main-thread;start"
    for content in [text, *reports.as_saved(text)]:
        words = "--format=folded", "--process=1710", *app.search, saved(tmp_path, content)
        folded = unspool("report", *words).stdout.splitlines()
        assert folded == [f"{root};exit 1", f"{root};main 3", f"{root};main;parse;peek 6"]
    plain = unspool("report", "--process=My App", saved(tmp_path, text)).stdout
    assert "  wrong (nearest)  " in plain and "10 samples, 0.02 s" in plain
    cut = unspool("report", saved(tmp_path, text[: text.index("Binary Images")]))
    assert cut.stdout.startswith("10 samples") and "is cut" in cut.stderr
    assert "`unspool report`" in unspool("dump", saved(tmp_path, text), status=1).stderr


def test_where_a_dsym_may_be(app, tmp_path):
    uuid, inner, _ = app.facts
    bundle, digits = app.search[1] / "Renamed.app.dSYM", uuid.replace("-", "")
    for name in bundle, f"{bundle}/":
        assert unspool_json("symbolize", name, hex(inner))[0]["function"] == "parse"
    lldb = "/".join([*re.findall("....", digits[:20]), digits[20:]])
    for folder, key in ("lldb", lldb), ("sentry", f"{digits[:2]}/{digits[2:]}/debuginfo".lower()):
        (tmp_path / folder / key).parent.mkdir(parents=True)
        shutil.copy(bundle / "Contents/Resources/DWARF/built", tmp_path / folder / key)
    report = saved(tmp_path, reports.crash(*app.facts))
    for folder in bundle, tmp_path / "lldb", tmp_path / "sentry":
        assert (
            crashed(unspool_json("dump", "--search", folder, report)[0])[0]["function"] == "parse"
        )


@needs_shared
@pytest.mark.parametrize("kind", ["ips", "crash"])
def test_real_crash(kind):
    twin = (APPLE / f"single-target-crash_symbolicated.{kind}").read_text()
    names = re.findall(r"0x\w+ (.+) \(in CrashingTest\) \(main.m:(\d+)\)", twin)
    [result] = unspool_json("dump", "--search", APPLE, APPLE / f"single-target-crash.{kind}")
    assert positions(crashed(result)[:-1]) == [(name, int(line)) for name, line in names]


@needs_shared
def test_real_sample():
    """The twin has the line of each return address, and unspool that of the call before it."""
    twin = (APPLE / "singlethread-sample_symbolicated.txt").read_text()
    names = re.findall(r"\d+ (.+) \(in SingleThreadHangingTest\) \(main.m:(\d+)\)", twin)[::-1]
    [sample] = unspool_json("report", "--search", APPLE, APPLE / "singlethread-sample.txt")
    own = [frame for frame in sample["frames"] if "line" in frame]
    assert [frame["function"] for frame in own] == [name for name, _ in names]
    bundle = APPLE / "SingleThreadHangingTest.dSYM"
    at_returns = unspool_json("symbolize", bundle, *[frame["offset"] for frame in own])
    assert positions(at_returns) == [(name, int(line)) for name, line in names]


@pytest.mark.parametrize("form", [reports.crash, reports.ips, reports.sample, reports.spindump])
def test_as_logs_and_mails_have_it(app, tmp_path, form):
    text = form(*app.facts)
    command = "dump" if form in (reports.crash, reports.ips) else "report"

    def answer(content):
        return unspool(command, *app.search, saved(tmp_path, content)).stdout

    expected = answer(text)
    assert "peek" in expected
    for margin in "> ", "2024-01-05T10:00:{0:02}Z ", "I/app({0:5}): ":
        lines = enumerate(text.splitlines())
        assert answer("".join(f"{margin.format(n)}{line}\n" for n, line in lines)) == expected
    assert answer(text.replace(" ", "\xa0")) == expected
    assert "peek" in answer(gzip.compress(text.encode())[:-4])


@pytest.mark.parametrize("form", [reports.sample, reports.spindump])
def test_lost_indentation(app, tmp_path, form):
    squeezed = saved(tmp_path, re.sub(" +", " ", form(*app.facts)))
    assert "lost its indentation" in unspool("report", squeezed, status=1).stderr


@pytest.mark.parametrize("form", [reports.crash, reports.sample])
def test_pasted_report(app, form):
    uuid, inner, outer = app.facts

    def names(text):
        frames = unspool_json("symbolize", *app.search, input=text)
        assert [f["text"] for f in frames] == [line for line in text.splitlines() if line.strip()]
        return positions(frame for frame in frames if "function" in frame)

    assert names(form(uuid, inner, outer)) == [("main", 3)]
    assert names(form("AB" * 16, inner, outer)) == []
