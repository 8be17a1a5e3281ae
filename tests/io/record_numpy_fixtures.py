"""Writes the fixtures that need only NumPy and ml_dtypes: archives, and the value of every 8-bit float."""

from pathlib import Path

import ml_dtypes
import numpy as np

FOLDER = Path(__file__).with_name("fixtures")
FLOAT8_FORMATS = ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"]


def main() -> None:
    counting = np.arange(-3, 21).reshape(2, 3, 4)
    for name, save in (("stored", np.savez), ("deflated", np.savez_compressed)):
        save(
            FOLDER / f"{name}.npz",
            np.array(2.5),
            weight=counting.astype("<f4"),
            turned=np.asfortranarray(counting, ">i2"),
            größe=np.array([7, 4_000_000_000], "<u4"),
            empty=np.zeros((0, 3), "<f8"),
            labels=np.array(["cat", "dog"]),
        )
    every_byte = np.arange(256, dtype="u1")
    rows = [every_byte.view(getattr(ml_dtypes, f"float8_{name}")).astype("<f4") for name in FLOAT8_FORMATS]
    np.save(FOLDER / "float8_values.npy", np.stack(rows))


if __name__ == "__main__":
    main()
