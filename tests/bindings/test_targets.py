"""Dumps, processes, modules and symbols from Python."""

import _ctypes
import ctypes
import http.server
import io
import json
import pickle
import shutil
import threading
from pathlib import Path
from struct import pack

import pytest
import unspool
from harness import SHARED, needs_shared, run
from minidumps import APP, LINUX, STACK, Dump, x64
from unspool import enums
from unspool._engine import ffi, lib

pytestmark = pytest.mark.usefixtures("in_inbox")
CALLS = ["store", "parse", "dispatch", "descend", "serve", "run", "main"]


def functions(frames):
    return [symbol.function for frame in frames for symbol in frame.symbols]


def assert_as_the_command(prefix, paths, search):
    command = prefix / "bin/unspool", "dump", "--format=json", "--search", search
    lines = run(*command, *paths).stdout.splitlines()
    for path, theirs in zip(paths, map(json.loads, lines), strict=True):
        with unspool.open(path, search) as dump:
            assert (dump.os, dump.cpu) == (theirs["os"], theirs["cpu"])
            assert [m.base for m in dump.modules] == [int(m["base"], 16) for m in theirs["modules"]]
            for thread, expected in zip(dump, theirs["threads"], strict=True):
                assert (thread.id, thread.stop.reason) == (expected["id"], expected["stop"])
                for frame, fields in zip(thread, expected["frames"], strict=True):
                    assert (hex(frame.pc), hex(frame.sp)) == (fields["pc"], fields["sp"])
                    for key in "trust", "module", "function", "file", "line":
                        assert getattr(frame, key) == fields.get(key)
                    for key in "inlined", "tail_calls":
                        ours = [symbol.function for symbol in getattr(frame, key)]
                        assert ours == [symbol.get("function") for symbol in fields.get(key, [])]


def test_frames_are_the_commands(prefix):
    assert_as_the_command(prefix, sorted(Path("dumps").iterdir())[::7], "symbols")


@needs_shared
def test_frames_of_real_dumps_are_the_commands(prefix):
    assert_as_the_command(prefix, sorted(SHARED.glob("corpus/*.dmp")), SHARED / "corpus/symbols")


@pytest.mark.parametrize("form", [bytes, bytearray, memoryview, io.BytesIO])
def test_content_as_input(form):
    with unspool.open(form(Path("crash.dmp").read_bytes()), [Path("symbols")]) as dump:
        stack = dump.crashed_thread.stack
        assert str(dump.crash) == "SIGSEGV / SEGV_MAPERR at 0x0"
    assert functions(stack)[:7] == CALLS and stack.complete
    assert pickle.loads(pickle.dumps(stack)) == stack


def test_live_process(waiting):
    with unspool.attach(waiting) as process:
        assert process.pid == waiting and process.crashed_thread is None
        assert "wait_for_input" in functions(process.threads[0])
        assert process.space.read(process.modules[0].base, 4) == b"\x7fELF"


def test_errors_are_pythons_and_have_the_engines_message():
    with pytest.raises(FileNotFoundError, match="absent.dmp") as caught:
        unspool.open("absent.dmp")
    assert "absent.dmp" in str(pickle.loads(pickle.dumps(caught.value)))
    for content in b"", b"MDMP" * 9:
        with pytest.raises(unspool.FormatError):
            unspool.open(content)
    with pytest.raises(ValueError, match="null"):
        unspool.open("crash.dmp\0")
    with pytest.raises(TypeError):
        unspool.open(3)


def test_limits_and_cursors():
    thread = unspool.open("crash.dmp", "symbols").crashed_thread
    count, cursor = len(thread.frames), thread.cursor()
    assert thread.walk(max_frames=count) == thread.stack
    assert thread.walk(max_frames=count - 1).stop.reason == "frame-limit"
    assert thread.walk(without=unspool.Strategy.TABLES)[1].trust == "analysis"
    assert [(f, cursor.registers["sp"]) for f in cursor] == [(f, f.sp) for f in thread]
    assert cursor.stop == thread.stop and cursor.frame == thread.frames[-1]
    assert "rax" in thread.registers and "rax" not in cursor.registers


def test_explanation():
    with unspool.open("crash.dmp", unspool.Finder("symbols", explain=True)) as dump:
        found = dump.explain("crasher")
        assert found.source == "dwarf" and found.path in [a.place for a in found.tried]
    with unspool.open("crash.dmp", unspool.Finder(explain=True)) as dump:
        found = dump.explain("crasher")
        assert found.source == "none" and {a.status for a in found.tried} == {"not-found"}


def test_provider_is_held_to_the_id():
    def provide(module, kind):
        if module.name == "crasher" and kind == "image":
            yield "builds/1/crasher"
            yield Path("builds/0/crasher").read_bytes()

    with unspool.open("crash.dmp", unspool.Finder(provider=provide, explain=True)) as dump:
        assert functions(dump.crashed_thread)[:7] == CALLS
        assert [a.status for a in dump.explain("crasher").tried][:2] == ["mismatch", "ok"]


def test_downloads(tmp_path):
    def fetch(url):
        wanted = url.endswith("01" * 20 + "/executable")
        return Path("builds/0/crasher").read_bytes() if wanted else None

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = fetch(self.path)
            self.send_response(200 if body else 404)
            self.end_headers()
            self.wfile.write(body or b"")

    seen = []
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        # The server answers from this interpreter, so the download also shows the GIL is free.
        for way, callback in ("fetch", fetch), ("on_download", lambda *now: seen.append(now)):
            finder = unspool.Finder(debuginfod=url, cache=tmp_path / way, **{way: callback})
            assert functions(unspool.open("crash.dmp", finder).crashed_thread)[:7] == CALLS
        server.shutdown()
    assert seen[-1][1] == Path("builds/0/crasher").stat().st_size


def test_module_on_its_own():
    module = unspool.Module.open("builds/0/crasher")
    main = next(s for s in run("nm", "builds/0/crasher").stdout.splitlines() if s.endswith(" main"))
    address, symbolizer = int(main.split()[0], 16), unspool.Symbolizer("symbols")
    assert module.info.code_id == "01" * 20
    assert module.rules(address, address + 1)[0].rule.startswith("cfa=rsp+8")
    assert module.check().agreeing > 100
    for known in module, unspool.Module.declare(module.info):
        assert symbolizer.symbolize(known, address)[-1].function == "main"
    assert [s.function for s in symbolizer.aliases(module, address)] == ["main"]
    assert unspool.demangle("_ZN1a1bEi") == "a::b(int)"


def test_own_stack():
    frames = unspool.locate(unspool.own_space(), unspool.backtrace())
    assert frames[0].module.name == "_engine.abi3.so"
    assert "libc.so.6" in [frame.module.name for frame in frames[-3:]]


def test_enums_match_the_headers():
    others = {"USP_PROFILE_LINES", "USP_PROFILE_NO_INLINE", "USP_PROFILE_NO_THREADS"}
    others |= {"USP_PROFILE_SHORT_NAMES", "USP_PROFILE_TIMELINE", "USP_SAMPLER_CHILDREN"}
    others |= {"USP_RUNTIME_CALLBACK", "USP_RUNTIME_EH_FRAME", "USP_RUNTIME_FRAME_POINTER"}
    others |= {"USP_RUNTIME_FUNCTION_TABLE", "USP_SAMPLER_WALL", "USP_PROFILE_INTERPRETER"}
    for kind, prefix in enums._PREFIXES.items():
        constants = {name for name in dir(lib) if name.startswith(prefix)}
        assert constants - others == {prefix + m.name for m in kind}
    for kind, name in (unspool.Trust, lib.usp_trust_name), (unspool.Os, lib.usp_os_name):
        assert [ffi.string(name(member.number)).decode() for member in kind] == list(kind)


def test_threads_that_share_a_stack_share_a_limit():
    depth, dump = 50_000, Dump()
    stack = b"".join(pack("<QQ", STACK + 16 * (i + 1), APP + 0x804) for i in range(depth))
    dump.list(3, *[dump.thread(1, x64(APP + 0x800, STACK, STACK), stack)] * 30)
    dump.list(4, dump.module())
    with unspool.open(dump.content(), symbols=False) as target:
        depths = [len(thread.frames) for thread in target]
        last = target.threads[-1]
        assert depths[:10] == [depths[0]] * 10 and depths[0] >= depth and depths[-1] == 1
        assert last.stop.reason == unspool.StopReason.FRAME_LIMIT
        assert len(last.walk().frames) == 1, "the limit is the library's, so no walk passes it"
        assert len(target.threads[0].walk().frames) == depths[0], "walking again costs nothing"


def test_trust_is_ordered_from_the_surest():
    assert sorted(reversed(unspool.Trust)) == list(unspool.Trust)
    assert unspool.Trust.CFI < unspool.Trust.ANALYSIS <= "scan"


def test_a_misspelt_folder_is_an_error(tmp_path):
    with pytest.raises(FileNotFoundError, match="typo: no such folder"):
        unspool.open("crash.dmp", tmp_path / "typo")


def test_a_name_that_is_only_the_nearest_is_marked(tmp_path):
    (tmp_path / "app.sym").write_text(
        f"MODULE windows x86_64 {'1' * 33} app.pdb\nPUBLIC 10 0 last\n"
    )
    dump = Dump()
    dump.list(3, dump.thread(1, x64(APP + 0x800, STACK)))
    dump.list(4, dump.module(codeview=b"RSDS" + bytes([0x11] * 16) + b"\1\0\0\0app.pdb\0"))
    with unspool.open(dump.content(), tmp_path) as target:
        frames = target.threads[0].frames
    assert frames[0].function == "last" and frames[0].nearest and "(nearest)" in str(frames[0])
    assert unspool.signature(frames) == "last (nearest)"


def test_a_cut_dump_warns(tmp_path):
    dump = Dump()
    dump.list(3, dump.thread(1, x64(APP, STACK)))
    dump.list(4, dump.module(), dump.module())
    (tmp_path / "cut.dmp").write_bytes(dump.content()[:-100])
    with pytest.warns(unspool.DamageWarning, match="cut.dmp") as caught:
        told = unspool.open(tmp_path / "cut.dmp").warnings
    assert len(caught) == len(told) and caught[0].filename == __file__
    assert [record["warnings"] for record in unspool.batch.walk(tmp_path)] == [told]


def test_a_dump_that_is_cut_while_it_is_open_raises(tmp_path):
    dump = Dump()
    dump.list(3, *(dump.thread(id, x64(APP, STACK), bytes(1 << 20)) for id in (1, 2)))
    (tmp_path / "large.dmp").write_bytes(dump.content())
    with unspool.open(tmp_path / "large.dmp") as target:
        (tmp_path / "large.dmp").write_bytes(b"")
        with pytest.raises(unspool.ChangedError, match="large.dmp"):
            target.threads[1].walk()


def test_a_provider_cannot_lend_a_dump_the_local_file_that_it_names(tmp_path):
    local = build_library(tmp_path / "local.so", "secret")
    offset = int(run("nm", local).stdout.split(" T secret")[0].split()[-1], 16)
    dump = Dump(system=LINUX)
    dump.list(3, dump.thread(1, x64(APP + offset, STACK)))
    dump.list(4, dump.module(str(local)))
    chosen = shutil.copy(local, tmp_path / "chosen.so")
    for provider, name in (lambda m, _: [m.path], None), (lambda *_: [chosen], "secret"):
        with unspool.open(dump.content(), unspool.Finder(provider=provider)) as target:
            assert target.modules[0].info.untrusted_path
            assert target.threads[0].frames[0].function == name


def build_library(path, function):
    source = f"void {function}(void (*then)(void)) {{ then(); }}"
    run("gcc", "-shared", "-fPIC", "-Wl,--build-id=none", "-xc", "-", "-o", path, input=source)
    return path


def test_a_fingerprint_goes_with_a_module_to_another_space(tmp_path):
    info = unspool.Module.open(build_library(tmp_path / "a.so", "first")).info
    assert info.fingerprint and not info.code_id
    (tmp_path / "a.so").unlink()
    build_library(tmp_path / "a.so", "other")
    with unspool.Space(info.cpu) as space:
        space.add_module(info)
        assert space.modules[0].info.fingerprint == info.fingerprint
        pytest.raises(unspool.MismatchError, space.modules[0].load)


def test_a_stack_table_remembers_unloaded_libraries(tmp_path):
    ids = []
    with unspool.StackTable() as table:
        take = ctypes.CFUNCTYPE(None)(lambda: ids.append(table.intern(unspool.backtrace())))
        for name in "first", "other":
            library = ctypes.CDLL(build_library(tmp_path / f"{name}.so", name))
            library[name](take)
            _ctypes.dlclose(library._handle)
        names = [{frame.module.name for frame in table.frames(id) if frame.module} for id in ids]
    assert (names[0] - names[1], names[1] - names[0]) == ({"first.so"}, {"other.so"})


def test_a_walk_that_cannot_start_names_the_mistake():
    with unspool.Space("x86_64") as space:
        registers = unspool.Registers("arm64", pc=1, sp=2)
        _, stop = space.addresses(registers)
        assert stop.reason == "bad-argument"
        with pytest.raises(unspool.ArgumentError) as caught:
            space.walk(registers)
        assert str(caught.value) == stop.detail
