"""Measures what the probe of `ampfix verify` adds to a training step of a 512-wide MLP.

Each program trains in float32 on one thread and times its own steps, in CPU seconds of the whole
process. A round runs it without the probe and under it at the same time, on one core where the
system allows, so that both meet the same noise. The figures are the median steps of the round with
the median overhead. The exit status is 1 if any overhead reaches the limit.
"""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ampfix.verify.process import Launcher, Plan
from ampfix.verify.program import Program

LIMIT = 0.20
_START = """
import statistics, sys, time
import numpy as np

STEPS, BATCH, WIDTH, WARM_UP = int(sys.argv[1]), 128, 512, 20
x = np.random.default_rng(0).normal(size=((STEPS + WARM_UP) * BATCH, WIDTH)).astype("float32")
y = x[:, :10].argmax(1)
ticks = []
"""
_TORCH = """
import torch
from torch import nn

class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return len(x)

    def __getitem__(self, i):
        return torch.from_numpy(x[i]), y[i]

torch.set_num_threads(1)
hidden = [layer for _ in range(3) for layer in (nn.Linear(WIDTH, WIDTH), nn.ReLU())]
model = nn.Sequential(*hidden, nn.Linear(WIDTH, 10))
optimizer, criterion = torch.optim.Adam(model.parameters()), nn.CrossEntropyLoss()
for inputs, targets in torch.utils.data.DataLoader(Rows(), BATCH):
    optimizer.zero_grad()
    criterion(model(inputs), targets).backward()
    optimizer.step()
    ticks.append(time.process_time())
"""
_KERAS = """
import tensorflow as tf
import {} as keras

class Clock(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        ticks.append(time.process_time())

tf.config.threading.set_intra_op_parallelism_threads(1)
tf.config.threading.set_inter_op_parallelism_threads(1)
hidden = [keras.layers.Dense(WIDTH, activation="relu") for _ in range(3)]
model = keras.Sequential([keras.Input((WIDTH,)), *hidden, keras.layers.Dense(10)])
model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
model.fit(x, y, batch_size=BATCH, verbose=0, callbacks=[Clock()])
"""
_END = """
print("step", statistics.median(np.diff(ticks[WARM_UP:])))
"""
PROGRAMS = {
    "torch": _TORCH,
    "keras": _KERAS.format("keras"),
    "tf_keras": _KERAS.format("tf_keras"),
}


def _seconds(output: str) -> float:
    return next(float(line[5:]) for line in output.splitlines() if line.startswith("step "))


def plain_step(script: Path, steps: int) -> float:
    command = [sys.executable, str(script), str(steps)]
    return _seconds(subprocess.run(command, capture_output=True, text=True, check=True).stdout)


def probed_step(script: Path, steps: int) -> float:
    program = Program(sys.executable, str(script), (str(steps),))
    outcome = Launcher(program, script.parent, [script.name], timeout=600).run(
        Plan(10 * steps + 99)
    )
    if sum(event["event"] == "step" for event in outcome.events) < steps:
        sys.exit(f"the probe did not see every step:\n{outcome.output}")
    return _seconds(outcome.output)


def one_round(script: Path, steps: int) -> tuple[float, float]:
    with ThreadPoolExecutor() as pool:
        plain, probed = (pool.submit(side, script, steps) for side in (plain_step, probed_step))
    return plain.result(), probed.result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(PROGRAMS), action="append", help="repeatable")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    # Whether glibc hands memory back at every step is a matter of chance, and costs a fifth of it.
    os.environ["MALLOC_TRIM_THRESHOLD_"] = os.environ["MALLOC_MMAP_THRESHOLD_"] = str(2**25)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores\n")
    print("| Framework | Plain step | Probed step | Overhead |\n|---|---|---|---|")
    overheads = []
    for name in options.only or PROGRAMS:
        with tempfile.TemporaryDirectory() as folder:
            script = Path(folder, "mlp.py")
            script.write_text(_START + PROGRAMS[name] + _END, encoding="utf-8")
            rounds = [one_round(script, options.steps) for _ in range(options.rounds)]
        plain, probed = sorted(rounds, key=lambda pair: pair[1] / pair[0])[len(rounds) // 2]
        overheads.append(probed / plain - 1)
        print(f"| {name} | {plain * 1e3:.2f} ms | {probed * 1e3:.2f} ms | {overheads[-1]:.1%} |")
    return int(max(overheads) >= LIMIT)


if __name__ == "__main__":
    sys.exit(main())
