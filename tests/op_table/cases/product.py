"""Matrix products."""

from inputs import real
from table import row

row("matmul", "matmul(x, y)", x=real(3, 4), y=real(4, 5))
