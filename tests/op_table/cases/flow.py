"""Control flow. PyTorch's side is plain Python."""

from inputs import real
from table import DOUBLE, row

row(
    "cond",
    "cond(sum(x) > 0, [&](auto t) { return t * y; }, [](auto t) { return t * t; }, x)",
    "x * y if x.sum() > 0 else x * x",
    x=real(2, 3),
    y=real(),
    types=DOUBLE,
)
row(
    "for_loop",
    "for_loop(2, [&](auto t) { return t * y; }, x)",
    "x * y * y",
    x=real(2, 3),
    y=real(),
    types=DOUBLE,
)
row(
    "while_loop",
    "while_loop([](auto t) { return (sum(t * t) < 50) * (sum(t * t) > 0); },"
    " [](auto t) { return t * 2; }, x)",
    "x * 2 ** [0 < (x * x).sum().item() * 4**k < 50 for k in torch.arange(30).tolist()].index(False)",
    x=real(2, 3),
    types=DOUBLE,
)
row(
    "scan",
    "scan([](auto c, auto t) { return std::pair{c * t, c + t}; }, y, x).second",
    "torch.cat([y[None], y * x.cumprod(0)])[:-1] + x",
    x=real(2, 3),
    y=real(3),
    types=DOUBLE,
)
