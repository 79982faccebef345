"""Generated code, from each of the forms in which a JIT publishes it."""

import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import unspool
from harness import run

CODE, STACK, TABLE, OBJECT, DESCRIPTOR = 0x400000, 0x7000, 0x500000, 0x600000, 0x700000
REGISTERS = unspool.Registers("x86_64", pc=CODE + 8, sp=STACK, fp=STACK + 16)
SOURCE = """
    .globl compiled
    .type compiled, @function
compiled:
    .cfi_startproc
    sub $24, %rsp
    .cfi_adjust_cfa_offset 24
    .fill 28, 1, 0x90
    .cfi_endproc
    .size compiled, . - compiled
"""


def space_over(regions):
    """The stack returns to 0x1234, by the table and by the frame pointer alike."""
    regions[STACK] = struct.pack("<4Q", 0, 0, 0, 0x1234)

    def read(address, size):
        for start, content in regions.items():
            if start <= address < start + len(content):
                return content[address - start :][:size]
        return None

    space = unspool.Space("x86_64", read=read)
    space.add_runtime_code(0x1200, 0x100, "entry", step=lambda _: unspool.RuntimeResult.OUTERMOST)
    return space


def assert_unwinds(space, trust):
    stack = space.walk(REGISTERS, symbolizer=unspool.Symbolizer())
    assert [frame.function for frame in stack] == ["compiled", "entry"] and stack.complete
    assert (stack[1].pc, stack[1].sp, stack[1].trust) == (0x1234, STACK + 32, trust)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """An ELF file of the function, and its .eh_frame."""
    image = tmp_path_factory.mktemp("jit") / "compiled"
    layout = f"-Wl,-Ttext={CODE:#x},--section-start=.eh_frame={TABLE:#x},-e,compiled"
    run("gcc", "-nostdlib", "-static", layout, "-xassembler", "-", "-o", image, input=SOURCE)
    run("objcopy", "-Obinary", "-j.eh_frame", image, image.with_suffix(".eh"))
    return image.read_bytes(), image.with_suffix(".eh").read_bytes() + bytes(4)


def test_perf_map(tmp_path):
    space, path = space_over({}), tmp_path / "perf.map"
    with pytest.raises(FileNotFoundError, match=r"perf\.map"):
        space.add_perf_map(path)
    for name in "replaced", "compiled":
        path.write_text(f"{CODE:x} 20 {name}\n")
        space.add_perf_map(path)
        assert space.module_at(CODE).name == name
    assert_unwinds(space, "frame-pointer")


def test_jitdump(tmp_path):
    space, path = space_over({}), tmp_path / "jit.dump"
    path.write_bytes(bytes(64))
    pytest.raises(unspool.FormatError, space.add_jitdump, path)
    load = struct.pack("<2I4Q", 1, 1, CODE, CODE, 32, 0) + b"compiled\0" + b"\x90" * 32
    header = struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, 0, 1, 0, 0)
    path.write_bytes(header + struct.pack("<2IQ", 0, 16 + len(load), 0) + load)
    space.add_jitdump(path)
    assert_unwinds(space, "frame-pointer")


def test_gdb_jit(compiled):
    entry = struct.pack("<4Q", 0, 0, OBJECT, len(compiled[0]))
    descriptor = struct.pack("<2I2Q", 1, 0, 0, DESCRIPTOR + 24)
    space = space_over({OBJECT: compiled[0], TABLE: compiled[1], DESCRIPTOR: descriptor + entry})
    pytest.raises(unspool.NotFoundError, space.add_gdb_jit)
    space.add_gdb_jit(DESCRIPTOR)
    assert_unwinds(space, "cfi")


def test_register_frames(compiled):
    space = space_over({TABLE: compiled[1]})
    space.register_frames(TABLE, "compiled")
    assert_unwinds(space, "cfi")
    space.deregister_frames(TABLE)
    assert space.module_at(CODE) is None


def test_eh_frame_range(compiled):
    space = space_over({TABLE: compiled[1]})
    space.add_runtime_code(CODE, 32, "compiled", eh_frame=range(TABLE, TABLE + len(compiled[1])))
    assert_unwinds(space, "cfi")


def test_reader_that_raises():
    space = unspool.Space("x86_64", read=lambda *_: 1 // 0)
    for add in space.register_frames, space.add_gdb_jit:
        pytest.raises(ZeroDivisionError, add, TABLE)


def test_retiring_does_not_wait_for_a_walk():
    has_entered, may_leave, retired = threading.Event(), threading.Event(), []

    def step(_):
        has_entered.set()
        may_leave.wait()
        return unspool.RuntimeResult.OUTERMOST

    with space_over({}) as space, ThreadPoolExecutor(1) as thread:
        space.add_runtime_code(CODE, 32, step=step)
        walk = thread.submit(space.walk, REGISTERS)
        try:
            assert has_entered.wait(30)
            space.retire(CODE, on_retired=lambda: retired.append(True))
            space.reclaim()
            assert not retired and space.module_at(CODE) is None
        finally:
            may_leave.set()
        assert walk.result().complete
        space.reclaim()
        assert retired == [True]
