"""Attention."""

from math import inf

from inputs import Input, given, mask, real
from table import DOUBLE, FLOATS, WIDE, row


def attention(
    label: str, cpp: str = "", torch: str = "", types: tuple[str, ...] = DOUBLE, **inputs: object
) -> None:
    """PyTorch takes the last arguments by keyword only."""
    call = "scaled_dot_product_attention(q, k, v{})"
    row(f"attention {label}".strip(), call.format(cpp), call.format(torch or cpp), types=types, **inputs)


def qkv(queries: int, keys: int, heads: tuple[int, ...] = ()) -> dict[str, Input]:
    return {"q": real(*heads, queries, 3), "k": real(*heads, keys, 3), "v": real(*heads, keys, 2)}


attention("", types=FLOATS, q=real(2, 5, 3), k=real(2, 4, 3), v=real(2, 4, 1))
attention("one query", types=(*WIDE, "half"), **qkv(1, 6))
attention("causal", ", std::nullopt, 0, true", ", is_causal=True", **qkv(4, 5))
attention("causal with fewer keys", ", std::nullopt, 0, true", ", is_causal=True", **qkv(5, 4))
attention("scale", ", std::nullopt, 0, false, -0.3", ", scale=-0.3", **qkv(4, 5))
attention("bool mask", ", m", types=(*WIDE, "bfloat16"), m=mask(4, 5), **qkv(4, 5))
attention("additive mask", ", m", types=(*WIDE, "bfloat16"), **qkv(4, 5, heads=(2,)), m=real(2, 1, 5))
attention(
    "hidden rows",
    ", m",
    **qkv(4, 2),
    m=given([[-inf, -inf], [0.5, -inf], [-inf, -inf], [1, 2]], grad=False),
    skip="empty",
)
attention("broadcast", q=real(2, 1, 4, 3), k=real(2, 5, 3), v=real(5, 1))
attention(
    "groups",
    ", std::nullopt, 0, false, std::nullopt, true",
    ", enable_gqa=True",
    q=real(4, 1, 3),
    k=real(2, 5, 3),
    v=real(2, 5, 2),
    skip="grown empty",
)
# The table draws anew for the gradient by each variable, so a random row can have only one.
attention(
    "dropout",
    ", std::nullopt, 0.4",
    ", None, 0.4",
    random=True,
    q=real(4, 3),
    k=real(5, 3, grad=False),
    v=real(5, 2, grad=False),
)
