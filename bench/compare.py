"""Times dyn against its peers in one run and prints the ratios.

To be fair to the peers:
- Every contender gets the same inputs, cores and thread count (plain Eigen has threads only in products).
- Results are compared before anything is timed. Rounds are interleaved, and the median counts.
- PyTorch gets its best of eager, torch.compile, and max-autotune with freezing.
- In a training step it also gets its best of plain, foreach, fused and compiled Adam.
- A product is timed with a constant right operand, which either side may pack, and with one that changes.
  MKL is slower on AMD processors, so NumPy on OpenBLAS is timed too, and the faster counts.
- conda-forge's pytorch-cpu fails its own SIMD probe and then silently generates scalar code, unless the
  environment's libsleef is preloaded. It is, and torch_worker.py refuses to run without an instruction set.
- bench/run raises malloc's thresholds for everyone, or page faults are what would be timed.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from worker import BenchmarkError, Worker

CPP = ["dyn", "dyn-eager", "dyn-loaded", "eigen"]
LOADED_TABLES = ["FUSION", "LAYERS"]
TORCH = ["torch-eager", "torch-compile", "torch-autotune"]
PEERS = [*TORCH, "openblas"]
ROUND_SECONDS = 0.05
# The largest difference from PyTorch eager, as a share of its result's largest magnitude.
TOLERANCE = {"float32": 2e-5, "float64": 1e-12}


@dataclass(frozen=True)
class Measurement:
    name: str
    rounds: dict[str, list[float]]
    first_call: dict[str, float]
    peak_bytes: int
    result_bytes: int
    torch_memory: dict[str, str]

    def seconds(self, contender: str) -> float:
        return statistics.median(self.rounds[contender])

    def fastest(self, contenders: list[str]) -> str:
        return min((c for c in contenders if c in self.rounds), key=self.seconds)

    def speedup(self, peers: list[str]) -> float:
        """How many times faster dyn is than the fastest of these."""
        return self.seconds(self.fastest(peers)) / self.seconds("dyn")

    def noise(self) -> float:
        """The interquartile range over the median, for the noisier of dyn and its best peer."""
        quartiles = [statistics.quantiles(self.rounds[c]) for c in ("dyn", self.fastest(PEERS))]
        return max((high - low) / median for low, median, high in quartiles)


def start_workers(stack: ExitStack, program: str, openblas_python: str, threads: int) -> dict[str, Worker]:
    shared = os.environ | {f"{library}_NUM_THREADS": str(threads) for library in ("OMP", "MKL", "OPENBLAS")}
    # Compiling in the worker itself leaves no pool of processes running beside the timings.
    torch = shared | {"LD_PRELOAD": f"{sys.prefix}/lib/libsleef.so.3", "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    torch["KINETO_LOG_LEVEL"] = "6"  # or the profiler that measures its memory writes between the tables
    here = Path(__file__).parent
    kinds = [
        (CPP, [program, "serve"], shared),
        (TORCH, [sys.executable, str(here / "torch_worker.py")], torch),
        (["openblas"], [openblas_python, str(here / "openblas_worker.py")], shared),
    ]
    return {
        name: stack.enter_context(closing(Worker(name, command, environment)))
        for names, command, environment in kinds
        for name in names
    }


def check_results(label: str, results: list[np.ndarray], expected: list[np.ndarray]) -> None:
    kinds, expected_kinds = ([(a.dtype.name, a.size) for a in arrays] for arrays in (results, expected))
    if not expected or kinds != expected_kinds:
        raise BenchmarkError(f"{label} gave the arrays {kinds}, and PyTorch eager {expected_kinds}")
    for index, (got, want) in enumerate(zip(results, expected, strict=True)):
        error = np.abs(got.ravel() - want.ravel()).max() / np.abs(want).max()
        if not error <= TOLERANCE[want.dtype.name]:
            raise BenchmarkError(f"{label}: result {index} differs from PyTorch eager's by {error:.2g}")


def measure(name: str, workers: dict[str, Worker], round_count: int) -> Measurement:
    first_call, results = {}, {}
    with tempfile.TemporaryDirectory() as inputs:
        workers = {c: worker for c, worker in workers.items() if worker.ask("load", name, inputs) == "ok"}
        for contender, worker in workers.items():
            with tempfile.TemporaryDirectory() as folder:
                first_call[contender] = float(worker.ask("first", folder))
                results[contender] = [np.load(path) for path in sorted(Path(folder).glob("*.npy"))]
    for contender, arrays in results.items():
        check_results(f"{name} in {contender}", arrays, results["torch-eager"])

    calls = {}
    for contender, worker in workers.items():
        calls[contender] = 3
        for _ in range(3):
            calls[contender] = max(3, int(ROUND_SECONDS / float(worker.ask("time", calls[contender]))))

    rounds: dict[str, list[float]] = {contender: [] for contender in workers}
    for _ in range(round_count):
        for contender, worker in workers.items():
            # The untimed calls wake the contender's threads and bring its data back into the caches.
            worker.ask("time", max(2, calls[contender] // 4))
            rounds[contender].append(float(worker.ask("time", calls[contender])))
    result_bytes = sum(array.nbytes for array in results["dyn"])
    torch_memory = {contender: workers[contender].ask("memory") for contender in TORCH}
    return Measurement(
        name, rounds, first_call, int(workers["dyn"].ask("memory")), result_bytes, torch_memory
    )


def duration(seconds: float) -> str:
    scale, unit = next((s, u) for s, u in [(1, "s"), (1e-3, "ms"), (1e-6, "us"), (0, "ns")] if seconds >= s)
    value = seconds / (scale or 1e-9)
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def print_row(label: str, cells: list[str]) -> None:
    print(f"{label:32}" + "".join(f"{cell:>15}" for cell in cells), flush=True)


def print_training(rows: list[Measurement], compilers: list[str]) -> None:
    print_row("the first three steps", compilers)
    for row in rows:
        print_row(row.name, [duration(row.first_call[contender]) for contender in compilers])
    print()
    print_row("peak beyond weights and state", ["dyn", *TORCH])
    for row in rows:
        peaks, adams = zip(*map(str.split, row.torch_memory.values()), strict=True)
        print_row(row.name, [f"{int(peak) / 1024:,.0f} KiB" for peak in (row.peak_bytes, *peaks)])
        print_row("  with its fastest Adam", ["", *adams])


def run_table(title: str, names: list[str], workers: dict[str, Worker], round_count: int) -> None:
    workers = {c: worker for c, worker in workers.items() if c != "dyn-loaded" or title in LOADED_TABLES}
    print()
    print_row(f"{title}: a warm call", list(workers))
    rows = []
    for name in names:
        rows.append(measure(name, workers, round_count))
        print_row(name, [duration(rows[-1].seconds(c)) if c in rows[-1].rounds else "-" for c in workers])

    peers = {
        "dyn eager": ["dyn-eager"],
        "plain Eigen": ["eigen"],
        "torch.compile": TORCH[1:],
        "best PyTorch": TORCH,
        "best peer": PEERS,
    }
    if not any("openblas" in row.rounds for row in rows):
        del peers["best peer"]
    if not all("eigen" in row.rounds for row in rows):
        del peers["plain Eigen"]
    print()
    print_row("dyn's speed-up over", [*peers, "noise"])
    for row in rows:
        print_row(
            row.name, [*(f"{row.speedup(group):.2f}x" for group in peers.values()), f"{row.noise():.0%}"]
        )
    if len(rows) > 1:
        means = [statistics.geometric_mean(row.speedup(group) for row in rows) for group in peers.values()]
        print_row("geometric mean", [f"{mean:.2f}x" for mean in means])

    if "dyn-loaded" in workers:
        print()
        print_row("a loaded graph's time over", ["compiled"])
        for row in rows:
            print_row(row.name, [f"{row.speedup(['dyn-loaded']):.2f}x"])

    compilers = ["dyn", *TORCH[1:]]
    print()
    if title == "TRAINING":
        print_training(rows, compilers)
        return
    print_row("the first call", [*compilers, "dyn's peak", "peak / results"])
    for row in rows:
        memory = [f"{row.peak_bytes / 1024:,.0f} KiB", f"{row.peak_bytes / row.result_bytes:.2f}x"]
        print_row(row.name, [*(duration(row.first_call[contender]) for contender in compilers), *memory])


def run_workloads(
    program: str, openblas_python: str, names: list[str], threads: int, round_count: int
) -> None:
    listing = subprocess.run([program, "list", *names], stdout=subprocess.PIPE, text=True)
    if listing.returncode != 0:
        sys.exit(1)
    tables: dict[str, list[str]] = {}
    for title, name in map(str.split, listing.stdout.splitlines()):
        tables.setdefault(title, []).append(name)

    with ExitStack() as stack:
        workers = start_workers(stack, program, openblas_python, threads)
        about = {contender: worker.ask("about") for contender, worker in workers.items()}
        print(f"dyn: {about['dyn']}, {threads} threads\n{about['torch-compile']}\n{about['openblas']}")
        print(f"Medians of {round_count} rounds. First calls use Inductor's cache in", end=" ")
        print(os.environ["TORCHINDUCTOR_CACHE_DIR"])
        for title, members in tables.items():
            run_table(title, members, workers, round_count)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", usage=argparse.SUPPRESS, add_help=False)
    parser.add_argument("program")
    parser.add_argument("openblas_python")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_intermixed_args()
    if arguments.threads < 1 or arguments.rounds < 3:
        parser.error("--threads must be at least 1, and --rounds at least 3")
    run_workloads(
        arguments.program, arguments.openblas_python, arguments.names, arguments.threads, arguments.rounds
    )


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(f"error: {error}")
