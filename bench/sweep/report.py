"""Runs the sweep, and reports its cliffs: the cases that are much slower than similar ones.

A case's cost is its time over its floor: a copy of the same bytes or, for a product, the multiply-adds at
the machine's peak if they take longer.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from results import THREADS_TIE, Result, duration, figure, print_table, record

# A cliff is a shape, layout or type that costs this many times what a square matrix of floats does,
SHAPE_CLIFF = 3
# or a size that costs this many times what the size before does, in its floor and in time for each element.
SIZE_CLIFF = 2
# Planning is linear if a node of the largest graph takes at most this many times the least that one took. The
# caches alone account for about 2, and quadratic time would give 100.
LINEAR_GROWTH = 4
LARGEST_GRAPH = 100_000


@dataclass(frozen=True)
class Case:
    kind: str
    series: str
    type: str
    rows: int
    columns: int
    transposed: bool
    arithmetic: float
    all_threads: list[float]
    one_thread: list[float]
    copy: float

    @property
    def seconds(self) -> float:
        return statistics.median(self.all_threads)

    @property
    def elements(self) -> int:
        return self.rows * self.columns

    @property
    def cost(self) -> float:
        return self.seconds / max(self.copy, self.arithmetic)

    def __str__(self) -> str:
        layout = " transposed" if self.transposed else ""
        return f"{self.rows}x{self.columns}{layout}" + ("" if self.type == "float" else f" {self.type}")


def print_sizes(by_kind: dict[str, list[Case]]) -> None:
    decades = (1, 100, 10**4, 10**6, 10**8)
    sizes = {
        kind: [c for c in cases if c.series == "size" and c.elements in decades]
        for kind, cases in by_kind.items()
    }
    header = ["Elements", *(f"{case.elements:,}" for case in next(iter(sizes.values())))]
    rows = [
        [
            kind,
            *(duration(c.seconds) + (f" ({figure(c.cost)})" if c.elements >= 10**4 else "") for c in cases),
        ]
        for kind, cases in sizes.items()
    ]
    print_table("Square matrices of floats: a warm call, and its time over its floor", header, rows)


def print_cliffs(by_kind: dict[str, list[Case]]) -> None:
    rows = []
    for kind, cases in by_kind.items():
        found = [(c, c.cost / cases[0].cost) for c in cases if c.series == "shape"]
        found = [(case, excess) for case, excess in found if excess > SHAPE_CLIFF]
        for small, large in pairwise(case for case in cases if case.series == "size"):
            excess = min(
                large.cost / small.cost, large.seconds / large.elements * small.elements / small.seconds
            )
            found += [(large, excess)] * (excess > SIZE_CLIFF)
        cliffs = ", ".join(f"{case} ({excess:.1f})" for case, excess in sorted(found, key=lambda f: -f[1]))
        rows.append([kind, figure(cases[0].cost), f"{len(found)} of {len(cases)}", cliffs or "none"])
    header = ["Kind", "1024x1024 over its floor", "Cliffs", "Where, and how many times the usual cost"]
    print_table("Cliffs", header, rows)


def print_slower_threads(cases: list[Case], threads: int) -> None:
    slower: dict[str, list[tuple[Case, Result]]] = {}
    for case in cases:
        result = record("SWEEP", f"{case.kind} {case}", "one thread", case.all_threads, case.one_thread)
        if result.speedup * (1 + result.noise) < THREADS_TIE:
            slower.setdefault(case.kind, []).append((case, result))
    rows = [[kind, ", ".join(f"{c} ({r.speedup:.2f})" for c, r in found)] for kind, found in slower.items()]
    title = (
        f"Where {threads} threads are slower than one: {sum(map(len, slower.values()))} of {len(cases)} cases"
    )
    print_table(title, ["Kind", "Where, and the speed-up"], rows or [["none", ""]])


def print_planning(lines: list[dict[str, Any]]) -> None:
    per_node: dict[str, dict[int, float]] = {}
    for line in lines:
        per_node.setdefault(line["form"], {})[line["nodes"]] = line["seconds"] / line["nodes"]
    sizes = sorted({line["nodes"] for line in lines})
    rows = []
    for form, seconds in per_node.items():
        growth = seconds.get(LARGEST_GRAPH, float("inf")) / min(seconds.values())
        times = [duration(seconds[size]) if size in seconds else "not tried" for size in sizes]
        rows.append([form, *times, "yes" if growth <= LINEAR_GROWTH else "NO"])
    header = ["Nodes", *(f"{size:,}" for size in sizes), "Linear"]
    print_table("Exporting, planning and one run, for each node", header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run --sweep", usage=argparse.SUPPRESS, add_help=False)
    parser.add_argument("program")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--elements", type=int, default=10**8)
    arguments = parser.parse_intermixed_args()
    command = [arguments.program, str(arguments.rounds), str(arguments.elements), *arguments.names]
    environment = os.environ | {"OMP_NUM_THREADS": str(arguments.threads)}
    sweep = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
    if sweep.returncode != 0:
        sys.exit(f"error: the sweep ended with status {sweep.returncode}")

    lines = [json.loads(line) for line in sweep.stdout.splitlines()]
    if cases := [Case(**line) for line in lines if "kind" in line]:
        by_kind = {case.kind: [other for other in cases if other.kind == case.kind] for case in cases}
        print_sizes(by_kind)
        print_cliffs(by_kind)
        if arguments.threads > 1:
            print_slower_threads(cases, arguments.threads)
    if graphs := [line for line in lines if "form" in line]:
        print_planning(graphs)


if __name__ == "__main__":
    main()
