"""Measures what `ampfix repair` costs on a program with three unrelated faults.

The program is a small torch model in float16, with an overflow, a variance that cancels and
a logarithm that loses its digits. Only a run shows them. The plain run takes the 20 steps that each
run of the repair takes, with no ampfix. The exit status is 1 if a repair fails, misses a fault, or
takes more than four rounds or four times the plain run's wall time.
"""

import argparse
import json
import os
import platform
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from verify_cost import ONE_THREAD

MOST_ROUNDS = MOST_RUNS = 4
FAULTS = 3
PROGRAM = """\
import torch
from torch import nn


class Covariance(nn.Module):
    def forward(self, x):
        gram = x.transpose(1, 2) @ x
        return gram.flatten(1) / x.shape[1]


class Squash(nn.Module):
    def forward(self, x):
        action = torch.tanh(8 * x)
        return torch.log(1 - action**2 + 1e-6) / 10


class Spread(nn.Module):
    def forward(self, x):
        x = x + 60
        return (x * x).mean(1, keepdim=True) - x.mean(1, keepdim=True) ** 2


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.pairs = nn.Sequential(nn.Linear(64, 8), Covariance(), nn.LayerNorm(64))
        self.levels = nn.Sequential(nn.Linear(64, 64), Squash())
        self.spread = nn.Sequential(nn.Linear(64, 64), Spread())
        self.head = nn.Linear(129, 2)

    def forward(self, x):
        first = x[:, 0] / 30
        return self.head(torch.cat([self.pairs(x), self.levels(first), self.spread(first)], 1))


torch.manual_seed(0)
labels = torch.arange(8) % 2
recordings = 30 * torch.randn(8, 512, 64)
recordings[labels == 1, :, :32] *= 0.5
model = Net()
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
for _ in range(20):
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(recordings), labels)
    loss.backward()
    optimizer.step()
"""
REPAIR = ["-m", "ampfix", "repair", "--dry-run", "--format=json", "--enable=float16"]
COMMANDS = {
    "plain run": [],
    "`repair --no-timing`": [*REPAIR, "--python", sys.executable, "--no-timing"],
    "`repair`": [*REPAIR, "--python", sys.executable],
}


def _cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _measure(arguments: list[str], folder: str) -> tuple[float, float, int]:
    """The wall time, the CPU seconds of all processes, and the rounds."""
    wall, cpu = time.perf_counter(), _cpu_seconds()
    command = [sys.executable, *arguments, "train.py"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    wall, cpu = time.perf_counter() - wall, _cpu_seconds() - cpu
    if done.returncode:
        sys.exit(done.stderr)
    if not arguments:
        return wall, cpu, 0
    report = json.loads(done.stdout)
    if (edits := sum(edit["rule"] == "repair" for edit in report["edits"])) < FAULTS:
        sys.exit(f"the runs called for {edits} edits, for {FAULTS} faults:\n{report['patch']}")
    return wall, cpu, len(report["rounds"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="to take the median of")
    repeats = parser.parse_args().repeats
    os.environ.update(dict.fromkeys(ONE_THREAD, "1"))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(PROGRAM, encoding="utf-8")
        # In turns, so that other load on the machine falls on all alike.
        turns = [[_measure(words, folder) for words in COMMANDS.values()] for _ in range(repeats)]
    machine = f"{platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"
    print(f"Python {platform.python_version()}, {machine}\n")
    print("| Command | Rounds | Wall time | CPU time |\n|---|---|---|---|")
    rows = [tuple(map(median, zip(*each, strict=True))) for each in zip(*turns, strict=True)]
    plain_wall, plain_cpu, _ = rows[0]
    for name, (wall, cpu, rounds) in zip(COMMANDS, rows, strict=True):
        times = f"{wall:.1f} s, {wall / plain_wall:.1f}x | {cpu:.1f} s, {cpu / plain_cpu:.1f}x"
        print(f"| {name} | {rounds or ''} | {times} |")
    return int(any(n > MOST_ROUNDS or wall > MOST_RUNS * plain_wall for wall, _, n in rows))


if __name__ == "__main__":
    sys.exit(main())
