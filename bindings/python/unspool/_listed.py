"""Stacks that another tool has walked, as in Apple's reports."""

from ._engine import ffi, lib
from ._native import Pointer, sized, text
from .enums import StopReason, Trust
from .stacks import Frame, Stack, Stop
from .symbols import symbol_from_c


def _frame(listed: Pointer, symbolizer: Pointer, room: Pointer) -> Frame:
    arguments = listed.module, listed.pc, listed.flags, room, len(room)
    count = lib.usp_symbolize(symbolizer, *arguments) if symbolizer else 0
    names = [symbol_from_c(room[i]) for i in range(count)]
    given = symbol_from_c(listed.symbol)
    is_weak = names and (names[-1].unnamed or names[-1].nearest) and not given.nearest
    if symbolizer and given.function and (is_weak or not names):
        names = [given]
    module = offset = None
    if listed.module:
        info = sized("usp_module_info")
        lib.usp_module_describe(listed.module, info)
        module, offset = text(info.name) or "", listed.pc - info.base
    after_call = bool(listed.flags & lib.USP_FRAME_AFTER_CALL)
    trust = Trust.FRAME_POINTER if after_call else Trust.CONTEXT
    own = names[-1] if names else None
    return Frame(listed.pc, 0, trust, after_call, True, module, offset, own, tuple(names[:-1]))


def listed_stack(details: Pointer, symbolizer: Pointer, max_frames: int | None = None) -> Stack:
    """From a usp_thread_details. `symbolizer` may be NULL."""
    count = min(details.frame_count, max_frames or details.frame_count)
    room = ffi.new("usp_symbol[]", lib.USP_MAX_SYMBOLS)
    frames = tuple(_frame(details.frames[i], symbolizer, room) for i in range(count))
    if count < details.frame_count:
        return Stack(frames, Stop(StopReason.FRAME_LIMIT, "The report lists more frames."))
    return Stack(frames, Stop(StopReason.from_number(details.stop), "The report lists no more."))
