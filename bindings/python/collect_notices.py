"""collect_notices.py BINARY FOLDER: copies the licences of the libraries that a binary links.

auditwheel puts those libraries into the wheel, so their terms have to travel with it. Only Debian
and its relatives say where the terms are; elsewhere the project's NOTICE stands alone.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path


def output_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def main(binary: str, folder: Path) -> None:
    if not shutil.which("dpkg-query"):
        return
    libraries = re.findall(r"=> (/\S+)", output_of("ldd", binary))
    owners = output_of("dpkg-query", "-S", *(f"*/{Path(path).name}" for path in libraries))
    folder.mkdir(parents=True, exist_ok=True)
    for package in set(re.findall(r"^([\w.+-]+):\w+: ", owners, re.M)):
        notice = Path("/usr/share/doc", package, "copyright")
        if not notice.is_file():
            continue
        shutil.copyfile(notice, folder / package)
        for cited in re.findall(
            r"/usr/share/common-licenses/[\w.-]*\w", notice.read_text("latin1")
        ):
            if Path(cited).is_file():
                shutil.copyfile(cited, folder / Path(cited).name)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
