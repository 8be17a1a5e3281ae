"""Compares the ranking of a file's lines with transformers', which embedded each line alone."""

import json
from pathlib import Path

import pytest

from support import Result, assert_refused, copy_model, edit_json, recorded, run, succeeded

EXPECTED = recorded("results")["minilm"]
TEXT = "\n".join(EXPECTED["scores"]) + "\n"


@pytest.fixture(autouse=True)
def model(offline_in_scratch_folder: None) -> Path:
    return copy_model("minilm")


def rank(content: bytes, *options: str, query: str = EXPECTED["query"]) -> Result:
    Path("my lines.txt").write_bytes(content)
    return run("embed", "--model", "model", query, "my lines.txt", *options)


def assert_ranking(result: Result, scores: dict[str, float] = EXPECTED["scores"]) -> None:
    rows = [(line[9:], float(line[:9])) for line in succeeded(result).stdout.split("\n")[:-1]]
    assert rows == [
        (line, pytest.approx(scores[line], abs=1e-4)) for line in sorted(scores, key=scores.get)[::-1]
    ]


@pytest.mark.parametrize("batch_size", ["1", "2", "32"])
def test_padding_changes_no_score(batch_size: str) -> None:
    result = rank(TEXT.encode(), "--batch-size", batch_size)
    assert_ranking(result)
    assert "notice" not in result.stderr


@pytest.mark.parametrize(
    ("encoding", "mark", "ending"),
    [
        ("utf-8", "\ufeff", "\r\n"),
        ("utf-8", "", "\r"),
        ("utf-8", "\n\n", " \n\n\t\u00a0\u200b\n  "),
        ("utf-16-le", "\ufeff", "\r\n\r\n"),
        ("utf-16-be", "\ufeff", "\n"),
        ("utf-32-le", "\ufeff", "\n"),
    ],
)
def test_files_as_people_save_them(encoding: str, mark: str, ending: str) -> None:
    assert_ranking(rank((mark + ending.join(EXPECTED["scores"])).encode(encoding)))


def test_a_named_encoding() -> None:
    content = "the mat\r\ncafé\r\n".encode("cp1252")
    assert_refused(rank(content), "line 2 of my lines.txt is not UTF-8 text", "--encoding windows-1252")
    scores = {line: EXPECTED["scores"][line] for line in ("the mat", "café")}
    assert_ranking(rank(content, "--encoding", "windows-1252"), scores)
    assert_refused(rank(content, "--encoding", "runes"), "there is no encoding 'runes'")


def test_standard_input() -> None:
    assert_ranking(run("embed", "--model", "model", EXPECTED["query"], "-", stdin=TEXT))


def test_the_top_lines() -> None:
    best = sorted(EXPECTED["scores"].items(), key=lambda item: -item[1])[:2]
    assert_ranking(rank(TEXT.encode(), "--top", "2"), dict(best))


def test_long_lines_are_cut_where_sentence_transformers_cuts(model: Path) -> None:
    (model / "sentence_bert_config.json").write_text('{"max_seq_length": 6}')
    result = rank(b"\n" + TEXT.encode())
    assert_ranking(result, EXPECTED["cut to 6"])
    assert "notice: line 2 has 9 tokens, and is cut to 6" in result.stderr


def test_text_longer_than_the_network_holds(model: Path) -> None:
    most = json.loads((model / "config.json").read_text())["max_position_embeddings"]
    result = succeeded(rank((b"cat " * 2000 + b"\n") * 7, query="cat " * 1000))
    assert [line[:7] for line in result.stdout.splitlines()] == [" 1.0000"] * 7
    assert f"the query is cut to {most} tokens" in result.stderr
    assert "7 lines are cut in all" in result.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no lines to rank"),
        (b"\xef\xbb\xbf \r\n\r\n", "no lines to rank"),
        ("the cat".encode("utf-16-le"), "line 1 of my lines.txt is not UTF-8"),
        ("the\ncat".encode("utf-16")[:-1], "line 2 of my lines.txt is not UTF-16LE"),
    ],
)
def test_a_file_that_is_no_text(content: bytes, message: str) -> None:
    assert_refused(rank(content), message)


@pytest.mark.parametrize(
    ("file", "message"), [("absent", "No such file"), (".", "Is a directory"), ("/dev/zero", "256 MiB")]
)
def test_a_file_that_cannot_be_read(file: str, message: str) -> None:
    assert_refused(run("embed", "--model", "model", "a", file), message)


def test_a_blank_query() -> None:
    assert_refused(rank(TEXT.encode(), query=" "), "the query is blank")


def test_another_kind_of_pooling(model: Path) -> None:
    (model / "1_Pooling").mkdir()
    pooling = model / "1_Pooling/config.json"
    pooling.write_text('{"pooling_mode_cls_token": false, "pooling_mode_mean_tokens": true}')
    assert_ranking(rank(TEXT.encode()))
    pooling.write_text('{"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false}')
    assert_refused(rank(TEXT.encode()), "pooling_mode_cls_token", "the mean of the tokens")


def test_a_layer_after_the_pooling(model: Path) -> None:
    steps = [{"type": f"sentence_transformers.models.{name}"} for name in ("Transformer", "Pooling")]
    (model / "modules.json").write_text(
        json.dumps([*steps, {"type": "sentence_transformers.models.Normalize"}])
    )
    assert_ranking(rank(TEXT.encode()))
    (model / "modules.json").write_text(json.dumps([*steps, {"type": "sentence_transformers.models.Dense"}]))
    assert_refused(rank(TEXT.encode()), "modules.json", "is Dense")


def test_lower_case_that_the_tokenizer_does_not_give(model: Path) -> None:
    (model / "sentence_bert_config.json").write_text('{"do_lower_case": true}')
    assert_ranking(rank(TEXT.encode()))
    normalizer = recorded("bert_tokenizer")["normalizer"] | {"lowercase": False}
    edit_json(model / "tokenizer.json", normalizer=normalizer)
    assert_refused(rank(TEXT.encode()), "do_lower_case", "keeps capitals")
