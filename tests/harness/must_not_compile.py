"""Checks that a file's first compile error has the text promised on its first line, `// error: TEXT`.

A file that starts with `// errors:` makes that promise at the end of several lines, each for the first error
that the line causes. Those messages depend on the compiler, so clang is asked too, where it is installed.
A promise that ends in ` (GCC)` is not made for clang.

The file must compile once DYN_TEST_CONTROL is defined, which shows that nothing else is wrong with it.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

PROMISE = "// error: "
SEVERAL = "// errors:"
SECOND_COMPILER = "clang++-19"
ERROR = re.compile(r"^\S.*?: (?:fatal )?error: (.*)", re.MULTILINE)


def runner_command(build: Path) -> list[str]:
    """The compiler and flags of the runner's sources, with which its precompiled header is valid."""
    entries = json.loads((build / "compile_commands.json").read_text())
    entry = next(e for e in entries if "tests/runner.p/" in e["output"] and e["output"].endswith(".o"))
    words = shlex.split(entry["command"])
    # g++ crashes on -fpch-deps without -MD.
    return [word for word in words[: words.index("-MD")] if word != "-fpch-deps"]


def run_compiler(build: Path, source: Path, *command: str) -> subprocess.CompletedProcess[str]:
    flags = ["-fsyntax-only", "-fdiagnostics-color=never"]
    flags += ["-Wno-unused-variable", "-Wno-unused-but-set-variable", "-Wno-unused-parameter"]
    english = os.environ | {"LC_ALL": "C"}
    return subprocess.run([*command, *flags, source], cwd=build, env=english, capture_output=True, text=True)


def first_errors(source: Path, output: str) -> dict[int, str]:
    """Each line's first error. GCC names a template's instantiating line before its error, clang after."""
    found: dict[int, str] = {}
    line_number, unplaced = 0, ""
    for line in output.splitlines():
        place = re.match(rf"{re.escape(str(source))}:(\d+):", line)
        error = ERROR.match(line)
        if place and (error or "required from here" in line):
            line_number = int(place[1])
        if error and line_number:
            found.setdefault(line_number, error[1])
            line_number, unplaced = 0, ""
        elif error:
            unplaced = error[1]
        elif place and unplaced and "requested here" in line:
            found.setdefault(int(place[1]), unplaced)
    return found


def check_lines(build: Path, source: Path, command: list[str]) -> str | None:
    is_clang = "clang" in subprocess.run([*command, "--version"], capture_output=True, text=True).stdout
    output = run_compiler(build, source, *command, "-ferror-limit=0" if is_clang else "-fmax-errors=0").stderr
    found = first_errors(source, output)
    problems = []
    for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), 1):
        expected = line.partition(PROMISE)[2]
        if is_clang and expected.endswith(" (GCC)"):
            continue
        if expected.removesuffix(" (GCC)") not in found.get(number, ""):
            problems.append(f"line {number}: {command[0]} must say '{expected}', not: {found.get(number)}")
    return "\n".join(problems) or None


def check(build: Path, source: Path) -> str | None:
    """Returns what is wrong, if anything."""
    first_line = source.read_text(encoding="utf-8").partition("\n")[0].strip()
    command = runner_command(build)
    if first_line.startswith(SEVERAL):
        commands = [command]
        if shutil.which(SECOND_COMPILER) and SECOND_COMPILER not in command:
            paths = [word for word in command if word.startswith(("-I", "-isystem", "-D"))]
            commands.append([SECOND_COMPILER, "-std=c++20", *paths])
        if problems := [problem for each in commands if (problem := check_lines(build, source, each))]:
            return "\n".join(problems)
    elif first_line.startswith(PROMISE):
        expected = first_line.removeprefix(PROMISE)
        misuse = run_compiler(build, source, *command, "-Wfatal-errors")
        if misuse.returncode == 0:
            return "it compiled"
        first_error = ERROR.search(misuse.stderr)
        if not first_error or expected not in first_error[1]:
            return f"the first error does not say '{expected}':\n{misuse.stderr}"
    else:
        return f"the first line must be `{PROMISE}<text of the first error>`, or start with `{SEVERAL}`"
    control = run_compiler(build, source, *command, "-DDYN_TEST_CONTROL")
    if control.returncode != 0:
        return f"it must compile with -DDYN_TEST_CONTROL:\n{control.stderr}"
    return None


if __name__ == "__main__":
    if problem := check(Path(sys.argv[1]), Path(sys.argv[2]).resolve()):
        sys.exit(f"{sys.argv[2]}: {problem}")
