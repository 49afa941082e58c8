"""Draws docs/speed.svg from the first table of races in docs/performance.md."""

import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
WIDTH, LEFT, LONGEST, ROW = 720, 230, 330, 52


def main() -> None:
    section = (DOCS / "performance.md").read_text().partition("## Beside other engines")[2].partition("\n## ")[0]
    races = re.findall(r"^\| ([^|]+) \| \*\*([\d.]+)\*\* \| ([\d.]+) \(([^)]+)\) \|", section, re.MULTILINE)
    unit = LONGEST / max(float(ours) for _, ours, _, _ in races)
    shapes = [
        '<text x="16" y="26" font-weight="bold">Times real time on two cores, beside the fastest other engine</text>'
    ]
    for number, (work, ours, theirs, peer) in enumerate(races):
        top = 44 + ROW * number
        shapes.append(f'<text x="16" y="{top + 24}">{escape(work)}</text>')
        for y, speed, name, colour in ((top, ours, "transcribe", "#2f6fde"), (top + 20, theirs, peer, "#9aa3ad")):
            shapes.append(f'<rect x="{LEFT}" y="{y}" width="{unit * float(speed):.0f}" height="18" fill="{colour}"/>')
            shapes.append(f'<text x="{LEFT + 6 + unit * float(speed):.0f}" y="{y + 14}">{speed} {escape(name)}</text>')
    size = f'width="{WIDTH}" height="{48 + ROW * len(races)}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    (DOCS / "speed.svg").write_text("\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"]))


if __name__ == "__main__":
    main()
