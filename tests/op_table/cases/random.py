"""The random ops. Their distributions are checked in tests/ops."""

from inputs import between, positive, real
from table import DOUBLE, FLOAT, row

SOME = ("float32", "float64", "bfloat16")

row("rand", "rand<T>({2, 3})", "rand(2, 3, dtype=T)", random=True)
row("randn", "randn<T>({2, 3})", "randn(2, 3, dtype=T)", random=True)
row(
    "rand_like",
    "rand_like<float>(x)",
    "rand_like(x, dtype=torch.float32)",
    x=real(2, 3),
    types=DOUBLE,
    random=True,
)
row(
    "randint",
    "randint<T>(3, 9, {2, 3})",
    "randint(3, 9, [2, 3], dtype=T)",
    types=("uint8", "float32"),
    random=True,
)
row("randint defaults", "randint(9, {5})", types=DOUBLE, random=True)
row("randperm", "randperm<T>(20)", "randperm(20, dtype=T)", types=("int64", "float32"), random=True)
row("bernoulli", "bernoulli(x)", x=between(0, 1, 3, 7), types=SOME, random=True, grad=False)
row("bernoulli p", "bernoulli(x, 0.3)", x=real(3, 7), types=("bool", "float32"), random=True, grad=False)
row("multinomial", "multinomial(x, 3)", x=positive(2, 5), types=SOME, random=True)
row("multinomial replacement", "multinomial(x, 9, true)", x=positive(4), types=FLOAT, random=True)
row("dropout", "dropout(x, 0.3)", "F.dropout(x, 0.3)", x=real(3, 23), types=SOME, random=True)
row("dropout all", "dropout(x, 1)", "F.dropout(x, 1.0)", x=real(3, 4), types=DOUBLE, tol=0)
row("dropout off", "dropout(x, 0.3, false)", "F.dropout(x, 0.3, False)", x=real(3, 4), types=DOUBLE, tol=0)
