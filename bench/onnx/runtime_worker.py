"""ONNX Runtime's side of onnx_race.py.

It prints the kilobytes that Python takes, waits for a line, and then follows the protocol of worker.cpp.
"""

import os
import sys
import time
from pathlib import Path

from safetensors.numpy import load_file, save_file

python_kilobytes = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") // 1024

import onnxruntime  # noqa: E402 (its library counts toward its memory)

model, inputs_file, outputs_file = sys.argv[1:]
print(python_kilobytes, flush=True)
input()
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
inputs = load_file(inputs_file)
outputs = session.run(None, inputs)
print("ready", flush=True)
save_file({port.name: each for port, each in zip(session.get_outputs(), outputs, strict=True)}, outputs_file)
for line in sys.stdin:
    start = time.perf_counter()
    for _ in range(int(line)):
        session.run(None, inputs)
    print((time.perf_counter() - start) / int(line), flush=True)
