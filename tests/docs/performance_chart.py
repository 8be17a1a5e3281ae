"""Draws docs/performance.svg from the tables of docs/performance.md, so that each figure is written once.

Run it after changing those tables: python3 tests/docs/performance_chart.py
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

import pages

PAGE = pages.ROOT / "docs/performance.md"
PICTURE = pages.ROOT / "docs/performance.svg"

FASTER, SLOWER = "#3b86bd", "#e8833a"
TICKS = [0.125, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64]
# In pixels: the height of a row, and a panel's room for its labels, its bars and the gap after them.
ROW, LABELS, BARS, GAP = 15, 195, 215, 30
PANEL = LABELS + BARS + GAP


@dataclass(frozen=True)
class Group:
    """The programs of one table, with each speed-up as the page spells it."""

    speed_ups: dict[str, str]
    mean: str


def groups(column: str) -> Iterator[Group]:
    """One for each table that has this column and names its programs. Each ends with its geometric mean."""
    speed_ups: dict[str, str] = {}
    for row in pages.table_rows(PAGE):
        if not {"Program", "Name", column} <= row.keys():
            continue
        figure = row[column].split()[0]  # without its interval
        if row["Program"] == "Geometric mean":
            yield Group(speed_ups, figure)
            speed_ups = {}
        else:
            speed_ups[re.sub(r" \(.*|`", "", row["Program"])] = figure


def text(x: float, y: float, words: str, style: str = "") -> str:
    """Centred vertically on `y`."""
    return f'<text x="{x:.0f}" y="{y + 4:.0f}" {style}>{escape(words, quote=False)}</text>'


def x_of(speed_up: float) -> float:
    """The scale is logarithmic, so twice as fast and half as fast get bars of the same length."""
    assert TICKS[0] <= speed_up <= TICKS[-1], f"widen TICKS to take in {speed_up}"
    return round(LABELS + BARS * math.log(speed_up / TICKS[0], TICKS[-1] / TICKS[0]), 1)


def draw_group(name: str, group: Group, y: int) -> Iterator[str]:
    yield text(8, y, f"{name} (geometric mean {group.mean})", 'font-weight="bold"')
    for tick in TICKS:
        colour = "#333" if tick == 1 else "#e6e6e6"
        yield f'<path d="M{x_of(tick)} {y + 8}v{ROW * len(group.speed_ups)}" stroke="{colour}"/>'
    for label, figure in sorted(group.speed_ups.items(), key=lambda bar: -float(bar[1])):
        y += ROW
        end, colour = x_of(float(figure)), FASTER if float(figure) >= 1 else SLOWER
        yield text(LABELS - 6, y, label, 'text-anchor="end"')
        yield f'<path d="M{x_of(1)} {y}H{end}" stroke="{colour}" stroke-width="10"/>'
        yield text(max(end, x_of(1)) + 4, y, figure)


def draw_panel(title: str, column: str, names: list[str]) -> tuple[list[str], int]:
    """Its elements, and its height."""
    elements, y = [text(8, 42, title, 'font-size="14" font-weight="bold"')], 64
    for name, group in zip(names, groups(column), strict=True):
        elements += draw_group(name, group, y)
        y += ROW * (len(group.speed_ups) + 1) + 6
    elements += [
        text(x_of(tick), y - 4, f"{tick:g}", 'text-anchor="middle" fill="#555"') for tick in TICKS[1::2]
    ]
    return elements, y + 10


def draw() -> str:
    panels = [
        draw_panel("Against PyTorch at its fastest", "PyTorch", ["Fused array code", "Other fields"]),
        draw_panel(
            "Against hand-written C++ loops", "Speed-up", ["Large, with OpenMP", "Small, on one thread"]
        ),
    ]
    size = f'width="{PANEL * len(panels)}" height="{max(height for _, height in panels)}"'
    caption = (
        "dyn's speed-up on 2 cores of an AMD EPYC with AVX-512. Above 1 dyn is faster, and below 1 slower."
    )
    lines = [f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">']
    lines += [f'<rect {size} fill="white"/>', text(8, 16, caption, 'font-size="13"')]
    for k, (elements, _) in enumerate(panels):
        lines += [f'<g transform="translate({k * PANEL})">', *elements, "</g>"]
    return "\n".join([*lines, "</svg>\n"])


if __name__ == "__main__":
    PICTURE.write_text(draw(), encoding="utf-8")
