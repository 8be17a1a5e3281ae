"""Records what transformers and timm give for the programs' test inputs, on the models of tests/models.

Run it with a Python that has bench/models/requirements.txt, whenever those models or the tokenizers change.
"""

import json
import tempfile
from pathlib import Path

import timm
import torch
import transformers
from tokenizers import Tokenizer

from support import IMAGE_CASES, RECORDED, copy_model, photo

PROMPT = "the cat in 京都"
QUERY = "the cat sat"
LINES = [
    "the cats are sitting in the sun",
    "café",
    "they've said so, and don't say that",
    "東京 🙂 1000",
    "the mat",
]


def gpt2(folder: Path) -> dict[str, object]:
    model = transformers.GPT2LMHeadModel.from_pretrained(folder)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    ids = torch.tensor([tokenizer.encode(PROMPT).ids])
    text = model.generate(ids, max_new_tokens=64, do_sample=False, eos_token_id=None)[0].tolist()
    logits, tokens = model(ids).logits[0, -1].topk(3)
    return {
        "prompt": PROMPT,
        "text": tokenizer.decode(text, False),
        "new": text[-64:],
        "five": tokenizer.decode(text[:-59], False),
        "likeliest": dict(zip(tokens.tolist(), logits.tolist(), strict=True)),
    }


def minilm(folder: Path) -> dict[str, object]:
    model = transformers.BertModel.from_pretrained(folder, dtype=torch.float32)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))

    def score(line: str, limit: int) -> float:
        tokenizer.enable_truncation(limit)
        vectors = [model(torch.tensor([tokenizer.encode(text).ids]))[0].mean(1) for text in (QUERY, line)]
        return torch.cosine_similarity(*vectors).item()

    scores = {line: score(line, 256) for line in LINES}
    return {"query": QUERY, "scores": scores, "cut to 6": {line: score(line, 6) for line in LINES}}


def resnet(folder: Path) -> dict[str, object]:
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    return {
        name: model(timm.data.create_transform(**settings)(photo(*size))[None])[0].tolist()
        for name, (size, settings) in IMAGE_CASES.items()
    }


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    with tempfile.TemporaryDirectory() as scratch:
        results = {
            f.__name__: f(copy_model(f.__name__, f"{scratch}/{f.__name__}")) for f in (gpt2, minilm, resnet)
        }
    lines = [f"{json.dumps(name)}: {json.dumps(result)}" for name, result in results.items()]
    (RECORDED / "results.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
