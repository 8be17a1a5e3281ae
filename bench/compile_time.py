"""Times compiling the quickstart against compiling the same program in plain Eigen."""

import os
import resource
import shlex
import statistics
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FLAGS = ["-std=c++20", "-O2", "-march=native", "-fopenmp"]
ROUNDS = 3


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def seconds_to_compile(source: str) -> float:
    """Processor time, which other load on the machine disturbs less than the clock's."""
    eigen = shlex.split(subprocess.check_output(["pkg-config", "--cflags", "eigen3"], text=True))
    command = [*shlex.split(os.environ["CXX"]), *FLAGS, *eigen, "-Iinclude", "-c", source, "-o", os.devnull]
    start = children_seconds()
    subprocess.run(command, cwd=ROOT, env=os.environ | {"CCACHE_DISABLE": "1"}, check=True)
    return children_seconds() - start


def main() -> None:
    sources = ["examples/quickstart.cpp", "bench/quickstart_eigen.cpp"]
    rounds = [[seconds_to_compile(source) for source in sources] for _ in range(ROUNDS)]
    with_dyn, plain = map(statistics.median, zip(*rounds, strict=True))
    print(f"Compiling the quickstart, header-only with {' '.join(FLAGS)}:")
    print(f"dyn {with_dyn:.1f} s, plain Eigen {plain:.1f} s, ratio {with_dyn / plain:.2f}x")


if __name__ == "__main__":
    main()
