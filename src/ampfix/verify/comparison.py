"""Measures how far a run is from its shadows, and from the float32 run."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import fmean, median
from typing import TypeVar

from ampfix.verify.runs import OptimizerStep, Run
from ampfix.verify.shadow_results import Gradients, Measurement

_NEGLIGIBLE = 1e-2
"""A layer's gradient error is relative to at least this share of the whole gradient."""

_START_TOLERANCE = 0.05
_FIRST_UPDATES = 5

_Step = TypeVar("_Step", OptimizerStep, Gradients)


def loss_deviation(losses: Sequence[float], baseline: Sequence[float]) -> float:
    """The largest relative difference at any step that both runs took.

    A difference is divided by the baseline's loss, or by its mean size where that is larger:
    a loss that nears or crosses zero would otherwise make rounding look like a fault.
    """
    floor = fmean(map(abs, baseline))
    pairs = zip(losses, baseline, strict=False)
    return max(_ratio(abs(loss - base), max(abs(base), floor)) for loss, base in pairs)


def distance(values: Sequence[float], expected: Sequence[float]) -> float:
    """The relative L2 distance. Positions that are -inf in both, as in a mask, are ignored."""
    if len(values) != len(expected):
        return math.inf
    pairs = [(a, b) for a, b in zip(values, expected, strict=True) if not a == b == -math.inf]
    return _ratio(math.hypot(*(a - b for a, b in pairs)), math.hypot(*(b for _, b in pairs)))


def _ratio(difference: float, size: float) -> float:
    if difference == 0:
        return 0.0
    return difference / size if size > 0 and math.isfinite(difference) else math.inf


def deviation(run: Run, baseline: Run, steps: int = 1) -> float | None:
    """The relative difference of the first losses, or else outputs. Later ones always diverge."""
    expected = [step.loss for step in baseline.steps]
    if run.steps and expected and all(map(math.isfinite, expected)):
        return loss_deviation([step.loss for step in run.steps[:steps]], expected)
    if run.outputs and baseline.outputs:
        return distance(run.outputs[0], baseline.outputs[0])
    return None


def have_same_start(run: Run, baseline: Run) -> bool:
    """Whether both runs began with the same weights, data and random numbers."""
    actual, expected = run.start_samples, baseline.start_samples
    if run.shadows.draws_in_half or not actual or len(actual) != len(expected):
        return False
    return all(distance(*pair) < _START_TOLERANCE for pair in zip(actual, expected, strict=True))


def medians(measurements: Iterable[Measurement]) -> Iterator[Measurement]:
    """The median measurement of each value in each phase. Within one call, the worst counts."""
    series: dict[tuple[int, int], dict[int, Measurement]] = defaultdict(dict)
    for each in sorted(measurements, key=lambda each: each.added_error):
        series[each.series, each.phase][each.round] = each
    for _, rounds in sorted(series.items()):
        yield sorted(rounds.values(), key=lambda each: each.added_error)[len(rounds) // 2]


def layer_errors(run: Run, added_only: bool = True) -> dict[str, float]:
    """The error that each layer adds or, without `added_only`, the total error of its output."""
    errors: dict[str, float] = {}
    for each in medians(m for m in run.shadows.measurements if m.kind == "layer"):
        name = each.name or ""
        errors[name] = max(errors.get(name, 0), each.added_error if added_only else each.error)
    return errors


def loss_error(run: Run) -> Measurement | None:
    """The measurement of the loss that is furthest from its shadow."""
    losses = (each for each in run.shadows.measurements if each.kind == "loss")
    return max(losses, key=lambda each: each.error, default=None)


def by_optimizer(steps: Iterable[_Step]) -> dict[int, list[_Step]]:
    groups = defaultdict(list)
    for step in steps:
        groups[step.key].append(step)
    return dict(groups)


@dataclass(frozen=True, slots=True)
class GradientError:
    """Relative L2 errors of one optimizer's gradients, as medians over its steps."""

    total: float
    layers: Mapping[str, float]
    step: Gradients
    """The step with the median error."""


def gradient_errors(run: Run) -> dict[int, GradientError]:
    """The errors of each optimizer that took a step with shadows, by its key."""
    found = {}
    for key, steps in by_optimizer(g for g in run.shadows.gradients if g.is_finite).items():
        totals, parts = [], defaultdict(list)
        for step in steps:
            error, expected = (math.hypot(*x) for x in zip(*step.layers.values(), strict=True))
            if 0 < expected < math.inf:
                totals.append((_ratio(error, expected), step))
                for name, part in step.layers.items():
                    parts[name].append(part.error / max(part.expected, _NEGLIGIBLE * expected))
        if totals:
            total, step = sorted(totals, key=lambda pair: pair[0])[(len(totals) - 1) // 2]
            found[key] = GradientError(total, {n: median(e) for n, e in parts.items()}, step)
    return found


def layer_gradient_errors(run: Run) -> dict[str, float]:
    return {name: e for each in gradient_errors(run).values() for name, e in each.layers.items()}


def size_ratios(
    updates: Sequence[OptimizerStep],
    baseline: Sequence[OptimizerStep],
    size: Callable[[OptimizerStep], float],
) -> list[float]:
    """The ratios of `size` between an optimizer's first updates and those in float32."""
    sizes = ([size(u) for u in steps if not u.skipped] for steps in (updates, baseline))
    pairs = islice(zip(*sizes, strict=False), _FIRST_UPDATES)
    return [own / base for own, base in pairs if 0 < base < math.inf and math.isfinite(own)]


def layer_gradient_norm(layer: str, update: OptimizerStep) -> float:
    """The norm of a layer's gradient, but no less than the level of noise."""
    return max(update.gradients.get(layer, 0.0), _NEGLIGIBLE * update.gradient / 10)
