"""Times ampfix on generated inputs of one size, and of ten times that size.

Times are CPU seconds of the whole command. Start-up, the time of the same case at size 1, hides
growth, so the last column leaves it out. That column is empty where the work at 1x is too little to
tell from noise. The script fails if ten times the input costs more than 14 times as much.
"""

import argparse
import json
import platform
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import corpus
from timing import measure

MAX_GROWTH = 14
IMPORTS = "import numpy as np\nimport torch\n\nnet = torch.nn.Linear(3, 1)\n"


def hazard(number: int) -> str:
    return f"y{number} = net(torch.from_numpy(np.random.rand({number + 1}, 3)))\n"


def cell(source: str, log_lines: int = 0) -> dict[str, object]:
    log = [f"step {line % 200}/200\n" for line in range(log_lines)]
    output = {"name": "stdout", "output_type": "stream", "text": log}
    return {"cell_type": "code", "metadata": {}, "outputs": [output], "source": [source]}


def notebook(cells: list[dict[str, object]]) -> dict[str, str]:
    return {"train.ipynb": json.dumps({"cells": cells, "metadata": {}, "nbformat": 4}, indent=1)}


def copies(code: str) -> dict[str, str]:
    """For a shape that is too little work to measure below the analysis's limits on one value."""
    return {f"train{number}.py": code for number in range(10)}


def logged_notebook(size: int) -> dict[str, str]:
    """Three cells to fix, each followed by `size` lines of a training log that repeats itself."""
    return notebook([cell(IMPORTS), *(cell(hazard(number), size) for number in range(3))])


def one_function(size: int) -> dict[str, str]:
    step = "    data = np.random.rand(4, 3)\n    batch = torch.from_numpy(data)\n    net(batch)\n"
    return {"train.py": f"{IMPORTS}\n\ndef main():\n{step * size}"}


def many_functions(size: int) -> dict[str, str]:
    functions = (f"\n\ndef step_{number}():\n    {hazard(number)}" for number in range(size))
    return {"train.py": IMPORTS + "".join(functions)}


def shared_base(size: int) -> dict[str, str]:
    """Keras models whose base class applies their head, and has a training step that calls them."""
    base = """import keras
import tensorflow as tf


class Base(keras.Model):
    def project(self, x):
        return self.head(x)

    def train_step(self, batch):
        return {"loss": tf.reduce_mean(self(batch))}
"""
    model = """

class Model{}(Base):
    def __init__(self):
        super().__init__()
        self.body = keras.layers.Dense(8)
        self.head = keras.layers.Dense(1)

    def call(self, x):
        return self.project(self.body(x))
"""
    models = "".join(map(model.format, range(size)))
    return {"base.py": base, "models.py": f"import keras\nfrom base import Base\n{models}"}


def one_helper(size: int) -> dict[str, str]:
    helper = "\n\ndef convert(array):\n    return torch.from_numpy(array)\n\n\n"
    calls = (f"net(convert(np.random.rand({number + 1}, 3)))\n" for number in range(size))
    return copies(IMPORTS + helper + "".join(calls))


def one_layer(size: int) -> dict[str, str]:
    head = "import keras\nimport tensorflow as tf\n\n\nclass Noisy(keras.layers.Layer):\n"
    clashes = (f"        y{n} = x + tf.ones(({n + 1},))\n" for n in range(size))
    return {"layer.py": f"{head}    def call(self, x):\n{''.join(clashes)}        return y0\n"}


def training_loops(size: int) -> dict[str, str]:
    loop = """model{0} = torch.nn.Linear(3, 1).cuda()
optimizer{0} = torch.optim.SGD(model{0}.parameters(), lr=0.1)
for x, y in batches:
    optimizer{0}.zero_grad()
    loss = torch.nn.functional.mse_loss(model{0}(x), y)
    loss.backward()
    optimizer{0}.step()
"""
    return notebook([cell("import torch\n"), *(cell(loop.format(n)) for n in range(size))])


def long_stack(size: int) -> dict[str, str]:
    layers = (f"model.add(keras.layers.Dense({number + 1}))\n" for number in range(size))
    return copies(f"import keras\n\nmodel = keras.Sequential()\n{''.join(layers)}")


def shared_helpers(size: int) -> dict[str, str]:
    """Each function calls the one before twice, so the last leads to 2**size chains of calls."""
    steps = [f"\n\ndef f{n + 1}(x):\n    return f{n}(x) + f{n}(x + 1)\n" for n in range(size)]
    first = "\n\ndef f0(x):\n    return x.clone()\n"
    call = f"\n\nnet(f{size}(torch.from_numpy(np.random.rand(4, 3))))\n"
    return copies(IMPORTS + first + "".join(steps) + call)


def scripts(size: int) -> dict[str, str]:
    """Projects that no import joins, each with its own requirements."""
    files = {"train.py": IMPORTS + hazard(0), "requirements.txt": "torch==2.3.0\n"}
    return {f"project{n}/{name}": text for n in range(size) for name, text in files.items()}


def notebooks(size: int) -> dict[str, str]:
    texts = (notebook([cell(IMPORTS), cell(hazard(n), 20)])["train.ipynb"] for n in range(size))
    return {f"train{number}.ipynb": text for number, text in enumerate(texts)}


def long_file(size: int) -> dict[str, str]:
    """`size` lines with one finding among them."""
    function = "\n\ndef f{}(x):\n    y = torch.relu(x)\n    return net(y)\n"
    return {"train.py": IMPORTS + hazard(0) + "".join(map(function.format, range(size // 5)))}


def subclasses(size: int) -> dict[str, str]:
    base = """

class Base(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.body = torch.nn.Linear(3, 3)

    def forward(self, x):
        return self.head(self.body(x))
"""
    model = """

class Model{0}(Base):
    def head(self, x):
        return x.masked_fill(x > {0}, -1e9)


with torch.autocast("cuda"):
    Model{0}()(torch.rand(4, 3))
"""
    return {"train.py": IMPORTS + base + "".join(map(model.format, range(size)))}


@dataclass(frozen=True, slots=True)
class Case:
    title: str
    files: Callable[[int], dict[str, str]]
    size: int
    arguments: tuple[str, ...] = ("diff",)
    answer: str = ""


CASES = {
    "logs": Case("piped `diff` of a notebook, by lines of log in a cell", logged_notebook, 70_000),
    "function": Case("`diff`, by findings in one function", one_function, 400),
    "review": Case(
        "answering `a` in review, by findings in one file",
        many_functions,
        300,
        ("migrate", "--in-place", "--interactive"),
        "a",
    ),
    "each": Case(
        "answering `y` to each fix in review, by findings in one file",
        many_functions,
        100,
        ("migrate", "--in-place", "--interactive"),
        "y",
    ),
    "base": Case("`diff`, by Keras models with one base class", shared_base, 300),
    "helper": Case("`diff`, by calls of one `from_numpy` helper", one_helper, 200),
    "layer": Case("`diff`, by clashes in one Keras `call`", one_layer, 300),
    "loops": Case(
        "`diff --enable float16`, by training loops in a notebook",
        training_loops,
        60,
        ("diff", "--enable", "float16"),
    ),
    "stack": Case("`diff`, by calls of `Sequential.add`", long_stack, 300),
    "chains": Case("`diff`, by helpers that each call the one before twice", shared_helpers, 8),
    "scripts": Case("`diff`, by unconnected projects", scripts, 300),
    "notebooks": Case("`diff`, by notebooks", notebooks, 200),
    "lines": Case("`diff`, by lines in one file", long_file, 5000),
    "subclasses": Case("`diff`, by subclasses of one PyTorch module", subclasses, 200),
}


def cpu_seconds(ampfix: str, case: Case, size: int, repeat: int) -> float:
    """The median of `repeat` runs, each on fresh files."""
    times = []
    for _ in range(repeat):
        with tempfile.TemporaryDirectory() as scratch:
            for name, text in case.files(size).items():
                Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
                Path(scratch, name).write_text(text)
            # Through a shell, so that the answers come from a pipe.
            piped = ["sh", "-c", 'yes "$0" | "$@"', case.answer, ampfix, *case.arguments]
            times.append(measure(piped, Path(scratch), 1).cpu)
    return sorted(times)[repeat // 2]


def is_too_steep(start: float, small: float, large: float) -> bool:
    """Work at 1x that is lost in the noise counts as a fifth of the start-up."""
    return large - start > MAX_GROWTH * max(small - start, start / 5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}")
    parser.add_argument("--repeat", type=int, default=3, help="runs of each size (default 3)")
    parser.add_argument("--ampfix", metavar="PROGRAM", help="another version to time")
    args = parser.parse_args()
    if unknown := [name for name in args.cases if name not in CASES]:
        parser.error(f"{unknown[0]} is not one of {', '.join(CASES)}")
    if args.repeat < 1:
        parser.error("--repeat must be at least 1")
    ampfix = args.ampfix or corpus.program("ampfix")
    print(f"CPU seconds; Python {platform.python_version()}, {platform.machine()}\n")
    print("| case | size | start-up | 1x | 10x | 10x / 1x | without start-up |\n|---|" + "--:|" * 6)
    too_steep = []
    for name in args.cases or CASES:
        case = CASES[name]
        sizes = (1, case.size, 10 * case.size)
        start, small, large = (cpu_seconds(ampfix, case, size, args.repeat) for size in sizes)
        net = f"{(large - start) / (small - start):.1f}" if small > 1.2 * start else "-"
        times = f"{start:.2f} | {small:.2f} | {large:.2f}"
        print(
            f"| {case.title} | {case.size:,} | {times} | {large / small:.1f} | {net} |", flush=True
        )
        if is_too_steep(start, small, large):
            too_steep.append(name)
    if too_steep:
        sys.exit(f"More than {MAX_GROWTH} times the cost: {', '.join(too_steep)}")


if __name__ == "__main__":
    main()
