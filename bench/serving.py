"""Answers the commands that worker.py describes, for a contender that runs in Python."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np


@dataclass
class Subject:
    """A workload, bound to its inputs. They and its results are anything that NumPy can read."""

    function: Callable[..., Any]
    inputs: Sequence[Any]
    # A contender on a device replaces these: the wait for its work, and the download of an array.
    wait: ClassVar[Callable[[], object]] = staticmethod(lambda: None)
    read: ClassVar[Callable[[Any], np.ndarray]] = staticmethod(np.asarray)

    def first_call(self, folder: Path) -> float:
        before = [Subject.read(x).copy() for x in self.inputs]
        start = time.perf_counter()
        returned = self.function(*self.inputs)
        Subject.wait()
        seconds = time.perf_counter() - start
        results = [] if returned is None else list(returned) if isinstance(returned, tuple) else [returned]
        pairs = zip(self.inputs, before, strict=True)
        results += [new for new, old in pairs if not np.array_equal(Subject.read(new), old)]
        for index, result in enumerate(results):
            np.save(folder / f"{index:02}.npy", Subject.read(result))
        return seconds

    def time_calls(self, calls: int) -> float:
        function, inputs = self.function, self.inputs
        Subject.wait()
        start = time.perf_counter()
        for _ in range(calls):
            function(*inputs)
        Subject.wait()
        return (time.perf_counter() - start) / calls

    def memory(self) -> str:
        return "none"


def serve(
    about: Callable[[], str],
    load: Callable[[str, list[np.ndarray]], Subject | None],
    count_flops: Callable[[Callable[[], object]], float] | None = None,
) -> None:
    """Answers commands until the input ends. `load` gives None for a workload that the contender lacks."""
    # Whatever a library prints must not be taken for an answer.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    subject = None
    for line in sys.stdin:
        answer: object
        match line.rstrip("\n").split("\t"):
            case ["about"]:
                answer = about()
            case ["load", name, folder]:
                subject = load(name, [np.load(path) for path in sorted(Path(folder).glob("*.npy"))])
                answer = "ok" if subject else "none"
            case ["first", folder] if subject:
                answer = subject.first_call(Path(folder))
            case ["time", calls] if subject:
                answer = subject.time_calls(int(calls))
            case ["flops"] if subject and count_flops:
                answer = count_flops(partial(subject.time_calls, 1))
            case ["memory"] if subject:
                answer = subject.memory()
            case _:
                sys.exit(f"unknown command, or no workload is loaded: {line!r}")
        print(answer, file=answers, flush=True)
