"""Reads and writes recorded/AREA.txt: for each row, a line of its label, its digest and PyTorch's results."""

import base64
import io
import json
import zlib
from dataclasses import dataclass

from inputs import Array
from table import HERE


@dataclass(frozen=True)
class Outcome:
    results: list[Array]
    gradients: list[Array]  # by each variable input, or none


# By the key of each sample that PyTorch accepts.
Outcomes = dict[str, Outcome]


def read(area: str) -> dict[str, tuple[str, str]]:
    """The digest and the encoded outcomes of each label."""
    path = HERE / "recorded" / f"{area}.txt"
    lines = path.read_text().splitlines() if path.exists() else []
    return {label: (digest, text) for label, digest, text in (line.split("\t") for line in lines)}


def write(area: str, rows: dict[str, tuple[str, str]]) -> None:
    lines = [f"{label}\t{digest}\t{text}\n" for label, (digest, text) in rows.items()]
    (HERE / "recorded" / f"{area}.txt").write_text("".join(lines))


def encoded(outcomes: Outcomes) -> str:
    """A line of JSON that describes the arrays, and then their bytes."""
    data = bytearray()

    def described(arrays: list[Array]) -> list[object]:
        data.extend(b"".join(array.data for array in arrays))
        return [(array.type, array.shape, len(array.data)) for array in arrays]

    index = {key: (described(each.results), described(each.gradients)) for key, each in outcomes.items()}
    return base64.b85encode(zlib.compress(json.dumps(index).encode() + b"\n" + data, 9)).decode()


def decoded(text: str) -> Outcomes:
    data = io.BytesIO(zlib.decompress(base64.b85decode(text)))

    def arrays(described: list[tuple[str, list[int], int]]) -> list[Array]:
        return [Array(type, tuple(shape), data.read(size)) for type, shape, size in described]

    return {key: Outcome(*map(arrays, parts)) for key, parts in json.loads(data.readline()).items()}
