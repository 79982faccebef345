"""Fails if a Markdown file links to a file or a heading of the project that is not there."""

import re
import subprocess
import sys
from pathlib import Path


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page: Path) -> list[str]:
    broken = []
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{page}: there is no {path}#{anchor}")
    return broken


if __name__ == "__main__":
    pages = subprocess.check_output(["git", "ls-files", "*.md"], text=True).split()
    sys.exit("\n".join(link for page in pages for link in broken_links(Path(page))) or None)
