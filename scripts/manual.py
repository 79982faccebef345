"""manual.py COMMAND: prints the manual page, from what the command's --help says."""

import re
import subprocess
import sys
from collections.abc import Iterator

HEAD = r""".\" Written by scripts/manual.py; to bring it up to date: ./dev packages --update
.TH UNSPOOL 1 "" unspool "User Commands"
.SH NAME
unspool \- exact stacks of optimised programs, with or without frame pointers
.SH SYNOPSIS
.B unspool
.IR COMMAND " [" OPTION "]... [" ARGUMENT "]..."
.SH COMMANDS"""

TAIL = r""".SH ENVIRONMENT
.TP
.B _NT_SYMBOL_PATH
Symbol stores to search, as for \fB\-\-symbol\-path\fR.
.TP
.B DEBUGINFOD_URLS
Servers to ask, as for \fB\-\-debuginfod\fR.
.SH FILES
.TP
.I ~/.cache/unspool/symbols
Downloaded and expanded files.
.SH EXIT STATUS
0 on success, 1 if an input could not be read, and 2 for wrong usage.
.SH EXAMPLES
.EX
unspool dump \-\-search symbols/ crash.dmp
unspool pid \-\-format json 1234
.EE
.SH SEE ALSO
.BR addr2line (1),
.BR perf (1),
.BR core (5)"""


def help_of(*command: str) -> str:
    return subprocess.run([*command, "--help"], check=True, capture_output=True, text=True).stdout


def escaped(text: str) -> str:
    return re.sub(r"^(?=[.'])", r"\\&", text.replace("\\", r"\e").replace("-", r"\-"))


def section(text: str) -> Iterator[str]:
    usage, *lines = text.splitlines()
    yield f".SS {escaped(usage.removeprefix('Usage: '))}"
    for paragraph in "\n".join(lines).strip().split("\n\n"):
        is_open = False
        for line in paragraph.splitlines():
            if option := re.fullmatch(r" +(-.*?) {2,}(.*)", line):
                yield from (".TP", f".B {escaped(option[1])}", escaped(option[2]))
            elif line != "Options:":
                yield from [] if is_open else [".PP"]
                yield escaped(line)
                is_open = True


def main(command: str) -> None:
    print(HEAD)
    for name in re.findall(r"^  ([a-z][\w-]*) +\S", help_of(command), re.M):
        print(*section(help_of(command, name)), sep="\n")
    print(TAIL)


if __name__ == "__main__":
    main(sys.argv[1])
