"""Runs clang-tidy over the named files, in as few translation units as it can.

Most of clang-tidy's time on a file goes on Eigen and dyn. So the library's headers make one unit, and the
tests are joined in batches, each in a namespace of its own. A file that cannot live in one is tidied alone.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/harness"))
from joining import NEEDS_GLOBAL_SCOPE, can_join, joined

ROOT = Path(__file__).resolve().parents[1]
LIBRARY = ROOT / "include"
BATCH = 16  # files; a larger unit saves little more time, and takes gigabytes

NEEDS_ITS_OWN_UNIT = re.compile(r"^#(if|define)|operator new|^extern |^\S.* \w+::\w+\(.*\{$", re.MULTILINE)
COMPILE_ERROR = re.compile(r"^(\S+):\d+:\d+: error: .*\[clang-diagnostic-error\]$", re.MULTILINE)


def is_plain_source(path: Path) -> bool:
    text = path.read_text()
    if path.parent.name == "op_table":  # its files call what the others define
        return False
    return (
        path.suffix == ".cpp" and not NEEDS_GLOBAL_SCOPE.search(text) and not NEEDS_ITS_OWN_UNIT.search(text)
    )


def run_tidy(paths: list[Path], flags: list[str]) -> tuple[bool, str]:
    command = ["clang-tidy-19", "--quiet", f"--config-file={ROOT}/.clang-tidy", "--header-filter=.*"]
    # The library is tidied once, and left out of the report for the files that include it.
    if not paths[0].is_relative_to(LIBRARY):
        command.append("--exclude-header-filter=include/dyn/")
        flags = [*flags, "-DDYN_SEPARATE_CORE", "-DDYN_SEPARATE_IO"]
        flags += ["-DDYN_TEST_CONTROL", f'-DDYN_SOURCE_DIR="{ROOT}"']
    with tempfile.TemporaryDirectory() as scratch:
        unit = Path(scratch) / "unit.cpp"
        if paths[0].suffix == ".hpp":
            unit.write_text("".join(f'#include "{path}"\n' for path in paths))
        elif len(paths) > 1:
            unit.write_text(joined(paths))
        else:
            unit = paths[0]
        process = subprocess.run([*command, str(unit), "--", *flags], capture_output=True, text=True)
    return process.returncode == 0, process.stdout + process.stderr


def tidy(paths: list[Path], flags: list[str]) -> int:
    """Returns how many of the files have findings."""
    is_clean, output = run_tidy(paths, flags)
    if is_clean:
        return 0
    if paths[0].suffix == ".cpp" and len(paths) > 1 and (broken := COMPILE_ERROR.findall(output)):
        alone = [path for path in paths if str(path) in broken] or paths
        rest = [path for path in paths if path not in alone]
        print("Tidying alone, as they do not compile when joined:", *alone, flush=True)
        return sum(tidy([path], flags) for path in alone) + (tidy(rest, flags) if rest else 0)
    blamed = [path for path in paths if f"{path}:" in output] or paths[:1]
    print(output + "".join(f"FAILED  tidy {path.relative_to(ROOT)}\n" for path in blamed), end="", flush=True)
    return len(blamed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, required=True)
    parser.add_argument("--flag", action="append", default=[], help="for the compiler")
    parser.add_argument("files", nargs="+", type=Path)
    arguments = parser.parse_args()
    paths = sorted(path.resolve() for path in arguments.files)

    library = [path for path in paths if path.is_relative_to(LIBRARY)]
    cases = [path for path in paths if can_join(path)]
    # What a program defines for other files is new in a namespace, so these can be checked but never linked.
    programs = [path for path in paths if path not in library + cases and is_plain_source(path)]
    batches = -(-len(cases) // BATCH)
    units = [cases[first::batches] for first in range(batches)] + ([library] if library else [])
    for folder in sorted({path.relative_to(ROOT).parts[0] for path in programs}):
        units.append([path for path in programs if path.is_relative_to(ROOT / folder)])
    units += [[path] for path in paths if path not in library + cases + programs]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        failed = sum(pool.map(lambda unit: tidy(unit, arguments.flag), units))
    print(f"{len(paths) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
