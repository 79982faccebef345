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
