"""Seeds for the harnesses of text and of traces."""

import gzip
from collections.abc import Iterator

import reports
from minidumps import STACK, x64
from traces import APP, BASE, CLR, END, PID, Trace

FACTS = "01d2a9d5-1f8a-35c8-9228-7c7cca13c5fc", 0x100, 0x200
PASTED = """00007ff6`1bcfa9a3
app.pdb/5A9832E5287241C1838ED98914E9B7FF1+0x1a
./app(main+0x1b) [0x401a2b]
  #1 0x55d0c0de1a2a  (/a/app+0x1a2a) (BuildId: 12ab)
  #00 pc 0004e2ac  /a.apk!libc.so (abort+164)
01 000000fc`218fea60 00007ff6`1bcfa9a3 app!main+0x1b
#3  0x401a2b in ?? ()
"""


def text() -> Iterator[bytes]:
    microdump = reports.microdump(
        "x86_64", x64(APP, STACK), STACK, bytes(32), "400000 0 9000 AB0 a"
    )
    for seed in reports.crash(*FACTS), reports.ips(*FACTS), microdump, PASTED:
        yield seed.encode()
    yield PASTED.encode("utf-16")
    yield gzip.compress(reports.crash(*FACTS).encode(), mtime=0)


def trace() -> Iterator[bytes]:
    for bits, compressed in (64, False), (32, False), (64, True):
        made = Trace(bits, compressed).start()
        made.method(5, CLR, 143, 0x600000, "Main")
        made.sample(10, made.kernel)
        made.stack(11, 10, [made.kernel, made.kernel + 1])
        made.cpu = 1
        made.key(12, 10, 5)
        made.cached(13, 5, [0x600001, APP, *BASE])
        made.image(14, PID, APP, "app.exe", END)
        for time, kind in enumerate((33, 34, 36, 35), 20):
            made.heap(time, kind, 1, 16, 16, 16, 16)
        yield made.content()
    yield reports.sample(*FACTS).encode()
    yield reports.spindump(*FACTS).encode()
