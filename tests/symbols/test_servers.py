"""Symbol stores and debuginfod, on loopback."""

import http.server
import os
import resource
import shutil
import socket
import subprocess
import threading
import time
import urllib.request
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import UNSPOOL, run, tool, unspool, unspool_json
from naming import (
    PROGRAMS,
    addresses_of,
    build,
    build_id,
    build_pe,
    code_of,
    has_parser_chain,
    names,
    pe_ids,
    split_debug,
)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.server.headers = self.headers
        answer = self.server.answers.get(self.path, self.server.otherwise)
        if callable(answer):
            answer(self)
        elif answer is None:
            self.send_error(404)
        else:
            self.begin(200, len(answer))
            self.wfile.write(answer)

    def begin(self, code, length, **headers):
        self.send_response(code)
        for name, value in {"Content-Length": length, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def store(tmp_path, monkeypatch):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.asked, server.answers, server.otherwise = [], {}, None
    server.url = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("_NT_SYMBOL_PATH", f"srv*{tmp_path}/cache*{server.url}")
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


class Release:
    """A program whose PDB is not on this machine."""

    def __init__(self, folder):
        self.program = build_pe(folder / "parser.exe")
        self.code = code_of(self.program)
        self.pdb = (folder / "parser.pdb").read_bytes()
        (folder / "parser.pdb").unlink()
        self.key = f"/parser.pdb/{pe_ids(self.program)[1]}/parser.pdb"

    def is_named(self, *options):
        return has_parser_chain(names(self.program, self.code, *options))

    def problem(self):
        return unspool("symbolize", self.program, "0").stderr

    def explain(self, *options):
        return unspool("symbolize", "--explain", *options, self.program, "0").stderr


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return Release(tmp_path_factory.mktemp("release"))


def cached(tmp_path):
    files = [
        path
        for path in (tmp_path / "cache").rglob("*")
        if path.is_file() and path.parent.name != ".files"
    ]
    return ["/" + str(path.relative_to(tmp_path / "cache")) for path in files]


def test_a_file_is_downloaded_once(tmp_path, store, release):
    store.answers[release.key] = release.pdb
    assert release.is_named() and release.is_named()
    assert store.asked == [release.key] == cached(tmp_path)


def test_no_server_is_asked_unless_named(store, release, monkeypatch):
    store.answers[release.key] = release.pdb
    assert not release.is_named("--offline")
    monkeypatch.delenv("_NT_SYMBOL_PATH")
    assert not release.is_named()
    assert store.asked == []
    assert release.is_named("--symbol-path", store.url)


def test_a_terminal_shows_progress(store, release):
    store.answers[release.key] = release.pdb
    screen, terminal = os.openpty()
    command = [UNSPOOL, "symbolize", release.program, "0"]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, check=True, timeout=60)
    os.close(terminal)
    assert b"Downloading parser.pdb: " in os.read(screen, 4096)
    os.close(screen)


def test_redirects(store, release):
    store.answers[release.key] = lambda reply: reply.begin(302, 0, Location="/blob")
    store.answers["/blob"] = release.pdb
    assert release.is_named()


def test_compressed_files(tmp_path, store, release, monkeypatch):
    (tmp_path / "parser.pdb").write_bytes(release.pdb)
    cabinet = tmp_path / f"local{release.key[:-1]}_"
    cabinet.parent.mkdir(parents=True)
    run(tool("gcab"), "-cz", cabinet, "parser.pdb", cwd=tmp_path)
    store.answers[release.key[:-1] + "_"] = cabinet.read_bytes()
    assert release.is_named()
    assert (tmp_path / f"cache{release.key}").read_bytes() == release.pdb
    monkeypatch.delenv("_NT_SYMBOL_PATH")
    assert release.is_named("--search", tmp_path / "local")


def zipped(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("../../inside", content)
    return path.read_bytes()


def test_zip_archives(tmp_path, store, release, monkeypatch):
    key = release.key[:-1] + "_"
    whole = zipped(tmp_path / f"local{key}", release.pdb)
    for damaged in whole[:-300], whole[:200] + bytes(8) + whole[208:]:
        store.answers[key] = damaged
        assert "the ZIP archive cannot be expanded" in release.explain()
    store.answers[key] = whole
    assert release.is_named()
    assert (tmp_path / f"cache{release.key}").read_bytes() == release.pdb
    monkeypatch.delenv("_NT_SYMBOL_PATH")
    assert release.is_named("--search", tmp_path / "local")


@pytest.mark.parametrize("prefix", ["", "PATH:"])
def test_pointers(tmp_path, store, release, monkeypatch, prefix):
    (tmp_path / "drop.pdb").write_bytes(release.pdb)
    key = release.key.replace("1/parser.pdb", "1/file.ptr")
    store.answers[key] = b"MSG: ask the build team"
    assert "ask the build team" in release.problem()
    store.answers[key] = f"{prefix}{tmp_path}/drop.pdb\r\n".encode()
    assert release.is_named()
    monkeypatch.delenv("_NT_SYMBOL_PATH")
    (tmp_path / f"local{key}").parent.mkdir(parents=True)
    (tmp_path / f"local{key}").write_bytes(store.answers[key].strip())
    assert release.is_named("--search", tmp_path / "local")


def test_a_store_with_two_tiers(store, release):
    store.answers = {"/index2.txt": b"", f"/pa{release.key}": release.pdb}
    assert release.is_named()


GUID = "0123456789ABCDEF0123456789ABCDEF"
BREAKPAD = (
    f"MODULE windows x86_64 {GUID}1a app.pdb\nFUNC 10 8 0 first\nFUNC 20 8 0 second\n".encode()
)
BREAKPAD_KEY = f"/app.pdb/{GUID}1a/app.sym"


def name_second():
    result = unspool("symbolize", f"app.pdb/{GUID}1A+20")
    return result.stdout + result.stderr


@pytest.mark.parametrize("age", ["1a", "1A"])
def test_a_breakpad_age_in_either_case(store, age):
    store.answers[f"/app.pdb/{GUID}{age}/app.sym"] = BREAKPAD
    assert "second" in name_second()


def test_ssqp_keys(tmp_path, store, release):
    program = build(tmp_path / "Parser", "-Wl,--build-id=0x0123456789abcdef")
    code, debug = code_of(program), split_debug(program, tmp_path / "away/debug")
    padded = "0123456789abcdef".ljust(40, "0")
    store.answers[f"/_.debug/elf-buildid-sym-{padded}/_.debug"] = debug.read_bytes()
    store.answers[release.key.lower()] = release.pdb
    assert has_parser_chain(names(program, code)) and release.is_named()


def test_an_unknown_element_costs_no_other(store, release, monkeypatch):
    store.answers[release.key] = release.pdb
    monkeypatch.setenv("_NT_SYMBOL_PATH", f"odd*thing;/absent;srv*{store.url}")
    monkeypatch.setenv("DEBUGINFOD_TIMEOUT", "soon")
    assert release.is_named()
    assert 'DEBUGINFOD_TIMEOUT: "soon"' in release.explain()


def until_closed(body):
    def answer(reply):
        reply.send_response(200)
        reply.end_headers()
        reply.wfile.write(body)

    return answer


def kept(tmp_path):
    return [path for path in cached(tmp_path) if ".misses" not in path]


def test_a_breakpad_file_is_kept_only_if_its_transfer_shows_it_whole(tmp_path, store):
    def in_chunks(reply):
        head = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
        reply.wfile.write(b"%s%x\r\n%s\r\n0\r\n\r\n" % (head, len(BREAKPAD), BREAKPAD))

    store.answers[BREAKPAD_KEY] = until_closed(BREAKPAD[:-3])
    assert "the download was cut" in name_second()
    store.answers[BREAKPAD_KEY] = until_closed(BREAKPAD[: BREAKPAD.index(b"FUNC 20")])
    assert "second" not in name_second()
    store.answers[BREAKPAD_KEY] = until_closed(BREAKPAD)
    assert "second" in name_second() and kept(tmp_path) == []
    store.answers[BREAKPAD_KEY] = in_chunks
    assert "second" in name_second() and len(kept(tmp_path)) == 1


def served_files(folder, release):
    """For each format: how to ask for a file, its key and its content."""
    elf = build(folder / "elf")
    code = build(folder / "macho.o", "-c", "--target=arm64-apple-macos11", compiler="clang")
    version = "-platform_version", "macos", "11", "11"
    run(tool("ld64.lld"), "-arch", "arm64", *version, "-e", "_main", code, "-o", folder / "macho")
    uuid = run(tool("llvm-dwarfdump"), "--uuid", folder / "macho").stdout.split()[1]
    code_id, debug_id = pe_ids(release.program)
    return [
        (build_id(elf), f"/_.debug/elf-buildid-sym-{build_id(elf)}/_.debug", elf.read_bytes()),
        (
            f"m/{uuid}",
            f"/m/mach-uuid-{uuid.replace('-', '').lower()}/m",
            (folder / "macho").read_bytes(),
        ),
        (f"parser.pdb/{debug_id}", release.key, release.pdb),
        (
            f"a.exe/{code_id}",
            f"/a.exe/{code_id}/a.exe",
            release.program.read_bytes().rstrip(b"\0\xcc"),
        ),
    ]


def test_no_format_is_kept_when_cut(tmp_path, store, release):
    for module, key, content in served_files(tmp_path, release):
        for answer in until_closed, bytes:
            store.answers = {key: answer(content[:-2])}
            assert " cut" in unspool("symbolize", f"{module}+0").stderr, key
            assert key not in kept(tmp_path)
        store.answers = {key: until_closed(content + bytes(512))}
        unspool("symbolize", f"{module}+0")
        assert key in kept(tmp_path)


class Stripped:
    """A program whose debug file is on a debuginfod server."""

    def __init__(self, folder, store):
        self.program = build(folder / "stripped")
        self.debug = split_debug(self.program, folder / "away/debug").read_bytes()
        self.key = f"/buildid/{build_id(self.program)}/debuginfo"
        store.answers[self.key] = self.debug

    def is_named(self):
        return has_parser_chain(names(self.program, code_of(self.program)))

    def problem(self):
        return unspool("symbolize", self.program, "0").stderr


@pytest.fixture
def stripped(tmp_path, store, monkeypatch):
    monkeypatch.delenv("_NT_SYMBOL_PATH")
    monkeypatch.setenv("DEBUGINFOD_URLS", store.url)
    return Stripped(tmp_path, store)


def test_a_failure_is_tried_again(store, stripped, monkeypatch):
    def busy_twice(reply):
        if len(store.asked) % 3:
            return reply.send_error(503)
        until_closed(stripped.debug)(reply)

    store.answers[stripped.key] = busy_twice
    with monkeypatch.context() as patch:
        patch.setenv("DEBUGINFOD_RETRY_LIMIT", "1")
        assert "HTTP 503" in stripped.problem() and len(store.asked) == 2
    store.asked.clear()
    assert stripped.is_named() and len(store.asked) == 3


def test_one_failing_file_does_not_silence_a_server(store, stripped):
    store.otherwise = lambda reply: reply.send_error(500)
    start = addresses_of("parse", stripped.program.parent / "away/debug").start
    result = unspool("symbolize", f"{'ab' * 20}+0", f"{build_id(stripped.program)}+{start:x}")
    assert "parse" in result.stdout
    assert "HTTP 500" in result.stderr and "not found" not in result.stderr


def test_headers_go_to_debuginfod_alone(tmp_path, store, stripped, release, monkeypatch):
    (tmp_path / "headers").write_text("Authorization: Bearer x\n \nX-Last: 1")
    monkeypatch.setenv("DEBUGINFOD_HEADERS_FILE", str(tmp_path / "headers"))
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(tmp_path / "chosen"))
    assert stripped.is_named() and (tmp_path / f"chosen{stripped.key}").exists()
    assert (store.headers["Authorization"], store.headers["X-Last"]) == ("Bearer x", "1")
    store.answers[release.key] = release.pdb
    assert release.is_named("--symbol-path", store.url) and "Authorization" not in store.headers


@pytest.mark.parametrize(
    "name, value, answer, reason",
    [
        ("MAXSIZE", "1000", None, "larger than the limit of 1000 bytes"),
        ("MAXTIME", "1", lambda reply: stall(reply), "takes longer"),
        ("TIMEOUT", "1", lambda reply: reply.rfile.read(), "too slow"),
    ],
)
def test_debuginfod_limits(tmp_path, store, stripped, monkeypatch, name, value, answer, reason):
    monkeypatch.setenv(f"DEBUGINFOD_{name}", value)
    store.answers[stripped.key] = answer or stripped.debug
    assert reason in stripped.problem() and kept(tmp_path) == []


def test_no_unsigned_file_is_used_where_signatures_are_enforced(store, stripped, monkeypatch):
    urls = f"ima:enforcing {store.url}/signed ima:ignore {store.url}"
    monkeypatch.setenv("DEBUGINFOD_URLS", urls)
    assert stripped.is_named()
    for policy in "ima:enforcing", "ima:misspelt":
        monkeypatch.setenv("DEBUGINFOD_URLS", f"{policy} {store.url}")
        assert not stripped.is_named() and "has no signature" in stripped.problem()


@pytest.mark.parametrize(
    "algorithm, form", [("rsa:2048", "PEM"), ("ec -pkeyopt ec_paramgen_curve:prime256v1", "DER")]
)
def test_ima_signatures(tmp_path, store, stripped, monkeypatch, algorithm, form):
    def signature_by(name):
        key, debug = tmp_path / f"{name}.key", tmp_path / "away/debug"
        (tmp_path / name).mkdir()
        made = "-keyout", key, "-outform", form, "-out", tmp_path / name / "certificate"
        run(
            tool("openssl"),
            "req",
            "-x509",
            "-nodes",
            "-subj",
            "/CN=a",
            "-newkey",
            *algorithm.split(),
            *made,
        )
        run(tool("evmctl"), "ima_sign", "-n", "--sigfile", "-a", "sha256", "--key", key, debug)
        return debug.with_suffix(".sig").read_bytes().hex()

    def serve(content, signature):
        def answer(reply):
            reply.begin(200, len(content), **{"X-DEBUGINFOD-IMASIGNATURE": signature})
            reply.wfile.write(content)

        store.answers[stripped.key] = answer

    trusted, foreign = signature_by("trusted"), signature_by("foreign")
    monkeypatch.setenv("DEBUGINFOD_URLS", f"ima:enforcing {store.url}")
    monkeypatch.setenv("DEBUGINFOD_IMA_CERT_PATH", f"{tmp_path}/absent::{tmp_path}/trusted:")
    for content, signature, reason in [
        (stripped.debug, foreign, "no certificate"),
        (stripped.debug + b"x", trusted, "no certificate"),
        (stripped.debug, trusted[:-8], "no certificate"),
        (stripped.debug, "0302ff" + trusted[6:], "unknown kind"),
        (stripped.debug, "03", "damaged"),
    ]:
        serve(content, signature)
        assert reason in stripped.problem() and kept(tmp_path) == []
    serve(stripped.debug, trusted)
    assert stripped.is_named() and kept(tmp_path) == [f"/unspool/symbols/signed{stripped.key}"]


def test_misses_are_remembered_for_a_while(tmp_path, store, release):
    assert "HTTP 404" in release.explain()
    asked = list(store.asked)
    store.answers[release.key] = release.pdb
    assert "not asked" in release.explain() and store.asked == asked
    for marker in (tmp_path / "cache/.misses").iterdir():
        os.utime(marker, (time.time() - 3600,) * 2)
    assert release.is_named()


def cut_short(reply):
    reply.begin(200, 1 << 20)
    reply.wfile.write(b"Microsoft C/C++ MSF 7.00")


def stall(reply):
    cut_short(reply)
    reply.rfile.read()


@pytest.mark.parametrize(
    "answer, reason",
    [
        (b"<html>Please sign in</html>", "web page"),
        (b"", "empty"),
        (lambda reply: reply.send_error(503), "HTTP 503"),
        (cut_short, "remaining"),
        (stall, "too slow"),
    ],
)
def test_a_bad_answer_leaves_nothing(tmp_path, store, release, answer, reason):
    store.otherwise = answer
    assert reason in release.explain("--download-timeout", "1")
    assert cached(tmp_path) == []


def test_a_file_of_another_build_leaves_nothing(tmp_path, store, release):
    build_pe(tmp_path / "other.exe", "x86_64", "-DOTHER")
    store.otherwise = (tmp_path / "other.pdb").read_bytes()
    assert not release.is_named()
    assert store.asked and cached(tmp_path) == []


def test_a_server_that_is_down_is_tried_once(tmp_path, release):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://user:secret@127.0.0.1:{reserved.getsockname()[1]}"
        report = release.explain("--symbol-path", url)
    assert "failed a moment ago" in report and "secret" not in report
    assert cached(tmp_path) == []


def test_processes_share_the_cache(tmp_path, store, release):
    def trickle(reply):
        reply.begin(200, len(release.pdb))
        for at in range(0, len(release.pdb), 8192):
            reply.wfile.write(release.pdb[at : at + 8192])
            time.sleep(0.01)

    store.answers[release.key] = trickle
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(lambda _: release.is_named(), range(6)))
    assert cached(tmp_path) == [release.key]


def test_a_full_disk_leaves_nothing(tmp_path, store, release):
    store.answers[release.key] = release.pdb
    small = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))}
    [frame] = unspool_json("symbolize", release.program, hex(release.code[0]), **small)
    assert "file" not in frame and all(".misses" in path for path in cached(tmp_path))
    assert (
        "File too large" in unspool("symbolize", "--explain", release.program, "0", **small).stderr
    )
    assert release.is_named()


@pytest.mark.parametrize("room", [5000, -100])
def test_a_cabinet_that_does_not_fit_leaves_nothing(tmp_path, release, room):
    stored = tmp_path / f"local{release.key[:-1]}_"
    stored.parent.mkdir(parents=True)
    (tmp_path / "parser.pdb").write_bytes(release.pdb + bytes(1000))
    run(tool("gcab"), "-cz", stored, "parser.pdb", cwd=tmp_path)
    limit = (room % (len(release.pdb) + 1000),) * 2
    small = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)}
    words = "symbolize", "--explain", "--search", tmp_path / "local", release.program, "0"
    assert "cannot be expanded" in unspool(*words, **small).stderr and cached(tmp_path) == []


def test_the_cache_drops_its_own_files_that_were_used_longest_ago(tmp_path, store, release):
    code_id, cache = pe_ids(release.program)[0], tmp_path / "cache"
    padded = release.program.read_bytes().ljust(400 << 10, b"\0")
    store.answers = {f"/{name}.exe/{code_id}/{name}.exe": padded for name in "abc"}
    cache.mkdir()
    for name in "foreign", ".partial-of-a-killed-process":
        (cache / name).write_bytes(bytes(2 << 20))

    def use(name, limit=1):
        for path in cache.rglob("*"):
            os.utime(path, (path.stat().st_mtime - 2 * 86400,) * 2)
        unspool("symbolize", f"--cache-limit={limit}", f"{name}/{code_id}+0x1000")
        return sorted(path.split("/")[-1] for path in cached(tmp_path) if ".misses" not in path)

    assert use("a.exe") == ["a.exe", "foreign"]
    assert use("b.exe") == use("a.exe") == ["a.exe", "b.exe", "foreign"]
    assert use("c.exe") == ["a.exe", "c.exe", "foreign"]
    assert not list((cache / "b.exe").iterdir())
    assert use("b.exe", limit=0) == ["b.exe", "foreign"]


def test_the_cache_is_listed_only_when_it_is_full_or_its_total_is_old(tmp_path, store, release):
    code_id, notes = pe_ids(release.program)[0], tmp_path / "cache/.files"
    padded = release.program.read_bytes().ljust(300 << 10, b"\0")

    def is_listed_for(name):
        orphan = notes / "0123456789abcdef"  # A listing removes the note of a file that is gone.
        notes.mkdir(parents=True, exist_ok=True)
        orphan.write_text("gone\n")
        store.answers[f"/{name}.exe/{code_id}/{name}.exe"] = padded
        unspool("symbolize", "--cache-limit=1", f"{name}.exe/{code_id}+0x1000")
        return not orphan.exists()

    assert [is_listed_for(name) for name in "abcd"] == [True, False, False, True]
    assert sum(path.endswith(".exe") for path in cached(tmp_path)) == 3
    for index, damaged in enumerate(["0 1\n", "0 99999999999\n", f"-1 {int(time.time())}\n", ""]):
        (notes / "tally").write_text(damaged)
        assert is_listed_for(f"after{index}")


def test_libcurl_is_loaded_only_to_ask_a_server(tmp_path, store, release, monkeypatch):
    store.answers[release.key] = release.pdb
    (tmp_path / "broken").mkdir()
    for name in "libcurl.so.4", "libcurl-gnutls.so.4", "libcurl-nss.so.4":
        (tmp_path / "broken" / name).touch()
    with monkeypatch.context() as patch:
        patch.setenv("LD_LIBRARY_PATH", str(tmp_path / "broken"))
        assert "downloads need libcurl, which could not be loaded" in release.explain()
        warned = unspool("symbolize", release.program, "0").stderr
        assert warned.count("downloads need libcurl") == 1
        assert not store.asked
    assert release.is_named()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "broken"))
    assert release.is_named()


def test_binaries_are_fetched_and_names_escaped(tmp_path, store, release):
    code_id = pe_ids(release.program)[0]
    store.answers[f"/my%20app%23.exe/{code_id}/my%20app%23.exe"] = release.program.read_bytes()
    store.answers[release.key] = release.pdb
    frames = unspool_json("symbolize", f"../my app#.exe/{code_id}+0x1000")
    assert frames[0]["function"] == "parse"
    assert sorted(cached(tmp_path)) == [f"/my app#.exe/{code_id}/my app#.exe", release.key]


def test_debuginfod(tmp_path, monkeypatch):
    program = build(tmp_path / "served/parser")
    identity, start = build_id(program), addresses_of("parse", program).start
    split_debug(program, tmp_path / "served/symbols.debug")
    (tmp_path / "here").mkdir()
    copy = shutil.copy(program, tmp_path / "here")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    shim = build(tmp_path / "loopback.so", "-shared", "-fPIC", source=PROGRAMS / "loopback.c")
    command = [
        "env",
        f"LD_PRELOAD={shim}",
        tool("debuginfod"),
        "-d",
        ":memory:",
        "-p",
        str(port),
        "-F",
        program.parent,
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(f"{url}/buildid/{identity}/debuginfo")
            wait_for(f"{url}/buildid/{identity}/executable")
            assert {address[-8:] for address in listeners_on(port)} == {"0100007F"}
            monkeypatch.setenv("DEBUGINFOD_URLS", url)
            assert has_parser_chain(names(copy, code_of(copy)))
            assert unspool_json("symbolize", f"{identity}+{start:x}")[0]["function"] == "parse"
        finally:
            server.kill()
    assert sorted(path.split("/")[-1] for path in cached(tmp_path)) == ["debuginfo", "executable"]


def listeners_on(port):
    tables = Path("/proc/net").glob("tcp*")
    rows = [line.split() for table in tables for line in table.read_text().splitlines()]
    return [row[1][:-5] for row in rows if row[1].endswith(f":{port:04X}") and row[3] == "0A"]


def wait_for(url):
    deadline = time.monotonic() + 30
    while True:
        try:
            return urllib.request.urlopen(url, timeout=5).close()
        except OSError:
            assert time.monotonic() < deadline, f"{url} never appeared"
            time.sleep(0.05)
