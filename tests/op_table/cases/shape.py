"""The ops that make, rearrange, cut and join tensors."""

from inputs import real
from table import ALL, DOUBLE, row

row("transpose", "transpose(x, 0, -1)", x=real(2, 3, 4), types=ALL, tol=0)
row("cat", "cat({x, y}, 1)", x=real(3, 2), y=real(3, 4), tol=0)
row("set", "x.set({0}, y); x", "x = x.clone(); x[0] = y; x", x=real(3, 4), y=real(4), tol=0)
row("ones", "ones<T>({2, 3})", "torch.ones(2, 3, dtype=T)", tol=0)
row("two rows", "several(x[0], x[-1])", x=real(3, 4), types=DOUBLE, tol=0)
