"""Apple's reports and Breakpad's microdumps, for a program at LOAD."""

import json

LOAD, DYLD = 0x10E300000, 0x11BEAF000
DYLD_UUID = "b70ce1ec-b902-3852-8268-05de00bfa8d5"
HEAD = """\
Process:               My App [1710]
Path:                  /Applications/My App
Code Type:             ARM-64 (Native)
Date/Time:             2024-02-29 20:36:44.3125 +0900
OS Version:            macOS 14.3 (23D56)
Report Version:        12

"""


def images(uuid: str) -> str:
    return (
        f"\nBinary Images:\n  {LOAD:#x} - {LOAD + 0x3FFF:#x} +com.example.app (1.2 - 7) <{uuid}>"
        f" /Applications/My App\n  {DYLD:#x} - {DYLD + 0x6BFFF:#x} dyld (*) <{DYLD_UUID}>"
        " /usr/lib/dyld\n"
    )


def crash(uuid: str, inner: int, outer: int) -> str:
    return f"""{HEAD}\
Exception Type:        EXC_BAD_ACCESS (SIGSEGV)
Exception Codes:       KERN_INVALID_ADDRESS at 0x0000000000000010
Exception Codes:       0x0000000000000001, 0x0000000000000010

Application Specific Information:
out of biscuits

Thread 0:: worker
0   dyld    \t{DYLD + 8:#x} start + 8

Thread 1 Crashed::  Dispatch queue: com.apple.main-thread
0   My App  \t{LOAD + inner:#x} wrong(int, char) + 700
1   My App  \t{LOAD + outer:#x} {LOAD:#x} + {outer}
2   dyld    \t{DYLD + 0x551C:#x} start + 462

Thread 1 crashed with ARM Thread State (64-bit):
    x0: 0xa5ff0907b303003b   fp: 0x000000016fdff000
    sp: 0x000000016fdfef00   pc: {LOAD + inner:#018x} cpsr: 0x60001000
{images(uuid)}"""


def ips(uuid: str, inner: int, outer: int) -> str:
    state = {"fp": 0x16FDFF000, "sp": 0x16FDFEF00, "pc": LOAD + inner, "cpsr": 0x60001000}
    frames: list[dict[str, object]] = [
        {"imageOffset": inner, "imageIndex": 0, "symbol": "wrong(int, char)"},
        {"imageOffset": outer, "imageIndex": 0, "symbol": "inlined", "inline": True},
        {"imageOffset": outer, "imageIndex": 0},
        {"imageOffset": 0x551C, "imageIndex": 1, "symbol": "start"},
    ]
    registers = {name: {"value": value} for name, value in state.items()}
    report = {
        "pid": 1710,
        "procName": "My App",
        "procPath": "/Applications/My App",
        "cpuType": "ARM-64",
        "captureTime": "2024-02-29 20:36:44.3125 +0900",
        "osVersion": {"train": "macOS 14.3", "build": "23D56"},
        "exception": {
            "codes": "0x0000000000000001, 0x0000000000000010",
            "type": "EXC_BAD_ACCESS",
            "signal": "SIGSEGV",
            "subtype": "KERN_INVALID_ADDRESS at 0x0000000000000010",
        },
        "asi": {"libsystem_c.dylib": ["out of biscuits"]},
        "faultingThread": 1,
        "threads": [
            {"id": 0, "name": "worker", "frames": [{**frames[-1], "imageOffset": 8}]},
            {
                "id": 1,
                "queue": "com.apple.main-thread",
                "threadState": {**registers, "x": [{"value": 0xA5FF0907B303003B}]},
                "frames": frames,
            },
        ],
        "usedImages": [
            {"base": LOAD, "size": 0x4000, "uuid": uuid, "path": "/Applications/My App"},
            {"base": DYLD, "size": 0x6C000, "uuid": DYLD_UUID, "path": "/usr/lib/dyld"},
        ],
    }
    return '{"bug_type":"309","name":"My App"}\n' + json.dumps(report, indent=2) + "\n"


def sample(uuid: str, inner: int, outer: int) -> str:
    return f"""Analysis of sampling My App (pid 1710) every 2 milliseconds
{HEAD}Call graph:
    10 Thread_77   DispatchQueue_1: com.apple.main-thread  (serial)
    + 10 start  (in dyld) + 462  [{DYLD + 0x551C:#x}]
    +   9 ???  (in My App)  load address {LOAD:#x} + {outer:#x}  [{LOAD + outer:#x}]
    +   ! 6 wrong(int, char)  (in My App) + 700,704,...  [{LOAD + inner:#x},0x1,...]
    +   1 exit  (in dyld) + 4  [{DYLD + 0x100:#x}]

Total number in stack (recursive counted multiple, when >=5):
        10       start  (in dyld) + 462  [{DYLD + 0x551C:#x}]
{images(uuid)}"""


def spindump(uuid: str, inner: int, outer: int) -> str:
    tree = f"""\
  10  start + 462 (dyld + {0x551C}) [{DYLD + 0x551C:#x}] 1-10
    9  ??? (My App + {outer}) [{LOAD + outer:#x}] 1-9
      6  wrong(int, char) + 700 (My App + {inner}) [{LOAD + inner:#x}] (running) 1-6
    1  exit + 4 (dyld + 256) [{DYLD + 0x100:#x}] 10
"""
    return f"""Report Version:  35
Steps:           10 (2ms sampling interval)

Heaviest stack for the main thread of the target process:
{tree}
Process:          My App [1710]

  Thread 0x4d    DispatchQueue "com.apple.main-thread"(1)    10 samples (1-10)
{tree}{images(uuid).replace(f"{LOAD + 0x3FFF:#x}", "???")}
Process:          other [9]

  Thread 0x4e    Thread name "idle"    4 samples (1-4)
  4  start + 8 (dyld + 8) [{DYLD + 8:#x}]
   *4  ??? (<{DYLD_UUID[::-1].replace("-", "")}> + 4096) [0xffffff8000201000]
{images(uuid)}"""


def microdump(cpu: str, context: bytes, address: int, stack: bytes, module: str) -> str:
    lines = ["-----BEGIN BREAKPAD MICRODUMP-----", "V app:1.2", f"O A {cpu} 08 aarch64 a/b:14"]
    lines += ["R 0000000B SIGSEGV 00000045", f"S 0 {address:X} {address:X} {len(stack):X}"]
    for at in range(0, len(stack), 16):
        lines.append(f"S {address + at:X} {stack[at : at + 16].hex().upper()}")
    lines += [f"C {context.hex().upper()}", f"M {module}", "-----END BREAKPAD MICRODUMP-----"]
    return "".join(
        f"F/google-breakpad( 3745): {line}\nI/other(  12): S 0 1 2 3\n" for line in lines
    )


def as_saved(text: str) -> list[bytes]:
    """The same text as Windows saves it, and with other text around it."""
    framed = f"It crashed {{again}}:\n\n{text}\nThanks,\n0 is the count\n"
    windows = text.replace("\n", "\r\n")
    encoded = [windows.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16")]
    return [*encoded, b"\xfe\xff" + text.encode("utf-16-be"), framed.encode()]
