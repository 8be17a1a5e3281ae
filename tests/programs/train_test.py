"""Trains, interrupts and resumes the training example, on good and bad data files."""

import gzip
import os
import pty
import re
import shutil
import signal
import struct
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

from support import RUN, assert_refused, run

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


def test_opencl_trains_as_the_cpu_does(data: Path) -> None:
    result = run(*TRAIN, "--device", "opencl")
    assert re.search(r"epoch 3/3 .* test accuracy 100.00%", result.stdout), result.stderr
    assert losses(result.stdout) == pytest.approx(losses(run(*TRAIN).stdout), abs=1e-3)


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
        run(*resume, "--model=cnn", "--epochs=4"), "--epochs was 3, now 4\n  --model was mlp, now cnn"
    )
    assert_refused(run(*TRAIN, "--checkpoint=no/such"), "No such file")
    (data / LABELS).write_bytes(idx(np.zeros(170)))
    assert_refused(run(*resume), "the data's checksum was")
    assert Path("saved").read_bytes() == before
    Path("saved").write_bytes(before[:-1])
    assert_refused(run(*resume), "cut off")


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
    assert_refused(run(*TRAIN), f"{name} {message}")


def test_a_missing_data_file(data: Path) -> None:
    (data / LABELS).unlink()
    assert_refused(run(*TRAIN), f"my data has no file {LABELS}")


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
        ("cnn", "no option 'cnn'"),
    ],
)
def test_bad_training_options(arguments: str, message: str) -> None:
    assert_refused(run(*TRAIN, *arguments.split()), message)
