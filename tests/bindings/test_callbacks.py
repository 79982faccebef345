"""Captured stacks, callbacks in Python, and objects that are closed at bad moments."""

import gc
import itertools
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import unspool
from harness import run
from unspool import RuntimeResult

pytestmark = pytest.mark.usefixtures("in_inbox")


@pytest.fixture
def dump(in_inbox):
    with unspool.open("crash.dmp", "symbols") as opened:
        yield opened


def rebuilt(dump, **options):
    space = unspool.Space(dump.cpu, search="symbols", **options)
    for module in dump.modules:
        space.add_module(module.info)
    return space


def test_reader_and_stack_copy(dump):
    thread, names = dump.crashed_thread, unspool.Symbolizer("symbols")
    registers = pickle.loads(pickle.dumps(thread.registers))
    assert rebuilt(dump, read=dump.space.read).walk(registers, symbolizer=names) == thread.stack
    content = dump.space.read(registers["sp"], 1 << 16)
    pcs, stop = rebuilt(dump).addresses(registers, unspool.StackCopy(registers["sp"], content))
    assert (pcs, stop.reason) == ([frame.pc for frame in thread], "complete")
    cut = rebuilt(dump).walk(registers, unspool.StackCopy(registers["sp"], content[:16]))
    assert cut.stop.reason == "stack-copy-ended" and len(cut) > 1


def test_stack_deeper_than_a_run():
    def step(registers):
        registers["sp"] += 16
        return RuntimeResult.STEPPED if registers["sp"] < 16 * 201 else RuntimeResult.OUTERMOST

    space = unspool.Space("arm64")
    space.add_runtime_code(0x4000, 0x100, "jit\x1b", step=step)
    stack = space.walk(unspool.Registers("arm64", pc=0x4020, sp=16))
    assert [frame.sp for frame in stack] == list(range(16, 16 * 201, 16)) and stack.complete
    assert stack[1].trust == "runtime" and "\x1b" not in str(stack)
    space.remove(0x4000)
    assert not space.modules and not space._steps


@pytest.mark.parametrize("kind", [KeyError, KeyboardInterrupt])
def test_exception_reaches_the_caller(dump, kind, capfd):
    def fail(*_):
        raise kind("mine")

    registers, space = dump.crashed_thread.registers, unspool.Space("x86_64")
    space.add_runtime_code(registers["pc"], 1, step=fail)
    for attempt in (
        lambda: rebuilt(dump, read=fail).walk(registers),
        lambda: rebuilt(dump, read=fail).addresses(registers),
        lambda: space.walk(registers),
        lambda: unspool.open("crash.dmp", unspool.Finder(provider=fail)).threads[0].frames,
    ):
        with pytest.raises(kind, match="mine") as caught:
            attempt()
        assert caught.traceback[-1].name == "fail"
    assert dump.crashed_thread.stack.complete and not capfd.readouterr().err


def test_misbehaving_callbacks(dump):
    registers = dump.crashed_thread.registers
    with pytest.raises(TypeError):
        rebuilt(dump, read=lambda *_: "text").walk(registers)
    assert rebuilt(dump, read=lambda *_: bytes(1 << 16)).read(0, 3) == bytes(3)
    space = rebuilt(dump, read=lambda *_: space.remove(registers["pc"]))
    with pytest.raises(unspool.ArgumentError, match="callback"):
        space.walk(registers)
    space = rebuilt(dump, read=lambda *place: space.close() or dump.space.read(*place))
    with pytest.raises(unspool.ClosedError):
        space.walk(registers)


def test_reader_that_is_falsy():
    class Pages(dict):
        def __call__(self, address, size):
            return b"x" * size

    assert unspool.Space("x86_64", read=Pages()).read(0, 2) == b"xx"


REENTRY = """
import sys, unspool

def use(*_):
    assert unspool.open("crash.dmp", "symbols").crashed_thread.stack.complete
    eval(sys.argv[1])

for finder in (
    unspool.Finder(provider=use),
    unspool.Finder(fetch=use, debuginfod="http://127.0.0.1", cache=sys.argv[2], own_path=False),
):
    dump = unspool.open("crash.dmp", finder)
    try:
        dump.crashed_thread.walk()
    except unspool.ArgumentError as error:
        print(error)
"""


@pytest.mark.parametrize(
    "use",
    [
        "dump.crashed_thread.walk()",
        "dump.explain('crasher')",
        "dump.modules[0].rules()",
        "dump.space.prepare(dump.modules[0].base)",
    ],
)
def test_finder_callback_that_would_wait_for_itself(use, tmp_path):
    output = run(sys.executable, "-c", REENTRY, use, tmp_path, timeout=30).stdout
    assert output.count("a finder's callback cannot") == 2


def test_shared_symbolizer_lets_go_of_dropped_dumps(dump):
    names, content = unspool.Symbolizer("symbols"), bytearray(Path("crash.dmp").read_bytes())
    thread = unspool.open(content, symbols=names).crashed_thread
    assert thread.walk() == dump.crashed_thread.stack
    del thread
    assert unspool.open("crash.dmp", symbols=names).crashed_thread.frames
    content.clear()  # A BufferError while the first dump is open.


def test_trail(dump):
    space, expected = rebuilt(dump, read=dump.space.read), dump.crashed_thread.stack
    registers = dump.crashed_thread.registers
    stack = unspool.StackCopy(registers["sp"], dump.space.read(registers["sp"], 1 << 16))
    with unspool.Trail() as trail:
        for _ in range(3):
            pcs, stop = space.addresses(registers, stack, trail=trail)
            assert (pcs, stop.reason) == ([frame.pc for frame in expected], "complete")
    pytest.raises(unspool.ClosedError, space.addresses, registers, trail=trail)


def test_symbolize_many(dump):
    module = dump.modules[0]
    frames = [frame for frame in dump.crashed_thread.frames[1:] if frame.module == module.name]
    named = dump.symbolizer.symbolize_many(module, (f.pc for f in frames), after_call=True)
    assert len(named) > 2 and named == [(*frame.inlined, frame.symbol) for frame in frames]
    assert dump.symbolizer.symbolize_many(module, [0]) == [()]
    assert dump.symbolizer.symbolize_many(module, []) == []


def test_stack_table_is_a_mapping():
    with unspool.StackTable() as table:
        assert [table.intern(pcs) for pcs in ([7, 8], [9], [7, 8])] == [1, 2, 1]
        assert dict(table) == {1: [7, 8], 2: [9]} and len(table) == 2
        assert not any(key in table for key in (-1, 0, 3, "1"))


def test_every_order_of_closing(dump):
    expected = dump.crashed_thread.stack
    for order in itertools.permutations(range(3)):
        finder = unspool.Finder("symbols")
        names = unspool.Symbolizer(finder)
        target = unspool.open(Path("crash.dmp").read_bytes(), symbols=names)
        thread, module = target.crashed_thread, target.modules[0]
        for count, index in enumerate(order, 1):
            (finder, names, target)[index].close()
            gc.collect(0)
            if order[:count] == (0,):
                assert thread.walk() == expected
            else:
                pytest.raises(unspool.ClosedError, thread.walk)
            assert module.info.name == "crasher"


def test_closing_frees(dump):
    content = bytearray(Path("crash.dmp").read_bytes())
    with unspool.open(content, symbols=unspool.Symbolizer("symbols")) as target:
        assert target.crashed_thread.frames
        pytest.raises(BufferError, content.clear)
    content.clear()


def test_close_and_trim_while_threads_walk(dump):
    names, expected = unspool.Symbolizer("symbols"), dump.crashed_thread.stack

    def walk(thread):
        try:
            return all(thread.walk() == expected for _ in range(20))
        except unspool.ClosedError:
            return True

    with ThreadPoolExecutor(4) as pool:
        for _ in range(15):
            with unspool.open("crash.dmp", symbols=names) as target:
                walks = [pool.submit(walk, target.crashed_thread) for _ in range(4)]
                names.trim(0)
                walks[0].result()
            assert all(future.result() for future in walks)


CYCLES = """
import gc, random, unspool

class Owner:
    def provide(self, module, kind):
        return ()

    def __del__(self):
        risen.append(self)

risen = []
random.seed(1)
for _ in range(200):
    owner = Owner()
    finder = unspool.Finder("symbols", provider=owner.provide, system_folder=False)
    names = unspool.Symbolizer(finder)
    dump = unspool.open(open("crash.dmp", "rb").read(), symbols=names)
    thread, module = dump.threads[0], dump.modules[0]
    owner.uses = [thread.walk, thread.cursor().step, module.rules, names.trim, dump.close]
    thread.walk()
    del owner, finder, names, dump, thread, module
    gc.collect(random.randrange(2))
    for use in [use for owner in risen for use in random.sample(owner.uses, 5)]:
        try:
            use()
        except unspool.Error:
            pass
    risen.clear()
left_open = unspool.open("crash.dmp").threads[0].cursor()
"""


def test_collection_of_cycles_and_exit(monkeypatch):
    monkeypatch.setenv("MALLOC_PERTURB_", "165")
    assert run(sys.executable, "-X", "dev", "-W", "ignore", "-c", CYCLES).stderr == ""


def test_windows_context():
    context = bytes(48) + (0x100003).to_bytes(4, "little") + bytes(1180)
    stored = unspool.Registers("x86_64", pc=0x1234, rbx=5).to_windows_context(context)
    assert stored[248:250] == b"\x34\x12"
    assert unspool.Registers.from_windows_context("x86_64", stored)["rbx"] == 5
    pytest.raises(ValueError, unspool.Registers.from_windows_context, "x86_64", b"short")


@pytest.mark.parametrize("kind", ["recorder", "dump"])
def test_finaliser_does_not_take_a_callbacks_exception(kind, tmp_path):
    class Garbage:
        def __del__(self):
            if kind == "dump":
                self.held.close()

    def step(_):
        gc.collect(0)
        garbage = Garbage()
        garbage.held, garbage.cycle = waiting.pop(), garbage
        del garbage
        raise KeyError

    space, names, usual = unspool.Space("x86_64"), unspool.Symbolizer(), gc.get_threshold()
    space.add_runtime_code(0x4000, 0x100, step=step)
    try:
        for allocations in range(1, 20):  # One of these collects on the way back to the caller.
            is_dump = kind == "dump"
            waiting = [
                unspool.open("crash.dmp", symbols=names)
                if is_dump
                else unspool.Recorder(tmp_path / "a.usp")
            ]
            gc.set_threshold(allocations)
            with pytest.raises(KeyError):
                space.walk(unspool.Registers("x86_64", pc=0x4020, sp=16), symbolizer=names)
    finally:
        gc.set_threshold(*usual)
