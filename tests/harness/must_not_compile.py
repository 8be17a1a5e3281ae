"""Checks that a file's first compile error has the text promised on its first line, `// error: TEXT`.

The file must compile once DYN_TEST_CONTROL is defined, which shows that nothing else is wrong with it.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

PROMISE = "// error: "
ERROR = re.compile(r"^\S.*?: (?:fatal )?error: (.*)", re.MULTILINE)


def runner_command(build: Path) -> list[str]:
    """The compiler and flags of the runner's sources, with which its precompiled header is valid."""
    entries = json.loads((build / "compile_commands.json").read_text())
    entry = next(e for e in entries if "tests/runner.p/" in e["output"] and e["output"].endswith(".o"))
    words = shlex.split(entry["command"])
    return words[: words.index("-MD")]


def check(build: Path, source: Path) -> str | None:
    """Returns what is wrong, if anything."""
    first_line = source.read_text(encoding="utf-8").partition("\n")[0].strip()
    if not first_line.startswith(PROMISE):
        return f"the first line must be `{PROMISE}<text of the first error>`"
    expected = first_line.removeprefix(PROMISE)
    command = [*runner_command(build), "-fsyntax-only", "-fdiagnostics-color=never", str(source)]
    command += ["-Wno-unused-variable", "-Wno-unused-but-set-variable", "-Wno-unused-parameter"]

    def run_compiler(*flags: str) -> subprocess.CompletedProcess[str]:
        english = os.environ | {"LC_ALL": "C"}
        return subprocess.run([*command, *flags], cwd=build, env=english, capture_output=True, text=True)

    misuse = run_compiler("-Wfatal-errors")
    if misuse.returncode == 0:
        return "it compiled"
    first_error = ERROR.search(misuse.stderr)
    if not first_error or expected not in first_error[1]:
        return f"the first error does not say '{expected}':\n{misuse.stderr}"
    control = run_compiler("-DDYN_TEST_CONTROL")
    if control.returncode != 0:
        return f"it must compile with -DDYN_TEST_CONTROL:\n{control.stderr}"
    return None


if __name__ == "__main__":
    if problem := check(Path(sys.argv[1]), Path(sys.argv[2]).resolve()):
        sys.exit(f"{sys.argv[2]}: {problem}")
