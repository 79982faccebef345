"""dump_fields.py UNSPOOL DUMP...: lists the fields in which minidump-stackwalk says otherwise."""

import json
import re
import sys
from collections.abc import Iterator
from typing import Any

from measure import output

Object = dict[str, Any]
Pair = tuple[str, object, object]
SYSTEMS = {"Windows NT": "windows", "Mac OS X": "macos"}


def number(text: str | None) -> int | None:
    return int(text, 16) if text else None


def words(reason: str | None) -> list[str]:
    """The two spell one reason as A / B and as A_B."""
    return re.findall(r"[^\W_]+", reason or "")


def of_process(ours: Object, theirs: Object) -> Iterator[Pair]:
    system, crash, own = theirs["system_info"], theirs["crash_info"] or {}, ours.get("crash", {})
    yield "os", ours.get("os"), SYSTEMS.get(system["os"], system["os"].lower())
    yield "cpu", ours["cpu"], system["cpu_arch"].replace("amd64", "x86_64")
    yield "os_version", ours.get("os_version"), system["os_ver"]
    for key in "cpu_info", "cpu_count":
        yield key, ours.get(key), system[key]
    yield "microcode", number(ours.get("cpu_microcode")), number(system["cpu_microcode_version"])
    yield "reason", words(own.get("reason")), words(crash.get("type"))
    yield "address", number(own.get("address")), number(crash.get("address"))
    yield "crashed_thread", ours.get("crashed_thread"), crash.get("crashing_thread")
    yield "assertion", ours.get("assertion", {}).get("expression"), crash.get("assertion")
    for key in "pid", "main_module", "lsb_release":
        yield key, ours.get(key), theirs[key]
    yield "uptime", ours.get("uptime"), theirs["process_uptime"]
    yield "mapping_count", ours.get("mapping_count"), theirs["linux_memory_map_count"]
    yield "handles", len(ours.get("handles", [])), len(theirs["handles"] or [])
    yield "unloaded", len(ours.get("unloaded_modules", [])), len(theirs["unloaded_modules"])
    errors = ours.get("report", {}).get("writer_errors", "null")
    yield "writer_errors", json.loads(errors), theirs["soft_errors"]


def of_modules(ours: Object, theirs: Object) -> Iterator[Pair]:
    yield "modules", len(ours["modules"]), len(theirs["modules"])
    by_base = {number(module["base"]): module for module in ours["modules"]}
    for module in theirs["modules"]:
        own = by_base[number(module["base_addr"])]
        yield "name", own.get("name", ""), module["filename"]
        yield "end", int(own["base"], 16) + int(own["size"], 16), number(module["end_addr"])
        yield "version", own.get("version"), module["version"]
        yield "debug_file", own.get("debug_file", ""), module["debug_file"]
        for key, other in ("code_id", "code_id"), ("id", "debug_id"):
            yield key, own.get(key, "").lower().lstrip("0"), module[other].lower().lstrip("0")


def of_threads(ours: Object, theirs: Object) -> Iterator[Pair]:
    for own, thread in zip(ours["threads"], theirs["threads"], strict=True):
        yield "thread", own["id"], thread["thread_id"]
        yield "thread name", own.get("name"), thread["thread_name"] or None
        yield "has last error", "last_error" in own, thread["last_error_value"] is not None
    if crashed := theirs.get("crashing_thread"):
        registers = ours["threads"][crashed["threads_index"]]["frames"][0]["registers"]
        for name, value in crashed["frames"][0]["registers"].items():
            yield name, number(registers.get(name)), number(value)


def main(unspool: str, *dumps: str) -> None:
    equal = total = 0
    for dump in dumps:
        ours = json.loads(output([unspool, "dump", "--format=json", "--registers", dump]))
        theirs = json.loads(output(["minidump-stackwalk", "--json", dump]))
        for part in of_process, of_modules, of_threads:
            for name, own, other in part(ours, theirs):
                total, equal = total + 1, equal + (own == other)
                if own != other:
                    print(f"  {dump}: {name} is {own!r}, and theirs {other!r}")
    print(f"  {equal} of {total} fields equal minidump-stackwalk's")


if __name__ == "__main__":
    main(*sys.argv[1:])
