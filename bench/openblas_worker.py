"""Runs the MATMUL table in NumPy on OpenBLAS, which beats MKL on some processors."""

import ctypes
import sys
from pathlib import Path

import numpy as np

from serving import Subject, serve


def about() -> str:
    """The versions and the thread count. Exits unless NumPy has loaded OpenBLAS."""
    loaded = [word for word in Path("/proc/self/maps").read_text().split() if "libopenblas" in word]
    if not loaded:
        sys.exit(f"the NumPy in {sys.prefix} does not use OpenBLAS; delete that folder to install it anew")
    blas = ctypes.CDLL(loaded[0])
    blas.openblas_get_config.restype = ctypes.c_char_p
    config = blas.openblas_get_config().decode()
    return f"NumPy {np.__version__}, {config}, {blas.openblas_get_num_threads()} threads"


def aligned(array: np.ndarray) -> np.ndarray:
    """A copy that starts on a cache line, as the other contenders' arrays do."""
    memory = np.empty(array.nbytes + 64, np.uint8)
    copy = memory[-memory.ctypes.data % 64 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def load(name: str, arrays: list[np.ndarray]) -> Subject | None:
    return Subject(np.matmul, [aligned(array) for array in arrays]) if name.startswith("matmul_") else None


if __name__ == "__main__":
    serve(about, load)
