"""Measures what `ampfix repair` costs, against one `ampfix verify` of its result.

Each program is the 1024-wide MLP of `verify_cost.py` with one fault that only a run shows. Time is
the CPU seconds of all processes. The exit status is 1 if a repair fails, or costs more than 4 times
the verdict.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from verify_cost import ONE_THREAD, PROGRAMS, START, cost

LIMIT = 4
_DRIFT = """
class Squash(nn.Module):
    def forward(self, x):
        action = torch.tanh(8 * x)
        return torch.log(1 - action**2 + 1e-6) / 10


hidden.insert(1, Squash())
model = """
_CLASH = """
class Taper(keras.layers.Layer):
    def call(self, x):
        return x * globals()["window"]


window = keras.ops.linspace(0.5, 1.0, WIDTH)
hidden.insert(1, Taper())
model = """
FAULTY = {
    "torch, drift": PROGRAMS["torch"].replace("\nmodel = ", _DRIFT),
    "keras, clash": PROGRAMS["keras"].replace("\nmodel = ", _CLASH),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["torch", "keras"])
    only = parser.parse_args().only or ""
    os.environ.update(dict.fromkeys(ONE_THREAD, "1"), CUDA_VISIBLE_DEVICES="")
    print("| Program | Repair | Verdict | Ratio |\n|---|---|---|---|")
    is_over = False
    for name in (name for name in FAULTY if name.startswith(only)):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "mlp.py").write_text(START + FAULTY[name], encoding="utf-8")
            program = ["--python", sys.executable, "--", "mlp.py", "1000000"]
            repair, _ = cost(["-m", "ampfix", "repair", "--in-place", *program], folder)
            verdict, _ = cost(["-m", "ampfix", "verify", *program], folder)
        is_over |= repair > LIMIT * verdict
        print(
            f"| {name} | {repair:.1f} s | {verdict:.1f} s | {repair / verdict:.1f}x |", flush=True
        )
    return int(is_over)


if __name__ == "__main__":
    sys.exit(main())
