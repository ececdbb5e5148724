"""Runs code in this process, and says what ampfix's fixes did to its results."""

import importlib
import os
import random
import re
import sys
import warnings
from dataclasses import dataclass

import numpy as np

HARMS = ("broke", "changed", "less accurate", "unformatted")


@dataclass(frozen=True)
class Outcome:
    """The numbers that a run gave, or else its error."""

    numbers: np.ndarray | None = None
    error: str = ""


@dataclass(frozen=True)
class Fault:
    kind: str
    """One of `HARMS`; `missed` if it raises and no finding is left; or `skipped`."""
    precision: str
    cause: str


def attempt(framework, run, precision, draws=False):
    """The outcome of `run(precision)`, from the framework's defaults and a fixed seed.

    Seeding TensorFlow empties its caches, which is slow, and weights do not need it: only code
    that `draws` numbers itself does.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            if framework == "torch":
                return Outcome(_numbers(_in_torch(run, precision)))
            if framework in ("keras_torch", "keras_jax"):
                return Outcome(_numbers(_on_backend(framework, run, precision)))
            return Outcome(_numbers(_in_keras(framework, run, precision, draws)))
    except Exception as error:
        return Outcome(error=_summary(error))


def _in_torch(run, precision):
    import torch

    torch.set_default_dtype(torch.float32)
    torch.manual_seed(0)
    np.random.seed(0)
    return run(precision)


def _on_backend(framework, run, precision):
    """As on a machine that has no TensorFlow."""
    backend = framework.removeprefix("keras_")
    if "keras" not in sys.modules:
        os.environ["KERAS_BACKEND"], sys.modules["tensorflow"] = backend, None
    import keras

    assert keras.backend.backend() == backend
    keras.utils.set_random_seed(0)
    return _under_policy(keras, run, precision)


def _under_policy(keras, run, precision):
    keras.backend.set_floatx("float32")
    # Keras 3 cannot go back to having no policy, and so to following `floatx()`.
    keras.mixed_precision.set_global_policy("float64" if precision == "float64" else "float32")
    return run(precision)


def _in_keras(framework, run, precision, draws):
    import tensorflow as tf

    keras = importlib.import_module("keras" if framework == "keras3" else "tf_keras")
    tf.get_logger().setLevel("ERROR")
    tf.debugging.disable_traceback_filtering()
    random.seed(0)
    np.random.seed(0)
    if draws:
        tf.random.set_seed(0)
        if framework == "keras3":
            keras.utils.set_random_seed(0)
    # AutoGraph would take longer than the program.
    return _under_policy(keras, tf.autograph.experimental.do_not_convert(run), precision)


def _numbers(result):
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, list | tuple):
        return np.concatenate([_numbers(part) for part in result if part is not None])
    if hasattr(result, "detach"):
        result = result.detach().double()
    return np.asarray(result).astype("float64").ravel()


def _summary(error):
    """The line of an error that names its cause, less the names that differ between runs."""
    lines = re.sub(r"\x1b\[\d+m|\{\{.*?\}\}|<[^<>]*>", "", str(error)).splitlines()
    wrapping = ("Exception encountered", "Could not automatically infer")
    telling = (line.strip() for line in lines if line.strip() and not line.startswith(wrapping))
    return f"{type(error).__name__}: {next(telling, '')}"[:200]


def distance(outcome, reference):
    """The error of the numbers as a share of their size. Infinite if finite ones are lost."""
    found, wanted = outcome.numbers, reference.numbers
    if found.shape != wanted.shape:
        return np.inf
    finite = np.isfinite(wanted)
    if not np.isfinite(found[finite]).all():
        return np.inf
    with np.errstate(over="ignore", invalid="ignore"):
        return np.linalg.norm((found - wanted)[finite]) / (np.linalg.norm(wanted[finite]) + 1e-3)


def harm(precision, before, after, *, reference=None, narrows=False):
    """What the fixes did wrong to a run that worked, if anything.

    A full-precision run must give the same numbers, to the bit; or to float32's accuracy, if a
    finding says that it `narrows` data. A mixed run must stay near `reference`, if it was.
    """
    if before.error:
        return None
    if after.error:
        return Fault("broke", precision, after.error)
    if precision == "mixed":
        was_near = reference and not reference.error and distance(before, reference) < 0.01
        is_lost = was_near and distance(after, reference) > 0.1
        return Fault("less accurate", precision, "") if is_lost else None
    is_same = np.array_equal(before.numbers, after.numbers, equal_nan=True)
    if is_same or (narrows and distance(after, before) < 1e-3):
        return None
    return Fault("changed", precision, "")
