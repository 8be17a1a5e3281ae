"""The table SEEDED_MODELS in PyTorch. Each network takes its weights in the order of `dyn::parameters`."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import torch
import torch.nn.functional as F
from torch import Tensor

Weights = Iterator[Tensor]


def token_ids(count: int, device: torch.device) -> Tensor:
    return torch.arange(count, device=device) * 101 % 30000


def pair(weights: Weights) -> list[Tensor]:
    return list(islice(weights, 2))


def gpt2(past: int, ids: Tensor, cache: Tensor, *all_weights: Tensor) -> Tensor:
    def projection(x: Tensor) -> Tensor:
        return x @ next(weights) + next(weights)

    weights, total = iter(all_weights), past + len(ids)
    words, positions = pair(weights)
    x = words[ids] + positions[past:total]
    for keys, values in cache:
        q, k, v = projection(F.layer_norm(x, (768,), *pair(weights))).view(-1, 3, 12, 64).permute(1, 2, 0, 3)
        keys[:, past:total], values[:, past:total] = k, v
        seen = keys[None, :, :total], values[None, :, :total]
        mixed = F.scaled_dot_product_attention(q[None], *seen, is_causal=past == 0)[0]
        x = x + projection(mixed.transpose(0, 1).flatten(1))
        x = x + projection(F.gelu(projection(F.layer_norm(x, (768,), *pair(weights))), approximate="tanh"))
    return F.linear(F.layer_norm(x[-1], (768,), *pair(weights)), words)


def minilm(ids: Tensor, mask: Tensor, *all_weights: Tensor) -> Tensor:
    def linear(x: Tensor) -> Tensor:
        return F.linear(x, *pair(weights))

    def norm(x: Tensor) -> Tensor:
        return F.layer_norm(x, (384,), *pair(weights), 1e-12)

    weights = iter(all_weights)
    words, positions, types = islice(weights, 3)
    x = norm(words[ids] + types[0] + positions[: ids.shape[1]])
    for _ in range(6):
        q, k, v = [linear(x).unflatten(2, (12, -1)).transpose(1, 2) for _ in range(3)]
        mixed = F.scaled_dot_product_attention(q, k, v, mask[:, None, None] != 0)
        x = norm(linear(mixed.transpose(1, 2).flatten(2)) + x)
        x = norm(linear(F.gelu(linear(x))) + x)
    share = mask[:, :, None].float()
    return F.normalize((x * share).sum(1) / share.sum(1).clamp(min=1e-9))


def resnet18(x: Tensor, means: Tensor, variances: Tensor, *all_weights: Tensor) -> Tensor:
    def layer(x: Tensor, stride: int) -> Tensor:
        kernel = next(weights)
        y, channels = F.conv2d(x, kernel, None, stride, kernel.shape[2] // 2), len(kernel)
        return F.batch_norm(y, means[:channels], variances[:channels], *pair(weights))

    weights = iter(all_weights)
    x = F.max_pool2d(layer(x, 2).relu(), 3, 2, 1)
    for stride in (1, 1, 2, 1, 2, 1, 2, 1):
        x = (layer(layer(x, stride).relu(), 1) + (x if stride == 1 else layer(x, stride))).relu()
    return F.linear(x.mean((2, 3)), *pair(weights))


def bound(name: str, device: torch.device) -> Callable[..., Tensor] | None:
    """The workload as a function of its weights, or None if it is not in this table."""
    match name.split("_"):
        case ["gpt2", part]:
            past, length = (0, 128) if part == "prefill" else (128, 1)
            cache = [tuple(torch.zeros(12, 1024, 64, device=device) for _ in range(2)) for _ in range(12)]
            return partial(gpt2, past, token_ids(length, device), cache)
        case ["minilm", batch]:
            ids = token_ids(int(batch) * 64, device).view(-1, 64)
            return partial(minilm, ids, torch.ones_like(ids))
        case ["resnet18", batch]:
            shape = (int(batch), 3, 224, 224)
            images = (token_ids(math.prod(shape), device) / 30000).view(shape)
            return partial(resnet18, images, torch.zeros(512, device=device), torch.ones(512, device=device))
    return None
