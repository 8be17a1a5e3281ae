"""Reads the manual's Markdown: its pages, their prose and their tables."""

import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^[ \t]*```(.*?)\n.*?^[ \t]*```", re.MULTILINE | re.DOTALL)


def prose(page: Path) -> str:
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def code_spans(text: str) -> list[str]:
    return [span.replace("\\|", "|") for span in re.findall(r"`([^`]+)`", text)]


def table_rows(page: Path) -> Iterator[dict[str, str]]:
    """Each row, as its cells by their headings."""
    for table in re.findall(r"(?:^\|.*\n)+", prose(page), re.MULTILINE):
        headings, _, *rows = (
            [cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in table.splitlines()
        )
        for row in rows:
            assert len(row) == len(headings), f"{page.name}: this row does not fit its table: {row}"
            yield dict(zip(headings, row, strict=True))
