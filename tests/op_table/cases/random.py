"""The random ops."""

from inputs import real
from table import row

row("rand_like", "rand_like(x)", x=real(3, 4), random=True, tol=0)
