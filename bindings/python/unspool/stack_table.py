"""A table that gives each distinct stack a small number."""

from collections.abc import Iterator, Mapping, Sequence

from ._engine import ffi, lib
from ._native import Closable, Handle, Pointer, create, sized
from .samples import SampleFrame, frame_from_c
from .space import own_space


def _stored(table: Pointer, id: int) -> tuple[Pointer, int]:
    count = ffi.new("size_t *")
    is_id = isinstance(id, int) and 0 < id < 2**32
    if not is_id or not (pcs := lib.usp_stack_table_get(table, id, count)):
        raise KeyError(id)
    return pcs, count[0]


class StackTable(Closable, Mapping[int, list[int]]):
    """A mapping from ids to stacks. Its memory is fixed at creation: by default 65,536 stacks of
    64 frames on average."""

    def __init__(self, max_stacks: int = 0, max_frames: int = 0) -> None:
        options = sized("usp_stack_table_options", max_stacks=max_stacks, max_frames=max_frames)
        table = create("usp_stack_table", lib.usp_stack_table_create, options)
        self._handle = Handle(table, lib.usp_stack_table_destroy)

    def intern(self, pcs: Sequence[int]) -> int | None:
        """The stack's id, from 1 up, or None if it is new and the table is full. For a stack of
        this process, call it at once: it notes the libraries that the addresses are in."""
        array = ffi.new("uint64_t[]", list(pcs))
        with self._handle as table:
            return int(lib.usp_stack_table_intern(table, array, len(array))) or None

    def __getitem__(self, id: int) -> list[int]:
        with self._handle as table:
            return list(ffi.unpack(*_stored(table, id)))

    def frames(self, id: int, *, after_call: bool = True) -> list[SampleFrame]:
        """A stack of this process as frames, in the modules that it had when it was interned."""
        space = own_space()
        with self._handle as table:
            pcs, count = _stored(table, id)
            frames = ffi.new("usp_sample_frame[]", count)
            flags = after_call * lib.USP_FRAME_AFTER_CALL
            lib.usp_locate_frames(space._pointer, pcs, count, flags, frames)
            return [
                frame_from_c(frame, space._wrap(lib.usp_module_retain(frame.module)))
                for frame in frames
            ]

    def __iter__(self) -> Iterator[int]:
        # Threads that add the same stack at once may leave an id unused.
        return (id for id in range(1, self.last_id + 1) if id in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _stats(self) -> Pointer:
        stats = sized("usp_stack_table_stats")
        with self._handle as table:
            lib.usp_stack_table_describe(table, stats)
        return stats

    @property
    def last_id(self) -> int:
        return int(self._stats().last_id)

    @property
    def dropped(self) -> int:
        """How often `intern` returned None."""
        return int(self._stats().dropped)
