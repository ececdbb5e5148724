"""Run models of the corpus's libraries before and after ampfix's default fixes.

In float32 a model must give the same outputs, to the bit. In mixed precision it must run, and stay
near them. The fixes are made in a copy. This imports the libraries, and so runs their code.
Some of monai's models need `pip install einops`.
"""

import argparse
import importlib
import os
import sys
import tempfile
import types
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from unittest import mock

import corpus
from library_models import LIBRARIES, Library

from ampfix import api

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

from fuzzing.outcomes import Outcome, attempt, distance, harm

PRECISIONS = ("float32", "mixed")
NEAR = 0.05
COLUMNS = (
    "Runs",
    "Same in float32",
    "Mixed runs before",
    "Mixed runs after",
    "Within 5% after",
    "Fixes change the mixed run",
)


@contextmanager
def importable(library: Library, copy: Path, original: Path) -> Iterator[None]:
    """Import the library from `copy`, and what that lacks from `original`."""
    sys.modules.update({name: mock.MagicMock() for name in library.absent})
    for name in library.bare:
        package = sys.modules[name] = types.ModuleType(name)
        package.__version__ = corpus.LIBRARIES[original.name]
        package.__path__ = [str(top.joinpath(*name.split("."))) for top in (copy, original)]
    sys.path.insert(0, str(copy))
    try:
        yield
    finally:
        sys.path.remove(str(copy))
        top = library.migrated[0].partition("/")[0]
        for name in [n for n in sys.modules if n.partition(".")[0] == top or n in library.absent]:
            del sys.modules[name]


def run_torch(names: dict, model: str, shapes: tuple, precision: str) -> object:
    import torch

    module = eval(model, names).eval()
    with torch.no_grad():
        # A layer that starts at zero would hide everything before it.
        for weight in (weight for weight in module.parameters() if not weight.any()):
            weight.normal_(std=0.1)
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "mixed"):
            return module(*(torch.rand(shape) for shape in shapes))


def run_keras(names: dict, model: str, shapes: tuple, precision: str) -> object:
    import numpy as np

    if precision == "mixed":
        names["keras"].mixed_precision.set_global_policy("mixed_bfloat16")
    return eval(model, names)(*(np.random.rand(*shape).astype("float32") for shape in shapes))


def outcomes(library: Library, copy: Path, original: Path) -> dict[str, list[Outcome]]:
    """Of each model, in each of `PRECISIONS`."""
    framework, names, run = library.framework, {}, run_torch
    if framework != "torch":
        names, run = {"keras": importlib.import_module(framework.removesuffix("3"))}, run_keras
    with importable(library, copy, original), redirect_stdout(sys.stderr):
        exec(library.imports, names)
        return {
            model: [attempt(framework, partial(run, names, model, shapes), p) for p in PRECISIONS]
            for model, shapes in library.models.items()
        }


def measure(name: str, folder: Path) -> tuple[list[object], list[str]]:
    """A row of the table, and a line for each model that falls short."""
    library, original = LIBRARIES[name], corpus.library(name, folder)
    files = [file for pattern in library.migrated for file in original.glob(pattern)]
    with tempfile.TemporaryDirectory() as scratch:
        copy = corpus.copy(original, Path(scratch, name), files)
        before = outcomes(library, copy, original)
        migration = api.analyse([copy])
        migration.write()
        after = outcomes(library, copy, original)
    applied = [finding for finding in migration.result.findings if finding.applied]
    counts, notes = Counter[str](), [f"fixed {f.place}: {f.rule}" for f in applied]
    for model in library.models:
        (old, old_mixed), (new, new_mixed) = before[model], after[model]
        if old.error:
            notes.append(f"{model} does not run: {old.error}")
            continue
        faults = harm("float32", old, new), harm("mixed", old_mixed, new_mixed, reference=old)
        error = None if new_mixed.error else distance(new_mixed, old)
        is_near = error is not None and error < NEAR
        differs = old_mixed.error != new_mixed.error or harm("float32", old_mixed, new_mixed)
        marks = True, not faults[0], not old_mixed.error, not new_mixed.error, is_near, differs
        counts.update(column for column, mark in zip(COLUMNS, marks, strict=True) if mark)
        notes += [f"{model}: {fault}" for fault in faults if fault]
        if not is_near:
            notes.append(f"{model}, mixed: {new_mixed.error or f'{error:.0%} off'}")
    return [name, len(library.models), len(applied), *(counts[c] for c in COLUMNS)], notes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="LIBRARY", help="default: all of them")
    corpus.add_folder_option(parser)
    args = parser.parse_args()
    sys.dont_write_bytecode = True
    if unknown := [name for name in args.names if name not in LIBRARIES]:
        parser.error(f"{unknown[0]} is not one of {', '.join(LIBRARIES)}")
    table = [
        f"| Library | Models | Safe fixes | {' | '.join(COLUMNS)} |",
        "|---" + "|--:" * 8 + "|",
    ]
    for name in args.names or LIBRARIES:
        row, notes = measure(name, args.corpus)
        for note in notes:
            print(f"{name}: {note}", flush=True)
        table.append(f"| {' | '.join(map(str, row))} |")
    print("", *table, sep="\n")


if __name__ == "__main__":
    main()
