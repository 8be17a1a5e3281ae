"""Counts a workload's floating-point operations for the roofline, from the ops that PyTorch eager runs.

A multiply-add is 2, other arithmetic 1, and moving data 0. A math function or a random number is 20 by
convention, which is what a polynomial of degree 10 takes. An operation on doubles counts twice.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

MATH = 20
# The operations that an op does for each element of its largest operand or result.
COSTS = {
    **dict.fromkeys(["sin", "cos", "exp", "log", "erf", "tanh", "sigmoid", "randn"], MATH),
    **dict.fromkeys(["_softmax", "_log_softmax", "logsumexp"], MATH + 4),
    **dict.fromkeys(["gelu", "gelu_backward"], MATH + 6),
    **dict.fromkeys(["sum", "mean", "cumsum", "index_add"], 1),
    "native_layer_norm": 7,
    "lerp": 3,
}


class Counter(TorchDispatchMode):  # type: ignore[misc]
    flops = 0.0

    def __torch_dispatch__(
        self,
        op: torch._ops.OpOverload,
        _types: object,
        args: tuple[Any, ...],
        kwargs: dict[str, Any] | None = None,
    ) -> object:
        kwargs = kwargs or {}
        result = op(*args, **kwargs)
        tensors = [each for each in (*args, result) if isinstance(each, torch.Tensor)]
        name = op.overloadpacket.__name__.rstrip("_")
        if name == "_scaled_dot_product_flash_attention_for_cpu":
            query, key = args[:2]
            is_causal = len(args) > 4 and args[4]
            count = (2 if is_causal else 4) * query.numel() * key.size(-2)
        elif op.overloadpacket in flop_registry:
            count = flop_registry[op.overloadpacket](*args, **kwargs, out_val=result)
        else:
            is_arithmetic = torch.Tag.pointwise in op.tags and name != "clone"
            count = COSTS.get(name, is_arithmetic) * max((each.numel() for each in tensors), default=0)
        self.flops += count * (2 if tensors and tensors[0].dtype == torch.float64 else 1)
        return result


def count_flops(call: Callable[[], object]) -> float:
    with Counter() as counter:
        call()
    return float(counter.flops)
