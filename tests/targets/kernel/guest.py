"""Boots an arm64 kernel once, and brings back what init.sh has left.

UNSPOOL_GUEST_ROOT has Debian's arm64 packages unpacked; UNSPOOL_GUEST_BUILD is a build for arm64.
"""

import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from harness import ROOT, run
from images import without_eh_frame

HERE = Path(__file__).parent
SOURCES = HERE / "busy.c", HERE / "waiting.c", ROOT / "tests/targets/subjects/parked.c"
FLAGS = "-O2", "-pthread", "-D_GNU_SOURCE", "-w"
ARM_LIBRARIES = Path("/usr/arm-linux-gnueabihf/lib")


def copy(file, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(file, path)


def copy_with_libraries(file, path, packages, root):
    copy(file, path)
    for name in re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", file).stdout):
        if not (place := root / "lib/aarch64-linux-gnu" / name).exists():
            folders = (packages / top / "aarch64-linux-gnu" for top in ("lib", "usr/lib"))
            found = next(folder / name for folder in folders if (folder / name).exists())
            copy_with_libraries(found, place, packages, root)


def build_subjects(root):
    """Debian's start files lack BTI, so for arm64 all the code is in a library without them."""
    arm64 = "aarch64-linux-gnu-gcc", *FLAGS, "-mbranch-protection=standard", "-mno-outline-atomics"
    for cpu in "arm64", "arm":
        (root / cpu).mkdir()
    for source in SOURCES:
        name, library = source.stem, f"lib{source.stem}.so"
        shared = "-shared", "-fPIC", "-nostartfiles", f"-Wl,-soname,{library}"
        run(*arm64, *shared, source, "-o", root / "arm64" / library)
        run(*arm64, root / "arm64" / library, "-Wl,-rpath,/arm64", "-o", root / "arm64" / name)
        run("arm-linux-gnueabihf-gcc", *FLAGS, source, "-o", root / "arm" / name)


def build_self_walkers(root, build):
    flags = *FLAGS, "-mbranch-protection=standard", f"-I{ROOT}/include"
    gcc = "aarch64-linux-gnu-gcc", *flags
    portable, sframe = root / "arm64/portable", root / "arm64/sframe"
    run(*gcc, ROOT / "tests/targets/hosts/portable.c", build / "libunspool.a", "-o", portable)
    walker = ROOT / "tests/formats/sframe/walker.c"
    run(*gcc, "-Wa,--gsframe", walker, build / "libunspool.a", "-o", sframe)
    sframe.write_bytes(without_eh_frame(sframe.read_bytes()))


def fill(root, packages):
    build = Path(os.environ["UNSPOOL_GUEST_BUILD"])
    copy(HERE / "init.sh", root / "init")
    copy(packages / "bin/busybox", root / "bin/busybox")
    for program in packages / "usr/bin/perf", build / "unspool":
        copy_with_libraries(program, root / "usr/bin" / program.name, packages, root)
    (root / "lib/ld-linux-aarch64.so.1").symlink_to("aarch64-linux-gnu/ld-linux-aarch64.so.1")
    for name in "ld-linux-armhf.so.3", "libc.so.6":
        copy(ARM_LIBRARIES / name, root / "lib" / name)
    build_subjects(root)
    build_self_walkers(root, build)


def boot(folder):
    """Leaves the guest's files in `root`, and its results in `out`."""
    packages = Path(os.environ["UNSPOOL_GUEST_ROOT"])
    root, initrd, disk = folder / "root", folder / "initrd", folder / "disk"
    fill(root, packages)
    with initrd.open("wb") as archive:
        subprocess.run("find . | cpio -o -H newc --quiet", shell=True, cwd=root, stdout=archive)
    with disk.open("wb") as empty:
        empty.truncate(256 << 20)
    [kernel] = packages.glob("boot/vmlinuz-*")
    # qemu's own algorithm for authentication codes is many times quicker than the architecture's.
    # With SVE, perf 6.1 asks for a register that a timer's samples cannot have.
    machine = "-M virt -cpu max,pauth-impdef=on,sve=off -m 1024 -nic none -nographic -no-reboot"
    # The guest's clock counts its instructions, so that no load on the host changes its samples.
    machine += " -icount shift=2,sleep=off"
    console = run(
        "qemu-system-aarch64",
        *machine.split(),
        *("-monitor", "none", "-kernel", kernel, "-initrd", initrd),
        *("-append", "console=ttyAMA0 quiet panic=-1 cryptomgr.notests"),
        *("-drive", f"file={disk},format=raw,if=none,id=d", "-device", "nvme,drive=d,serial=1"),
        stdin=subprocess.DEVNULL,
        timeout=900,
    ).stdout
    print(console)
    with tarfile.open(disk) as results:
        assert results.getnames(), console
        results.extractall(folder / "out")
