"""The benchmark's workloads, stated in PyTorch: name -> (function, *inputs).

A workload is timed once a C++ table states it under the same name, with the same formula and shapes. The
values of the inputs come from that table, so that every contender reads the same.

To add a table, state it here and in `ALL`, copy layers.cpp, and name the copy in meson.build.
"""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, randn

import fields

Table = dict[str, tuple[Any, ...]]


def positive(*shape: int) -> Tensor:
    return torch.rand(*shape) + 0.5


def weight(*shape: int) -> Tensor:
    """An input that is the same in every call, which PyTorch may freeze and pack."""
    return torch.nn.Parameter(randn(shape), requires_grad=False)


def black_scholes(spot: Tensor, strike: Tensor, years: Tensor) -> Tensor:
    def cdf(d: Tensor) -> Tensor:
        return 0.5 * (1 + torch.erf(d * 0.70710678))

    spread = 0.2 * years.sqrt()
    d1 = ((spot / strike).log() + 0.07 * years) / spread
    return spot * cdf(d1) - strike * (-0.05 * years).exp() * cdf(d1 - spread)


def adam(p: Tensor, g: Tensor, m: Tensor, v: Tensor) -> None:
    m.mul_(0.9).add_(g * 0.1)
    v.mul_(0.999).add_(g * g * 0.001)
    p.sub_(1e-3 * m / (v.sqrt() + 1e-8))


def heat(u: Tensor) -> Tensor:
    mid = u[1:-1, 1:-1]
    return mid + 0.1 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * mid)


def nbody(p: Tensor) -> Tensor:
    d = p[:, :, None] - p[:, None, :]
    r = ((d * d).sum(0) + 1e-3).rsqrt()
    return (d * (r * r * r)).sum(2)


def standardize_columns(x: Tensor) -> Tensor:
    centred = x - x.mean(0)
    return centred * ((centred * centred).mean(0) + 1e-5).rsqrt()


def lstm_cell(x: Tensor, h: Tensor, c: Tensor, w: Tensor, u: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    i, f, g, o = (x @ w + h @ u + b).chunk(4, 1)
    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    return o.sigmoid() * c.tanh(), c


def encoder_block(x: Tensor, qkv: Tensor, out: Tensor, up: Tensor, down: Tensor) -> Tensor:
    q, k, v = (F.layer_norm(x, (384,)) @ qkv).view(128, 3, 12, 32).permute(1, 2, 0, 3)
    mixed = (q @ k.transpose(1, 2) * 0.17).softmax(-1) @ v
    x = x + mixed.transpose(0, 1).reshape(128, 384) @ out
    return x + F.gelu(F.layer_norm(x, (384,)) @ up) @ down


def mlp(x: Tensor, *w: Tensor) -> Tensor:
    return F.linear(F.linear(F.linear(x, *w[:2]).relu(), *w[2:4]).relu(), *w[4:])


def cnn(x: Tensor, *w: Tensor) -> Tensor:
    x = F.max_pool2d(F.conv2d(x, w[0], w[1]).relu(), 2)
    return F.linear(F.max_pool2d(F.conv2d(x, w[2], w[3]).relu(), 2).flatten(1), *w[4:])


def transformer(x: Tensor, *w: Tensor) -> Tensor:
    """Two of `encoder_block` on a batch, and a linear layer on the mean of the tokens."""
    for qkv, out, up, down in (w[:4], w[4:8]):
        q, k, v = (F.layer_norm(x, (384,)) @ qkv).view(8, 128, 3, 12, 32).permute(2, 0, 3, 1, 4)
        mixed = (q @ k.transpose(2, 3) * 0.17).softmax(-1) @ v
        x = x + mixed.transpose(1, 2).reshape(8, 128, 384) @ out
        x = x + F.gelu(F.layer_norm(x, (384,)) @ up) @ down
    return F.linear(x.mean(1), *w[8:])


def chain(ops: int, x: Tensor, y: Tensor) -> Tensor:
    for _ in range(ops // 2):
        x = x * 0.5 + y
    return x


N = 1 << 20

OVERHEAD: Table = {
    "sin_cos_16": (lambda x: x.sin() + x.cos(), randn(16)),
    **{f"chain_of_{ops}": (partial(chain, ops), randn(16), randn(16)) for ops in (4, 68)},
}

FUSION: Table = {
    "sin_cos": (lambda x: x.sin() + x.cos(), randn(N)),
    "bias_gelu": (lambda x, b: F.gelu(x + b, approximate="tanh"), randn(1024, 1024), randn(1024)),
    "softmax": (lambda x: (x * 0.125).softmax(-1), randn(1024, 1024)),
    "add_layer_norm": (
        lambda x, r, g, b: F.layer_norm(x + r, (768,), g, b),
        randn(1024, 768),
        randn(1024, 768),
        randn(768),
        randn(768),
    ),
    "black_scholes": (black_scholes, positive(N), positive(N), positive(N)),
    "black_scholes_double": (black_scholes, *(positive(N).double() for _ in range(3))),
    "adam": (adam, randn(4 * N), randn(4 * N), randn(4 * N), positive(4 * N)),
    "heat": (heat, randn(1024, 1024)),
    "nbody": (nbody, randn(3, 1024)),
    "standardize_columns": (standardize_columns, randn(8192, 256)),
    "normalize_points": (lambda p: p * (p * p).sum(1, keepdim=True).rsqrt(), randn(N, 3)),
}

FIELDS: Table = {
    "particles": (fields.particles, randn(N // 2, 3), randn(N // 2, 3), positive(N // 2, 1)),
    "wave_3d": (fields.wave_3d, randn(128, 128, 128), randn(126, 126, 126)),
    "harris_corners": (fields.harris_corners, positive(720, 1280, 3)),
    "pairwise_distances": (fields.pairwise_distances, randn(1024, 16), randn(512, 16)),
    "kalman": (
        fields.kalman,
        randn(8192, 4, 1),
        randn(8192, 4, 4),
        randn(8192, 2, 1),
        randn(4, 4),
        randn(2, 4),
    ),
    "monte_carlo": (fields.monte_carlo, positive(1)),
    "warp_image": (fields.warp_image, randn(1024, 1024), randn(1024, 1024), randn(1024, 1024)),
    "deposit_charge": (fields.deposit_charge, positive(N), randn(N)),
    "lorenz": (fields.lorenz, *randn(3, N // 4)),
    "hmm_forward": (fields.hmm_forward, randn(8, 256, 32), randn(32, 32)),
}

LAYERS: Table = {
    "lstm_cell": (
        lstm_cell,
        randn(1, 128),
        randn(1, 128),
        randn(1, 128),
        weight(128, 512),
        weight(128, 512),
        weight(512),
    ),
    "mlp": (
        lambda x, a, b, c: ((x @ a).relu() @ b).relu() @ c,
        randn(64, 784),
        weight(784, 256),
        weight(256, 128),
        weight(128, 10),
    ),
    "encoder_block": (
        encoder_block,
        randn(128, 384),
        *(weight(*s) for s in [(384, 1152), (384, 384), (384, 1536), (1536, 384)]),
    ),
}

MATMUL: Table = {
    f"matmul_{m}x{k}x{n}{suffix}": (lambda a, b: a @ b, randn(m, k), right(k, n))
    for m, k, n in [(1, 768, 3072), (64, 784, 256), (128, 384, 1536), (128, 768, 3072), (1024, 1024, 1024)]
    for suffix, right in [("", weight), ("_changing", randn)]
}

CONVOLUTION: Table = {
    f"conv{k}x{k}_{batch}x{inputs}x{side}_to_{outputs}{'_stride2' * (stride - 1)}": (
        partial(F.conv2d, stride=stride, padding=k // 2),
        randn(batch, inputs, side, side),
        weight(outputs, inputs, k, k),
    )
    for batch in (1, 16)
    for k, inputs, side, outputs, stride in [
        (3, 64, 56, 64, 1),
        (3, 128, 28, 128, 1),
        (3, 256, 14, 256, 1),
        (3, 512, 7, 512, 1),
        (3, 64, 56, 128, 2),
        (1, 256, 56, 64, 1),
    ]
}

ATTENTION: Table = {
    name: (partial(F.scaled_dot_product_attention, is_causal=causal), *randn(3, 1, 12, 512, 64))
    for name, causal in [("attention_512", False), ("attention_512_causal", True)]
}

# Each function gives the scores of a batch. torch_training.py makes a training step of it.
TRAINING: Table = {
    f"train_{model.__name__}": (model, randn(batch), *(weight(*shape) for shape in shapes))
    for model, batch, shapes in [
        (mlp, [64, 784], [[256, 784], [256], [128, 256], [128], [10, 128], [10]]),
        (cnn, [64, 1, 28, 28], [[32, 1, 3, 3], [32], [64, 32, 3, 3], [64], [10, 1600], [10]]),
        (
            transformer,
            [8, 128, 384],
            [[384, 1152], [384, 384], [384, 1536], [1536, 384]] * 2 + [[10, 384], [10]],
        ),
    ]
}

ALL: Table = OVERHEAD | FUSION | FIELDS | LAYERS | MATMUL | CONVOLUTION | ATTENTION | TRAINING
