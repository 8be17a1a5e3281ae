"""Compares dyn's logits and llama.cpp's with those of float weights, and then times the two in turns."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from llama_cpp_side import PROMPT_TOKENS, Floats, Peer, convert

TEXT = Path("/usr/share/common-licenses/GPL-3")
TARGET = 1.1
# For each width, llama.cpp's types, and the largest mean divergence from float that either side may have.
WIDTHS = {16: (["BF16", "F16"], 1e-3), 8: (["Q8_0"], 2e-2), 4: (["Q4_0"], 0.5)}
# Longer than an idle OpenMP thread spins, so that one side's threads do not slow the other's.
PAUSE_SECONDS = 0.1


class Worker:
    """dyn's side: see worker.cpp."""

    def __init__(self, program: Path, threads: int, bits: int, rounds_activations: bool = True) -> None:
        settings = os.environ | {"OMP_NUM_THREADS": str(threads)}
        pipe = subprocess.PIPE
        self.process = subprocess.Popen([program], stdin=pipe, stdout=pipe, text=True, env=settings)
        self.folder = Path(self.ask("files"))
        self.tokens = [int(word) for word in self.ask(f"tokens {TEXT}").split()]
        self.ask(f"load {bits} {int(rounds_activations)}")

    def ask(self, command: str) -> str:
        assert self.process.stdin and self.process.stdout
        print(command, file=self.process.stdin, flush=True)
        if not (answer := self.process.stdout.readline()):
            sys.exit(f"error: dyn's worker ended on '{command}'")
        return answer.strip()

    def logits(self) -> Floats:
        with tempfile.NamedTemporaryFile() as file:
            self.ask(f"logits {file.name}")
            return np.fromfile(file.name, np.float32).reshape(len(self.tokens) - PROMPT_TOKENS + 1, -1)

    def time(self) -> tuple[float, float]:
        prompt, rest = self.ask("time").split()
        return float(prompt), float(rest)


def divergence(wanted: Floats, found: Floats) -> float:
    """The Kullback-Leibler divergence between the logits' distributions, as a mean over the positions."""
    shifted = (rows.astype(np.float64) - rows.max(1, keepdims=True) for rows in (wanted, found))
    p, q = (rows - np.log(np.exp(rows).sum(1, keepdims=True)) for rows in shifted)
    return float((np.exp(p) * (p - q)).sum(1).mean())


def race(sides: dict[str, Worker | Peer], wanted: Floats, bound: float, rounds: int, steps: int) -> None:
    errors = {name: divergence(wanted, side.logits()) for name, side in sides.items()}
    for name, error in errors.items():
        if not error <= bound:
            sys.exit(
                f"error: the logits of {name} diverge by {error:.2g} from those of float; {bound} is allowed"
            )
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in sides}
    for _ in range(rounds + 1):
        for name, side in sides.items():
            time.sleep(PAUSE_SECONDS)
            times[name].append(side.time())
    speeds = {
        name: [
            count / statistics.median(run[k] for run in runs[1:])
            for k, count in enumerate([PROMPT_TOKENS, steps])
        ]
        for name, runs in times.items()
    }
    for name, (prefill, decode) in speeds.items():
        print(f"  {name:36}{prefill:9.0f}{decode:9.1f}{errors[name]:12.2g}")
    for k, phase in enumerate(["prefill", "decode"]):
        best = max(speed[k] for name, speed in speeds.items() if name.startswith("llama.cpp"))
        ratio = speeds["dyn"][k] / best
        verdict = "meets" if ratio >= TARGET else "MISSES"
        print(f"  {phase} over llama.cpp's best: {ratio:.2f}, {verdict} {TARGET}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worker", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("widths", type=int, nargs="*")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_intermixed_args()

    exact = Worker(given.worker, given.threads, 32)
    wanted, steps = exact.logits(), len(exact.tokens) - PROMPT_TOKENS
    exact.process.communicate()
    print(f"Tokens per second on {given.threads} threads: {PROMPT_TOKENS} at once, then {steps} one by one")
    for bits in given.widths or WIDTHS:
        kinds, bound = WIDTHS[bits]
        sides: dict[str, Worker | Peer] = {"dyn": Worker(given.worker, given.threads, bits)}
        sides["dyn, float activations"] = Worker(given.worker, given.threads, bits, rounds_activations=False)
        for kind in kinds:
            path = given.cache / f"{exact.folder.name}-{kind}.gguf"
            if not path.exists():
                convert(exact.folder, kind, path)
            sides[f"llama.cpp {kind}"] = Peer(path, exact.tokens, given.threads, False)
            sides[f"llama.cpp {kind}, flash attention"] = Peer(path, exact.tokens, given.threads, True)
        print(f"{f'{bits} bits':38}{'prefill':>9}{'decode':>9}{'divergence':>12}", flush=True)
        race(sides, wanted, bound, given.rounds, steps)


if __name__ == "__main__":
    main()
