"""Measures how wrong the integers are that an operator derives from floats. All take NumPy."""

from __future__ import annotations

import warnings
from typing import Any

from .. import arrays

_MOST_ROWS = 256
_LEAST_COUNT = 32
_FEWEST_IDS = 8


def regret(chosen: Any, best: Any, scores: Any, axis: int | None) -> float:
    """How much worse the chosen indices score than the best, relative to the scores' spread.

    Swapping two near ties costs nothing, so a correct sort passes even if most indices differ.
    """
    np = arrays.numpy()
    if axis is None or not scores.ndim:
        scores, axis = scores.reshape(-1), 0
    if chosen.ndim < scores.ndim:
        chosen, best = np.expand_dims(chosen, axis), np.expand_dims(best, axis)
    elif chosen.ndim > scores.ndim:
        chosen, best = chosen.reshape(-1), best.reshape(-1)
    chosen, best, scores = (
        np.moveaxis(array, axis, -1).reshape(-1, array.shape[axis])[:_MOST_ROWS]
        for array in (chosen, best, scores)
    )
    scores = np.where(scores > arrays.MASKED, scores, np.nan).astype("float64")
    lost = np.take_along_axis(scores, chosen, 1) - np.take_along_axis(scores, best, 1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A row may be masked as a whole.
        loss, spread = np.nanmean(lost**2), np.nanmean(np.nanvar(scores, 1))
    return float(np.sqrt(loss / spread)) if spread > 0 and loss > 0 else 0.0


def flipped(answers: Any, expected: Any) -> float:
    """The number of wrong results of a comparison, relative to the count of the rarer result."""
    true = int(expected.sum())
    return int((answers != expected).sum()) / max(min(true, expected.size - true), _LEAST_COUNT)


def miscounted(numbers: Any, expected: Any) -> float:
    """The share of wrong integers after a cast, if all the float32 values were whole numbers."""
    is_whole = (expected == arrays.numpy().round(expected)).all()
    return float((numbers != expected.astype(numbers.dtype)).mean()) if is_whole else 0.0


def renumbered(values: Any, expected: Any) -> float:
    """The share of wrong values among the large whole numbers of a float array, such as ids."""
    sizes = abs(expected)
    is_id = (expected == arrays.numpy().round(expected)) & (sizes > 2**8) & (sizes < 2**23)
    is_many = is_id.sum() >= max(_FEWEST_IDS, expected.size / 16)
    return float((values != expected)[is_id].mean()) if is_many else 0.0
