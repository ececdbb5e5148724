"""Generated programs, run before and after the default fixes. benchmarks/fuzz.py runs more."""

import multiprocessing
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import pytest
from fuzzing.drafts import Program
from fuzzing.trials import generate, trial, try_program

from ampfix.results import ChangeSet, FileChange, Finding, Place, Result

pytestmark = pytest.mark.frameworks

COUNTS = {"torch": 150, "keras3": 50, "tf_keras": 50, "keras_torch": 40}


def _process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


@pytest.fixture(scope="module")
def frameworks():
    """One process that imports them all, and keeps them out of this one."""
    with _process() as pool:
        yield pool


@pytest.mark.parametrize("framework", COUNTS)
def test_fixes_do_no_harm_and_hazards_are_found(frameworks, framework):
    with _process() if framework == "keras_torch" else nullcontext(frameworks) as pool:
        trials = list(pool.map(partial(trial, framework), range(COUNTS[framework])))
    verdicts = Counter(found.verdict for found in trials)
    faults = "\n".join(f"{found.name}: {found.fault}" for found in trials if found.fault)
    assert not faults, faults
    assert verdicts["invalid"] < len(trials) / 4
    # On torch, Keras promotes where TensorFlow raises, so little is there to be mended.
    edited = sum(found.migrated not in (None, found.program.files) for found in trials)
    assert (edited if framework == "keras_torch" else verdicts["mended"]) > len(trials) / 10


def test_a_seed_gives_one_program(frameworks):
    there = frameworks.submit(generate, "torch", 7).result()
    assert there == generate("torch", 7) != generate("torch", 8)


PROGRAM = """
import torch

def run(precision):
    layer = torch.nn.Linear(4, 4)
    with torch.autocast("cpu", enabled=precision == "mixed"):
        return {}
"""


def edited(result, narrows, files):
    """A migration that makes the program return `result`."""
    finding = Finding("rule", Place("main.py", 1), "", "safe", applied=True)
    finding = replace(finding, changes_float32=narrows)
    change = FileChange(files["main.py"].encode(), PROGRAM.format(result).encode())
    return Result((finding,), (ChangeSet("rule", "", "", (finding,), {"main.py": change}),), (), 1)


LAYER = "layer(torch.eye(4))"
CLASH = f"{LAYER}.lerp(torch.eye(4), 0)"


@pytest.mark.parametrize(
    ("before", "after", "narrows", "verdict"),
    [
        (LAYER, f"{LAYER}.float()", False, "worked"),
        (LAYER, f"{LAYER} * 1.00001", False, "changed"),
        (LAYER, f"{LAYER} * 1.00001", True, "worked"),
        (LAYER, f"{LAYER} * 1.1", True, "changed"),
        (LAYER, CLASH, False, "broke"),
        (f"{LAYER}.float() + 300 - 300", f"{LAYER} + 300 - 300", False, "less accurate"),
        (CLASH, f"{CLASH}.float()", False, "missed"),
        (CLASH, CLASH.replace(".lerp", ".float().lerp"), False, "mended"),
        ("layer(torch.eye(3))", LAYER, False, "invalid"),
    ],
)
def test_each_fault_is_seen(frameworks, before, after, narrows, verdict):
    program = Program({"main.py": PROGRAM.format(before)}, ("float32", "mixed"))
    found = frameworks.submit(try_program, "", "torch", program, partial(edited, after, narrows))
    assert found.result().verdict == verdict


@pytest.mark.parametrize(
    ("surroundings", "after", "verdict"),
    [
        ({"width": 40}, LAYER, "unformatted"),
        ({"precisions": ("float32", "mixed", "traced")}, "layer(3)", "broke"),
    ],
)
def test_a_fault_against_the_surroundings_is_seen(frameworks, surroundings, after, verdict):
    program = Program({"main.py": PROGRAM.format(LAYER)}, ("float32", "mixed"))
    migration = partial(edited, f"{LAYER} if precision != 'traced' else {after}", False)
    found = frameworks.submit(try_program, "", "torch", replace(program, **surroundings), migration)
    assert found.result().verdict == verdict
