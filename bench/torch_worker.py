"""Runs one PyTorch contender."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

import inductor
import workloads
from serving import Subject, serve
from torch_flops import count_flops
from torch_training import Training


def about() -> str:
    return f"PyTorch {torch.__version__}, {inductor.instruction_set()}, {torch.get_num_threads()} threads"


def with_weights(function: Callable[..., Any], weights: dict[int, torch.Tensor]) -> Callable[..., Any]:
    """Binds the weights to the function, in a module: Inductor freezes and packs only what a module holds."""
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
    if weights and inductor.freezes(mode):
        function, inputs = (
            with_weights(function, weights),
            [t for k, t in enumerate(inputs) if k not in weights],
        )
    return Subject(torch.compile(function, mode=mode, fullgraph=True, dynamic=False), inputs)


if __name__ == "__main__":
    inductor.configure(inductor.MODES[sys.argv[1]])
    serve(about, partial(load, inductor.MODES[sys.argv[1]]), count_flops)
