"""The ops that work on each element alone."""

from inputs import mask, positive, real
from table import ALL, DOUBLE, NUMBERS, row

row("sub", "x - y", x=real(3, 4), y=real(4), types=NUMBERS, tol=0)
row("log", "log(x)", x=positive(3, 4))
row("where", "where(c, x, y)", c=mask(3, 4), x=real(3, 4), y=real(3, 1), types=ALL, tol=0)
row("gelu tanh", 'gelu(x, "tanh")', 'F.gelu(x, approximate="tanh")', x=real(3, 4), types=DOUBLE)
