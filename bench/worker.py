"""Keeps one contender in a process of its own, which is stopped unless it is being asked something.

Stopping it keeps its OpenMP threads from spinning while another contender is timed, and leaves the runtime's
own waiting policy in force while it is timed itself.

A command is one line of tab-separated words; its answer is one line. Arrays are .npy files in FOLDER.

    about              the library's version, instruction set and thread count
    load NAME FOLDER   selects a workload: dyn's worker writes its inputs there, a Python worker reads them.
                       The answer is "ok", or "none" from a contender that does not have it
    first FOLDER       the seconds of the first call; writes what it returned, then the inputs that it changed
    time CALLS         the mean seconds of that many calls
    memory             the peak bytes that a warm call holds, workspace included. PyTorch knows them only for
                       a training step, and adds the form of Adam that it chose; else it answers "none"
    flops              a call's floating-point operations, from PyTorch eager
    copy BYTES         a C++ worker selects, in place of a workload, a copy that moves that many in all
    peak               the machine's floating-point operations a second, from a C++ worker
"""

import signal
import subprocess
from collections.abc import Mapping, Sequence


class BenchmarkError(Exception):
    """The benchmark cannot give a fair number."""


class Worker:
    def __init__(self, contender: str, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self.contender = contender
        self._process = subprocess.Popen(
            [*command, contender], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, text=True
        )
        self._process.send_signal(signal.SIGSTOP)

    def ask(self, *words: object) -> str:
        assert self._process.stdin and self._process.stdout
        self._process.send_signal(signal.SIGCONT)
        print(*words, sep="\t", file=self._process.stdin, flush=True)
        answer: str = self._process.stdout.readline()
        if not answer:
            raise BenchmarkError(f"{self.contender} ended with status {self._process.wait()} on '{words[0]}'")
        self._process.send_signal(signal.SIGSTOP)
        return answer.strip()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
