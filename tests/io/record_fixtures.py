"""Writes fixtures/ with NumPy, PyTorch, safetensors and huggingface_hub themselves."""

from pathlib import Path

import numpy as np
import torch
from huggingface_hub import save_torch_state_dict
from safetensors.torch import save_file

FOLDER = Path(__file__).with_name("fixtures")
COUNTING = np.arange(-3, 21).reshape(2, 3, 4)

ARRAYS = {
    "version_1": (COUNTING.astype("<f4"), 1),
    "version_2_big_endian": (COUNTING.astype(">f8"), 2),
    "version_3_fortran": (np.asfortranarray(COUNTING, "<i8"), 3),
    "half_big_endian": (COUNTING.astype(">f2"), 1),
    "int8": (COUNTING.astype("i1"), 1),
    "int16_big_endian_fortran": (np.asfortranarray(COUNTING, ">i2"), 1),
    "uint16": (np.array([1, 65535], "<u2"), 1),
    "bool": (np.array([True, False]), 1),
    "rank_0": (np.array(2.5), 1),
    "empty": (np.zeros((0, 3), "<i4"), 1),
    "objects": (np.array([{}]), 1),
    "structure": (np.zeros(1, [("größe_层", "<f4")]), 3),
}
TYPES = ["bool", "uint8", "int32", "int64", "half", "bfloat16", "float32", "float64"]


def main() -> None:
    (FOLDER / "sharded").mkdir(parents=True, exist_ok=True)
    for name, (array, version) in ARRAYS.items():
        with (FOLDER / f"{name}.npy").open("wb") as file:
            np.lib.format.write_array(file, array, (version, 0))
    tensors = {name: torch.tensor([[1, 0, 3]]).to(getattr(torch, name)) for name in TYPES}
    save_file(tensors, FOLDER / "types.safetensors", {"by": "PyTorch"})
    save_torch_state_dict(tensors, FOLDER / "sharded", max_shard_size=64)


if __name__ == "__main__":
    main()
