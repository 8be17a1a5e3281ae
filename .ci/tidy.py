"""Runs clang-tidy over the named files, in as few translation units as it can.

Most of clang-tidy's time on a file goes on parsing Eigen and dyn. So the library's headers make one unit,
and the tests are joined in batches, each in a namespace of its own. Files that cannot live in one are joined
as they are with the others in their folder, or else tidied alone.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/harness"))
from joining import NEEDS_GLOBAL_SCOPE, can_join, joined

ROOT = Path(__file__).resolve().parents[1]
LIBRARY = ROOT / "include"
CLANG = "clang++-19"
LLVM = ["-isystem", "/usr/lib/llvm-19/include"]
BATCH = 16  # files; a larger unit saves little more time, and takes gigabytes

NEEDS_ITS_OWN_UNIT = re.compile(r"^#(if|define)|operator new|^extern |^\S.* \w+::\w+\(.*\{$", re.MULTILINE)
CHANGES_OTHERS = re.compile(r"^#(if|define)|operator new|^int main\(|LLVMFuzzerTestOneInput", re.MULTILINE)
SETS_A_SWITCH = re.compile(r"^#define (DYN|EIGEN)_", re.MULTILINE)
COMPILE_ERROR = re.compile(r"^(\S+):\d+:\d+: error: .*\[clang-diagnostic-error\]$", re.MULTILINE)


def is_plain_source(path: Path) -> bool:
    text = path.read_text()
    if path.parent.name in ("op_table", "fuzz", "rows", "parsers"):  # its files call what the others define
        return False
    return (
        path.suffix == ".cpp" and not NEEDS_GLOBAL_SCOPE.search(text) and not NEEDS_ITS_OWN_UNIT.search(text)
    )


def can_share_a_scope(path: Path) -> bool:
    return path.suffix == ".cpp" and not CHANGES_OTHERS.search(path.read_text())


class Tidier:
    """Holds the compiler's flags, and <dyn/dyn.hpp> precompiled for the files that include it."""

    def __init__(self, flags: list[str], scratch: Path) -> None:
        self.library_flags = flags
        self.flags = [*flags, "-DDYN_SEPARATE_CORE", "-DDYN_SEPARATE_IO", "-DDYN_TEST_CONTROL", *LLVM]
        self.flags.append(f'-DDYN_SOURCE_DIR="{ROOT}"')
        self.precompiled = scratch / "dyn.pch"
        self.lock = threading.Lock()
        self.plugin = scratch / "own_code.so"
        source = str(ROOT / ".ci/own_code.cpp")
        subprocess.run(
            [CLANG, "-std=c++20", "-shared", "-fPIC", *LLVM, source, "-o", self.plugin], check=True
        )
        planted = scratch / "planted.cpp"
        planted.write_text("int* pointer = 0;\n")
        if "modernize-use-nullptr" not in self.run([planted])[1]:
            sys.exit("clang-tidy misses a planted fault when .ci/own_code.cpp is loaded")

    def header_flags(self, unit: Path, paths: list[Path]) -> list[str]:
        """The precompiled templates stay unparsed until they are used, so the checks need not walk them."""
        listing = subprocess.run([CLANG, *self.flags, "-MM", unit], capture_output=True, text=True).stdout
        if "dyn/dyn.hpp" not in listing or any(SETS_A_SWITCH.search(path.read_text()) for path in paths):
            return []
        with self.lock:
            if not self.precompiled.exists():
                header = self.precompiled.with_suffix(".hpp")
                header.write_text("#include <dyn/dyn.hpp>\n")
                late = ["-fdelayed-template-parsing", "-fpch-instantiate-templates", "-w"]
                command = [CLANG, *self.flags, *late, "-xc++-header", str(header)]
                subprocess.run([*command, "-o", str(self.precompiled)], check=True)
        return ["-include-pch", str(self.precompiled)]

    def run(self, paths: list[Path]) -> tuple[bool, str]:
        command = ["clang-tidy-19", "--quiet", f"--config-file={ROOT}/.clang-tidy", "--header-filter=.*"]
        command += [f"--load={self.plugin}", "--checks=dyn-own-code"]
        with tempfile.TemporaryDirectory() as scratch:
            unit = Path(scratch) / "unit.cpp"
            if paths[0].suffix == ".cpp" and len(paths) == 1:
                unit = paths[0]
            elif all(can_join(path) or is_plain_source(path) for path in paths):
                unit.write_text(joined(paths))
            else:
                include = '#include "{}"  // NOLINT(bugprone-suspicious-include)\n'
                unit.write_text("".join(map(include.format, paths)))
            flags = self.library_flags
            # The library is tidied once, and left out of the report for the files that include it.
            if not paths[0].is_relative_to(LIBRARY):
                command.append("--exclude-header-filter=include/dyn/")
                flags = self.flags + self.header_flags(unit, paths)
            process = subprocess.run([*command, str(unit), "--", *flags], capture_output=True, text=True)
        return process.returncode == 0, process.stdout + process.stderr

    def tidy(self, paths: list[Path]) -> int:
        """Returns how many of the files have findings."""
        is_clean, output = self.run(paths)
        if is_clean:
            return 0
        if paths[0].suffix == ".cpp" and len(paths) > 1 and (broken := COMPILE_ERROR.findall(output)):
            alone = [path for path in paths if str(path) in broken] or paths
            rest = [path for path in paths if path not in alone]
            print("Tidying alone, as they do not compile when joined:", *alone, flush=True)
            return sum(self.tidy([path]) for path in alone) + (self.tidy(rest) if rest else 0)
        blamed = [path for path in paths if f"{path}:" in output] or paths[:1]
        print(output, *(f"FAILED  tidy {path.relative_to(ROOT)}" for path in blamed), sep="\n", flush=True)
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
    others = [path for path in paths if path not in library + cases + programs]
    for parent in sorted({path.parent for path in others if can_share_a_scope(path)}):
        units.append([path for path in others if path.parent == parent and can_share_a_scope(path)])
    units += [[path] for path in others if not can_share_a_scope(path)]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(arguments.jobs) as pool:
        failed = sum(pool.map(Tidier(arguments.flag, Path(scratch)).tidy, units))
    print(f"{len(paths) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
