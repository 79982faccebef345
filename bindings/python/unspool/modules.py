"""Modules: the executables and libraries of an address space, and their unwind rules."""

from dataclasses import dataclass

from ._engine import ffi, lib
from ._native import (
    Handle,
    PathLike,
    Pointer,
    c_string,
    call,
    callback,
    create,
    path_text,
    sized,
    text,
)
from .enums import Cpu, FindingKind, Format, Strategy

_STRINGS = ("path", "name", "code_id", "debug_id", "debug_file")


@dataclass(frozen=True, slots=True)
class ModuleInfo:
    """What is known about a module without opening any file.

    `fingerprint` stands in for the build id that an ELF file lacks. `untrusted_path` says that the
    paths come from a dump, so that a file there is used only if it has the module's id.
    """

    base: int = 0
    size: int = 0
    path: PathLike | None = None
    name: str | None = None
    code_id: str | None = None
    debug_id: str | None = None
    debug_file: str | None = None
    format: Format = Format.UNKNOWN
    cpu: Cpu = Cpu.UNKNOWN
    file_offset: int = 0
    fingerprint: tuple[int, ...] | None = None
    untrusted_path: bool = False

    @classmethod
    def _from_c(cls, info: Pointer) -> "ModuleInfo":
        return cls(
            info.base,
            info.length,
            path_text(info.path),
            text(info.name),
            text(info.code_id),
            text(info.debug_id),
            text(info.debug_file),
            Format.from_number(info.format),
            Cpu.from_number(info.cpu),
            info.file_offset,
            tuple(info.fingerprint) if any(info.fingerprint) else None,
            bool(info.flags & lib.USP_MODULE_UNTRUSTED_PATH),
        )

    def _to_c(self) -> Handle:
        strings = {name: c_string(getattr(self, name)) for name in _STRINGS}
        info = sized(
            "usp_module_info",
            format=Format(self.format).number,
            cpu=Cpu(self.cpu).number,
            base=self.base,
            length=self.size,
            file_offset=self.file_offset,
            fingerprint=self.fingerprint or (),
            flags=self.untrusted_path * lib.USP_MODULE_UNTRUSTED_PATH,
            **strings,
        )
        return Handle(info, None, strings)


@dataclass(frozen=True, slots=True)
class Rule:
    """A run of instructions that share a rule, or a `problem` in its place."""

    start: int
    end: int
    function_start: int
    function_end: int
    source: str | None
    rule: str | None
    problem: str | None


@dataclass(frozen=True, slots=True)
class Finding:
    """A run of instructions at which stacks may break."""

    kind: FindingKind
    start: int
    end: int
    table: str | None
    analysis: str | None


@dataclass(frozen=True, slots=True)
class Check:
    """A module's tables compared with its code. The counts are of instructions."""

    findings: list[Finding]
    without_table: int
    agreeing: int
    disagreeing: int
    undecided: int


@callback("rule_row", on_failure=1)
def _add_rule(rules: list[Rule], row: Pointer) -> int:
    bounds = row.start, row.end, row.function_start, row.function_end
    rules.append(Rule(*bounds, text(row.source), text(row.rule), text(row.problem)))
    return 0


@callback("finding", on_failure=1)
def _add_finding(findings: list[Finding], found: Pointer) -> int:
    kind = FindingKind.from_number(found.kind)
    findings.append(Finding(kind, found.start, found.end, text(found.table), text(found.analysis)))
    return 0


class Module:
    """A module in the engine. It stays usable after its dump or space is closed."""

    __slots__ = ("_handle", "_info", "base", "name")

    def __init__(self, pointer: Pointer, *needs: object) -> None:
        """Takes over one reference. Use `open`, `declare`, or a space's modules instead."""
        self._handle = Handle(pointer, lib.usp_module_release, *needs)
        self._info = sized("usp_module_info")
        lib.usp_module_describe(pointer, self._info)
        self.base: int = self._info.base
        self.name: str = text(self._info.name) or ""

    @classmethod
    def open(cls, path: PathLike, cpu: Cpu | str = Cpu.UNKNOWN) -> "Module":
        """A binary on its own, at the address it was linked for. `cpu` picks a Mach-O slice."""
        return cls(create("usp_module", lib.usp_module_open, c_string(path), Cpu(cpu).number))

    @classmethod
    def declare(cls, info: ModuleInfo) -> "Module":
        """A module from its identity alone, to name addresses that were recorded elsewhere."""
        with info._to_c() as struct:
            return cls(create("usp_module", lib.usp_module_declare, struct))

    @property
    def info(self) -> ModuleInfo:
        with self._handle:
            return ModuleInfo._from_c(self._info)

    @property
    def jit_advice(self) -> str | None:
        """For a JIT that names its code only on request, how to ask it."""
        with self._handle as module:
            return text(lib.usp_module_jit_advice(module))

    def load(self) -> None:
        """Finds and parses the image and its tables now, or raises why there are none."""
        with self._handle.for_loading() as module:
            call(lib.usp_module_load, module)

    def rules(
        self, start: int = 0, end: int = 2**64 - 1, *, without: Strategy = Strategy.NONE
    ) -> list[Rule]:
        """The rules that a walk would use from `start` up to `end`."""
        rules: list[Rule] = []
        visit = lib.python_rule_row, ffi.new_handle(rules)
        with self._handle.for_loading() as module:
            call(lib.usp_module_each_rule, module, start, end, without.value, *visit)
        return rules

    def check(self) -> Check:
        """Analyses all code without looking at the tables, and compares the two."""
        findings: list[Finding] = []
        sums = sized("usp_check_totals")
        with self._handle.for_loading() as module:
            call(lib.usp_module_check, module, lib.python_finding, ffi.new_handle(findings), sums)
        return Check(findings, sums.without_table, sums.agreeing, sums.disagreeing, sums.undecided)

    def __repr__(self) -> str:
        return f"<unspool.Module {self.name!r} at {self.base:#x}>"


def set_image_cache_limit(count: int) -> None:
    """How many parsed files the process keeps after their last user has gone; 256 at first."""
    lib.usp_set_image_cache_limit(count)


def set_file_copy_limit(size: int | None) -> None:
    """Reads files of up to `size` bytes whole when they are opened; None means all files.

    Others are read as they are needed, and give an error if they have been overwritten by then.
    """
    lib.usp_set_file_copy_limit(2**64 - 1 if size is None else size)
