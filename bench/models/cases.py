"""The table MODELS, and what its Python contenders share."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from serving import Subject

NAMES = {
    "gpt2": "openai-community/gpt2",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "resnet18": "timm/resnet18.a1_in1k",
}
PROMPT_TOKENS, DECODED_TOKENS, SENTENCE_TOKENS = 128, 128, 64
WORKLOADS = {
    "gpt2": ["gpt2_prefill", "gpt2_decode"],
    "minilm": ["minilm_1", "minilm_32"],
    "resnet18": ["resnet18_1", "resnet18_16"],
}


def folder_of(name: str, program: str) -> Path:
    """The model's folder, which dyn's worker downloads as the examples do. Every contender reads it."""
    fetching = subprocess.run([program, name, "fetch"], stdout=subprocess.PIPE, text=True)
    if fetching.returncode != 0:
        sys.exit(1)
    return Path(fetching.stdout.rstrip("\n"))


def save_inputs(arrays: list[np.ndarray], folder: str) -> None:
    for index, array in enumerate(arrays):
        np.save(f"{folder}/{index:02}.npy", array)


def inputs_of(workload: str) -> list[np.ndarray]:
    random = np.random.default_rng(0)
    match workload.split("_"):
        case ["gpt2", _]:
            return [random.integers(50_000, size=(1, PROMPT_TOKENS))]
        case ["minilm", batch]:
            ids = random.integers(1_000, 30_000, size=(int(batch), SENTENCE_TOKENS))
            return [ids, np.ones_like(ids)]
        case [_, batch]:
            return [random.standard_normal((int(batch), 3, 224, 224), np.float32)]
    raise ValueError(f"there is no workload {workload}")


def worker_arguments() -> tuple[str, Path, Path, str]:
    """The model's key in NAMES, its folder, its ONNX file, and the contender."""
    model, folder, exported, contender = sys.argv[1:]
    return model, Path(folder), Path(exported), contender


def decoding(prompt_logits: Any, step: Callable[[int, int], Any]) -> Subject:  # noqa: ANN401
    """Greedy steps after a prompt that is in the cache. `step` takes a token and the new length."""

    def decode() -> object:
        logits = prompt_logits
        for length in range(PROMPT_TOKENS + 1, PROMPT_TOKENS + DECODED_TOKENS + 1):
            logits = step(int(np.asarray(logits).argmax()), length)
        return logits

    return Subject(decode, [])
