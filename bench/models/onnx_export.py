"""Exports one model for ONNX Runtime: onnx_export.py MODEL FOLDER OUT.onnx

Attention becomes ONNX Runtime's own fused operators, which its optimiser would not find in a traced graph.
GPT-2's attention operator writes into the key-value cache in place.
"""

import sys
import warnings
from pathlib import Path
from typing import Any

import torch
from onnxruntime.transformers.optimizer import optimize_model
from torch import Tensor

import networks
from cases import inputs_of

OPSET = 17


class Contributed(torch.autograd.Function):  # type: ignore[misc]
    """An operator of the domain com.microsoft. Tracing needs only its results' shapes, which `like` has."""

    @staticmethod
    def forward(_: object, name: str, heads: int, count: int, *like_and_inputs: Tensor) -> object:
        results = tuple(like.clone() for like in like_and_inputs[:count])
        return results if count > 1 else results[0]

    @staticmethod
    def symbolic(graph: Any, name: str, heads: int, count: int, *like_and_inputs: Any) -> object:  # noqa: ANN401
        like, inputs = like_and_inputs[:count], list(like_and_inputs[count:])
        attributes = {"num_heads_i": heads}
        if name == "GroupQueryAttention":
            attributes["kv_num_heads_i"] = heads
            absent = graph.op("prim::Constant")
            absent.setType(torch._C.OptionalType.ofTensor())
            inputs[1:1] = [absent, absent]  # the keys and values come packed with the queries
        results = graph.op(f"com.microsoft::{name}", *inputs, outputs=count, **attributes)
        for result, model in zip(results if count > 1 else [results], like, strict=True):
            result.setType(model.type())
        return results


class GPT2(networks.GPT2):
    def attend(self, qkv: Tensor, positions: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        last = positions[-1:].int()
        like = qkv[:, :, : self.config["n_embd"]], keys, values
        mixed, *present = Contributed.apply(
            "GroupQueryAttention", self.heads, 3, *like, qkv, keys, values, last, (last + 1)[0]
        )
        self.present += present
        return mixed

    def forward(self, ids: Tensor, positions: Tensor, *cache: Tensor) -> tuple[Tensor, ...]:
        self.present: list[Tensor] = []
        return super().forward(ids, positions, *cache), *self.present


class MiniLM(networks.MiniLM):
    def attend(self, x: Tensor, mask: Tensor, layer: str) -> Tensor:
        lengths = mask.sum(1).int()
        return Contributed.apply(
            "Attention", self.heads, 1, x, x, self.weight(layer).t(), self.bias(layer), lengths
        )


def export(model: str, folder: Path, path: Path) -> None:
    inputs = [torch.from_numpy(array) for array in inputs_of(f"{model}_1")]
    outputs = ["result"]
    if model == "gpt2":
        network = GPT2(folder)
        cache = network.empty_cache(1)
        inputs += [torch.arange(inputs[0].shape[1]), *cache]
        axes = {"ids": {1: "new"}, "positions": {0: "total"}}
        axes |= {f"past_{i}": {2: "room"} for i in range(len(cache))}
        outputs += [f"present_{i}" for i in range(len(cache))]
    elif model == "minilm":
        network, axes = MiniLM(folder), {"ids": {0: "batch"}, "mask": {0: "batch"}}
    else:
        network, axes = networks.resnet(folder), {"images": {0: "batch"}}
    partial = path.with_suffix(".part")
    torch.onnx.export(
        network,
        tuple(inputs),
        partial,
        input_names=list(axes),
        output_names=outputs,
        dynamic_axes=axes | {name: {2: "room"} for name in outputs[1:]},
        opset_version=OPSET,
        custom_opsets={} if model == "resnet18" else {"com.microsoft": 1},
        dynamo=False,
    )
    if model == "gpt2":
        # A session alone leaves its GELU and its residual additions unfused.
        heads, width = network.heads, network.config["n_embd"]
        optimize_model(str(partial), "gpt2", heads, width, opt_level=0).save_model_to_file(str(partial))
    partial.rename(path)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the tracing exporter is deprecated
    torch.set_grad_enabled(False)
    export(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
