"""What a dump says besides stacks and modules: about the crash, the machine and the program."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timezone

from ._engine import lib
from ._native import Pointer, sized, text


@dataclass(frozen=True, slots=True)
class Crash:
    """`code` is an NTSTATUS, a signal or a Mach exception. `subcode` is the kind of access or of
    fast fail, an si_code, or a Mach exception's first code. Crashes with one reason and address are
    equal."""

    reason: str | None
    address: int | None
    code: int | None = field(default=None, compare=False)
    subcode: int | None = field(default=None, compare=False)
    subcode_name: str | None = field(default=None, compare=False)
    parameters: tuple[int, ...] = field(default=(), compare=False)

    def __str__(self) -> str:
        return f"{self.reason}" + ("" if self.address is None else f" at {self.address:#x}")


@dataclass(frozen=True, slots=True)
class Assertion:
    """`expression` is what failed, or else what kind of check did."""

    expression: str
    function: str | None
    file: str | None
    line: int | None


@dataclass(frozen=True, slots=True)
class Annotation:
    """A named text. `module` is an index in the target's modules, or None for the process."""

    group: str
    key: str
    value: str
    module: int | None


@dataclass(frozen=True, slots=True)
class OpenHandle:
    handle: int
    type: str | None
    name: str | None


@dataclass(frozen=True, slots=True)
class Details:
    """What is not known is None. `module_versions` is in the order of the target's modules."""

    os_version: str | None
    cpu_info: str | None
    cpu_count: int | None
    cpu_microcode: int | None
    gpu: str | None
    command: str | None
    time: datetime | None
    start_time: datetime | None
    mapping_count: int | None
    main_module: int | None
    module_versions: tuple[str | None, ...]
    assertion: Assertion | None
    annotations: tuple[Annotation, ...]
    handles: tuple[OpenHandle, ...]


def crash_of(target: Pointer, info: Pointer) -> Crash | None:
    if not info.flags & lib.USP_TARGET_CRASHED:
        return None
    found = sized("usp_target_details")
    lib.usp_target_get_details(target, found)
    return Crash(
        text(info.crash_reason),
        info.crash_address if info.flags & lib.USP_TARGET_HAS_CRASH_ADDRESS else None,
        found.code if found.flags & lib.USP_DETAILS_HAS_CODE else None,
        found.subcode if found.flags & lib.USP_DETAILS_HAS_SUBCODE else None,
        text(found.subcode_name),
        tuple(found.parameters[0 : found.parameter_count]),
    )


def _each(function: Pointer, target: Pointer, kind: str) -> Iterator[Pointer]:
    item = sized(kind)
    for index in itertools.count():
        if function(target, index, item) != lib.USP_OK:
            return
        yield item


def _time(seconds: int) -> datetime | None:
    return datetime.fromtimestamp(seconds, timezone.utc) if 0 < seconds < 2**37 else None


def _index(number: int) -> int | None:
    return number if number >= 0 else None


def details_of(target: Pointer, module_count: int) -> Details:
    found = sized("usp_target_details")
    lib.usp_target_get_details(target, found)
    expression = text(found.assertion)
    place = text(found.assertion_function), text(found.assertion_file), found.assertion_line or None
    return Details(
        text(found.os_version),
        text(found.cpu_info),
        found.cpu_count or None,
        found.cpu_microcode or None,
        text(found.gpu),
        text(found.command),
        _time(found.time),
        _time(found.start_time),
        found.mapping_count or None,
        _index(found.main_module),
        tuple(text(lib.usp_target_module_version(target, i)) for i in range(module_count)),
        Assertion(expression, *place) if expression else None,
        tuple(
            Annotation(
                text(note.group) or "",
                text(note.key) or "",
                text(note.value) or "",
                _index(note.module),
            )
            for note in _each(lib.usp_target_annotation, target, "usp_annotation")
        ),
        tuple(
            OpenHandle(info.handle, text(info.type), text(info.name))
            for info in _each(lib.usp_target_handle, target, "usp_handle_info")
        ),
    )
