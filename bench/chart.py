"""Draws the speed-ups as an SVG: a bar for each workload, to the right of 1 if dyn wins, else to the left."""

import math
from collections.abc import Iterator
from html import escape

from results import Result, figure

COLUMNS = [["FUSION", "FIELDS", "LAYERS", "MODELS"], ["MATMUL", "CONVOLUTION", "ATTENTION", "TRAINING"]]
BAR_PEER = {"MATMUL": "MKL or OpenBLAS"}
# The peers that are marks on top of the bars, with their outlines as SVG paths.
MARKS = {"JAX": "m0-4 4 7h-8z", "hand-fused Eigen": "m-3-3h6v6h-6z", "ONNX Runtime": "m0-4 4 4-4 4-4-4z"}
WIN, TIE, LOSS = "#56a0d3", "#b8b8b8", "#e8833a"
TICKS = [0.25, 0.5, 1, 2, 4, 8, 16]
ROW, LABELS, PLOT, FIGURES, TOP = 16, 215, 240, 44, 60
WIDTH = LABELS + PLOT + FIGURES


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y + 4:.0f}" {style}>{escape(words)}</text>'


def place(speedup: float) -> float:
    """The x coordinate of a speed-up, on a logarithmic scale that clamps at both ends."""
    share = math.log(speedup / TICKS[0]) / math.log(TICKS[-1] / TICKS[0])
    return round(LABELS + PLOT * min(max(share, 0), 1), 1)


def mark(peer: str, x: float, y: float) -> str:
    return f'<path d="M{x} {y}{MARKS[peer]}" fill="white" stroke="black"/>'


def bar(result: Result, y: float) -> Iterator[str]:
    low, high = result.speedup / (1 + result.noise), result.speedup * (1 + result.noise)
    colour = WIN if low > 1 else LOSS if high < 1 else TIE
    yield text(LABELS - 8, y, result.name, 'text-anchor="end"')
    yield f'<path d="M{place(1)} {y}H{place(result.speedup)}" stroke="{colour}" stroke-width="11"/>'
    yield f'<path d="M{place(low)} {y}H{place(high)}" stroke="black"/>'
    yield text(LABELS + PLOT + 8, y, figure(result.speedup))


def column(tables: list[str], results: list[Result]) -> tuple[list[str], int]:
    """The SVG elements of one column of the chart, and its height."""
    grid, elements, y = [], [], TOP
    for table in tables:
        peer = BAR_PEER.get(table, "PyTorch")
        bars = [result for result in results if (result.table, result.peer) == (table, peer)]
        if not bars:
            continue
        elements.append(text(8, y, f"{table} over {peer}", 'font-weight="bold"'))
        for tick in TICKS:
            colour = "black" if tick == 1 else "#e2e2e2"
            grid.append(f'<path d="M{place(tick)} {y + ROW // 2}v{ROW * len(bars)}" stroke="{colour}"/>')
            grid += [text(place(tick), y, f"{tick:g}", 'text-anchor="middle" fill="#666"')] * (
                tick > TICKS[0]
            )
        for result in bars:
            y += ROW
            others = [r for r in results if (r.table, r.name) == (table, result.name) and r.peer in MARKS]
            elements += [*bar(result, y), *(mark(r.peer, place(r.speedup), y) for r in others)]
        y += 2 * ROW
    return grid + elements, y - ROW


def legend() -> Iterator[str]:
    yield text(8, 14, "How many times faster dyn is than the peer's fastest configuration", 'font-size="14"')
    x = 8
    for colour, words in [(WIN, "dyn wins"), (TIE, "within the noise"), (LOSS, "dyn loses")]:
        yield f'<path d="M{x} 35h14" stroke="{colour}" stroke-width="11"/>' + text(x + 19, 35, words)
        x += 40 + 6 * len(words)
    for peer in MARKS:
        yield mark(peer, x + 8, 35) + text(x + 19, 35, f"over {peer}")
        x += 70 + 6 * len(peer)


def draw(results: list[Result]) -> str | None:
    """The SVG text, or None if no result belongs in the chart."""
    drawn = [(elements, height) for elements, height in (column(c, results) for c in COLUMNS) if elements]
    if not drawn:
        return None
    size = f'width="{WIDTH * len(COLUMNS)}" height="{max(height for _, height in drawn)}"'
    lines = [f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">']
    lines += [f'<rect {size} fill="white"/>', *legend()]
    for k, (elements, _) in enumerate(drawn):
        lines += [f'<g transform="translate({k * WIDTH})">', *elements, "</g>"]
    return "\n".join([*lines, "</svg>\n"])
