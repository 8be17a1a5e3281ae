"""Judges a run's results against the project's targets, and draws their chart: summary.py RESULTS.jsonl"""

import math
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

import chart
from results import THREADS_TIE, Result, duration, geometric_mean, print_table, ratio, read, uncertainty

CHAINS = ("chain_of_4", "chain_of_68")
FURTHER_OPS = 64
TOO_NOISY = 0.25


def verdict(margin: float, noise: float) -> str:
    """`margin` is how many times better than its target a figure is."""
    if margin * (1 + noise) < 1:
        return "**missed**"
    if noise > TOO_NOISY and margin / (1 + noise) < 1:
        return "too noisy to tell"
    return "met" if margin >= 1 else "within noise"


def mean_of(work: str, results: list[Result], target: float) -> Iterator[list[str]]:
    if results:
        mean, noise = geometric_mean(results)
        words = "geometric mean " if len(results) > 1 else ""
        yield [work, f"{words}{target:g} or more", ratio(mean, noise), verdict(mean / target, noise)]


def worst_of(work: str, results: list[Result], least: float, as_time: bool = False) -> Iterator[list[str]]:
    """`as_time` states dyn's time over the peer's, which is the inverse of a speed-up."""
    if not results:
        return
    missed = [result for result in results if result.speedup * (1 + result.noise) < least]
    worst = min(missed or results, key=lambda result: result.speedup)
    target = f"at most {1 / least:g}" if as_time else f"at least {least:g}"
    measured = ratio(1 / worst.speedup if as_time else worst.speedup, worst.noise)
    judged = verdict(worst.speedup / least, worst.noise)
    if len(results) > 1:
        target, measured = f"each {target}", f"{measured} in `{worst.name}`"
        judged += f" by {len(missed)} of {len(results)}" if missed else ""
    yield [work, target, measured, judged]


def further_op(overhead: list[Result]) -> Iterator[list[str]]:
    rounds = {result.name: result.ours for result in overhead}
    if all(name in rounds for name in CHAINS):
        short, long = (statistics.median(rounds[name]) for name in CHAINS)
        noise = math.hypot(*(uncertainty(rounds[name]) * statistics.median(rounds[name]) for name in CHAINS))
        noise, seconds = noise / (long - short), (long - short) / FURTHER_OPS
        measured = f"{duration(seconds)} ±{noise:.0%}"
        yield ["Each further op in it", "at most 30 ns", measured, verdict(30e-9 / seconds, noise)]


def judge(results: list[Result]) -> Iterator[list[str]]:
    def of(tables: str, peer: str, name: str = "") -> list[Result]:
        chosen = (result for result in results if result.table in tables.split() and result.peer == peer)
        return [result for result in chosen if name in ("", result.name)]

    for table in ("FUSION", "FIELDS"):
        yield from mean_of(f"{table} over PyTorch", of(table, "PyTorch"), 2.5)
        yield from worst_of(f"{table} over PyTorch", of(table, "PyTorch"), 1)
    for peer in ("JAX", "hand-fused Eigen"):
        yield from mean_of(f"FUSION over {peer}", of("FUSION", peer), 1)
    yield from worst_of(
        "Memory-bound kernels' time over a copy's", of("MEMORY_BOUND", "copy"), 1 / 1.5, as_time=True
    )
    yield from mean_of(
        "A warm call on 16 floats over torch.compile", of("OVERHEAD", "torch.compile", "sin_cos_16"), 100
    )
    yield from further_op(of("OVERHEAD", "PyTorch"))
    yield from worst_of("MATMUL over MKL or OpenBLAS", of("MATMUL", "MKL or OpenBLAS"), 0.95)
    work = " and ".join(table for table in ("LAYERS", "MODELS") if of(table, "PyTorch"))
    yield from mean_of(f"{work} over PyTorch", of("LAYERS MODELS", "PyTorch"), 1.3)
    yield from worst_of(f"{work} over PyTorch", of("LAYERS MODELS", "PyTorch"), 1)
    yield from mean_of(f"{work} over ONNX Runtime", of("LAYERS MODELS", "ONNX Runtime"), 1)
    for name, least in [("train_mlp", 3), ("train_transformer", 1.5)]:
        yield from mean_of(f"`{name}` over PyTorch", of("TRAINING", "PyTorch", name), least)
    yield from mean_of("The first call over a cold torch.compile", of("FIRST_CALL", "torch.compile"), 1000)
    yield from mean_of("Compute-bound work, all threads over one", of("COMPUTE_BOUND", "one thread"), 1.8)
    yield from worst_of("Any size, all threads over one", of("SWEEP", "one thread"), THREADS_TIE)
    for name, most in [("quickstart", 3), ("gpt2", 12)]:
        work = f"Compile time of `{name}` over plain Eigen's"
        yield from worst_of(work, of("COMPILE", "plain Eigen", name), 1 / most, as_time=True)


def main() -> None:
    path = Path(sys.argv[1])
    # In files that were joined, the later result of a workload counts.
    results = list({(result.table, result.name, result.peer): result for result in read(path)}.values())
    if rows := list(judge(results)):
        print_table("Targets", ["Work", "Target", "Measured", "Verdict"], rows)
    if drawing := chart.draw(results):
        path.with_suffix(".svg").write_text(drawing)
        print(f"\nThe chart is {path.with_suffix('.svg')}, and the timings are in {path}")


if __name__ == "__main__":
    main()
