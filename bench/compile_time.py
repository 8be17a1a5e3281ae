"""Times compiling the quickstart and other programs against compiling a small program in plain Eigen."""

import os
import resource
import shlex
import statistics
import subprocess
from pathlib import Path

import results

ROOT = Path(__file__).resolve().parents[1]
FLAGS = ["-std=c++20", "-O2", "-march=native", "-fopenmp"]
PLAIN = ["bench/quickstart_eigen.cpp"]
CORE = ["-DDYN_SEPARATE_CORE"]
# Each program's rounds, its flags, and those of its sources that include dyn. GPT-2's tokenizer and
# downloader do not.
PROGRAMS = {
    "quickstart": (2, [], ["examples/quickstart.cpp"]),
    "quickstart, on the core": (2, CORE, ["examples/quickstart.cpp"]),
    "load_onnx, on the core and io": (2, [*CORE, "-DDYN_SEPARATE_IO"], ["bench/onnx/worker.cpp"]),
    "gpt2": (
        1,
        [],
        ["examples/gpt2/main.cpp", "examples/models/language_model.cpp", "examples/models/checkpoint.cpp"],
    ),
}


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def seconds_to_compile(sources: list[str], flags: list[str]) -> float:
    """Compiles the sources as one translation unit. Other load hardly disturbs this processor time."""
    eigen = shlex.split(subprocess.check_output(["pkg-config", "--cflags", "eigen3"], text=True))
    command = [
        *shlex.split(os.environ["CXX"]),
        *FLAGS,
        *flags,
        *eigen,
        "-Iinclude",
        "-c",
        "-xc++",
        "-",
        "-o",
        os.devnull,
    ]
    unit = "".join(f'#include "{source}"\n' for source in sources)
    start = children_seconds()
    subprocess.run(
        command, input=unit, text=True, cwd=ROOT, env=os.environ | {"CCACHE_DISABLE": "1"}, check=True
    )
    return children_seconds() - start


def main() -> None:
    rows = []
    for name, (rounds, flags, sources) in PROGRAMS.items():
        # The machine's speed drifts, so the baseline is timed before and after each round.
        ours, plain = [], [seconds_to_compile(PLAIN, [])]
        for _ in range(rounds):
            ours.append(seconds_to_compile(sources, flags))
            plain.append(seconds_to_compile(PLAIN, []))
        result = results.record("COMPILE", name, "plain Eigen", ours, plain)
        times = [results.duration(statistics.median(each)) for each in (ours, plain)]
        rows.append([name, *times, results.ratio(1 / result.speedup, result.noise)])
    title = f"Compile time with {' '.join(FLAGS)}"
    results.print_table(title, ["Program", "dyn", "The quickstart in plain Eigen", "Ratio"], rows)


if __name__ == "__main__":
    main()
