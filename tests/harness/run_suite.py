"""Builds and runs the tests of a configured build folder, and counts them by doctest case."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import discover

DOCTEST_SUMMARY = re.compile(r"^\[doctest\] test cases: *\d+ \| *(\d+) passed \| *(\d+) failed", re.MULTILINE)
# doctest ignores an option that it does not know, so only these are passed on.
DOCTEST_OPTIONS = {
    "-tc": "--test-case",
    "-tce": "--test-case-exclude",
    "-sf": "--source-file",
    "-sfe": "--source-file-exclude",
    "-sc": "--subcase",
    "-aa": "--abort-after",
    "-s": "--success",
    "-d": "--duration",
}
JOBS = int(os.environ.get("DYN_JOBS") or os.cpu_count() or 1)


@dataclass(frozen=True)
class Check:
    name: str
    suite: str
    command: list[str]
    targets: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    timeout: int | None = None
    may_be_empty: bool = False


def refresh(build: Path) -> None:
    """Has Meson look at the tree again if the list of tests has changed."""
    listing, stamp = "".join(f"{kind} {path}\n" for kind, path in discover.discover()), build / "tests.txt"
    changed = not stamp.exists() or stamp.read_text() != listing
    command = ["meson", "setup", "--reconfigure", ".", str(discover.TESTS.parent)]
    meson = subprocess.run(
        command if changed else ["ninja", "build.ninja"], cwd=build, stdout=subprocess.PIPE, text=True
    )
    if meson.returncode != 0:
        sys.exit(meson.stdout)
    stamp.write_text(listing)


def registered_checks(build: Path) -> list[Check]:
    info = build / "meson-info"
    targets = {t["id"]: t["filename"][0] for t in json.loads((info / "intro-targets.json").read_text())}
    checks = []
    for test in json.loads((info / "intro-tests.json").read_text()):
        suite = test["suite"][0].removeprefix("dyn:")
        needs = [os.path.relpath(targets[target], build) for target in test["depends"]]
        checks.append(Check(test["name"], suite, test["cmd"], needs, test["env"], test["timeout"]))
    return checks


def checks_in(paths: list[Path], checks: list[Check], build: Path) -> list[Check]:
    """The checks that come from these files or folders, without the rest of the runner."""
    whole_table = any((discover.TESTS / "op_table").is_relative_to(path.resolve()) for path in paths)
    chosen = [check for check in checks if check.name == "op table" and whole_table]
    for folder in ("devices", "embedding", "fuzz"):  # each is one program, of the same name
        if any((discover.TESTS / folder).is_relative_to(path.resolve()) for path in paths):
            chosen += [check for check in checks if check.name == folder]
    for kind, source in dict.fromkeys(discover.discover()):
        if kind == "op_table" and whole_table:
            continue
        if not any(source.is_relative_to(path.resolve()) for path in paths):
            continue
        name = os.path.relpath(source, discover.TESTS).removeprefix("../")
        if kind in ("source", "generator", "op_table", "doc_fragments"):
            folder = "tests/op_table" if kind == "op_table" else "tests"
            target = f"{folder}/only_" + re.sub(r"[^A-Za-z0-9]", "_", name)
            runner = next(check for check in checks if check.name == "runner")
            chosen.append(replace(runner, name=name, command=[str(build / target)], targets=[target]))
        else:
            chosen += [check for check in checks if check.name.split(" program ")[0] == name]
    return chosen


def matching(words: list[str], options: list[str], checks: list[Check]) -> list[Check]:
    """Passes the filter to each doctest program, and keeps the other checks that have a word in the name."""
    if words:
        patterns = ",".join("*" + word.replace(",", "\\,") + "*" for word in words)
        options = [*options, f"--test-case={patterns}"]
    return [
        replace(check, command=check.command + options, may_be_empty=True)
        if check.suite in ("cases", "devices")
        else check
        for check in checks
        if check.suite in ("cases", "devices") or any(word in check.name for word in words)
    ]


def launched(check: Check, launcher: list[str], build: Path) -> Check:
    """Puts an emulator before a program that was built for another processor. Scripts run as they are."""
    is_built = Path(check.command[0]).is_relative_to(build)
    return replace(check, command=launcher + check.command) if is_built else check


def run(check: Check, show_output: bool) -> tuple[int, int]:
    """Returns how many passed and failed; a check that is not a doctest program counts as one."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            process = subprocess.run(
                check.command,
                cwd=scratch,
                env=os.environ | check.environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=check.timeout,
            )
            output, problem = (
                process.stdout,
                f"exit status {process.returncode}" if process.returncode else "",
            )
        except subprocess.TimeoutExpired as timeout:
            output, problem = timeout.stdout or b"", f"still running after {check.timeout} s"
    text = output.decode(errors="replace")

    passed, failed = (0, 0) if problem else (1, 0)
    if check.suite in ("cases", "rerun", "devices"):
        summary = DOCTEST_SUMMARY.search(text)
        passed, failed = (int(summary[1]), int(summary[2])) if summary else (0, 0)
        if not summary:
            problem = problem or "ended before doctest's summary"
        elif passed + failed == 0 and not check.may_be_empty:
            problem = problem or "ran no test case"
    if problem:
        # A sanitizer or a crash at exit fails the program after every case has passed.
        failed = max(failed, 1)
        print(f"{text}FAILED  {check.name}: {problem}", flush=True)
    elif passed or show_output:
        print(f"{text if show_output else ''}ok      {check.name} ({passed})", flush=True)
    return passed, failed


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="tests/run",
        allow_abbrev=False,
        description="Builds and runs the tests.",
        epilog="These go to doctest, as in -tce='*slow*': "
        + ", ".join(f"{short} ({long})" for short, long in DOCTEST_OPTIONS.items()),
    )
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--launcher", type=str.split, default=[], help=argparse.SUPPRESS)
    parser.add_argument("--skip", action="append", default=[], help=argparse.SUPPRESS)
    parser.add_argument(
        "filters",
        nargs="*",
        metavar="PATH|WORD",
        help="a test file, page or folder (one with a / in its path) to build and run alone, "
        "or a word that the name of a test must contain",
    )
    # Options are set aside first because argparse would read one that has a space in it as a filter.
    known = [*DOCTEST_OPTIONS, *DOCTEST_OPTIONS.values()]
    options = [word for word in sys.argv[1:] if word.partition("=")[0] in known]
    arguments = parser.parse_intermixed_args([word for word in sys.argv[1:] if word not in options])
    for option in options:
        if "=" not in option and option not in ("-s", "--success", "-d", "--duration"):
            parser.error(f"write {option}=VALUE")
    paths = [Path(word) for word in arguments.filters if "/" in word or Path(word).is_file()]
    words = [word for word in arguments.filters if Path(word) not in paths]
    for path in paths:
        if not path.exists():
            parser.error(f"{path} does not exist")

    refresh(arguments.build)
    checks = registered_checks(arguments.build)
    if paths:
        checks = checks_in(paths, checks, arguments.build)
    if words or options:
        checks = matching(words, options, checks)
    checks = [check for check in checks if check.suite not in arguments.skip]
    checks = [launched(check, arguments.launcher, arguments.build) for check in checks]

    targets = sorted({target for check in checks for target in check.targets})
    if targets and subprocess.run(["ninja", "-C", arguments.build, f"-j{JOBS}", "-k0", *targets]).returncode:
        print("FAILED  the build\n0 passed, 1 failed")
        return 1
    with ThreadPoolExecutor(JOBS) as pool:
        counts = list(pool.map(lambda check: run(check, show_output=bool(options)), checks))
    passed, failed = sum(count[0] for count in counts), sum(count[1] for count in counts)
    if passed + failed == 0:
        print("No test ran.")
    print(f"{passed} passed, {failed} failed")
    return 0 if passed and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
