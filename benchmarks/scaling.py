"""Times ampfix on generated inputs of one size, and of ten times that size.

Times are CPU seconds of the whole command. Start-up, the time of the same case at size 1, hides
growth, so the last column leaves it out. That column is empty where the work at 1x is too little to
tell from noise.
"""

import argparse
import json
import platform
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import corpus
from speed import measure

IMPORTS = "import numpy as np\nimport torch\n\nnet = torch.nn.Linear(3, 1)\n"


def hazard(number: int) -> str:
    return f"y{number} = net(torch.from_numpy(np.random.rand({number + 1}, 3)))\n"


def logged_notebook(size: int) -> dict[str, str]:
    """Three cells to fix, each followed by `size` lines of a training log that repeats itself."""

    def cell(source: str, lines: int) -> dict[str, object]:
        log = [f"step {line % 200}/200\n" for line in range(lines)]
        output = {"name": "stdout", "output_type": "stream", "text": log}
        return {"cell_type": "code", "metadata": {}, "outputs": [output], "source": [source]}

    cells = [cell(IMPORTS, 0), *(cell(hazard(number), size) for number in range(3))]
    return {"train.ipynb": json.dumps({"cells": cells, "metadata": {}, "nbformat": 4}, indent=1)}


def one_function(size: int) -> dict[str, str]:
    step = "    data = np.random.rand(4, 3)\n    batch = torch.from_numpy(data)\n    net(batch)\n"
    return {"train.py": f"{IMPORTS}\n\ndef main():\n{step * size}"}


def many_functions(size: int) -> dict[str, str]:
    functions = (f"\n\ndef step_{number}():\n    {hazard(number)}" for number in range(size))
    return {"train.py": IMPORTS + "".join(functions)}


@dataclass(frozen=True, slots=True)
class Case:
    title: str
    files: Callable[[int], dict[str, str]]
    size: int
    arguments: tuple[str, ...] = ("diff",)
    answer: str = ""


CASES = {
    "logs": Case("piped `diff` of a notebook, by lines of log in a cell", logged_notebook, 10_000),
    "function": Case("`diff`, by findings in one function", one_function, 200),
    "review": Case(
        "answering `a` in review, by findings in one file",
        many_functions,
        100,
        ("migrate", "--in-place", "--interactive"),
        "a",
    ),
}


def cpu_seconds(ampfix: str, case: Case, size: int, repeat: int) -> float:
    """The median of `repeat` runs, each on fresh files."""
    times = []
    for _ in range(repeat):
        with tempfile.TemporaryDirectory() as scratch:
            for name, text in case.files(size).items():
                Path(scratch, name).write_text(text)
            # Through a shell, so that the answers come from a pipe.
            piped = ["sh", "-c", 'echo "$0" | "$@"', case.answer, ampfix, *case.arguments]
            times.append(measure(piped, Path(scratch), 1).cpu)
    return sorted(times)[repeat // 2]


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
    for case in map(CASES.__getitem__, args.cases or CASES):
        sizes = (1, case.size, 10 * case.size)
        start, small, large = (cpu_seconds(ampfix, case, size, args.repeat) for size in sizes)
        net = f"{(large - start) / (small - start):.1f}" if small > 1.2 * start else "-"
        times = f"{start:.2f} | {small:.2f} | {large:.2f}"
        print(
            f"| {case.title} | {case.size:,} | {times} | {large / small:.1f} | {net} |", flush=True
        )


if __name__ == "__main__":
    main()
