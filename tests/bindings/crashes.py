"""crashes.py FOLDER BUILDS DUMPS: real crashes of several builds, in dumps/ and symbols/.

Neighbouring dumps are of different builds, as they are in a crash server's inbox.
"""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCE = Path(__file__).parent / "programs/crasher.c"
SIGNATURES = [
    "store | parse | dispatch | descend | serve",
    "divide | dispatch | descend | serve | run",
    "check | dispatch | descend | serve | run",
    "dispatch | descend | serve | run | main",
]


def make(folder, builds, dumps):
    def crash(build):
        program, identity = folder / f"builds/{build}/crasher", f"{build + 1:02x}" * 20
        stored = folder / "symbols/.build-id" / identity[:2] / identity[2:]
        for path in program, stored:
            path.parent.mkdir(parents=True, exist_ok=True)
        flags = ["-g", f"-O{'20s3'[build % 4]}", f"-DBUILD={build}", f"-Wl,--build-id=0x{identity}"]
        subprocess.run(["gcc", *flags, "-fPIE", "-pie", SOURCE, "-o", program], check=True)
        subprocess.run([program, f"{folder}/dumps/", str(dumps // builds)], check=True, timeout=60)
        shutil.copy(program, stored)

    (folder / "dumps").mkdir(parents=True)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(crash, range(builds)))
    shutil.copy(folder / "dumps/00000-000.dmp", folder / "crash.dmp")
    return folder


if __name__ == "__main__":
    make(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
