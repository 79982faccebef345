"""Runs unspool and its peers on dumps. Each returns the first thread's stack, for every dump."""

import json
import re
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Walk:
    pcs: list[int]
    trusts: Sequence[str] = ()  # Empty if the walker does not say.
    stop: str = ""


@dataclass(frozen=True)
class Peer:
    walk: Callable[[Path, list[Path]], list[Walk]]
    suffixes: tuple[str, ...]  # Of the dumps that it reads.


def output(*command: str | Path) -> str:
    """Ignores the exit status, since a walker that gives up on a stack has still answered."""
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    return result.stdout


def addresses(pattern: str, text: str) -> Walk:
    return Walk([int(address, 16) for address in re.findall(pattern, text, re.M)])


def unspool(command: Path, binary: Path, dumps: list[Path]) -> list[Walk]:
    options = ["--format=json", "--offline", "--no-symbols", f"--search={binary.parent}"]
    walks = []
    for line in output(command, "dump", *options, *dumps).splitlines():
        thread, *_ = json.loads(line).get("threads") or [{"frames": [], "stop": "error"}]
        pcs = [int(frame["pc"], 16) for frame in thread["frames"]]
        walks.append(Walk(pcs, [frame["trust"] for frame in thread["frames"]], thread["stop"]))
    return walks


def eu_stack(binary: Path, dumps: list[Path]) -> list[Walk]:
    texts = (output("eu-stack", "-q", "--core", dump, "-e", binary) for dump in dumps)
    return [addresses(r"^#\d+\s+(0x\w+)", text) for text in texts]


def lldb(binary: Path, dumps: list[Path]) -> list[Walk]:
    lines = [
        "settings set symbols.enable-external-lookup false",
        "settings set interpreter.stop-command-source-on-error false",
        f'settings set target.exec-search-paths "{binary.parent}"',
        'settings set frame-format "PC ${frame.pc}\\n"',
    ]
    for dump in dumps:
        program = f'"{binary}"' if dump.suffix == ".core" else ""
        lines += [f'target create {program} --core "{dump}"', "thread backtrace -c 512"]
        lines += ["target delete"]
    with tempfile.NamedTemporaryFile("w") as script:
        print(*lines, sep="\n", file=script, flush=True)
        text = output("lldb-19", "--no-lldbinit", "--batch", "--source", script.name)
    answers = text.split("(lldb) thread backtrace")[1:]
    return [addresses(r"PC (0x\w+)", answer.split("(lldb)")[0]) for answer in answers]


def breakpad_symbols(folder: Path) -> Path:
    """A symbol store with the tables and symbols of each binary in the folder."""
    store = folder / "breakpad"  # A name that unspool does not search.
    if not store.exists():
        for file in folder.iterdir():
            if file.is_file() and file.suffix not in (".dmp", ".jsonl") and file.name != "subject":
                subprocess.run(["dump_syms", "--store", store, file], check=True)
    return store


def minidump_stackwalk(binary: Path, dumps: list[Path]) -> list[Walk]:
    symbols, walks = breakpad_symbols(binary.parent), []
    for dump in dumps:
        report = json.loads(output("minidump-stackwalk", "--json", dump, symbols))
        # It moves each return address back into its call.
        moved = 4 if report["system_info"]["cpu_arch"] == "arm64" else 1
        frames = report["threads"][0]["frames"]
        pcs = [int(frame["offset"], 16) + moved * (i > 0) for i, frame in enumerate(frames)]
        walks.append(Walk(pcs, [frame["trust"] for frame in frames]))
    return walks


PEERS = {
    "eu-stack": Peer(eu_stack, (".core",)),
    "lldb": Peer(lldb, (".core", ".dmp")),
    "minidump-stackwalk": Peer(minidump_stackwalk, (".dmp",)),
}
