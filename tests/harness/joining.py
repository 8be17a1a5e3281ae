"""Joins test files into one translation unit, each in a namespace of its own.

Most of a file's build, and of clang-tidy's time on it, goes on what it shares with the others.

joining.py OUT.cpp FILE...    writes the unit
"""

import re
import sys
from pathlib import Path

INCLUDE = re.compile(r'^#include (?:<[^>]*>|"([^"]*)")', re.MULTILINE)
NAMESPACE = re.compile(r"^namespace ([\w:]+) \{", re.MULTILINE)
MACRO = re.compile(r"^#define (\w+)", re.MULTILINE)
NEEDS_GLOBAL_SCOPE = re.compile(r"^(template <>|namespace (dyn|std|Eigen)\b.*\{|DYN_\w+\()", re.MULTILINE)


def can_join(path: Path) -> bool:
    is_case = path.name.endswith("_test.cpp") and path.parent.name != "standalone"
    return (is_case or path.parent.name == "must_not_compile") and not NEEDS_GLOBAL_SCOPE.search(
        path.read_text()
    )


def joined(paths: list[Path]) -> str:
    """The unit's text. All includes come first, so that they do nothing inside the files' namespaces."""
    includes, bodies = {}, []
    for number, path in enumerate(paths):
        text = path.read_text()
        for line in INCLUDE.finditer(text):
            beside = path.parent / (line[1] or "")
            includes[f'#include "{beside}"' if beside.is_file() else line[0]] = True
        # A file that reopens a header's namespace must still see what is in it.
        for name in sorted(set(NAMESPACE.findall(text))):
            bodies += [
                f"namespace {name} {{}}",
                f"namespace file_{number}::{name} {{ using namespace ::{name}; }}",
            ]
        bodies += [
            f"namespace file_{number} {{",
            f'#include "{path}"  // NOLINT(bugprone-suspicious-include)',
            "}",
        ]
        bodies += [f"#undef {name}" for name in MACRO.findall(text)]
    return "\n".join([*includes, *bodies, ""])


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(joined([Path(name).resolve() for name in sys.argv[2:]]))
