"""Samples and norms of large arrays, and the distances between them. All take NumPy arrays."""

from __future__ import annotations

import functools
import importlib
import math
from typing import Any

MASKED = -9e3
"""A value below this in both arrays is a mask, whose exact value depends on the dtype."""

_OUTLIERS = 0.02
"""The share of values that is ignored, since a few always lie near a pole or a threshold."""


@functools.cache
def numpy() -> Any:
    """NumPy, which is imported only once a framework needs it."""
    return importlib.import_module("numpy")


def is_numeric(array: Any) -> bool:
    return "float" in array.dtype.name or array.dtype.kind in "iub"


@functools.lru_cache(maxsize=1024)
def scattered(size: int, count: int) -> Any:
    """`count` indices spread over `size` items, with a stride that no real shape has."""
    return numpy().arange(count, dtype="int64") * 2_654_435_761 % size


def sample(array: Any, count: int) -> Any:
    """At most `count` values, taken at the same indices for every array of that size."""
    flat = array.reshape(-1)
    if flat.size > count:
        flat = flat[scattered(flat.size, count)]
    return flat.astype("complex128" if flat.dtype.kind == "c" else "float64").view("float64")


def norm(array: Any) -> float:
    with numpy().errstate(all="ignore"):
        precise = array if array.dtype.kind == "c" else array.astype("float64", copy=False)
        return float(numpy().linalg.norm(precise))


def _without_masks(array: Any) -> Any:
    return array[(array > MASKED) & (array < math.inf)]


def rms(array: Any) -> float:
    """The root mean square, without masks."""
    kept = _without_masks(array)
    return norm(kept) / math.sqrt(kept.size or 1)


def largest(array: Any) -> float:
    """The largest finite magnitude."""
    np = numpy()
    sizes = np.abs(array if array.dtype.itemsize > 2 else array.astype("float32"))
    return float(sizes[np.isfinite(sizes)].max(initial=0))


def _comparable(values: Any, expected: Any) -> Any:
    return numpy().isfinite(expected) & ~((values < MASKED) & (expected < MASKED))


def has_overflow(values: Any, expected: Any) -> bool:
    """Whether a value is inf or NaN where the expected one is neither that nor a mask."""
    values = values if values.dtype.itemsize > 2 else values.astype("float32")
    return bool((_comparable(values, expected) & ~numpy().isfinite(values)).any())


def error(values: Any, expected: Any, floor: float = 0.0) -> float:
    """The relative L2 error of a sample. `floor` is a lower bound on the RMS of `expected`."""
    np = numpy()
    kept = _comparable(values, expected)
    values, expected = values[kept], expected[kept]
    if not np.isfinite(values).all():
        return math.inf
    gaps = np.sort(np.abs(values - expected))
    distance = norm(gaps[: gaps.size - int(gaps.size * _OUTLIERS)])
    return distance / max(norm(expected), floor * math.sqrt(gaps.size), 1e-30)
