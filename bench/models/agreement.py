"""Compares dyn's published models with transformers and timm on the same inputs, and fails on any miss."""

import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from PIL import Image

from cases import NAMES, folder_of, inputs_of, save_inputs
from measuring import arrays_in
from results import print_table
from worker import BenchmarkError, Worker

WORKER, TOKENIZE, CLASSIFY = sys.argv[1:4]
TEXTS = [
    "The quick brown fox jumps over the lazy dog, and then it",
    "Crème brûlée à São Paulo: naïve, señor, Ångström.",
    "東京は日本の首都です。北京欢迎你 한국어",
    "Family 👨‍👩‍👧 flags 🇫🇷 and 🙂🙂",
    "  two   spaces\t\ttabs \n\n lines   ",
    "I'm sure they've said it's DON'T <|endoftext|> [SEP] \x00\x1b\u200b",
]
# ASCII, white space, Latin, Greek to Arabic, punctuation, CJK, Hangul, emoji, and the end of the first plane.
RANGES = [
    (0, 0x80),
    (9, 0x21),
    (0x61, 0x7B),
    (0x80, 0x370),
    (0x370, 0x700),
    (0x2000, 0x2070),
    (0x3000, 0xA000),
]
RANGES += [(0xAC00, 0xD7A4), (0x1F300, 0x1F650), (0xE000, 0x10000)]


@dataclass(frozen=True)
class Check:
    what: str
    found: str
    needed: str
    is_met: bool


def within(what: str, got: np.ndarray, want: np.ndarray) -> Check:
    error = np.abs(got.reshape(want.shape) - want).max()
    return Check(f"{what}, largest difference", f"{error:.1e}", "1e-3", error <= 1e-3)


def all_equal(what: str, got: list[object], want: list[object]) -> Check:
    equal = sum(a == b for a, b in zip(got, want, strict=False))
    return Check(f"{what} that are equal", str(equal), str(len(want)), got == want)


def in_dyn(worker: Worker, workload: str, *inputs: np.ndarray) -> np.ndarray:
    with tempfile.TemporaryDirectory() as given, tempfile.TemporaryDirectory() as results:
        save_inputs(list(inputs), given)
        worker.ask("load", workload, given)
        worker.ask("first", results)
        return arrays_in(results)[0]


def token_ids(folder: Path, _: Worker) -> Iterator[Check]:
    draw = random.Random(0)
    texts = TEXTS + [
        "".join(chr(draw.randrange(*draw.choice(RANGES))) for _ in range(draw.randrange(40)))
        for _ in range(2000)
    ]
    with tempfile.NamedTemporaryFile("w") as file:
        print(json.dumps(texts), file=file, flush=True)
        lines = subprocess.check_output([TOKENIZE, folder, file.name], text=True).splitlines()
    expected = transformers.AutoTokenizer.from_pretrained(folder)(texts).input_ids
    yield all_equal("texts with token ids", [list(map(int, line.split())) for line in lines], expected)


def gpt2(folder: Path, worker: Worker) -> Iterator[Check]:
    model = transformers.GPT2LMHeadModel.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = tokenizer(" ".join(TEXTS), return_tensors="pt").input_ids
    logits = in_dyn(worker, "gpt2_logits", ids.numpy())
    yield within(f"logits at {ids.shape[1]} positions", logits, model(ids).logits.numpy())

    prompt = tokenizer(TEXTS[0], return_tensors="pt")
    expected = model.generate(
        **prompt, max_new_tokens=64, do_sample=False, output_logits=True, return_dict_in_generate=True
    )
    logits = in_dyn(worker, "gpt2_greedy", prompt.input_ids.numpy()).reshape(64, -1)
    yield all_equal("greedy tokens", logits.argmax(1).tolist(), expected.sequences[0, -64:].tolist())
    yield within("logits through the cache", logits, torch.cat(expected.logits).numpy())


def minilm(folder: Path, worker: Worker) -> Iterator[Check]:
    model = transformers.AutoModel.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    cosines = []
    for texts in (TEXTS, TEXTS[:1], [*TEXTS[1:3], " ".join(TEXTS * 4)]):
        batch = tokenizer(texts, padding=True, truncation=True, max_length=256, return_tensors="pt")
        total = (model(**batch).last_hidden_state * batch.attention_mask[:, :, None]).sum(1)
        want = torch.nn.functional.normalize(total.double()).numpy()
        got = in_dyn(worker, "minilm", batch.input_ids.numpy(), batch.attention_mask.numpy())
        rows = got.astype(float).reshape(want.shape)
        cosines += list((rows * want).sum(1) / np.linalg.norm(rows, axis=1))
    least = np.min(cosines)
    yield Check("embeddings in padded batches, least cosine", f"{least:.9f}", "0.99999", least >= 0.99999)


def resnet(folder: Path, worker: Worker) -> Iterator[Check]:
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    (images,) = inputs_of("resnet18_16")
    yield within(
        "logits of a batch", in_dyn(worker, "resnet", images), model(torch.from_numpy(images)).numpy()
    )

    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    got, want = [], []
    for size in [(640, 481), (150, 333), (235, 235)]:
        bands = [Image.effect_mandelbrot(size, (-2, -1.2, 1, 1.2), steps) for steps in (20, 50, 200)]
        image = Image.merge("RGB", bands)
        with tempfile.NamedTemporaryFile(suffix=".png") as file:
            image.save(file.name)
            got.append(subprocess.check_output([CLASSIFY, "--logits", "--model", folder, file.name]).split())
        want.append(prepare(image))
    yield within("logits from PNG files", np.array(got, float), model(torch.stack(want)).numpy())


def main() -> None:
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    plans: dict[str, dict[str, list[Callable[[Path, Worker], Iterator[Check]]]]] = {
        "gpt2": {NAMES["gpt2"]: [token_ids, gpt2], "distilbert/distilgpt2": [token_ids, gpt2]},
        "minilm": {NAMES["minilm"]: [token_ids, minilm]},
        "resnet18": {NAMES["resnet18"]: [resnet]},
    }
    rows = []
    for name, comparisons in (item for model in sys.argv[4:] or plans for item in plans[model].items()):
        folder = folder_of(name, WORKER)
        with closing(Worker("dyn", [WORKER, str(folder)], os.environ)) as worker:
            for check in (check for compare in comparisons for check in compare(folder, worker)):
                rows.append([name, check.what, check.found, check.needed, "yes" if check.is_met else "NO"])
    title = f"Agreement with transformers {transformers.__version__} and timm {timm.__version__}"
    print_table(title, ["Model", "What", "Found", "Needed", "Met"], rows)
    if any(row[-1] == "NO" for row in rows):
        raise BenchmarkError("dyn does not agree with the references")


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(f"error: {error}")
