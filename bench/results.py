"""Keeps the timings of one run, which several programs take, for summary.py to judge and draw."""

import json
import math
import os
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

# Small work runs on one thread either way. Among hundreds of such ties, some differ by more than their noise.
THREADS_TIE = 0.95


def uncertainty(rounds: Sequence[float]) -> float:
    """How far off the median may be, as a share of it: a box plot's notch, which is about a 95% interval."""
    if len(rounds) < 2:
        return 0
    low, median, high = statistics.quantiles(rounds, method="inclusive")
    return 1.57 * (high - low) / abs(median) / math.sqrt(len(rounds))


@dataclass(frozen=True)
class Result:
    """The seconds that dyn and one peer took for one workload, in each round."""

    table: str
    name: str
    peer: str
    ours: Sequence[float]
    theirs: Sequence[float]

    @property
    def speedup(self) -> float:
        return statistics.median(self.theirs) / statistics.median(self.ours)

    @property
    def noise(self) -> float:
        return math.hypot(uncertainty(self.ours), uncertainty(self.theirs))

    def __str__(self) -> str:
        return ratio(self.speedup, self.noise)


def record(table: str, name: str, peer: str, ours: Sequence[float], theirs: Sequence[float]) -> Result:
    """Adds a result to the file that bench/run names in DYN_BENCH_RESULTS, if it names one."""
    result = Result(table, name, peer, list(ours), list(theirs))
    if path := os.environ.get("DYN_BENCH_RESULTS"):
        with Path(path).open("a") as file:
            print(json.dumps(asdict(result)), file=file)
    return result


def read(path: Path) -> list[Result]:
    return [Result(**json.loads(line)) for line in path.read_text().splitlines()]


def geometric_mean(results: Sequence[Result]) -> tuple[float, float]:
    """The geometric mean of the speed-ups, and its noise."""
    noise = math.hypot(*(result.noise for result in results)) / len(results)
    return statistics.geometric_mean(result.speedup for result in results), noise


def figure(value: float) -> str:
    """Formats a number with three digits, or with all those before the decimal point."""
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"


def ratio(value: float, noise: float) -> str:
    return f"{figure(value)} ±{noise:.0%}" if noise else figure(value)


def duration(seconds: float) -> str:
    units = [(1, "s"), (1e-3, "ms"), (1e-6, "µs")]
    scale, unit = next((each for each in units if seconds >= each[0]), (1e-9, "ns"))
    return f"{figure(seconds / scale)} {unit}"


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Prints a Markdown table, padded so that it reads well in a terminal too."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    print(f"\n### {title}\n")
    for cells in (header, ["-" * width for width in widths], *rows):
        print("| " + " | ".join(map(str.ljust, cells, widths)) + " |", flush=True)
