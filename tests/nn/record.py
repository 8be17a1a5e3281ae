"""Writes recorded.txt, which holds what PyTorch's layers and optimizers give in the cases of this folder.

Each line is a name, a rank, the sizes and the elements. Inputs and weights are not stored: both sides make
them with `wave`.
"""

import math
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn, optim

LINES = []


def wave(seed: int, *sizes: int) -> Tensor:
    steps = torch.arange(math.prod(sizes), dtype=torch.float64)
    return torch.sin(seed + steps * (steps % 7 + 1.3)).reshape(sizes)


def write(name: str, tensor: Tensor, digits: int = 6) -> None:
    elements = (f"{x:.{digits}g}" for x in tensor.detach().flatten().tolist())
    LINES.append(" ".join([name, str(tensor.dim()), *map(str, tensor.shape), *elements]))


def record_optimizer(name: str, make: Callable, clip: tuple[float, float] | None = None) -> None:
    """Twenty steps of a small regression, on other data each time."""
    w, b = nn.Parameter(wave(1, 4)), nn.Parameter(wave(2))
    optimizer = make(w, b)
    norms = []
    for step in range(20):
        optimizer.zero_grad()
        residual = (wave(step, 3, 4) * w).sum(1) + b - wave(step + 50, 3)
        (residual * residual).sum().backward()
        if clip:
            norms.append(nn.utils.clip_grad_norm_([w, b], *clip))
        optimizer.step()
    write(f"{name}/w", w, 13)
    write(f"{name}/b", b, 13)
    if clip:
        write(f"{name}/norms", torch.stack(norms), 13)


def record_layer(name: str, layer: nn.Module, shapes: list, call: Callable | None = None) -> None:
    """The outputs, the gradients of a weighted sum of them, and the buffers afterwards."""
    layer = layer.double()
    for k, parameter in enumerate(layer.parameters()):
        parameter.data = wave(10 + k, *parameter.shape) / 2
    inputs = [wave(k, *shape).requires_grad_() for k, shape in enumerate(shapes)]
    outputs = call(layer, *inputs) if call else layer(*inputs)
    outputs = [y for y in (outputs if isinstance(outputs, tuple) else [outputs]) if y is not None]
    sum((y * wave(30 + k, *y.shape)).sum() for k, y in enumerate(outputs)).backward()
    for k, y in enumerate(outputs):
        write(f"{name}/output.{k}", y)
    for k, x in enumerate(inputs):
        write(f"{name}/input.{k}", x.grad)
    for key, state in layer.state_dict(keep_vars=True).items():
        write(f"{name}/{key}", state.grad if state.requires_grad else state)


def record_initial(name: str, layer: nn.Module) -> None:
    """The mean, the root mean square and the largest magnitude of each tensor of a new layer."""
    for key, x in layer.double().state_dict().items():
        x = x.double()
        write(f"new_{name}/{key}", torch.stack([x.mean(), x.square().mean().sqrt(), x.abs().max()]), 3)


def record_optimizers() -> None:
    def plain(kind: type, **options: object) -> Callable:
        return lambda w, b: kind([w, b], **options)

    record_optimizer("sgd", plain(optim.SGD, lr=0.05))
    record_optimizer("sgd_momentum", plain(optim.SGD, lr=0.02, momentum=0.9))
    record_optimizer("sgd_dampening", plain(optim.SGD, lr=0.02, momentum=0.9, dampening=0.3))
    record_optimizer("sgd_nesterov", plain(optim.SGD, lr=0.02, momentum=0.8, weight_decay=0.1, nesterov=True))
    record_optimizer("sgd_decay", plain(optim.SGD, weight_decay=0.5, maximize=True))
    record_optimizer("sgd_clipped", plain(optim.SGD, lr=0.05), clip=(3.0, 2))
    record_optimizer("sgd_clipped_inf", plain(optim.SGD, lr=0.05), clip=(2.0, math.inf))
    record_optimizer("adam", plain(optim.Adam))
    record_optimizer("adam_decay", plain(optim.Adam, lr=0.1, eps=0.01, weight_decay=0.2, maximize=True))
    record_optimizer("amsgrad", plain(optim.Adam, lr=0.1, betas=(0.8, 0.6), amsgrad=True))
    record_optimizer("adamw", plain(optim.AdamW, lr=0.1))
    record_optimizer(
        "adamw_groups",
        lambda w, b: optim.AdamW([{"params": [w]}, {"params": [b], "lr": 0.3, "weight_decay": 0}], lr=0.1),
    )


def train_twice_then_evaluate(layer: nn.Module, x: Tensor) -> tuple:
    return layer(x), layer(x * x), layer.eval()(x)


def record_layers() -> None:
    ids = torch.tensor([[3, 1, 1], [0, 3, 4]])
    record_layer("linear", nn.Linear(4, 3), [(2, 2, 4)])
    record_layer("linear_no_bias", nn.Linear(4, 3, False), [(4,)])
    record_layer("embedding", nn.Embedding(5, 2, -2), [], lambda layer: layer(ids))
    record_layer("layer_norm", nn.LayerNorm(4), [(3, 4)])
    record_layer("layer_norm_no_bias", nn.LayerNorm([2, 3], 0.1, True, False), [(2, 2, 3)])
    record_layer("layer_norm_plain", nn.LayerNorm(4, 1e-5, False), [(3, 4)])
    record_layer("rms_norm", nn.RMSNorm(4, 0.1), [(3, 4)])
    for name, options in [
        ("", ()),
        ("_average", (0.1, None, False)),
        ("_untracked", (1e-5, 0.1, True, False)),
    ]:
        record_layer(
            f"batch_norm2d{name}", nn.BatchNorm2d(2, *options), [(2, 2, 1, 3)], train_twice_then_evaluate
        )
    record_layer("conv1d", nn.Conv1d(2, 3, 3, 2, 1), [(2, 2, 6)])
    record_layer("conv2d", nn.Conv2d(2, 2, (3, 2), (2, 1), (1, 0)), [(2, 2, 4, 3)])
    record_layer("conv2d_same", nn.Conv2d(2, 4, 3, 1, "same", 2, 2, False), [(2, 3, 4)])
    record_layer("conv2d_reflect", nn.Conv2d(1, 2, 3, 1, (1, 2), padding_mode="reflect"), [(1, 1, 3, 4)])
    record_layer("conv1d_circular", nn.Conv1d(1, 2, 4, 1, "same", padding_mode="circular"), [(1, 1, 5)])
    record_layer("lstm_cell", nn.LSTMCell(3, 2), [(2, 3), (2, 2), (2, 2)], lambda f, x, h, c: f(x, (h, c)))
    record_layer("lstm_cell_start", nn.LSTMCell(3, 2, False), [(3,)], lambda f, x: f(x, f(x)))
    record_layer("gru_cell", nn.GRUCell(3, 2), [(2, 3), (2, 2)])
    record_layer("gru_cell_start", nn.GRUCell(3, 2, False), [(3,)], lambda f, x: f(x, f(x)))
    layers = nn.Sequential(nn.Embedding(5, 3), nn.Tanh(), nn.Sequential(nn.Linear(3, 2), nn.Dropout(0)))
    record_layer("sequential", layers, [], lambda layer: layer(ids))


def record_attention() -> None:
    padding = torch.tensor([[False, False, True], [False, True, False]])
    causal = torch.ones(3, 3, dtype=torch.bool).triu(1)

    def record(name: str, shapes: list, options: dict | None = None, **arguments: object) -> None:
        def call(layer: nn.Module, *inputs: Tensor) -> tuple:
            return layer(*(inputs * 3)[:3], **arguments)

        record_layer(f"attention_{name}", nn.MultiheadAttention(4, 2, **(options or {})), shapes, call)

    extra = {"add_bias_kv": True, "add_zero_attn": True}
    apart = {"bias": False, "kdim": 3, "vdim": 2, "batch_first": True}
    record("self", [(3, 2, 4)])
    record("causal", [(2, 3, 4)], {"batch_first": True}, need_weights=False, attn_mask=causal, is_causal=True)
    record("cross", [(2, 4), (3, 4), (3, 4)], attn_mask=wave(7, 2, 2, 3), average_attn_weights=False)
    record("masks", [(3, 2, 4)], extra, key_padding_mask=padding, attn_mask=causal)
    record("apart", [(2, 1, 4), (2, 3, 3), (2, 3, 2)], apart, key_padding_mask=padding, need_weights=False)


def record_initial_values() -> None:
    torch.manual_seed(0)
    record_initial("linear", nn.Linear(30, 400))
    record_initial("embedding", nn.Embedding(4, 400, 1))
    record_initial("conv1d", nn.Conv1d(4, 400, 3))
    record_initial("conv2d", nn.Conv2d(8, 400, (3, 2), groups=4))
    record_initial("layer_norm", nn.LayerNorm(4))
    record_initial("rms_norm", nn.RMSNorm(4))
    record_initial("batch_norm2d", nn.BatchNorm2d(4))
    record_initial("lstm_cell", nn.LSTMCell(5, 100))
    record_initial("gru_cell", nn.GRUCell(5, 130))
    record_initial("attention", nn.MultiheadAttention(40, 2))
    record_initial("attention_apart", nn.MultiheadAttention(400, 2, add_bias_kv=True, kdim=10, vdim=900))


if __name__ == "__main__":
    record_optimizers()
    record_layers()
    record_attention()
    record_initial_values()
    Path(__file__).with_name("recorded.txt").write_text("\n".join(LINES) + "\n")
