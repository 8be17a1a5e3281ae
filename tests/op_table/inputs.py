"""The inputs that a row of the op table can have. They are made anew from a seed, so none is stored.

Each takes `type=` to fix its element type, which is otherwise the row's, and `grad=False` to be a constant.
Only an input that has the row's type is differentiated.
"""

import math
import random
import struct
from collections.abc import Callable
from dataclasses import dataclass

Shape = tuple[int, ...]
Draw = Callable[[], float]

# In the order of dyn::dtype, each with its letter for `struct`.
LETTERS = {
    "bool": "?",
    "uint8": "B",
    "int8": "b",
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "int64": "q",
    "half": "e",
    "bfloat16": "f",
    "float32": "f",
    "float64": "d",
}


def is_floating(type: str) -> bool:
    return LETTERS[type] in "efd"


def is_unsigned(type: str) -> bool:
    return LETTERS[type] in "BH"


def _wrapped(value: int, type: str) -> int:
    """An integer of 8 or 16 bits keeps only the low bits of a number."""
    if LETTERS[type] not in "BbHh":
        return value
    count = 256 ** struct.calcsize(LETTERS[type])
    lowest = 0 if is_unsigned(type) else -count // 2
    return (value - lowest) % count + lowest


def packed(values: list[float], type: str) -> bytes:
    if not is_floating(type):
        values = [_wrapped(int(value), type) for value in values]
    data = struct.pack(f"<{len(values)}{LETTERS[type]}", *values)
    return b"".join(data[at + 2 : at + 4] for at in range(0, len(data), 4)) if type == "bfloat16" else data


@dataclass(frozen=True)
class Array:
    type: str
    shape: Shape
    data: bytes
    role: str = "constant"  # or "variable", or "symmetric" for a variable that must stay so
    repeated: int = -1  # the dimension along which it is broadcast


@dataclass(frozen=True)
class Input:
    shape: Shape
    make: Callable[[Draw, Shape, str], list[float]]
    type: str | None = None
    grad: bool = True
    whole_dims: int = 0  # the last dimensions, whose elements belong together and cannot be repeated
    resizable: bool = True
    symmetric: bool = False

    def array(self, seed: str, row_type: str, shape: Shape, repeat: int | None) -> Array:
        type = self.type or row_type
        if not self.resizable or len(shape) < self.whole_dims:
            shape = self.shape
        values = self.make(random.Random(seed).random, shape, type)
        dims = [d for d in range(len(shape) - self.whole_dims) if shape[d] > 1]
        repeated = dims[repeat % len(dims)] if repeat is not None and dims else -1
        if repeated >= 0:
            inner = math.prod(shape[repeated + 1 :])
            values = [values[i - i // inner % shape[repeated] * inner] for i in range(len(values))]
        varies = self.grad and self.type is None and is_floating(type)
        role = "constant" if not varies else "symmetric" if self.symmetric else "variable"
        return Array(type, shape, packed(values, type), role, repeated)


def _uniform(draw: Draw, type: str, reals: tuple[float, float], integers: tuple[int, int]) -> float:
    if is_floating(type):
        return reals[0] + draw() * (reals[1] - reals[0])
    low = max(integers[0], 0) if type == "bool" or is_unsigned(type) else integers[0]
    high = min(integers[1], 1) if type == "bool" else integers[1]
    return low + int(draw() * (high - low + 1))


def _each(shape: Shape, one: Callable[[Draw, str], float], **options: object) -> Input:
    return Input(
        shape, lambda draw, sizes, type: [one(draw, type) for _ in range(math.prod(sizes))], **options
    )


def real(*shape: int, **options: object) -> Input:
    """Between -3 and 3. Integers are from -9 to 9, as far as the type allows."""
    return _each(shape, lambda draw, type: _uniform(draw, type, (-3, 3), (-9, 9)), **options)


def between(low: float, high: float, *shape: int, **options: object) -> Input:
    """Integers may be at either bound."""
    integers = math.ceil(low), math.floor(high)
    return _each(shape, lambda draw, type: _uniform(draw, type, (low, high), integers), **options)


def positive(*shape: int, **options: object) -> Input:
    """Between 0.25 and 3. Integers are from 1 to 9."""
    return _each(shape, lambda draw, type: _uniform(draw, type, (0.25, 3), (1, 9)), **options)


def nonzero(*shape: int, **options: object) -> Input:
    """Magnitudes between 0.25 and 3, or integers from 1 to 9, with either sign."""

    def one(draw: Draw, type: str) -> float:
        sign = -1 if draw() < 0.5 and not is_unsigned(type) else 1
        return sign * _uniform(draw, type, (0.25, 3), (1, 9))

    return _each(shape, one, **options)


def any_bits(*shape: int, **options: object) -> Input:
    """Integers of 16 random bits. They cover the range of a narrow type, so most products wrap."""
    return _each(shape, lambda draw, _: int(draw() * 65536), **options)


def index(below: int, *shape: int, type: str = "int64") -> Input:
    return between(0, below - 1, *shape, type=type)


def mask(*shape: int) -> Input:
    return real(*shape, type="bool")


def _shuffled(draw: Draw, count: int) -> list[int]:
    return sorted(range(count), key=lambda _: draw())


def distinct(*shape: int, **options: object) -> Input:
    """No two are equal in any type but bool, up to 256 elements."""

    def make(draw: Draw, sizes: Shape, type: str) -> list[float]:
        count = math.prod(sizes)
        places = [place - (0 if is_unsigned(type) else count // 2) for place in _shuffled(draw, count)]
        return [(place + 0.5) / 8 for place in places] if is_floating(type) else places

    return Input(shape, make, **options)


def permutation(below: int, *shape: int, type: str = "int64") -> Input:
    """Indices with no repeat along the last dimension."""

    def make(draw: Draw, sizes: Shape, _: str) -> list[float]:
        length = sizes[-1] if sizes else 1
        rows = [_shuffled(draw, max(below, length))[:length] for _ in range(math.prod(sizes[:-1]))]
        return [place for row in rows for place in row]

    return Input(shape, make, type, whole_dims=min(len(shape), 1))


def _matrices(shape: Shape, symmetric: bool, **options: object) -> Input:
    def make(draw: Draw, sizes: Shape, _: str) -> list[float]:
        n, values = sizes[-1], []
        for _ in range(math.prod(sizes[:-2])):
            m = [[(draw() * 2 - 1) * 2 / n + (i == j) * (3 + i) for j in range(n)] for i in range(n)]
            if symmetric:
                values += [m[max(i, j)][min(i, j)] for i in range(n) for j in range(n)]
            else:
                values += [value for row in m[1:] + m[:1] for value in row]
        return values

    return Input(shape, make, whole_dims=2, symmetric=symmetric, **options)


def spd(*shape: int, **options: object) -> Input:
    """Symmetric positive definite matrices."""
    return _matrices(shape, True, **options)


def invertible(*shape: int, **options: object) -> Input:
    """Well-conditioned square matrices that need pivoting."""
    return _matrices(shape, False, **options)


def given(values: object, **options: object) -> Input:
    """These very numbers, in nested lists. Derived samples leave them as they are."""
    shape, flat = [], [values]
    while flat and isinstance(flat[0], list):
        shape.append(len(flat[0]))
        flat = [item for part in flat for item in part]
    if len(flat) != math.prod(shape):
        raise ValueError(f"the lists are ragged: {values}")
    return Input(tuple(shape), lambda *_: flat, whole_dims=len(shape), resizable=False, **options)
