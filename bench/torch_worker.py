"""Runs one PyTorch contender, answering the commands that worker.py describes."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch._inductor.config
import torch._inductor.cpu_vec_isa

import workloads

MODES = {"torch-eager": None, "torch-compile": "default", "torch-autotune": "max-autotune"}


def instruction_set() -> str:
    """Refuses to go on where Inductor would silently generate scalar code."""
    isa = torch._inductor.cpu_vec_isa.pick_vec_isa()
    if not isa:
        sys.exit(
            "Inductor found no SIMD instruction set, so timing it would be unfair. Is libsleef preloaded?"
        )
    return str(isa)


def read_inputs(name: str, folder: Path) -> list[torch.Tensor]:
    # The copy moves the values into PyTorch's own aligned memory.
    inputs = [torch.from_numpy(np.load(path)).clone() for path in sorted(folder.glob("*.npy"))]
    stated = [(t.dtype, t.shape) for t in workloads.ALL[name][1:]]
    given = [(t.dtype, t.shape) for t in inputs]
    if given != stated:
        sys.exit(f"{name}: workloads.py states the inputs {stated}, but the C++ table has {given}")
    return inputs


def first_call(function: Callable[..., Any], inputs: list[torch.Tensor], folder: Path) -> float:
    before = [t.clone() for t in inputs]
    start = time.perf_counter()
    returned = function(*inputs)
    seconds = time.perf_counter() - start
    results = [returned] if isinstance(returned, torch.Tensor) else list(returned or ())
    results += [new for new, old in zip(inputs, before, strict=True) if not torch.equal(new, old)]
    for index, result in enumerate(results):
        np.save(folder / f"{index:02}.npy", result.numpy())
    return seconds


def time_calls(function: Callable[..., Any], inputs: list[torch.Tensor], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        function(*inputs)
    return (time.perf_counter() - start) / calls


def serve(contender: str) -> None:
    # Whatever PyTorch prints must not be taken for an answer.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    mode = MODES[contender]
    torch._inductor.config.freezing = mode == "max-autotune"
    torch.set_grad_enabled(False)
    function: Callable[..., Any]
    for line in sys.stdin:
        answer: object = "ok"
        match line.rstrip("\n").split("\t"):
            case ["about"]:
                answer = (
                    f"PyTorch {torch.__version__}, {instruction_set()}, {torch.get_num_threads()} threads"
                )
            case ["load", name, folder]:
                if name not in workloads.ALL:
                    sys.exit(f"{name} is in a C++ table but not in workloads.py")
                torch.compiler.reset()
                function, inputs = workloads.ALL[name][0], read_inputs(name, Path(folder))
                if mode:
                    function = torch.compile(function, mode=mode, fullgraph=True, dynamic=False)
            case ["first", folder]:
                answer = first_call(function, inputs, Path(folder))
            case ["time", calls]:
                answer = time_calls(function, inputs, int(calls))
            case _:
                sys.exit(f"unknown command {line!r}")
        print(answer, file=answers, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
