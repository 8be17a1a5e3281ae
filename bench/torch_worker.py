"""Runs one PyTorch contender."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import torch._inductor.config
import torch._inductor.cpu_vec_isa

import workloads
from serving import Subject, serve
from torch_flops import count_flops
from torch_training import Training

MODES = {"torch-eager": None, "torch-compile": "default", "torch-autotune": "max-autotune"}


def about() -> str:
    """Refuses to go on where Inductor would silently generate scalar code."""
    isa = torch._inductor.cpu_vec_isa.pick_vec_isa()
    if not isa:
        sys.exit(
            "Inductor found no SIMD instruction set, so timing it would be unfair. Is libsleef preloaded?"
        )
    return f"PyTorch {torch.__version__}, {isa}, {torch.get_num_threads()} threads"


def with_weights(function: Callable[..., Any], weights: dict[int, torch.Tensor]) -> Callable[..., Any]:
    """The function of its other inputs. Inductor freezes and packs only what a module holds."""
    module = torch.nn.Module()
    module.weights = torch.nn.ParameterList(torch.nn.Parameter(w, False) for w in weights.values())

    def forward(*others: torch.Tensor) -> object:
        inputs = list(others)
        for position, weight in zip(weights, module.weights, strict=True):
            inputs.insert(position, weight)
        return function(*inputs)

    return forward


def load(mode: str | None, name: str, arrays: list[np.ndarray]) -> Subject:
    if name not in workloads.ALL:
        sys.exit(f"{name} is in a C++ table but not in workloads.py")
    function, *examples = workloads.ALL[name]
    # The copy moves the values into PyTorch's own aligned memory.
    inputs = [torch.from_numpy(array).clone() for array in arrays]
    stated, given = ([(t.dtype, t.shape) for t in tensors] for tensors in (examples, inputs))
    if given != stated:
        sys.exit(f"{name}: workloads.py states the inputs {stated}, but the C++ table has {given}")
    torch.compiler.reset()
    torch.set_grad_enabled(name in workloads.TRAINING)
    if name in workloads.TRAINING:
        return Training(function, inputs, mode)
    if not mode:
        return Subject(function, inputs)
    weights = {k: inputs[k] for k, example in enumerate(examples) if isinstance(example, torch.nn.Parameter)}
    if weights and torch._inductor.config.freezing:
        function, inputs = (
            with_weights(function, weights),
            [t for k, t in enumerate(inputs) if k not in weights],
        )
    return Subject(torch.compile(function, mode=mode, fullgraph=True, dynamic=False), inputs)


if __name__ == "__main__":
    torch._inductor.config.freezing = sys.argv[1] == "torch-autotune"
    torch._inductor.config.autotune_num_choices_displayed = 0
    torch._inductor.config.max_autotune_report_choices_stats = False
    serve(about, partial(load, MODES[sys.argv[1]]), count_flops)
