"""Turns the ```cpp blocks of a Markdown page into C++ source.

doc_blocks.py PAGE OUT.cpp      one doctest case for each block that has no main
doc_blocks.py PAGE OUT.cpp N    the page's Nth block that has a main, as it stands
"""

import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

FENCED = re.compile(r"^[ \t]*```cpp[ \t]*\n(.*?)(^[ \t]*```|\Z)", re.MULTILINE | re.DOTALL)
INCLUDE = re.compile(r"^[ \t]*#include.*$", re.MULTILINE)

# An example may name a result only to show its type.
ALLOW_UNUSED = """\
#pragma GCC diagnostic ignored "-Wunused-variable"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"
"""
FRAGMENT_INCLUDES = """\
#include <doctest/doctest.h>
#include <dyn/dyn.hpp>
#include <iostream>
#include <vector>
"""


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    code: str

    @property
    def is_program(self) -> bool:
        return re.search(r"\bint main\s*\(", self.code) is not None

    @property
    def origin(self) -> str:
        """Makes the compiler's messages point into the page."""
        return f"#line {self.line} {json.dumps(str(self.page.resolve()), ensure_ascii=False)}\n"


def read(page: Path) -> list[Block]:
    text = page.read_text(encoding="utf-8")
    blocks = []
    for match in FENCED.finditer(text):
        line = text.count("\n", 0, match.start(1)) + 1
        if not match[2]:
            sys.exit(f"{page}:{line}: this code block is never closed")
        blocks.append(Block(page, line, match[1]))
    return blocks


def as_test_cases(blocks: list[Block]) -> str:
    includes = [f"{line}\n" for block in blocks for line in INCLUDE.findall(block.code)]
    cases = [
        f'TEST_CASE("{block.page.name}:{block.line}") {{\n{block.origin}{INCLUDE.sub("", block.code)}}}\n'
        for block in blocks
    ]
    return "".join([FRAGMENT_INCLUDES, *includes, ALLOW_UNUSED, *cases])


def main(page: str, out: str, program: str | None = None) -> None:
    blocks = read(Path(page))
    if program is None:
        source = as_test_cases([block for block in blocks if not block.is_program])
    else:
        block = [block for block in blocks if block.is_program][int(program) - 1]
        source = ALLOW_UNUSED + block.origin + block.code
    # An edit to the prose alone should not cost a compile.
    if not Path(out).exists() or Path(out).read_text(encoding="utf-8") != source:
        Path(out).write_text(source, encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
