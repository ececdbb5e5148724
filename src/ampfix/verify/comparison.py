"""How far a run is from the float32 run: in its losses, its gradients and its updates."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import NamedTuple

from ampfix.verify.runs import Distance, Run, Update

_NEGLIGIBLE = 1e-3
"""A layer's error is measured against at least this share of the whole model's vector."""


def loss_deviation(losses: Sequence[float], baseline: Sequence[float]) -> float:
    """The largest relative difference at any step that both runs took.

    A difference is divided by the baseline's loss, or by its mean size where that is larger:
    a loss that nears or crosses zero would otherwise make rounding look like a fault.
    """
    floor = fmean(map(abs, baseline))
    pairs = zip(losses, baseline, strict=False)
    return max(_ratio(abs(loss - base), max(abs(base), floor)) for loss, base in pairs)


def output_deviation(
    outputs: Sequence[Sequence[float]], baseline: Sequence[Sequence[float]]
) -> float:
    """The distance between all the sampled outputs, relative to the baseline's size."""
    pairs = []
    for values, expected in zip(outputs, baseline, strict=False):
        if len(values) != len(expected):
            return math.inf
        pairs += [(a, b) for a, b in zip(values, expected, strict=True) if not a == b == -math.inf]
    return _ratio(math.hypot(*(a - b for a, b in pairs)), math.hypot(*(b for _, b in pairs)))


def _ratio(difference: float, size: float) -> float:
    if difference == 0:
        return 0.0
    return difference / size if size > 0 and math.isfinite(difference) else math.inf


def deviation(run: Run, baseline: Run, last_step: float = math.inf) -> float | None:
    """Of the losses, or else of the outputs. None if the runs have nothing to compare."""
    if run.steps and baseline.steps:
        apart = {update.step for update in run.updates if update.other_batch}
        pairs = [
            (ours.loss, theirs.loss)
            for number, (ours, theirs) in enumerate(zip(run.steps, baseline.steps, strict=False), 1)
            if number not in apart and number <= last_step and math.isfinite(theirs.loss)
        ]
        return loss_deviation(*zip(*pairs, strict=True)) if pairs else None
    if run.outputs and baseline.outputs:
        return output_deviation(run.outputs, baseline.outputs)
    return None


class Gap(NamedTuple):
    """Medians over the steps, both as shares of the float32 vector's length."""

    error: float = 0.0
    size: float = 1.0


@dataclass(frozen=True, slots=True)
class Drift:
    """How one optimizer's steps differ from float32's, at the same weights."""

    first: Update
    gradient: Gap
    change: Gap
    gradients: Mapping[str, Gap]
    changes: Mapping[str, Gap]
    """Both by layer."""


def by_optimizer(updates: Iterable[Update]) -> dict[int, list[Update]]:
    groups = defaultdict(list)
    for update in updates:
        groups[update.key].append(update)
    return dict(groups)


def drifts(updates: Iterable[Update]) -> dict[int, Drift]:
    """For each optimizer that took a step which can be compared."""
    usable = (u for u in updates if u.gradients and not (u.other_batch or u.non_finite))
    found = {}
    for key, steps in by_optimizer(usable).items():
        gradient, gradients = _gaps([update.gradients for update in steps])
        change, changes = _gaps([update.changes for update in steps])
        found[key] = Drift(steps[0], gradient, change, gradients, changes)
    return found


def _gaps(steps: Sequence[Mapping[str, Distance]]) -> tuple[Gap, dict[str, Gap]]:
    """Of all the layers together, and of each."""
    wholes: list[Gap] = []
    parts = defaultdict(list)
    for layers in steps:
        error, expected, size = (math.hypot(*each) for each in zip(*layers.values(), strict=True))
        if expected > 0:
            wholes.append(Gap(error / expected, size / expected))
            for name, part in layers.items():
                against = max(part.expected, _NEGLIGIBLE * expected)
                share = part.size / against if against == part.expected else 1.0
                parts[name].append(Gap(part.error / against, share))
    return _median(wholes), {name: _median(gaps) for name, gaps in parts.items()}


def _median(gaps: Sequence[Gap]) -> Gap:
    return Gap(*map(median, zip(*gaps, strict=True)))


def replay_errors(run: Run) -> dict[str | None, float]:
    """The largest error of each layer, on float32's own inputs."""
    errors: dict[str | None, float] = {}
    for reading in run.replays:
        errors[reading.layer] = max(errors.get(reading.layer, 0), reading.error)
    return errors
