"""How wrong the integers are that an operator makes of floats. All take NumPy arrays."""

from __future__ import annotations

import warnings
from typing import Any

from .. import arrays

_ROWS = 256
_RARE = 32
_FEW = 8


def regret(chosen: Any, best: Any, scores: Any, axis: int | None) -> float:
    """How much worse the chosen indices score than the best, against the scores' spread.

    Swapping two near ties costs nothing, so a healthy sort passes though most indices differ.
    """
    np = arrays.numpy()
    if axis is None or not scores.ndim:
        scores, axis = scores.reshape(-1), 0
    if chosen.ndim < scores.ndim:
        chosen, best = np.expand_dims(chosen, axis), np.expand_dims(best, axis)
    elif chosen.ndim > scores.ndim:
        chosen, best = chosen.reshape(-1), best.reshape(-1)
    chosen, best, scores = (
        np.moveaxis(array, axis, -1).reshape(-1, array.shape[axis])[:_ROWS]
        for array in (chosen, best, scores)
    )
    scores = np.where(scores > arrays.MASKED, scores, np.nan).astype("float64")
    lost = np.take_along_axis(scores, chosen, 1) - np.take_along_axis(scores, best, 1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A row may be masked as a whole.
        loss, spread = np.nanmean(lost**2), np.nanmean(np.nanvar(scores, 1))
    return float(np.sqrt(loss / spread)) if spread > 0 and loss > 0 else 0.0


def flipped(answers: Any, expected: Any) -> float:
    """The wrong answers of a comparison, as a share of the rarer answer."""
    true = int(expected.sum())
    return int((answers != expected).sum()) / max(min(true, expected.size - true), _RARE)


def miscounted(numbers: Any, expected: Any) -> float:
    """The share of wrong numbers, if in float32 all were whole before their conversion."""
    is_whole = (expected == arrays.numpy().round(expected)).all()
    return float((numbers != expected.astype(numbers.dtype)).mean()) if is_whole else 0.0


def renumbered(values: Any, expected: Any) -> float:
    """The share of wrong ones among the large whole numbers of a float array, such as ids."""
    sizes = abs(expected)
    is_id = (expected == arrays.numpy().round(expected)) & (sizes > 2**8) & (sizes < 2**23)
    is_many = is_id.sum() >= max(_FEW, expected.size / 16)
    return float((values != expected)[is_id].mean()) if is_many else 0.0
