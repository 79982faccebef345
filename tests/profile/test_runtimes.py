"""Real interpreters and JITs as subjects, and other people's tools as readers."""

import contextlib
import html
import json
import re
from collections import Counter
from pathlib import Path

import pytest
from harness import run, tool, unspool
from profiling import (
    PROGRAMS,
    compile_c,
    count_with,
    folded,
    perf_record,
    record,
    record_shapes,
    samples,
    share_complete,
)

pytestmark = pytest.mark.sampled

PERF = ("--method", "perf", "--")


def assert_healthy(path, least=0.999):
    listed = samples(path, "--no-symbols")
    listed = [sample for sample in listed for _ in range(sample["count"])]
    print(f"{share_complete(listed):.3%} of {len(listed)} samples are complete")
    with contextlib.suppress(FileNotFoundError):
        Path(f"/tmp/perf-{listed[0]['pid']}.map").unlink()
    assert share_complete(listed) >= least


@pytest.mark.parametrize(("program", "script"), [("python3", "hot.py"), ("perl", "hot.pl")])
def test_interpreters(tmp_path, program, script):
    path = record(tmp_path / "r", *PERF, f"/usr/bin/{program}", PROGRAMS / script, 6)
    assert_healthy(path, 0.997)  # One stop of Python stands for a sixth of a percent.


def test_hash_that_keeps_its_frame_address_in_the_red_zone(tmp_path, monkeypatch):
    """OpenSSL does where it has AVX2 and not the SHA instructions, which the variable hides."""
    if "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this CPU has no AVX2")
    monkeypatch.setenv("OPENSSL_ia32cap", ":~0x20000000")
    python = "/usr/bin/python3", PROGRAMS / "hash.py"  # Our own recorder would stop it instead.
    path = perf_record(tmp_path / "p", "--call-graph=dwarf,32768", *python)
    assert count_with(folded(path), "__libc_start_main", "SHA256_Update") > 50
    assert count_with(folded(path), "__libc_start_main", "SHA512_Update") > 50
    assert_healthy(path, 0.99)


def test_a_stop_in_a_library_that_has_just_been_loaded(tmp_path):
    for _ in range(5):
        path = record(tmp_path / "r", *PERF, "/usr/bin/python3", PROGRAMS / "hash.py")
        assert "no-module" not in {sample["stop"] for sample in samples(path, "--no-symbols")}


def test_word_left_by_an_earlier_call_is_not_taken_for_the_red_zone(tmp_path):
    stacks = folded(record(tmp_path / "r", *PERF, compile_c(tmp_path / "a", "red_zone.c")))
    assert count_with(stacks, "main", "busy_analysable", "analysable") > 20
    assert sum(count for stack, count in stacks.items() if stack[-1] == "opaque") > 20
    assert count_with(stacks, "brief_*") <= 2


def test_node_with_a_perf_map(tmp_path):
    node = [tool("node"), "--perf-basic-prof", PROGRAMS / "hot.js", 8]
    path = record(tmp_path / "r", *PERF, *node, cwd=tmp_path)
    assert count_with(folded(path), "_start", "node::Start", "hot.js", "Hash", "sha256*") > 100
    assert_healthy(path)


def test_node_with_a_jitdump_in_a_perf_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    node = [tool("node"), "--perf-prof", PROGRAMS / "hot.js", 1]
    path = perf_record(tmp_path / "p", "-k", "mono", "--call-graph", "dwarf,32768", *node)
    assert count_with(folded(path), "_start", "node::Start", "fibonacci", "fibonacci") > 50


def test_java_names_its_code_only_at_exit(tmp_path):
    run(tool("javac"), "-d", tmp_path, PROGRAMS / "Hot.java")
    flags = ["+PreserveFramePointer", "+UnlockDiagnosticVMOptions", "+DumpPerfMapAtExit"]
    java = [tool("java"), *(f"-XX:{flag}" for flag in flags), "-cp", tmp_path, "Hot", 3]
    path = record(tmp_path / "r", *PERF, *java)
    assert_healthy(path, 0.99)
    assert count_with(folded(path), "start_thread", "JavaCalls", "Hot.compress", "deflate") > 100


@pytest.mark.parametrize("method", ["perf", "suspend"])
def test_llvm_through_the_gdb_interface(tmp_path, method):
    lli = [tool("lli"), "--jit-kind=mcjit", PROGRAMS / "jitted.ll"]
    stacks = folded(record(tmp_path / "r", "--method", method, "--", *lli))
    assert count_with(stacks, "_start", "runFunction*", "main", "jitted_leaf") > 10


def test_go_that_calls_c_that_calls_go(tmp_path):
    run(tool("go"), "build", "-o", tmp_path / "cgo", PROGRAMS / "cgo.go")
    path = record(tmp_path / "r", *PERF, tmp_path / "cgo")
    assert count_with(folded(path), "goexit", "main._Cfunc_in_c", "cgocallback", "main.inGo") > 20
    called_back = [s for s in samples(path) if "_cgoexp_" in s["frames"][0].get("function", "")]
    assert called_back and all(sample["stop"] == "complete" for sample in called_back)
    assert all("crosscall2" in [f.get("function") for f in s["frames"]] for s in called_back)


@pytest.fixture(scope="module")
def recording(subject, tmp_path_factory):
    """Its thread is named to break out of a script element."""
    folder = tmp_path_factory.mktemp("recording")
    (folder / '<!--<script>"').symlink_to(subject)
    return record(folder / "r", "--", folder / '<!--<script>"')


def test_go_tool_pprof(recording, tmp_path):
    unspool("report", recording, "--format=pprof", "-o", tmp_path / "p")
    pprof = [tool("go"), "tool", "pprof", "-sample_index=samples", "-nodefraction=0"]
    top = run(*pprof, "-top", tmp_path / "p").stdout
    total = re.search(r"% +(\d+) +\S+% +seventy\n", top)[1]
    assert int(total) == count_with(folded(recording), "seventy")
    assert "workload.h:" in run(*pprof, "-top", "-lines", tmp_path / "p").stdout
    assert top.startswith("File: subject\n")
    raw, first = run(*pprof, "-raw", tmp_path / "p").stdout, samples(recording)[0]
    assert f"PeriodType: cpu nanoseconds\nPeriod: {first['weight']}\n" in raw
    assert f"pid:[{first['pid']}" in raw and f"tid:[{first['tid']}" in raw


def test_the_firefox_profiler(subject, tmp_path, monkeypatch):
    path = record(tmp_path / "r", "--", subject)
    unspool("report", path, "--format=firefox", "-o", tmp_path / "p.json")
    profiler = tool("profiler-cli")
    monkeypatch.setenv("PROFILER_CLI_SESSION_DIR", str(tmp_path))
    run(profiler, "load", tmp_path / "p.json")
    try:
        [thread] = json.loads(run(profiler, "thread", "list", "--json").stdout)["threads"]
        functions = json.loads(run(profiler, "thread", "functions", "--json").stdout)["functions"]
    finally:
        run(profiler, "stop")
    stacks = folded(path)
    assert (thread["name"], thread["processName"]) == ("subject", "subject")
    assert thread["cpuMs"] > 0
    totals = {function["name"]: function["totalSamples"] for function in functions}
    assert totals["seventy"] == count_with(stacks, "seventy") > 0


DRIVER = """<script>
const frames = () => [...document.querySelectorAll(".frame")];
const named = (name) => frames().find((frame) => frame.textContent === name);
const width = (name) => named(name) && named(name).offsetWidth / byId("graph").offsetWidth;
const seen = { names: frames().map((frame) => frame.textContent), before: width("thirty") };
named("thirty").click();
Object.assign(seen, { zoomed: width("thirty"), sibling: Boolean(named("seventy")) });
byId("reset").click();
seen.reset = width("thirty");
byId("search").value = "^sev.nty";
byId("search").dispatchEvent(new Event("input"));
seen.matches = [...document.querySelectorAll(".match")].map((frame) => frame.textContent);
seen.matched = byId("matched").textContent;
byId("invert").click();
seen.leaves = Object.fromEntries(frames().filter((frame) => frame.style.top === "18px")
  .map((frame) => [frame.textContent, parseFloat(frame.style.width) / 100]));
seen.summary = byId("total").textContent + " " + byId("health").textContent;
document.body.textContent = JSON.stringify(seen);
</script>"""


def drive(driver, tmp_path, *arguments):
    page = tmp_path / "flame.html"
    page.write_text(unspool("report", *arguments, "--format=flamegraph").stdout + driver)
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path}/profile"]
    dom = run(tool("chromium"), *flags, "--dump-dom", page.as_uri()).stdout
    return json.loads(html.unescape(re.search(r"<body>(\{.*\})", dom)[1]))


def test_the_flame_graph_in_chromium(recording, tmp_path):
    seen = drive(DRIVER, tmp_path, recording)
    stacks = folded(recording)
    assert '<!--<script>"' in seen["names"]
    assert seen["before"] == pytest.approx(count_with(stacks, "thirty") / stacks.total(), abs=0.01)
    assert (seen["zoomed"], seen["sibling"], seen["reset"]) == (1, False, seen["before"])
    assert seen["matches"] == ["seventy"]
    share = float(seen["matched"].split()[1].rstrip("%")) / 100
    assert share == pytest.approx(count_with(stacks, "seventy") / stacks.total(), abs=0.0001)
    leaves = Counter()
    for stack, count in stacks.items():
        leaves[stack[-1]] += count / stacks.total()
    for name, expected in leaves.most_common(1):
        assert seen["leaves"][name] == pytest.approx(expected, abs=0.0001)
    assert re.search(rf"s of CPU time in {stacks.total():,} samples Stacks: \d", seen["summary"])


COMPARING_DRIVER = """<script>
const frames = () => [...document.querySelectorAll(".frame")];
const named = (name) => frames().find((frame) => frame.textContent === name);
const [red, , blue] = getComputedStyle(named("regressed")).backgroundColor.match(/\\d+/g);
const seen = { title: named("regressed").title, redness: red - blue };
seen.now = named("regressed").offsetWidth;
byId("swap").click();
seen.before = named("regressed").offsetWidth;
document.body.textContent = JSON.stringify(seen);
</script>"""


def test_a_comparison_in_chromium(tmp_path):
    old, new = record_shapes(tmp_path / "old"), record_shapes(tmp_path / "new", "-DSLOWER")
    seen = drive(COMPARING_DRIVER, tmp_path, new, "--baseline", old)
    assert 10 < float(re.search(r"\+([\d.]+)%", seen["title"])[1]) < 30
    assert seen["redness"] > 20 and seen["now"] > seen["before"]
