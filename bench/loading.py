"""Times loading a saved MLP and its first run on one sample, against torch.jit.load and its first run.

Each round is a new process, and only what follows its start-up and its imports counts. Both files are in the
page cache.
"""

import statistics
import subprocess
import sys
import tempfile
import time
import warnings

from results import duration, print_table, record

ROUNDS = 5


def in_pytorch(verb: str, path: str) -> None:
    import torch
    from torch import nn

    warnings.simplefilter("ignore")  # TorchScript is deprecated
    torch.set_grad_enabled(False)
    x = torch.ones(1, 784)
    if verb == "save":
        layers = nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10)
        torch.jit.trace(nn.Sequential(*layers).eval(), x).save(path)
        return
    start = time.perf_counter()
    torch.jit.load(path)(x)
    print(time.perf_counter() - start)


def compare(program: str) -> None:
    commands = {"dyn": [program], "torch.jit": [sys.executable, __file__]}
    rounds: dict[str, list[float]] = {name: [] for name in commands}
    with tempfile.TemporaryDirectory() as folder:
        for name, command in commands.items():
            subprocess.run([*command, "save", f"{folder}/{name}"], check=True)
        for _ in range(ROUNDS):
            for name, command in commands.items():
                rounds[name].append(float(subprocess.check_output([*command, "load", f"{folder}/{name}"])))
    result = record("LOADING", "mlp", "torch.jit", *rounds.values())
    row = ["`mlp`", *(duration(statistics.median(seconds)) for seconds in rounds.values()), str(result)]
    print_table("Loading a saved graph, and its first run", ["Model", *commands, "Speed-up"], [row])


if __name__ == "__main__":
    if len(sys.argv) == 2:
        compare(sys.argv[1])
    else:
        in_pytorch(*sys.argv[1:])
