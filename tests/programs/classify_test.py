"""Compares classification with timm's on a tiny ResNet, from the image file on."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from support import (
    IMAGE_CASES,
    PREPROCESSING,
    assert_refused,
    copy_model,
    edit_json,
    photo,
    read_tensors,
    recorded,
    run,
    stored,
    succeeded,
    write_tensors,
)

EXPECTED = recorded("results")["resnet"]
CONFIG = Path("model/config.json")
WIDE = photo(*IMAGE_CASES["wide"][0])


@pytest.fixture(autouse=True)
def model(offline_in_scratch_folder: None) -> None:
    copy_model("resnet")
    edit_json(CONFIG, pretrained_cfg=PREPROCESSING)


def classify(image: Image.Image, *options: str, name: str = "my photo.png", **saving: object) -> list[str]:
    image.save(name, **saving)
    return succeeded(run("classify", "--model", "model", name, *options)).stdout.splitlines()


def logits_of(image: Image.Image, **saving: object) -> np.ndarray:
    return np.array(classify(image, "--logits", **saving), float)


def assert_close(got: np.ndarray, want: np.ndarray) -> None:
    np.testing.assert_allclose(got, want, atol=1e-5 * np.abs(want).max(), rtol=0)


@pytest.mark.parametrize("case", IMAGE_CASES)
def test_logits_equal_timms(case: str) -> None:
    size, settings = IMAGE_CASES[case]
    edit_json(CONFIG, pretrained_cfg=settings)
    assert_close(logits_of(photo(*size)), EXPECTED[case])


def test_the_top_five() -> None:
    odds = np.exp(EXPECTED["wide"])
    rows = [(float(share), name) for share, name in (line.split("%  ") for line in classify(WIDE))]
    best = np.argsort(-odds)[:5]
    assert rows == [(pytest.approx(100 * odds[i] / odds.sum(), abs=0.01), f"class {i}") for i in best]
    assert len(classify(WIDE, "--top", "100000")) == len(odds)


def test_names_from_the_model() -> None:
    best, count = np.argsort(EXPECTED["wide"])[::-1], len(EXPECTED["wide"])
    edit_json(
        CONFIG, label_names=[f"n{i}" for i in range(count)], label_descriptions={f"n{best[0]}": "crème"}
    )
    assert [line[9:] for line in classify(WIDE, "--top", "2")] == ["crème", f"n{best[1]}"]


def test_a_thousand_classes_are_imagenets() -> None:
    path = Path("model/model.safetensors")
    tensors, bias = read_tensors(path), np.zeros(1000)
    bias[[0, 281, 999]] = 3, 2, 1
    weight = np.zeros((1000, tensors["fc.weight"][1][1]))
    write_tensors(path, tensors | {"fc.bias": stored(bias), "fc.weight": stored(weight)})
    edit_json(CONFIG, num_classes=1000)
    lines = [line.split(",")[0] for line in classify(WIDE, "--top", "3")]
    # e^3, e^2 and e, each over their sum plus 997
    assert lines == ["  1.96%  tench", "  0.72%  tabby", "  0.26%  toilet tissue"]


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGBA"])
def test_grey_and_palette_images(mode: str) -> None:
    assert_close(logits_of(WIDE.convert(mode)), logits_of(WIDE.convert(mode).convert("RGB")))


def test_16_bit_grey() -> None:
    grey = WIDE.convert("L")
    assert_close(logits_of(Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)), logits_of(grey))


def test_what_is_transparent_is_white() -> None:
    veiled = WIDE.copy()
    veiled.putalpha(WIDE.getchannel("B"))
    on_white = Image.alpha_composite(Image.new("RGBA", WIDE.size, "white"), veiled).convert("RGB")
    assert_close(logits_of(veiled), logits_of(on_white))


@pytest.mark.parametrize("orientation", [3, 5, 6, 8])
def test_a_jpeg_from_a_turned_camera(orientation: int) -> None:
    exif = Image.Exif()
    exif[0x0112] = orientation
    got = logits_of(WIDE, name="in.jpg", exif=exif, subsampling=0)
    upright = logits_of(ImageOps.exif_transpose(Image.open("in.jpg")))
    # Decoders differ by a grey level here and there.
    assert np.abs(got - upright).max() < 0.05 * np.abs(upright - EXPECTED["wide"]).max()


def test_a_file_that_is_no_image() -> None:
    assert_refused(run("classify", "--model", "model", CONFIG), "not a JPEG or PNG")


@pytest.mark.parametrize(
    "change",
    [
        {"crop_mode": "squash"},
        {"interpolation": "lanczos"},
        {"crop_pct": 0},
        {"input_size": [3, 40, 50]},
        {"std": [1]},
    ],
)
def test_preprocessing_that_it_cannot_do(change: dict[str, object]) -> None:
    edit_json(CONFIG, pretrained_cfg=PREPROCESSING | change)
    WIDE.save("in.png")
    assert_refused(run("classify", "--model", "model", "in.png"), f"'pretrained_cfg/{next(iter(change))}'")
