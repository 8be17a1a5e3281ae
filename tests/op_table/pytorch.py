"""Runs a row of the op table in PyTorch."""

import warnings

import torch

from inputs import LETTERS, Array
from recording import Outcome, Outcomes
from table import NARROW, Row, Sample

TYPES = {name: getattr(torch, name) for name in LETTERS}
NAMES = vars(torch) | vars(torch.nn.functional) | {"torch": torch, "F": torch.nn.functional}
NAMES |= {"several": lambda *results: results, "__builtins__": __builtins__}


def tensor_of(array: Array) -> torch.Tensor:
    data = torch.tensor(list(array.data), dtype=torch.uint8)
    return data.view(TYPES[array.type]).reshape(array.shape) if array.data else empty_like(array)


def empty_like(array: Array) -> torch.Tensor:
    return torch.empty(array.shape, dtype=TYPES[array.type])


def array_of(tensor: torch.Tensor) -> Array:
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.detach().reshape(-1))
    data = bytes(flat.view(torch.uint8).tolist()) if tensor.numel() else b""
    return Array(next(name for name in TYPES if TYPES[name] == tensor.dtype), tuple(tensor.shape), data)


def evaluate(row: Row, inputs: dict[str, torch.Tensor], type: torch.dtype) -> list[torch.Tensor]:
    torch.manual_seed(0)
    names = NAMES | inputs | {"T": type}
    statements, _, expression = row.torch.rpartition(";")
    exec(statements, names)
    value = eval(expression, names)
    return [value] if isinstance(value, torch.Tensor) else list(value)


def results_of(row: Row, sample: Sample) -> list[torch.Tensor]:
    inputs = {name: tensor_of(array) for name, array in sample.inputs.items()}
    type = TYPES[sample.type]
    try:
        return evaluate(row, inputs, type)
    except RuntimeError as error:
        if sample.type != "uint16" and (sample.type not in NARROW or "not implemented for" not in str(error)):
            raise
    # PyTorch lacks some kernels for the narrow floats, and most for uint16. So these are its results in
    # float, rounded, or in int32, wrapped.
    wide = torch.float32 if sample.type in NARROW else torch.int32
    widened = {name: value.to(wide) if value.dtype == type else value for name, value in inputs.items()}
    return [value.to(type) if value.dtype == wide else value for value in evaluate(row, widened, wide)]


def gradients_of(row: Row, sample: Sample) -> list[torch.Tensor]:
    """The gradients of the same weighted sum as in gradients.cpp; none if PyTorch has no derivative."""
    inputs = {name: tensor_of(a).requires_grad_(a.role != "constant") for name, a in sample.inputs.items()}
    variables = [value for value in inputs.values() if value.requires_grad]
    try:
        loss = torch.zeros((), dtype=torch.float64, requires_grad=True)
        for k, value in enumerate(evaluate(row, inputs, torch.float64)):
            weights = ((torch.arange(value.numel()) * 37 + k * 11) % 61 - 30.5) / 32
            if value.is_floating_point():
                loss = loss + (value * weights.reshape(value.shape).double()).sum()
        return list(torch.autograd.grad(loss, variables, materialize_grads=True)) if variables else []
    except RuntimeError as error:
        if sample.kind == "given":
            print(f"note: {row.label}: PyTorch gives no gradient: {str(error).splitlines()[0]}")
        return []


def run(row: Row) -> Outcomes:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    outcomes = {}
    for sample in row.samples():
        try:
            results = results_of(row, sample)
        except (RuntimeError, ValueError, IndexError, AssertionError, ZeroDivisionError) as error:
            if sample.kind == "given":
                raise RuntimeError(f"in {sample.type}: {error}") from error
            continue
        if row.random:
            results = [torch.zeros_like(value) for value in results]
        differentiated = row.grad and not row.random and sample.type == "float64"
        gradients = gradients_of(row, sample) if differentiated and sample.kind != "broadcast" else []
        # Finite differences check the last digits of a gradient, so float is enough here.
        outcomes[sample.key] = Outcome([*map(array_of, results)], [array_of(g.float()) for g in gradients])
    return outcomes
