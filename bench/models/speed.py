"""Times the table MODELS by the method of ../measuring.py, with each contender's start and peak memory.

Every model gets new processes. All sides do the same work: GPT-2 fills its key-value cache and gives the
logits of the last position only, and decoding is 128 greedy steps after a prompt of 128 tokens.
"""

import argparse
import hashlib
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from safetensors import safe_open

from cases import DECODED_TOKENS, NAMES, WORKLOADS, folder_of, inputs_of, save_inputs
from measuring import TORCH, arrays_in, check_results, time_rounds, variables_for
from results import duration, figure, print_table, record
from worker import BenchmarkError, Worker

HERE = Path(__file__).parent
CONTENDERS = ["dyn", *TORCH, "onnxruntime"]
PEERS = {"PyTorch": TORCH, "ONNX Runtime": ["onnxruntime"]}
# A call this long is a round by itself, and needs no warm-up call to wake the threads.
LONG_CALL_SECONDS = 0.1


class Process(Worker):
    def peak_bytes(self) -> int:
        """The peak resident memory, mapped files included."""
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])


@dataclass
class Report:
    """The measurements of one model. The innermost keys are contenders."""

    weight_bytes: int
    rounds: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    start_seconds: dict[str, float] = field(default_factory=dict)
    peak_bytes: dict[str, int] = field(default_factory=dict)


def exported(model: str, folder: Path, cache: Path) -> Path:
    """The ONNX file, which is made again when anything that went into it has changed."""
    sources = [(HERE / name).read_text() for name in ("networks.py", "onnx_export.py")]
    weights = (folder / "model.safetensors").stat()
    key = repr([sources, version("torch"), version("timm"), weights.st_size, weights.st_mtime])
    path = cache / "onnx" / f"{model}-{hashlib.sha256(key.encode()).hexdigest()[:12]}.onnx"
    if not path.exists():
        print(f"Exporting {model} to ONNX", file=sys.stderr)
        path.parent.mkdir(exist_ok=True)
        for stale in path.parent.glob(f"{model}-*"):
            stale.unlink()
        subprocess.run([sys.executable, HERE / "onnx_export.py", model, folder, path], check=True)
    return path


def bring_into_memory(path: Path) -> None:
    with path.open("rb") as file:
        while file.read(1 << 24):
            pass


def weight_bytes(folder: Path) -> int:
    """The size of the weights as floats, without the causal masks that GPT-2's file also holds."""
    with safe_open(folder / "model.safetensors", "numpy") as file:
        keys = [key for key in file.keys() if not key.endswith(".attn.bias")]  # noqa: SIM118
        return sum(4 * math.prod(file.get_slice(key).get_shape()) for key in keys)


def time_workload(workers: dict[str, Worker], round_count: int) -> dict[str, list[float]]:
    first = {contender: [float(worker.ask("time", 1))] for contender, worker in workers.items()}
    shortest = min(seconds for (seconds,) in first.values())
    if shortest < LONG_CALL_SECONDS:
        return time_rounds(workers, round_count)
    # A way to run PyTorch that is far behind cannot be its best, and is not timed again.
    best = min(first[contender][0] for contender in TORCH)
    workers = {c: w for c, w in workers.items() if c not in TORCH or first[c][0] < 1.5 * best}
    for _ in range((max(3, round_count // 3) if shortest > 1 else round_count) - 1):
        for contender, worker in workers.items():
            first[contender].append(float(worker.ask("time", 1)))
    return first


def measure(model: str, program: str, cache: Path, threads: int, round_count: int) -> Report:
    folder = folder_of(NAMES[model], program)
    onnx = exported(model, folder, cache)
    for path in (folder / "model.safetensors", onnx):
        bring_into_memory(path)
    shared, torch = variables_for(threads)

    def start(contender: str) -> Process:
        if contender == "dyn":
            return Process(contender, [program, str(folder)], shared)
        script, environment = ("torch_models.py", torch) if contender in TORCH else ("onnx_models.py", shared)
        return Process(
            contender, [sys.executable, str(HERE / script), model, str(folder), str(onnx)], environment
        )

    report = Report(weight_bytes(folder))
    processes: dict[str, Process] = {}
    with ExitStack() as stack:
        inputs, outputs = (stack.enter_context(tempfile.TemporaryDirectory()) for _ in range(2))
        for workload in WORKLOADS[model]:
            print(f"Timing {workload}", file=sys.stderr)
            save_inputs(inputs_of(workload), inputs)
            results = {}
            for contender in CONTENDERS:
                began = time.perf_counter()
                if contender not in processes:
                    processes[contender] = stack.enter_context(closing(start(contender)))
                processes[contender].ask("load", workload, inputs)
                processes[contender].ask("first", outputs)
                report.start_seconds.setdefault(contender, time.perf_counter() - began)
                results[contender] = arrays_in(outputs)
            for contender, arrays in results.items():
                check_results(f"{workload} in {contender}", arrays, results["torch-eager"], None)
            processes["torch-compile"].ask("about")
            report.rounds[workload] = time_workload(dict(processes), round_count)
        report.peak_bytes = {contender: process.peak_bytes() for contender, process in processes.items()}
    return report


def print_speeds(reports: dict[str, Report]) -> None:
    lines = []
    for workload, rounds in (item for report in reports.values() for item in report.rounds.items()):
        cells = [duration(statistics.median(rounds[contender])) for contender in CONTENDERS]
        if workload == "gpt2_decode":
            cells[0] += f", {figure(DECODED_TOKENS / statistics.median(rounds['dyn']))} tokens/s"
        for peer, group in PEERS.items():
            best = min((rounds[contender] for contender in group), key=statistics.median)
            cells.append(str(record("MODELS", workload, peer, rounds["dyn"], best)))
        lines.append([f"`{workload}`", *cells])
    header = ["Workload", *CONTENDERS, *(f"Over {peer}" for peer in PEERS)]
    print_table("MODELS: a warm call, and dyn's speed-up over each peer's best", header, lines)


def print_costs(reports: dict[str, Report]) -> None:
    starts, peaks = [], []
    for model, report in reports.items():
        starts.append([f"`{WORKLOADS[model][0]}`", *map(duration, report.start_seconds.values())])
        cells = [
            f"{peak / 1e6:,.0f} MB, {peak / report.weight_bytes:.2f}x" for peak in report.peak_bytes.values()
        ]
        peaks.append([model, f"{report.weight_bytes / 1e6:,.0f} MB", *cells])
    title = "From a process's start to its first result, with files in memory and Inductor's cache as it was"
    print_table(title, ["Workload", *CONTENDERS], starts)
    title = "Peak resident memory over both workloads, and its ratio to the weights"
    print_table(title, ["Model", "Weights", *CONTENDERS], peaks)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/models/run", usage=argparse.SUPPRESS, add_help=False)
    parser.add_argument("program")
    parser.add_argument("cache", type=Path)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=9)
    given = parser.parse_intermixed_args()
    reports = {
        model: measure(model, given.program, given.cache, given.threads, given.rounds)
        for model in given.models or NAMES
    }
    print(
        f"\nPyTorch {version('torch')}, ONNX Runtime {version('onnxruntime')}, {given.threads} threads.",
        end=" ",
    )
    print(
        f"Medians of {given.rounds} rounds, or {max(3, given.rounds // 3)} where a call takes over a second."
    )
    print_speeds(reports)
    print_costs(reports)


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(f"error: {error}")
