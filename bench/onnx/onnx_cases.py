"""The models that onnx_race.py times, and their inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Case:
    name: str
    # Makes or downloads the model's file, given a folder for it.
    model: Callable[[Path], Path]
    inputs: Arrays
    # The largest norm of the difference from ONNX Runtime's output, over the norm of that output.
    tolerance: float = 1e-4


def published(repository: str, file: str, _: Path) -> Path:
    return Path(hf_hub_download(repository, file))


def resnet18(folder: Path) -> Path:
    path = folder / "resnet18.onnx"
    if not path.exists():
        import timm
        import torch

        model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
        batch = {"x": {0: torch.export.Dim.DYNAMIC}}
        torch.onnx.export(model, (torch.rand(2, 3, 224, 224),), path, dynamic_shapes=batch, verbose=False)
    return path


def sentences(count: int, length: int) -> Arrays:
    """Random token ids. Each sentence has one more token of padding than the one before."""
    ids = np.random.default_rng(0).integers(1000, 30000, (count, length))
    mask = (np.arange(length) < length - np.arange(count)[:, None]).astype(np.int64)
    return {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def phonemes(count: int) -> Arrays:
    """Piper puts a 0 between phonemes. Both noises are 0, so that the two sides' sounds can be compared."""
    ids = np.random.default_rng(0).integers(14, 60, (1, count)) * (np.arange(count) % 2 == 0)
    return {"input": ids, "input_lengths": np.array([count]), "scales": np.array([0, 1, 0], np.float32)}


def images(count: int) -> Arrays:
    return {"x": np.random.default_rng(0).standard_normal((count, 3, 224, 224), np.float32)}


minilm = partial(published, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
minilm_int8 = partial(published, "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
piper = partial(published, "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
# One activation that rounds the other way changes all that follow. So ONNX Runtime differs from itself by 0.1
# when its optimizations are turned off.
QUANTIZED_TOLERANCE = 0.15
CASES = [
    Case("minilm 1x32", minilm, sentences(1, 32)),
    Case("minilm 8x128", minilm, sentences(8, 128)),
    Case("minilm-int8 1x32", minilm_int8, sentences(1, 32), QUANTIZED_TOLERANCE),
    Case("minilm-int8 8x128", minilm_int8, sentences(8, 128), QUANTIZED_TOLERANCE),
    Case("piper 21", piper, phonemes(21), 1e-3),
    Case("piper 101", piper, phonemes(101), 1e-3),
    Case("resnet18 1", resnet18, images(1)),
    Case("resnet18 8", resnet18, images(8)),
]
