"""chart.py RESULTS: draws the headline of what ./dev bench printed, as SVG."""

import re
import sys
from pathlib import Path

PANELS = {
    "Sampling objdump": "In a 1 kHz signal handler: objdump",
    "Sampling CPython with": "In a 1 kHz signal handler: CPython with extension modules",
    "mallocs of CPython with": "At each malloc: CPython with extension modules",
    "Through 19 libraries": "Warm, through 19 libraries from dlopen",
}
BARS = {
    "usp_backtrace": ("unspool", "#0969da"),
    "libunwind": ("libunwind", "#8c959f"),
}
WIDTH, LEFT, LONGEST, ROW = 660, 130, 360, 22


def read_panels(results: str) -> dict[str, dict[str, tuple[float, str]]]:
    """Each bar's time and unit."""
    panels = {}
    for phrase, title in PANELS.items():
        block = next(block for block in results.split("\n\n") if phrase in block)
        found = {
            name: re.search(rf"^  {name}.*? ([\d.]+) ([a-z ]+?) +\+-", block, re.M) for name in BARS
        }
        panels[title] = {name: (float(row[1]), row[2]) for name, row in found.items() if row}
    return panels


def draw(panels: dict[str, dict[str, tuple[float, str]]]) -> str:
    shapes = ['<text x="14" y="24">Shorter is faster</text>']
    y = 24
    for title, times in panels.items():
        y += ROW + 10
        shapes.append(f'<text x="14" y="{y}" font-weight="bold">{title}</text>')
        scale = LONGEST / max(time for time, _ in times.values())
        for name, (time, unit) in times.items():
            label, colour = BARS[name]
            y += ROW
            length = round(time * scale)
            shapes += [
                f'<text x="{LEFT - 8}" y="{y}" text-anchor="end">{label}</text>',
                f'<rect x="{LEFT}" y="{y - 13}" width="{length}" height="16" fill="{colour}"/>',
                f'<text x="{LEFT + length + 6}" y="{y}">{time:.1f} {unit}</text>',
            ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 18}" '
            'font-family="sans-serif" font-size="14" fill="#1f2328">',
            '<rect width="100%" height="100%" rx="6" fill="#ffffff"/>',
            *shapes,
            "</svg>",
        ]
    )


if __name__ == "__main__":
    print(draw(read_panels(Path(sys.argv[1]).read_text())))
