"""Runs one PyTorch contender on one model, and answers the commands that ../worker.py describes."""

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch

import inductor
import networks
from cases import DECODED_TOKENS, PROMPT_TOKENS, decoding, worker_arguments
from serving import Subject, serve

MODEL, FOLDER, _, CONTENDER = worker_arguments()
MODE = inductor.MODES[CONTENDER]
LENGTH = PROMPT_TOKENS + DECODED_TOKENS


def about() -> str:
    return f"PyTorch {torch.__version__}, {inductor.instruction_set()}"


@cache
def network() -> Any:  # noqa: ANN401
    if MODEL == "resnet18":
        return networks.resnet(FOLDER).to(memory_format=torch.channels_last)
    return {"gpt2": networks.GPT2, "minilm": networks.MiniLM}[MODEL](FOLDER)


@cache
def forward() -> Callable[..., torch.Tensor]:
    """The network, compiled for each shape. Only the length of the text is marked as dynamic."""
    if MODE:
        inductor.configure(MODE)
    compiled: Callable[..., torch.Tensor] = (
        torch.compile(network(), mode=MODE, fullgraph=True, dynamic=False) if MODE else network()
    )
    return compiled


def load_gpt2(workload: str, prompt: torch.Tensor) -> Subject:
    run, keys_and_values = forward(), network().empty_cache(LENGTH)
    prefill = partial(run, prompt, torch.arange(PROMPT_TOKENS), *keys_and_values)
    if workload == "gpt2_prefill":
        return Subject(prefill, [])
    positions = [torch.arange(length) for length in range(LENGTH + 1)]
    if MODE:
        for each in positions:
            torch._dynamo.maybe_mark_dynamic(each, 0)  # a full cache gets code of its own
    return decoding(
        prefill(), lambda token, length: run(torch.tensor([[token]]), positions[length], *keys_and_values)
    )


def load(workload: str, arrays: list[np.ndarray]) -> Subject:
    inputs = [torch.from_numpy(array).clone() for array in arrays]
    if MODEL == "gpt2":
        return load_gpt2(workload, *inputs)
    if MODEL == "resnet18":
        inputs = [inputs[0].contiguous(memory_format=torch.channels_last)]
    return Subject(forward(), inputs)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "TypedStorage is deprecated")  # from within Inductor
    torch.set_grad_enabled(False)
    serve(about, load)
