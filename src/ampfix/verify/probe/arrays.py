"""Small summaries of large arrays, and the distances between them. All take NumPy arrays."""

from __future__ import annotations

import functools
import importlib
import math
from typing import Any

_BUCKETS = 509
_BLOCK = 4096
_MASKED = -9e3
"""Anything below this in both runs is a mask, whose exact value depends on the dtype."""

_OUTLIERS = 0.02
"""The share of values that may differ freely: rounding flips an argmax or a threshold at times."""


def numpy() -> Any:
    """NumPy, which is imported only once a framework needs it."""
    return importlib.import_module("numpy")


def is_float(array: Any) -> bool:
    return "float" in array.dtype.name


def is_numeric(array: Any) -> bool:
    return is_float(array) or array.dtype.kind in "iub"


@functools.lru_cache(maxsize=64)
def _signs(count: int) -> Any:
    return numpy().random.RandomState(0).choice([-1.0, 1.0], count)


def sketch(array: Any) -> Any:
    """A random projection, which is linear and nearly keeps lengths, also of sparse arrays."""
    np = numpy()
    flat = np.asarray(array).reshape(-1)
    if flat.dtype.kind == "c":
        flat = flat.view(flat.real.dtype)
    rows = flat.size // _BUCKETS
    total = flat[rows * _BUCKETS :].astype("float64")
    if rows:
        total = np.pad(total, (0, _BUCKETS - total.size))
        matrix, signs = flat[: rows * _BUCKETS].reshape(rows, _BUCKETS), _signs(rows)
        with np.errstate(all="ignore"):
            for start in range(0, rows, _BLOCK):
                block = slice(start, start + _BLOCK)
                total += signs[block] @ matrix[block].astype("float64")
    return total


def sample(array: Any, count: int = 1024) -> Any:
    """At most `count` values, from the same scattered places of every array of that size."""
    flat = array.reshape(-1)
    if flat.size > count:
        flat = flat[numpy().arange(count, dtype="int64") * 2_654_435_761 % flat.size]
    return flat.astype("float64")


def norm(array: Any) -> float:
    with numpy().errstate(all="ignore"):
        return float(numpy().linalg.norm(array))


def largest(array: Any) -> float:
    """The largest finite magnitude."""
    np = numpy()
    sizes = np.abs(array.astype("float64" if array.dtype.itemsize > 4 else "float32"))
    return float(sizes[np.isfinite(sizes)].max(initial=0))


def error(values: Any, expected: Any, floor: float = 0.0) -> float:
    """The relative distance between two samples. `floor` is the least size of a typical value."""
    np = numpy()
    kept = np.isfinite(expected) & ~((values < _MASKED) & (expected < _MASKED))
    values, expected = values[kept], expected[kept]
    if not np.isfinite(values).all():
        return math.inf
    gaps = np.sort(np.abs(values - expected))
    distance = norm(gaps[: gaps.size - int(gaps.size * _OUTLIERS)])
    return distance / max(norm(expected), floor * math.sqrt(gaps.size), 1e-6)


def rounded(array: Any, precision: str) -> Any:
    """The values with as many significant bits as a half dtype has."""
    if not is_float(array):
        return array
    np, steps = numpy(), 2 ** (8 if precision == "bfloat16" else 11)
    fraction, exponent = np.frexp(array)
    return np.asarray(np.ldexp(np.round(fraction * steps) / steps, exponent), array.dtype)
