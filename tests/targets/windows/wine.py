"""Cross-builds the project with mingw-w64, and runs programs under Wine."""

import hashlib
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from harness import BUILD, ROOT, run, tool

CACHE = Path(os.environ.get("UNSPOOL_CACHE", BUILD / "cache"))
ENVIRONMENT = os.environ | {
    "WINEPREFIX": str(CACHE / "wine"),
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe=",
    "LC_ALL": "C.UTF-8",
}
CAPSTONE = "5.0.6"
CAPSTONE_SHA256 = "b11a87d67751b006b9b44428d59c99512e6d6c89cf7dff8cdd92d9065628b5a0"


def configure(cpu, source, build, *options):
    tool(f"{cpu}-w64-mingw32-gcc")
    toolchain = ROOT / f"cmake/mingw-{cpu}.cmake"
    run("cmake", "-S", source, "-B", build, "-G", "Ninja", "--toolchain", toolchain, *options)


def capstone_for(cpu):
    """Debian has no capstone for MinGW, so it is built once from its makers' source package."""
    prefix = CACHE / f"capstone-{CAPSTONE}-{cpu}"
    if (prefix / "lib/libcapstone.a").exists():
        return prefix
    archive = CACHE / f"capstone-{CAPSTONE}.tar.gz"
    if not archive.exists():
        download = ["download", "--no-deps", "--no-binary", "capstone", "-d", CACHE]
        run(sys.executable, "-m", "pip", *download, f"capstone=={CAPSTONE}")
    assert hashlib.sha256(archive.read_bytes()).hexdigest() == CAPSTONE_SHA256
    with tempfile.TemporaryDirectory() as work, tarfile.open(archive) as package:
        package.extractall(work)
        parts = {"ARCHITECTURE_DEFAULT": 0, "X86_SUPPORT": 1, "ARM64_SUPPORT": 1, "INSTALL": 1}
        parts |= {"BUILD_TESTS": 0, "BUILD_CSTOOL": 0, "X86_ATT_DISABLE": 1}
        options = [f"-DCAPSTONE_{name}={value}" for name, value in parts.items()]
        options += [f"-DCMAKE_INSTALL_PREFIX={prefix}", "-DCMAKE_INSTALL_LIBDIR=lib"]
        options += ["-DCMAKE_CXX_COMPILER_WORKS=1"]  # It asks for C++, and has none.
        configure(cpu, f"{work}/capstone-{CAPSTONE}/src", f"{work}/build", *options)
        run("ninja", "-C", f"{work}/build", "install", timeout=900)
    return prefix


def build(cpu):
    """The folder with unspool.exe and the libraries."""
    folder = BUILD / f"mingw-{cpu}"
    options = ["-DUNSPOOL_WERROR=ON", f"-DCMAKE_PREFIX_PATH={capstone_for(cpu)}"]
    options += [f"-DUNSPOOL_WITH_{name}=OFF" for name in ("ZLIB", "ZSTD")]
    configure(cpu, ROOT, folder, "-DUNSPOOL_BUILD_EXAMPLES=ON", *options)
    run("ninja", "-C", folder, timeout=900)
    return folder


def start(*command, **options):
    words = [tool("wine"), *map(str, command)]
    return subprocess.Popen(words, env=ENVIRONMENT, text=True, stdout=subprocess.PIPE, **options)


def wine(*command, timeout=120):
    """Runs a program, which must succeed, and returns what it printed."""
    # Wine's services would inherit a pipe, and keep it open long after the program has ended.
    with tempfile.TemporaryFile("w+") as output:
        words = [tool("wine"), *map(str, command)]
        status = subprocess.call(words, env=ENVIRONMENT, stdout=output, timeout=timeout)
        output.seek(0)
        text = output.read()
    assert status == 0, text
    return text
