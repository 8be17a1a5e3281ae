"""Runs the LAYERS table in ONNX Runtime, exported from PyTorch with the weights as constants to pack."""

import io
import os
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime
import torch

import workloads
from serving import Subject, serve


def export(function: Callable[..., Any], inputs: list[torch.Tensor], others: list[int]) -> bytes:
    """`others` are the positions of the inputs that are not weights."""

    def forward(*given: torch.Tensor) -> object:
        varying = dict(zip(others, given, strict=True))
        return function(*(varying.get(k, weight) for k, weight in enumerate(inputs)))

    module = torch.nn.Module()
    module.forward = forward
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # that this exporter is deprecated
        torch.onnx.export(module, tuple(inputs[k] for k in others), file, opset_version=20, dynamo=False)
    return file.getvalue()


def load(name: str, arrays: list[np.ndarray]) -> Subject:
    function, *examples = workloads.ALL[name]
    others = [k for k, example in enumerate(examples) if not isinstance(example, torch.nn.Parameter)]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    model = export(function, [torch.from_numpy(array) for array in arrays], others)
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    # With its inputs and outputs bound beforehand, a run copies and converts nothing.
    feeds = {formal.name: arrays[k] for formal, k in zip(session.get_inputs(), others, strict=True)}
    results = tuple(np.zeros_like(result) for result in session.run(None, feeds))
    binding = session.io_binding()
    for key, array in feeds.items():
        binding.bind_cpu_input(key, array)
    for formal, result in zip(session.get_outputs(), results, strict=True):
        binding.bind_output(formal.name, "cpu", 0, result.dtype, result.shape, result.ctypes.data)

    def run(*_bound: np.ndarray) -> tuple[np.ndarray, ...]:
        session.run_with_iobinding(binding)
        return results

    return Subject(run, list(feeds.values()))


if __name__ == "__main__":
    serve(lambda: f"ONNX Runtime {onnxruntime.__version__}, {os.environ['OMP_NUM_THREADS']} threads", load)
