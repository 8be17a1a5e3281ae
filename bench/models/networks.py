"""GPT-2, MiniLM and ResNet-18 in PyTorch, for it to run and to export to ONNX.

The first two are written out, since transformers' own classes would slow the peers down: they take seconds
to import, and grow the key-value cache by copying it. agreement.py is what compares dyn with transformers.
"""

import json
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn


class Published(nn.Module):  # type: ignore[misc]
    """Holds a checkpoint's tensors as parameters, which Inductor may freeze and pack."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.config = json.loads((folder / "config.json").read_text())
        self.weights = nn.ParameterDict()
        for key, value in load_file(folder / "model.safetensors").items():
            if value.is_floating_point() and not key.endswith(".attn.bias"):
                self.keep(key, value)

    def keep(self, key: str, value: Tensor) -> None:
        self.weights[key.replace(".", "/")] = nn.Parameter(value, requires_grad=False)

    def weight(self, layer: str) -> Tensor:
        return self.weights[f"{layer}/weight"]

    def bias(self, layer: str) -> Tensor:
        return self.weights[f"{layer}/bias"]

    def linear(self, x: Tensor, layer: str) -> Tensor:
        return F.linear(x, self.weight(layer), self.bias(layer))

    def norm(self, x: Tensor, layer: str, epsilon: float) -> Tensor:
        return F.layer_norm(x, self.weight(layer).shape, self.weight(layer), self.bias(layer), epsilon)


class GPT2(Published):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.layers, self.heads = self.config["n_layer"], self.config["n_head"]
        self.epsilon = self.config["layer_norm_epsilon"]

    def linear(self, x: Tensor, layer: str) -> Tensor:
        return F.linear(x, self.weight(layer).t(), self.bias(layer))

    def empty_cache(self, length: int) -> list[Tensor]:
        """The keys, then the values, of each layer."""
        shape = (1, self.heads, length, self.config["n_embd"] // self.heads)
        return [torch.zeros(shape) for _ in range(2 * self.layers)]

    def attend(self, qkv: Tensor, positions: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        length, total = qkv.shape[1], positions.shape[0]
        q, k, v = qkv.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        keys[:, :, positions[-length:]] = k
        values[:, :, positions[-length:]] = v
        mixed = F.scaled_dot_product_attention(
            q, keys[:, :, :total], values[:, :, :total], is_causal=length > 1
        )
        return mixed.transpose(1, 2).flatten(2)

    def forward(self, ids: Tensor, positions: Tensor, *cache: Tensor) -> Tensor:
        """The logits after `ids`, a whole prompt or one more token. `positions` has every token so far."""
        x = F.embedding(ids, self.weight("wte")) + F.embedding(positions[-ids.shape[1] :], self.weight("wpe"))
        for i in range(self.layers):
            qkv = self.linear(self.norm(x, f"h/{i}/ln_1", self.epsilon), f"h/{i}/attn/c_attn")
            x = x + self.linear(self.attend(qkv, positions, *cache[2 * i : 2 * i + 2]), f"h/{i}/attn/c_proj")
            wide = self.linear(self.norm(x, f"h/{i}/ln_2", self.epsilon), f"h/{i}/mlp/c_fc")
            x = x + self.linear(F.gelu(wide, approximate="tanh"), f"h/{i}/mlp/c_proj")
        return F.linear(self.norm(x[:, -1], "ln_f", self.epsilon), self.weight("wte"))


class MiniLM(Published):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.layers, self.heads = self.config["num_hidden_layers"], self.config["num_attention_heads"]
        self.epsilon = self.config["layer_norm_eps"]
        # One product gives the queries, keys and values.
        for layer in (f"encoder/layer/{i}/attention/self" for i in range(self.layers)):
            for kind in ("weight", "bias"):
                parts = [self.weights.pop(f"{layer}/{part}/{kind}") for part in ("query", "key", "value")]
                self.keep(f"{layer}/{kind}", torch.cat(parts))

    def attend(self, x: Tensor, mask: Tensor, layer: str) -> Tensor:
        q, k, v = self.linear(x, layer).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        return F.scaled_dot_product_attention(q, k, v, mask[:, None, None] != 0).transpose(1, 2).flatten(2)

    def add_and_norm(self, x: Tensor, residual: Tensor, layer: str) -> Tensor:
        return self.norm(self.linear(x, f"{layer}/dense") + residual, f"{layer}/LayerNorm", self.epsilon)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        words, types, positions = (
            self.weight(f"embeddings/{kind}_embeddings") for kind in ("word", "token_type", "position")
        )
        x = F.embedding(ids, words) + types[0] + positions[: ids.shape[1]]
        x = self.norm(x, "embeddings/LayerNorm", self.epsilon)
        for layer in (f"encoder/layer/{i}" for i in range(self.layers)):
            x = self.add_and_norm(
                self.attend(x, mask, f"{layer}/attention/self"), x, f"{layer}/attention/output"
            )
            x = self.add_and_norm(F.gelu(self.linear(x, f"{layer}/intermediate/dense")), x, f"{layer}/output")
        share = mask[:, :, None].float()
        return F.normalize((x * share).sum(1) / share.sum(1).clamp(min=1e-9))


def resnet(folder: Path) -> Any:  # noqa: ANN401
    import timm  # only this model's start should pay for it

    return timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
