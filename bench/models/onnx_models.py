"""Runs ONNX Runtime on one model, and answers the commands that ../worker.py describes."""

import os
from functools import cache
from typing import Any

import numpy as np
import onnxruntime

from cases import DECODED_TOKENS, PROMPT_TOKENS, decoding, worker_arguments
from serving import Subject, serve

MODEL, FOLDER, EXPORTED, CONTENDER = worker_arguments()
# A binding does not keep its arrays alive.
buffers: list[np.ndarray] = []


@cache
def session() -> Any:  # noqa: ANN401
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    return onnxruntime.InferenceSession(EXPORTED, options, ["CPUExecutionProvider"])


def load_gpt2(workload: str, prompt: np.ndarray) -> Subject:
    binding, positions = session().io_binding(), np.arange(PROMPT_TOKENS + DECODED_TOKENS)
    binding.bind_output("result")
    for past in session().get_inputs()[2:]:
        _, heads, _, features = past.shape
        room = np.zeros((1, heads, len(positions), features), np.float32)
        # With one buffer for both, the cache is not copied.
        shared = onnxruntime.OrtValue.ortvalue_from_numpy(room)
        binding.bind_ortvalue_input(past.name, shared)
        binding.bind_ortvalue_output(past.name.replace("past", "present"), shared)
        buffers.append(room)

    def run(ids: np.ndarray, length: int) -> np.ndarray:
        binding.bind_cpu_input("ids", ids)
        binding.bind_cpu_input("positions", positions[:length])
        session().run_with_iobinding(binding)
        return np.array(binding.get_outputs()[0].numpy())

    if workload == "gpt2_prefill":
        return Subject(lambda: run(prompt, PROMPT_TOKENS), [])
    return decoding(run(prompt, PROMPT_TOKENS), lambda token, length: run(np.array([[token]]), length))


def load(workload: str, arrays: list[np.ndarray]) -> Subject:
    if MODEL == "gpt2":
        return load_gpt2(workload, *arrays)
    feed = {each.name: array for each, array in zip(session().get_inputs(), arrays, strict=True)}
    run = session().run
    return Subject(lambda: run(None, feed)[0], [])


if __name__ == "__main__":
    serve(lambda: f"ONNX Runtime {onnxruntime.__version__}", load)
