"""How far a run is from its shadows, and from the float32 run."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import TypeVar

from ampfix.verify.runs import Run, Update
from ampfix.verify.shadowed import Gradients, Reading

_NEGLIGIBLE = 1e-2
"""A layer's gradient is measured against at least this share of the whole model's."""

_SAME = 0.05
_FIRST_UPDATES = 5

_Step = TypeVar("_Step", Update, Gradients)


def loss_deviation(losses: Sequence[float], baseline: Sequence[float]) -> float:
    """The largest relative difference at any step that both runs took.

    A difference is divided by the baseline's loss, or by its mean size where that is larger:
    a loss that nears or crosses zero would otherwise make rounding look like a fault.
    """
    floor = fmean(map(abs, baseline))
    pairs = zip(losses, baseline, strict=False)
    return max(_ratio(abs(loss - base), max(abs(base), floor)) for loss, base in pairs)


def distance(values: Sequence[float], expected: Sequence[float]) -> float:
    """Relative to the length of `expected`. A mask that both have is left out."""
    if len(values) != len(expected):
        return math.inf
    pairs = [(a, b) for a, b in zip(values, expected, strict=True) if not a == b == -math.inf]
    return _ratio(math.hypot(*(a - b for a, b in pairs)), math.hypot(*(b for _, b in pairs)))


def _ratio(difference: float, size: float) -> float:
    if difference == 0:
        return 0.0
    return difference / size if size > 0 and math.isfinite(difference) else math.inf


def deviation(run: Run, baseline: Run, steps: int = 1) -> float | None:
    """Of the first losses, or else of the first outputs. Any two runs drift apart later on."""
    expected = [step.loss for step in baseline.steps]
    if run.steps and expected and all(map(math.isfinite, expected)):
        return loss_deviation([step.loss for step in run.steps[:steps]], expected)
    if run.outputs and baseline.outputs:
        return distance(run.outputs[0], baseline.outputs[0])
    return None


def start_alike(run: Run, baseline: Run) -> bool:
    """Whether both runs began with the same weights, data and random numbers."""
    if run.shadowed.draws_in_half or not run.start or len(run.start) != len(baseline.start):
        return False
    return all(distance(*pair) < _SAME for pair in zip(run.start, baseline.start, strict=True))


def typical(readings: Iterable[Reading]) -> Iterator[Reading]:
    """The median reading of each value in each phase. Of one call, the worst counts."""
    series: dict[tuple[int, int], dict[int, Reading]] = defaultdict(dict)
    for reading in sorted(readings, key=lambda reading: reading.own):
        series[reading.series, reading.phase][reading.round] = reading
    for _, rounds in sorted(series.items()):
        yield sorted(rounds.values(), key=lambda reading: reading.own)[len(rounds) // 2]


def layer_errors(run: Run, own: bool = True) -> dict[str, float]:
    """The error that each layer adds, or else the whole error of its output."""
    errors: dict[str, float] = {}
    for reading in typical(r for r in run.shadowed.readings if r.kind == "layer"):
        name = reading.name or ""
        errors[name] = max(errors.get(name, 0), reading.own if own else reading.error)
    return errors


def loss_error(run: Run) -> Reading | None:
    """The loss that is furthest from its shadow."""
    losses = (reading for reading in run.shadowed.readings if reading.kind == "loss")
    return max(losses, key=lambda reading: reading.error, default=None)


def by_optimizer(steps: Iterable[_Step]) -> dict[int, list[_Step]]:
    groups = defaultdict(list)
    for step in steps:
        groups[step.key].append(step)
    return dict(groups)


@dataclass(frozen=True, slots=True)
class GradientError:
    """Medians over one optimizer's steps, as shares of the float32 vector's length."""

    whole: float
    layers: Mapping[str, float]
    step: Gradients
    """The one with the median error."""


def gradient_errors(run: Run) -> dict[int, GradientError]:
    """For each optimizer that took a step with shadows."""
    found = {}
    for key, steps in by_optimizer(g for g in run.shadowed.gradients if g.is_finite).items():
        wholes, parts = [], defaultdict(list)
        for step in steps:
            error, expected = (math.hypot(*x) for x in zip(*step.layers.values(), strict=True))
            if 0 < expected < math.inf:
                wholes.append((_ratio(error, expected), step))
                for name, part in step.layers.items():
                    parts[name].append(part.error / max(part.expected, _NEGLIGIBLE * expected))
        if wholes:
            whole, step = sorted(wholes, key=lambda pair: pair[0])[(len(wholes) - 1) // 2]
            found[key] = GradientError(whole, {n: median(e) for n, e in parts.items()}, step)
    return found


def layer_gradient_errors(run: Run) -> dict[str, float]:
    return {name: e for each in gradient_errors(run).values() for name, e in each.layers.items()}


def size_ratios(
    ours: Sequence[Update], theirs: Sequence[Update], size: Callable[[Update], float]
) -> list[float]:
    """How large one optimizer's first updates are against float32's, by some measure."""
    made = ([u for u in steps if not u.skipped][:_FIRST_UPDATES] for steps in (ours, theirs))
    pairs = ((size(own), size(usual)) for own, usual in zip(*made, strict=False))
    return [own / usual for own, usual in pairs if 0 < usual < math.inf and math.isfinite(own)]


def layer_share(layer: str, update: Update) -> float:
    """The length of a layer's gradient, or the floor below which that is noise."""
    return max(update.gradients.get(layer, 0.0), _NEGLIGIBLE * update.gradient / 10)
