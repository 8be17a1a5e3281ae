"""Times dyn against its peers, prints each table of workloads, and records the results for summary.py."""

import argparse
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from measuring import TORCH, Contenders, Measurement, measure, time_cold_start
from results import duration, figure, geometric_mean, print_table, ratio, record
from worker import BenchmarkError

# Each peer is the fastest of its contenders. It has a column wherever the last of them runs.
PEERS = {
    "PyTorch": TORCH,
    "torch.compile": TORCH[1:],
    "MKL or OpenBLAS": [*TORCH, "openblas"],
    "JAX": ["jax"],
    "hand-fused Eigen": ["eigen-fused"],
    "plain Eigen": ["eigen"],
    "ONNX Runtime": ["onnxruntime"],
    "dyn eager": ["dyn-eager"],
    "dyn loaded": ["dyn-loaded"],
    "one thread": ["dyn-1-thread"],
}
# These workloads stream through their arrays, and do a few operations for each element.
MEMORY_BOUND = [
    "add_layer_norm",
    "adam",
    "heat",
    "standardize_columns",
    "normalize_points",
    "particles",
    "wave_3d",
]
# Work is compute-bound if its arithmetic at the peak takes this long, and twice as long as its copy.
COMPUTE_BOUND_SECONDS = 1e-4
COLD_START = "sin_cos_16"


def kibibytes(count: int) -> str:
    return f"{count / 1024:,.0f} KiB"


def report_speedups(table: str, rows: list[Measurement]) -> None:
    results = {
        peer: {
            row.name: record(table, row.name, peer, row.rounds["dyn"], row.fastest(group))
            for row in rows
            if group[-1] in row.rounds
        }
        for peer, group in PEERS.items()
    }
    results = {peer: column for peer, column in results.items() if column}
    lines = [
        [f"`{row.name}`", duration(row.seconds("dyn")), *(str(c.get(row.name, "")) for c in results.values())]
        for row in rows
    ]
    if len(rows) > 1:
        means = [ratio(*geometric_mean(list(column.values()))) for column in results.values()]
        lines.append(["Geometric mean", "", *means])
    print_table(
        f"{table}: a warm call, and its speed-up over each peer", ["Workload", "dyn", *results], lines
    )


def report_roofline(tables: dict[str, list[Measurement]], peak: float) -> None:
    """The roof is the longer of two times: copying a workload's data, and its arithmetic at peak speed."""
    lines = []
    for row in (row for table, rows in tables.items() if table != "OVERHEAD" for row in rows):
        seconds, copy, arithmetic = row.seconds("dyn"), row.seconds("copy"), row.flops / peak
        if row.name in MEMORY_BOUND:
            record("MEMORY_BOUND", row.name, "copy", row.rounds["dyn"], row.rounds["copy"])
        if arithmetic > max(2 * copy, COMPUTE_BOUND_SECONDS) and "dyn-1-thread" in row.rounds:
            record("COMPUTE_BOUND", row.name, "one thread", row.rounds["dyn"], row.rounds["dyn-1-thread"])
        gigabytes = (row.input_bytes + row.result_bytes) / 1e9
        speeds = [row.flops / 1e9 / seconds, gigabytes / seconds, gigabytes / copy]
        roof = "arithmetic" if arithmetic > copy else "memory"
        lines.append([f"`{row.name}`", *map(figure, speeds), roof, figure(seconds / max(copy, arithmetic))])
    if lines:
        header = ["Workload", "GFLOP/s", "GB/s", "A copy's GB/s", "Roof", "Time over the roof's"]
        print_table(f"The roofline, with a peak of {peak / 1e9:.0f} GFLOP/s", header, lines)


def report_first_calls(rows: list[Measurement]) -> None:
    compilers = ["dyn", *TORCH[1:]]
    lines = [
        [
            f"`{row.name}`",
            *(duration(row.first_call[contender]) for contender in compilers),
            kibibytes(row.peak_bytes),
            figure(row.peak_bytes / row.result_bytes),
        ]
        for row in rows
    ]
    header = ["Workload", *compilers, "dyn's peak", "Peak over results"]
    if lines:
        print_table(
            "The first call, with Inductor's cache as it was, and a warm call's memory", header, lines
        )


def report_training(rows: list[Measurement]) -> None:
    lines = []
    for row in rows:
        peaks = [int(answer.split()[0]) for answer in row.torch_memory.values()]
        adam = row.torch_memory[min(TORCH, key=row.seconds)].split()[1]
        first_steps = [duration(row.first_call[contender]) for contender in ("dyn", "torch-compile")]
        lines.append([f"`{row.name}`", *first_steps, kibibytes(row.peak_bytes), kibibytes(min(peaks)), adam])
    header = [
        "Workload",
        "dyn's first three",
        "torch.compile's",
        "dyn's peak",
        "PyTorch's least",
        "Its best Adam",
    ]
    print_table("Training steps: the first, and the memory beyond weights and state", header, lines)


def report_cold_start(contenders: Contenders, round_count: int) -> None:
    ours = [time_cold_start(contenders, "dyn", COLD_START) for _ in range(round_count)]
    theirs = time_cold_start(contenders, "torch-compile", COLD_START)
    result = record("FIRST_CALL", COLD_START, "torch.compile", ours, [theirs])
    line = [f"`{COLD_START}`", duration(theirs / result.speedup), duration(theirs), str(result)]
    header = ["Workload", "dyn", "torch.compile, once", "Speed-up"]
    print_table("A new process's first call, with a cold cache", header, [line])


def list_tables(program: str, names: list[str]) -> dict[str, list[str]]:
    listing = subprocess.run([program, "list", *names], stdout=subprocess.PIPE, text=True)
    if listing.returncode != 0:
        sys.exit(1)
    tables: dict[str, list[str]] = {}
    for title, name in map(str.split, listing.stdout.splitlines()):
        tables.setdefault(title, []).append(name)
    return tables


def run(contenders: Contenders, tables: dict[str, list[str]], round_count: int) -> None:
    present = {contender for table in tables for contender in contenders.of_table(table)}
    print(f"- dyn: {contenders['dyn'].ask('about')}, {contenders.threads} threads")
    for contender in ("torch-compile", "jax", "onnxruntime", "openblas"):
        if contender in present:
            print(f"- {contenders[contender].ask('about')}")
    print(
        f"- Medians of {round_count} rounds. The noise after a ratio is about its 95% interval.", flush=True
    )

    measured, peak = {}, 0.0
    for table, names in tables.items():
        measured[table] = [measure(table, name, contenders, round_count) for name in names]
        report_speedups(table, measured[table])
        peak = max(peak, *(float(contenders["copy"].ask("peak")) for _ in range(5)))
    report_roofline(measured, peak)
    report_first_calls([row for table, rows in measured.items() if table != "TRAINING" for row in rows])
    if "TRAINING" in measured:
        report_training(measured["TRAINING"])
    if COLD_START in tables.get("OVERHEAD", []):
        report_cold_start(contenders, round_count)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", usage=argparse.SUPPRESS, add_help=False)
    parser.add_argument("program")
    parser.add_argument("environments", type=Path, help="the folder of the peers' Python environments")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_intermixed_args()
    tables = list_tables(arguments.program, arguments.names)
    with ExitStack() as stack:
        contenders = Contenders(stack, arguments.program, arguments.environments, arguments.threads)
        run(contenders, tables, arguments.rounds)


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(f"error: {error}")
