"""Compares the edge finder with a NumPy version of it, on images as users save them."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from support import assert_refused, run

ORIENTATION_TAG = 0x0112


def scene() -> Image.Image:
    """Has no symmetry, so that a wrong turn or flip shows."""
    pixels = np.full((45, 70, 3), 40, np.uint8)
    pixels[5:20, 8:30] = (250, 200, 60)
    pixels[28:, 50:60] = (20, 120, 230)
    return Image.fromarray(pixels)


def reference_edges(grey: np.ndarray) -> np.ndarray:
    def correlate(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return (np.lib.stride_tricks.sliding_window_view(values, (3, 3)) * weights).sum((2, 3))

    smooth, slope = [1, 2, 1], [-1, 0, 1]
    blurred = correlate(np.pad(grey.astype(float), 2, "edge"), np.outer(smooth, smooth))
    strength = np.hypot(
        correlate(blurred, np.outer(smooth, slope)), correlate(blurred, np.outer(slope, smooth))
    )
    return 255 * strength / max(strength.max(), 1e-6)


def assert_edges_of(name: str, grey: Image.Image | np.ndarray) -> None:
    result = run("edges", name, "out.png")
    assert result.returncode == 0, result.stderr
    # Decoders round colour to grey differently.
    np.testing.assert_allclose(np.asarray(Image.open("out.png")), reference_edges(np.asarray(grey)), atol=4)


def assert_writes_nothing(arguments: list[str], message: str) -> None:
    assert_refused(run(*arguments), message)
    assert not Path("out.png").exists()


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
def test_png(mode: str) -> None:
    scene().convert(mode).save("my photo.png")
    assert_edges_of("my photo.png", Image.open("my photo.png").convert("L"))


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_jpeg(mode: str, progressive: bool) -> None:
    scene().convert(mode).save("in.jpg", quality=98, subsampling=0, progressive=progressive)
    assert_edges_of("in.jpg", Image.open("in.jpg").convert("L"))


def test_16_bit_detail_that_8_bits_would_lose() -> None:
    faint = np.asarray(scene().convert("L")).astype(np.uint16) + 0x8000
    Image.fromarray(faint).save("in.png")
    assert_edges_of("in.png", faint)


def test_what_is_transparent_has_no_edges() -> None:
    hidden = scene()
    hidden.putalpha(0)
    hidden.save("in.png")
    assert_edges_of("in.png", np.zeros((45, 70)))


@pytest.mark.parametrize("name", ["in.jpg", "in.png"])
@pytest.mark.parametrize("orientation", range(10))
def test_orientation(name: str, orientation: int) -> None:
    exif = Image.Exif()
    exif.endian = "<" if name == "in.jpg" else ">"
    exif[ORIENTATION_TAG] = orientation
    scene().convert("L").save(name, exif=exif)
    assert_edges_of(name, ImageOps.exif_transpose(Image.open(name)))


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 2), (700, 900)])
def test_size(shape: tuple[int, int]) -> None:
    noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    Image.fromarray(noise).save("in.png")
    assert_edges_of("in.png", noise)


def test_a_flat_image_is_black() -> None:
    Image.new("L", (20, 10), 77).save("in.png")
    assert_edges_of("in.png", np.zeros((10, 20)))


@pytest.mark.parametrize("name", ["in.jpg", "in.png"])
def test_a_file_that_is_cut_short(name: str) -> None:
    scene().save(name)
    Path(name).write_bytes(Path(name).read_bytes()[:-60])
    assert_writes_nothing(["edges", name, "out.png"], "damaged or cut short")


@pytest.mark.parametrize("side", [15_000, 1_000_000])
def test_a_huge_image(side: int) -> None:
    Image.new("L", (1, 1)).save("in.png")
    small = Path("in.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + small[24:29]
    Path("in.png").write_bytes(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:])
    assert_writes_nothing(["edges", "in.png", "out.png"], "limit of 200 megapixels")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("edges missing.jpg out.png", "cannot read missing.jpg: No such file"),
        ("edges . out.png", "cannot read .: Is a directory"),
        ("edges text.jpg out.png", "not a JPEG or PNG"),
        ("edges in.png missing/out.png", "cannot write missing/out.png: No such file"),
        ("edges in.png out.jpg", "must end in .png"),
        ("edges in.png ./in.png", "would overwrite the input"),
        ("edges in.png", "usage:"),
        ("egdes in.png out.png", "usage:"),
    ],
)
def test_bad_arguments(arguments: str, message: str) -> None:
    scene().save("in.png")
    Path("text.jpg").write_text("not an image")
    assert_writes_nothing(arguments.split(), message)
