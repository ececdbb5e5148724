"""Measures what a verdict of `ampfix verify` costs, against the shortened plain run.

Each program trains on one thread: a 1024-wide MLP, or the pretrained SmolLM2-135M, which is
downloaded. The plain run takes 20 steps with no ampfix; `verify` gets the same program with a
million steps, and its defaults. Time is the CPU seconds of all processes, memory the peak of their
summed resident sets, and disk the peak size of the temporary folder. The exit status is 1 if a
verdict fails, or costs more than 8 times the time, 2.5 times the memory or 100 MB of disk.
"""

import argparse
import contextlib
import os
import platform
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

TIME_LIMIT, MEMORY_LIMIT, DISK_LIMIT = 8, 2.5, 100e6
START = """
import sys
import numpy as np

STEPS, BATCH, WIDTH = int(sys.argv[1]), 256, 1024
x = np.random.default_rng(0).normal(size=(20 * BATCH, WIDTH)).astype("float32")
y = x[:, :10].argmax(1)
"""
_TORCH = """
import torch
from torch import nn

hidden = [layer for _ in range(3) for layer in (nn.Linear(WIDTH, WIDTH), nn.ReLU())]
model = nn.Sequential(*hidden, nn.Linear(WIDTH, 10))
optimizer = torch.optim.Adam(model.parameters())
data = torch.utils.data.TensorDataset(torch.as_tensor(x), torch.as_tensor(y))
for epoch in range(STEPS // 20):
    for inputs, targets in torch.utils.data.DataLoader(data, BATCH):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs), targets)
        loss.backward()
        optimizer.step()
"""
_KERAS = """
import {} as keras

hidden = [keras.layers.Dense(WIDTH, activation="relu") for _ in range(3)]
head = keras.layers.Dense(10, activation="softmax")
model = keras.Sequential([keras.Input((WIDTH,)), *hidden, head])
model.compile("adam", "sparse_categorical_crossentropy")
model.fit(x, y, batch_size=BATCH, epochs=STEPS // 20, verbose=0)
"""
_PRETRAINED = """
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
device = "cuda" if torch.cuda.is_available() else "cpu"
model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32).to(device).train()
tokenizer = AutoTokenizer.from_pretrained(NAME)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
for step in range(STEPS):
    text = " ".join(f"Train {n} leaves from platform {n % 7}." for n in range(step, step + 6))
    tokens = tokenizer(text, return_tensors="pt").input_ids.to(device)
    loss = model(input_ids=tokens, labels=tokens).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
PROGRAMS = {
    "smollm2": _PRETRAINED,
    "torch": _TORCH,
    "keras": _KERAS.format("keras"),
    "tf_keras": _KERAS.format("tf_keras"),
}
ONE_THREAD = ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS")


def _cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def cost(arguments: list[str], folder: str) -> tuple[float, float, int]:
    """The CPU seconds, the peak MiB of memory and the peak bytes on disk of a Python command."""
    start, peak, disk = _cpu_seconds(), 0, 0
    with tempfile.TemporaryFile() as log, tempfile.TemporaryDirectory() as scratch:
        process = psutil.Popen(
            [sys.executable, *arguments],
            cwd=folder,
            stdout=log,
            stderr=subprocess.STDOUT,
            env=os.environ | {"TMPDIR": scratch},
        )
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            with contextlib.suppress(OSError):
                files = (Path(top, name) for top, _, names in os.walk(scratch) for name in names)
                disk = max(disk, sum(file.lstat().st_size for file in files))
            time.sleep(0.2)
        if process.returncode:
            log.seek(0)
            sys.exit(log.read().decode(errors="replace"))
    return _cpu_seconds() - start, peak / 2**20, disk


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(PROGRAMS), action="append", help="repeatable")
    options = parser.parse_args()
    os.environ.update(dict.fromkeys(ONE_THREAD, "1"))
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores\n")
    print("| Program | Plain run | Verdict | Time | Memory | Disk |\n|---|---|---|---|---|---|")
    is_over = False
    for name in options.only or PROGRAMS:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "mlp.py").write_text(START + PROGRAMS[name], encoding="utf-8")
            plain = cost(["mlp.py", "20"], folder)
            verify = ["-m", "ampfix", "verify", "--python", sys.executable, "--"]
            verdict = cost([*verify, "mlp.py", "1000000"], folder)
        slower, larger = verdict[0] / plain[0], verdict[1] / plain[1]
        is_over |= slower > TIME_LIMIT or larger > MEMORY_LIMIT or verdict[2] > DISK_LIMIT
        both = " | ".join(
            f"{seconds:.1f} s, {size:,.0f} MiB" for seconds, size, _ in (plain, verdict)
        )
        ratios = f"{slower:.1f}x | {larger:.1f}x | {verdict[2] / 1e6:.1f} MB"
        print(f"| {name} | {both} | {ratios} |", flush=True)
    return int(is_over)


if __name__ == "__main__":
    sys.exit(main())
