"""Runs the examples as a user does, and compares the edge finder with a NumPy version of it."""

import gzip
import os
import pty
import re
import shutil
import signal
import struct
import subprocess
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

RUN = Path(__file__).resolve().parents[1] / "examples" / "run"
ORIENTATION_TAG = 0x0112


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def run(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([RUN, *arguments], capture_output=True, text=True)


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


def assert_refused(arguments: list[str], message: str) -> None:
    result = run(*arguments)
    assert result.returncode == 1
    assert message in result.stderr
    assert not Path("out.png").exists()


def test_the_custom_back_end_agrees_with_the_plain_function() -> None:
    result = run("backend")
    assert result.returncode == 0, result.stderr
    assert "2 calls, 1 compile" in result.stdout


def test_quickstart_shows_the_graph_and_the_speed_up() -> None:
    result = run()
    assert result.returncode == 0, result.stderr
    for word in ["sin", "kernel", "speed-up"]:
        assert word in result.stdout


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
    assert_refused(["edges", name, "out.png"], "damaged or cut short")


@pytest.mark.parametrize("side", [15_000, 1_000_000])
def test_a_huge_image(side: int) -> None:
    Image.new("L", (1, 1)).save("in.png")
    small = Path("in.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + small[24:29]
    Path("in.png").write_bytes(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:])
    assert_refused(["edges", "in.png", "out.png"], "limit of 200 megapixels")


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
    assert_refused(arguments.split(), message)


def test_the_fit_finds_the_pendulum() -> None:
    result = run("fit")
    assert result.returncode == 0, result.stdout + result.stderr
    found = [float(word) for word in result.stdout.splitlines()[-2].split()[2:]]
    assert found == pytest.approx([0.7, 0.3], abs=0.005)


def test_one_program_serves_the_model_that_another_saved() -> None:
    result = run("serve", "my model")
    assert result.returncode == 0, result.stderr
    assert "8 special plans and a general one" in result.stdout
    assert float(result.stdout.split()[-1]) > 0.95


IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
TRAIN = ["train", "--data", "my data", "--batch-size=16"]


def idx(array: np.ndarray) -> bytes:
    return (
        struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()
    )


@pytest.fixture
def data() -> Path:
    """Noise with a bright row whose place is the label. Only the test files are gzipped."""
    folder, random = Path("my data"), np.random.default_rng(0)
    folder.mkdir()
    for part, count, suffix, pack in [("train", 170, "", bytes), ("t10k", 110, ".gz", gzip.compress)]:
        labels, images = random.integers(0, 10, count), random.integers(0, 100, (count, 28, 28))
        images[np.arange(count), 4 + 2 * labels] = 255
        (folder / f"{part}-images-idx3-ubyte{suffix}").write_bytes(pack(idx(images)))
        (folder / f"{part}-labels-idx1-ubyte{suffix}").write_bytes(pack(idx(labels)))
    return folder


def losses(output: str) -> list[float]:
    return [float(loss) for loss in re.findall(r"loss ([\d.]+)", output)]


@pytest.mark.parametrize("model", ["mlp", "cnn"])
def test_training_learns_and_keeps_a_log_clean(data: Path, model: str) -> None:
    result = run(*TRAIN, "--model", model)
    assert result.returncode == 0, result.stderr
    assert re.search(r"epoch 3/3 .* test accuracy 100.00%", result.stdout)
    assert re.search(r"30 steps on 1 rank; graphs compiled: [12]\n", result.stdout)
    assert "\x1b" not in result.stdout + result.stderr


def test_a_terminal_gets_a_progress_bar(data: Path) -> None:
    screen, terminal = pty.openpty()
    subprocess.run([RUN, *TRAIN, "--epochs=1"], stderr=terminal, check=True, timeout=600)
    os.close(terminal)
    assert b"....] 50%" in os.read(screen, 4096)


@pytest.mark.parametrize("model", ["mlp", "cnn"])
def test_a_resumed_run_ends_with_the_bits_of_an_unbroken_one(data: Path, model: str) -> None:
    whole = run(*TRAIN, "--model", model, "--checkpoint=whole")
    # In the middle of an epoch, at its end, and to the finish, after which there is nothing to do.
    stops = [["--stop-after=7"], ["--stop-after=20"], [], []]
    parts = [run(*TRAIN, "--model", model, "--checkpoint=parts", *stop).stdout for stop in stops]
    assert [re.findall(r"(\d+) steps", part) for part in parts] == [["7"], ["13"], ["10"], ["0"]]
    assert losses("".join(parts)) == losses(whole.stdout)
    assert Path("parts").read_bytes() == Path("whole").read_bytes()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_saves_its_place(data: Path, number: int) -> None:
    endless = [*TRAIN, "--epochs=1000000"]
    with subprocess.Popen([RUN, *endless, "--checkpoint=parts"], stdout=subprocess.PIPE, text=True) as first:
        first.stdout.readline()
        first.send_signal(number)
        done = int(re.findall(r"stopped after step (\d+)", first.stdout.read())[0])
    assert first.returncode == 128 + number
    stop = f"--stop-after={done + 15}"
    assert "\n15 steps" in run(*endless, "--checkpoint=parts", stop).stdout
    run(*endless, "--checkpoint=whole", stop)
    assert Path("parts").read_bytes() == Path("whole").read_bytes()


def test_a_checkpoint_that_does_not_fit_is_left_alone(data: Path) -> None:
    resume = [*TRAIN, "--checkpoint=saved"]
    run(*resume, "--stop-after=1")
    before = Path("saved").read_bytes()
    assert_refused(
        [*resume, "--model=cnn", "--epochs=4"], "--epochs was 3, now 4\n  --model was mlp, now cnn"
    )
    assert_refused([*TRAIN, "--checkpoint=no/such"], "No such file")
    (data / LABELS).write_bytes(idx(np.zeros(170)))
    assert_refused(resume, "the data's checksum was")
    assert Path("saved").read_bytes() == before
    Path("saved").write_bytes(before[:-1])
    assert_refused(resume, "cut off")


def on_two_ranks(*arguments: str) -> subprocess.CompletedProcess[str]:
    launch = 'source "$0" && use_local_mpi && exec mpirun -n 2 "$@"'
    command = ["bash", "-c", launch, str(RUN.parents[1] / ".ci" / "common.sh"), str(RUN), *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs MPI")
def test_two_ranks_resume(data: Path) -> None:
    on_two_ranks(*TRAIN, "--checkpoint=whole")
    on_two_ranks(*TRAIN, "--checkpoint=parts", "--stop-after=13")
    assert "17 steps on 2 ranks" in on_two_ranks(*TRAIN, "--checkpoint=parts").stdout
    assert Path("parts").read_bytes() == Path("whole").read_bytes()


@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs MPI")
def test_two_ranks_train_as_one_does(data: Path) -> None:
    result = on_two_ranks(*TRAIN)
    assert "30 steps on 2 ranks" in result.stdout, result.stderr
    assert losses(result.stdout) == pytest.approx(losses(run(*TRAIN).stdout), abs=1e-3)


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        (IMAGES, lambda old: old[:-1], "is cut short"),
        (IMAGES, lambda old: old[:9], "is cut short"),
        (IMAGES, lambda old: b"", "is cut short"),
        (IMAGES, lambda old: old[:4] + b"\xff" * 4 + old[8:], "is cut short"),
        (IMAGES, lambda old: gzip.compress(old)[:-500], "is damaged or cut short"),
        (IMAGES, lambda old: gzip.compress(old)[:-8] + bytes(8), "is damaged or cut short"),
        (IMAGES, lambda old: old + b"\0", "has more images than its header says"),
        (IMAGES, lambda old: b"<html>Not found</html>", "is not an IDX file of 8-bit images"),
        (IMAGES, lambda old: idx(np.zeros((170, 32, 32))), "has images of 32 x 32"),
        (IMAGES, lambda old: idx(np.zeros((0, 28, 28))), "has no images"),
        (LABELS, lambda old: idx(np.zeros((170, 28, 28))), "is not an IDX file of 8-bit labels"),
        (LABELS, lambda old: idx(np.zeros(169)), "has 169 labels for the 170 images"),
        (LABELS, lambda old: old[:-1] + b"\x0a", "has the label 10"),
    ],
)
def test_a_bad_data_file(data: Path, name: str, spoil: Callable[[bytes], bytes], message: str) -> None:
    (data / name).write_bytes(spoil((data / name).read_bytes()))
    assert_refused(TRAIN, f"{name} {message}")


def test_a_missing_data_file(data: Path) -> None:
    (data / LABELS).unlink()
    assert_refused(TRAIN, f"my data has no file {LABELS}")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--data nowhere", "nowhere is not a folder"),
        ("--epochs 2x", "--epochs needs a whole number"),
        ("--batch-size 0", "--batch-size needs a whole number"),
        ("--epochs", "--epochs needs a value"),
        ("--stop-after 5", "--stop-after needs --checkpoint"),
        ("--checkpoint .", "--checkpoint needs the name of a file"),
        ("--model rnn", "no model 'rnn'"),
        ("--cnn", "no option '--cnn'"),
    ],
)
def test_bad_training_options(arguments: str, message: str) -> None:
    assert_refused([*TRAIN, *arguments.split()], message)
