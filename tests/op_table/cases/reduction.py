"""Reductions, scans and norms."""

from inputs import distinct, real
from table import ALL, DOUBLE, row

row("sum", "sum(x, 1)", x=real(3, 4), types=ALL)
row("sum keepdim", "sum(x, {0, 2}, true)", x=real(2, 3, 4), types=DOUBLE)
row("amax", "amax(x, -1)", x=distinct(3, 4), tol=0)
row("softmax", "softmax(x, -1)", x=real(3, 4))
