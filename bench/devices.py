"""Times dyn on a device beside PyTorch eager and torch.compile: devices.py WORKER DEVICE [NAME...]

The method is that of measuring.py. Every time includes the wait for the device, and no cache on disk holds
anything at the start.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from measuring import check_results, first_calls, time_rounds
from worker import BenchmarkError, Worker

TABLES = ["OVERHEAD", "FUSION", "LARGE", "SEEDED_MODELS", "TRAINING"]
ROUNDS = 7
# Deep networks add up the roundings of many layers.
TOLERANCE = {"SEEDED_MODELS": 1e-3, "TRAINING": 1e-3}
# Below this time in torch.compile, launches dominate a call.
SMALL_SECONDS = 100e-6


@dataclass(frozen=True)
class Row:
    table: str
    name: str
    seconds: dict[str, float]
    first_call: dict[str, float]

    def speed_against(self, peer: str) -> float:
        return self.seconds[peer] / self.seconds["dyn"]

    def first_call_gain(self) -> float:
        return self.first_call["torch-compile"] / self.first_call["dyn"]

    def __str__(self) -> str:
        ratios = [self.speed_against("torch-eager"), self.speed_against("torch-compile")]
        copy = f"{self.speed_against('copy'):.0%}" if self.table == "LARGE" else ""
        cells = [f"{self.seconds['dyn'] * 1e6:.1f}", *(f"{ratio:.2f}" for ratio in ratios), copy]
        return f"| {self.name} | {' | '.join(cells)} | {self.first_call_gain():.1f} |"


def measure(table: str, name: str, workers: dict[str, Worker], copy: Worker) -> Row:
    with tempfile.TemporaryDirectory() as inputs:
        for worker in workers.values():
            worker.ask("load", name, inputs)
        moved = sum(file.stat().st_size for file in Path(inputs).iterdir())
    first_call, results = first_calls(workers)
    for contender, arrays in results.items():
        check_results(f"{name} in {contender}", arrays, results["torch-eager"], TOLERANCE.get(table))
    if table == "LARGE":
        with tempfile.TemporaryDirectory() as empty:
            copy.ask("load", moved + sum(array.nbytes for array in results["dyn"]), empty)
    rounds = time_rounds(workers | ({"copy": copy} if table == "LARGE" else {}), ROUNDS)
    return Row(table, name, {each: statistics.median(times) for each, times in rounds.items()}, first_call)


def print_summary(rows: list[Row]) -> None:
    small = [row for row in rows if row.seconds["torch-compile"] < SMALL_SECONDS]
    means = {
        "Large loops, as a share of a copy's speed (target 0.85)": [
            row.speed_against("copy") for row in rows if row.table == "LARGE"
        ],
        "Large sizes, against torch.compile (target 1.2)": [
            row.speed_against("torch-compile") for row in rows if row not in small
        ],
        "Small sizes, against torch.compile (target 3)": [
            row.speed_against("torch-compile") for row in small
        ],
        "First calls, against torch.compile (target 10)": [row.first_call_gain() for row in rows],
    }
    print("\nGeometric means:")
    for title, ratios in means.items():
        if ratios:
            print(f"- {title}: {statistics.geometric_mean(ratios):.2f}")


def main(program: str, device: str, *names: str) -> None:
    rows = []
    with ExitStack() as stack:
        empty = stack.enter_context(tempfile.TemporaryDirectory())
        caches = dict.fromkeys(["TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "POCL_CACHE_DIR"], empty)
        variables = os.environ | caches | {"DYN_BENCH_DEVICE": device, "DYN_KERNEL_CACHE": ""}
        script = [sys.executable, str(Path(__file__).with_name("device_torch_worker.py"))]
        commands = {"dyn": [program, "serve"], "torch-eager": script, "torch-compile": script, "copy": script}
        workers = {
            contender: stack.enter_context(closing(Worker(contender, command, variables)))
            for contender, command in commands.items()
        }
        copy = workers.pop("copy")
        listing = subprocess.run(
            [program, "list", *(names or TABLES)], env=variables, stdout=subprocess.PIPE, text=True
        )
        if listing.returncode != 0:
            sys.exit(1)
        print(f"dyn on {device}, and {workers['torch-eager'].ask('about')}. A ratio above 1 is dyn's gain.\n")
        print(
            "| Workload | dyn, µs | Eager | torch.compile | A copy | First call |\n|---|---|---|---|---|---|"
        )
        for line in listing.stdout.splitlines():
            table, name = line.split()
            rows.append(measure(table, name, workers, copy))
            print(rows[-1], flush=True)
    print_summary(rows)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    try:
        main(*sys.argv[1:])
    except BenchmarkError as error:
        sys.exit(f"error: {error}")
