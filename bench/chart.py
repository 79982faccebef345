"""chart.py RESULTS: draws the headline of what ./dev bench printed, as SVG."""

import re
import sys
from pathlib import Path

PANELS = {
    "The same stack again": "The same stack again",
    "2,000 different stacks": "A different stack each time",
    "mallocs of python3": "At each malloc of python3",
}
BARS = {
    "frame pointers": ("frame pointers", "#8c959f"),
    "usp_backtrace": ("unspool", "#0969da"),
    "libunwind unw_backtrace": ("libunwind", "#8c959f"),
}
WIDTH, LEFT, LONGEST, ROW = 600, 130, 410, 22


def read_panels(results: str) -> dict[str, dict[str, float]]:
    blocks = results.split("\n\n")
    panels = {}
    for phrase, title in PANELS.items():
        block = next(block for block in blocks if phrase in block)
        times = dict(re.findall(r"^  (.+?) +([\d.]+) ns a frame", block, re.M))
        panels[title] = {name: float(times[name]) for name in BARS if name in times}
    return panels


def draw(panels: dict[str, dict[str, float]]) -> str:
    scale = LONGEST / max(time for times in panels.values() for time in times.values())
    shapes = ['<text x="14" y="24">Nanoseconds a frame; shorter is faster</text>']
    y = 24
    for title, times in panels.items():
        y += ROW + 10
        shapes.append(f'<text x="14" y="{y}" font-weight="bold">{title}</text>')
        for name, time in times.items():
            label, colour = BARS[name]
            y += ROW
            length = round(time * scale)
            shapes += [
                f'<text x="{LEFT - 8}" y="{y}" text-anchor="end">{label}</text>',
                f'<rect x="{LEFT}" y="{y - 13}" width="{length}" height="16" fill="{colour}"/>',
                f'<text x="{LEFT + length + 6}" y="{y}">{time:.1f}</text>',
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
