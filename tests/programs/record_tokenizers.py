"""Records small vocabularies, and the ids that Hugging Face's tokenizers package gives with them.

Run it with a Python that has bench/models/requirements.txt, and then record_results.py.
"""

import json
import random
from pathlib import Path

from tokenizers import BertWordPieceTokenizer, ByteLevelBPETokenizer

FOLDER = Path(__file__).parent / "recorded"
VOCABULARY_SIZE = 384
CORPUS = [
    "the cat sat on the mat, and the other cats are sitting there in the sun",
    "I'm sure they've said that it's what we'll do, so don't say she'd rather not",
    "Crème brûlée, café, naïve señor. Über die Straße. ΟΔΟΣ οδος",
    "東京 日本 東京 한국 🙂🙂 🙂 1000 2000 100 ... !!! aaaaaaaa    \n\n\n",
]
TEXTS = [
    *CORPUS,
    "",
    " ",
    "   the   cat\t\tsat \n\n on  \r\n",
    "the\u00a0cat\u2003sat\u3000on\u0085the\u2028mat\u001f \u180e",
    "DON'T I'M it’s 'twas ''s x'd'll '",  # noqa: RUF001
    "Cafe\u0301 CAFÉ İstanbul ẞ ﬁn Å\u0323",
    "the東京cat、日本。ひらがな 한국어 \uf900\U00020000 a\U0002b820a",
    "👨‍👩‍👧 🇫🇷 a🙂b ❤️ 🫠",
    "\x00the\x01 c\x7fat\u200b \u00adsat\ufeff\ufffd \ue000\x0b\x0con",
    "<|endoftext|>the <|endoftext|> cat<|endoftext|><|endoftext|><|endoftext",
    "[CLS]the[SEP] [MASK]cat [mask] [UNK][PAD] [SEP",
    "1000.5 ½ ² ٣ $100+a^a `a` a_a ¿a? a—a €",
    "a\u166da a\u1734a a\u1885a a\ua9bda a\u2e44a a\u08d4a",  # their categories are not Unicode 8's
    "a" * 100 + " " + "a" * 101,
]


def write(path: Path, lines: list[object]) -> None:
    path.write_text("[\n" + ",\n".join(json.dumps(line, separators=(",", ":")) for line in lines) + "\n]\n")


def main() -> None:
    draw, letters = random.Random(0), "".join(TEXTS[:-1])
    texts = TEXTS + ["".join(draw.choices(letters, k=20)) for _ in range(40)]
    write(FOLDER / "texts.json", texts)

    gpt2, bert = ByteLevelBPETokenizer(), BertWordPieceTokenizer()
    gpt2.train_from_iterator(CORPUS, VOCABULARY_SIZE, 1, special_tokens=["<|endoftext|>"])
    bert.train_from_iterator(CORPUS, VOCABULARY_SIZE, 1)
    # Only one that is given its vocabulary adds [CLS] and [SEP].
    bert = BertWordPieceTokenizer(bert.get_vocab())
    for name, tokenizer in {"gpt2": gpt2, "bert": bert}.items():
        (FOLDER / f"{name}_tokenizer.json").write_text(tokenizer.to_str() + "\n")
        write(FOLDER / f"{name}_ids.json", [tokenizer.encode(text).ids for text in texts])


if __name__ == "__main__":
    main()
