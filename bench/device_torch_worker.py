"""Runs one PyTorch contender, or a plain copy, on the GPU. Where PyTorch has none, it uses the processor."""

import sys
from functools import partial

import numpy as np
import torch

import inductor
import seeded_models
import workloads
from serving import Subject, serve
from torch_training import Training

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def about() -> str:
    name = torch.cuda.get_device_name() if DEVICE.type == "cuda" else "the processor"
    return f"PyTorch {torch.__version__} on {name}"


def load_copy(name: str, _arrays: list[np.ndarray]) -> Subject:
    """`name` is the number of bytes that it moves in all."""
    source = torch.zeros(max(int(name) // 8, 1), device=DEVICE)
    return Subject(torch.Tensor.copy_, [torch.empty_like(source), source])


def load(mode: str | None, name: str, arrays: list[np.ndarray]) -> Subject:
    inputs = [torch.from_numpy(array).to(DEVICE, copy=True) for array in arrays]
    torch.compiler.reset()
    torch.set_grad_enabled(name in workloads.TRAINING)
    function = seeded_models.bound(name, DEVICE) or workloads.ALL[name.removesuffix("_large")][0]
    if name in workloads.TRAINING:
        return Training(function, inputs, mode)
    return Subject(
        torch.compile(function, mode=mode, fullgraph=True, dynamic=False) if mode else function, inputs
    )


if __name__ == "__main__":
    torch.backends.cudnn.allow_tf32 = False  # dyn's products of floats keep their full precision too
    if DEVICE.type == "cuda":
        Subject.wait = staticmethod(torch.cuda.synchronize)
        Subject.read = staticmethod(lambda tensor: tensor.cpu().numpy())
    serve(about, load_copy if sys.argv[1] == "copy" else partial(load, inductor.MODES[sys.argv[1]]))
