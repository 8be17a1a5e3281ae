"""Times one workload in every contender that has it.

To be fair to the peers:
- Every contender gets the same inputs, cores and thread count (plain Eigen has threads only in products).
- Results are compared before anything is timed. Rounds are interleaved, and the median counts.
- PyTorch gets its best of eager, torch.compile, and max-autotune with freezing.
- In a training step it also gets its best of plain, foreach, fused and compiled Adam.
- A product is timed with a constant right operand, which either side may pack, and with one that changes.
  MKL is slower on AMD processors, so NumPy on OpenBLAS is timed too, and the faster counts.
- conda-forge's pytorch-cpu fails its own SIMD probe and then silently generates scalar code, unless the
  environment's libsleef is preloaded. So it is preloaded, and inductor.py refuses to time scalar code.
- JAX updates in place through donation. ONNX Runtime has its weights as constants, and bound buffers.
- bench/run raises malloc's thresholds for everyone, or page faults are what would be timed.
"""

import os
import statistics
import sys
import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from worker import BenchmarkError, Worker

TORCH = ["torch-eager", "torch-compile", "torch-autotune"]
# The contenders that run only some tables, with those tables.
ONLY_IN = {
    "dyn-loaded": ["FUSION", "LAYERS"],
    "eigen": ["OVERHEAD", "FUSION", "MATMUL"],
    "eigen-fused": ["FUSION"],
    "jax": ["FUSION"],
    "onnxruntime": ["LAYERS"],
    "openblas": ["MATMUL"],
}
ROUND_SECONDS = 0.02
# The largest difference from PyTorch eager, as a share of its result's largest magnitude.
TOLERANCE = {"float32": 2e-5, "float64": 1e-12}
# Each library has its own random numbers. This is 6 standard errors of the difference of two estimates.
RANDOM_TOLERANCE = {"monte_carlo": 0.06}


def variables_for(threads: int) -> tuple[dict[str, str], dict[str, str]]:
    """The environment of any contender, and that of one which loads PyTorch."""
    shared = os.environ | {f"{library}_NUM_THREADS": str(threads) for library in ("OMP", "MKL", "OPENBLAS")}
    return shared, shared | {
        "LD_PRELOAD": f"{sys.prefix}/lib/libsleef.so.3",
        # Compiling in the worker itself leaves no pool of processes running beside the timings.
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        "KINETO_LOG_LEVEL": "6",  # or the profiler that measures its memory writes between the tables
    }


class Contenders:
    """Starts each contender's process when it is first needed, and ends them all with `stack`."""

    def __init__(self, stack: ExitStack, program: str, environments: Path, threads: int) -> None:
        shared, torch = variables_for(threads)

        def python(environment: str, script: str) -> list[str]:
            return [str(environments / environment / "bin/python"), str(Path(__file__).parent / script)]

        cpp = [program, "serve"]
        self._recipes = {
            "dyn": (cpp, shared),
            "dyn-1-thread": (cpp, shared | {"OMP_NUM_THREADS": "1"}),
            **dict.fromkeys(["dyn-eager", "dyn-loaded", "eigen", "eigen-fused"], (cpp, shared)),
            **dict.fromkeys(TORCH, (python("pytorch", "torch_worker.py"), torch)),
            "jax": (python("jax", "jax_worker.py"), shared),
            "onnxruntime": (python("pytorch", "onnx_worker.py"), torch),
            "openblas": (python("openblas", "openblas_worker.py"), shared),
            "copy": (cpp, shared),
        }
        self._stack = stack
        self._running: dict[str, Worker] = {}
        self.threads = threads

    def start(self, name: str, **variables: str) -> Worker:
        """A new process, for the caller to close."""
        command, environment = self._recipes[name]
        return Worker(name, command, environment | variables)

    def __getitem__(self, name: str) -> Worker:
        if name not in self._running:
            self._running[name] = self._stack.enter_context(closing(self.start(name)))
        return self._running[name]

    def of_table(self, table: str) -> list[str]:
        """The contenders that run this table, with dyn first."""
        absent = ["copy", "dyn-1-thread"] if self.threads == 1 else ["copy"]
        return [name for name in self._recipes if name not in absent and table in ONLY_IN.get(name, [table])]


@dataclass(frozen=True)
class Measurement:
    name: str
    rounds: dict[str, list[float]]
    first_call: dict[str, float]
    flops: float
    input_bytes: int
    result_bytes: int
    peak_bytes: int
    torch_memory: dict[str, str]

    def seconds(self, contender: str) -> float:
        return statistics.median(self.rounds[contender])

    def fastest(self, contenders: list[str]) -> list[float]:
        return self.rounds[min((c for c in contenders if c in self.rounds), key=self.seconds)]


def check_results(
    label: str, results: list[np.ndarray], expected: list[np.ndarray], allowed: float | None
) -> None:
    kinds, expected_kinds = ([(a.dtype.name, a.size) for a in arrays] for arrays in (results, expected))
    if not expected or kinds != expected_kinds:
        raise BenchmarkError(f"{label} gave the arrays {kinds}, and PyTorch eager {expected_kinds}")
    for index, (got, want) in enumerate(zip(results, expected, strict=True)):
        error = np.abs(got.ravel() - want.ravel()).max() / np.abs(want).max()
        if not error <= (allowed or TOLERANCE[want.dtype.name]):
            raise BenchmarkError(f"{label}: result {index} differs from PyTorch eager's by {error:.2g}")


def arrays_in(folder: str) -> list[np.ndarray]:
    return [np.load(path) for path in sorted(Path(folder).glob("*.npy"))]


def time_rounds(workers: dict[str, Worker], round_count: int) -> dict[str, list[float]]:
    calls = dict.fromkeys(workers, 1)
    for contender, worker in workers.items():
        for _ in range(3):
            calls[contender] = max(1, int(ROUND_SECONDS / float(worker.ask("time", calls[contender]))))
            if calls[contender] == 1 and float(worker.ask("time", 1)) > ROUND_SECONDS:
                break

    rounds: dict[str, list[float]] = {contender: [] for contender in workers}
    for _ in range(round_count):
        for contender, worker in workers.items():
            # The untimed calls wake the contender's threads and bring its data back into the caches.
            worker.ask("time", 1 + calls[contender] // 4)
            rounds[contender].append(float(worker.ask("time", calls[contender])))
    return rounds


def first_calls(workers: dict[str, Worker]) -> tuple[dict[str, float], dict[str, list[np.ndarray]]]:
    """The seconds of each contender's first call, and its results."""
    seconds, results = {}, {}
    for contender, worker in workers.items():
        with tempfile.TemporaryDirectory() as folder:
            seconds[contender] = float(worker.ask("first", folder))
            results[contender] = arrays_in(folder)
    return seconds, results


def measure(table: str, name: str, contenders: Contenders, round_count: int) -> Measurement:
    with tempfile.TemporaryDirectory() as inputs:
        workers = {c: contenders[c] for c in contenders.of_table(table)}
        workers = {c: worker for c, worker in workers.items() if worker.ask("load", name, inputs) == "ok"}
        input_bytes = sum(array.nbytes for array in arrays_in(inputs))
    first_call, results = first_calls(workers)
    for contender, arrays in results.items():
        check_results(f"{name} in {contender}", arrays, results["torch-eager"], RANDOM_TOLERANCE.get(name))

    result_bytes = sum(array.nbytes for array in results["dyn"])
    contenders["copy"].ask("copy", input_bytes + result_bytes)
    return Measurement(
        name,
        time_rounds(workers | {"copy": contenders["copy"]}, round_count),
        first_call,
        float(workers["torch-eager"].ask("flops")),
        input_bytes,
        result_bytes,
        int(workers["dyn"].ask("memory")),
        {contender: workers[contender].ask("memory") for contender in TORCH},
    )


def time_cold_start(contenders: Contenders, contender: str, name: str) -> float:
    """The seconds of the first call in a new process, where no cache on disk holds anything."""
    with ExitStack() as stack:
        inputs, results, empty = (stack.enter_context(tempfile.TemporaryDirectory()) for _ in range(3))
        contenders["dyn"].ask("load", name, inputs)
        # Inductor keeps its precompiled headers under TMPDIR, wherever the rest of its cache is.
        worker = stack.enter_context(
            closing(contenders.start(contender, TORCHINDUCTOR_CACHE_DIR=empty, TMPDIR=empty))
        )
        worker.ask("load", name, inputs)
        return float(worker.ask("first", results))
