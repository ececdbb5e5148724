"""The ways in which a run that finished can differ from float32 by more than rounding."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Literal

from ampfix.verify import comparison
from ampfix.verify.probe.shadows.provenance import WRONG
from ampfix.verify.runs import Run, Update
from ampfix.verify.shadowed import Growth, Reading
from ampfix.verify.wording import percent

LAYER_LIMIT = WRONG
_LIMITS = {
    **dict.fromkeys(("layer", "argument", "result", "overflow"), LAYER_LIMIT),
    "state": 0.25,
    "cache": 0.0,
    "choice": 0.5,
    "spread": 0.5,
    "integer": 0.02,
}

GRADIENT_LIMIT = 0.15
LAYER_GRADIENT_LIMIT = 0.40
DRIFT_FACTOR = 8.0
"""Rounding adds up in a deep network, whose gradients may be this much worse than its layers."""

FIRST_SIZE_FACTOR, SIZE_FACTOR, LOOSE_SIZE_FACTOR = 1.25, 2.0, 8.0
"""By which gradients and updates may differ in size: at first, on the same batches, on others."""

_FEWEST_UPDATES = 3
"""On other batches, one layer's gradient may be of any size a few times."""


@dataclass(frozen=True, slots=True)
class Symptom:
    kind: Literal["no-update", "value", "size", "gradient", "loss"]
    text: str
    update: Update | None = None
    layers: tuple[str, ...] = ()
    """The layers that show it."""

    reading: Reading | None = None
    growths: tuple[Growth, ...] = ()


def missing_updates(run: Run, baseline: Run) -> Iterator[Symptom]:
    """Optimizers that step in float32, and here never or seldom."""
    ours = comparison.by_optimizer(run.updates)
    for key, theirs in comparison.by_optimizer(baseline.updates).items():
        attempts, name = ours.get(key, []), f"optimizer {theirs[0].optimizer}"
        if not attempts:
            if run.steps or not ours:
                yield Symptom("no-update", f"{name} steps in float32, and never here", theirs[0])
            continue
        made = [number for number, update in enumerate(attempts) if not update.skipped]
        skips = [update for update in attempts if update.skipped]
        # A scaler may need a few halvings, so a short late phase proves nothing.
        if not made and len(attempts) >= min(8, len(run.steps)):
            text = (
                f"{name} made no update: the loss scaler skipped each one of its {len(skips)} steps"
            )
        elif made and len(attempts) - made[0] >= 8 and len(made) * 2 < len(attempts) - made[0]:
            text = f"the loss scaler skipped {len(skips)} of the {len(attempts)} steps of {name}"
        else:
            continue
        yield Symptom("no-update", text, skips[-1], skips[-1].non_finite)


def wrong_readings(run: Run) -> list[Reading]:
    """The values that are usually too far off, in the order in which they were first made."""
    typical = [r for r in comparison.typical(run.shadowed.readings) if r.kind != "loss"]
    if run.steps:  # Once the training is over, weights may be rounded for good.
        typical = [r for r in typical if r.kind != "state" or r.step <= len(run.steps)]
    # An untrained model's scores all tie, so its choices say nothing once there are later ones.
    latest = {reading.series: reading.phase for reading in typical}
    kept = (r for r in typical if r.kind not in ("choice", "spread") or r.phase == latest[r.series])
    return [reading for reading in kept if reading.own > _LIMITS[reading.kind]]


def _describe(reading: Reading) -> str:
    name, error = reading.name, percent(reading.error)
    at = f" at {reading.site.place}" if reading.site else ""
    how = f"is {error} off" if math.isfinite(reading.error) else "is inf or NaN"
    return {
        "layer": f"layer {name} {how}",
        "argument": f"an argument of the call{at} {how}",
        "result": f"a number that leaves the framework{at} {how}",
        "spread": f"the numbers that leave the framework{at} are off by {error} of their spread",
        "overflow": f"values that overflowed are made finite{at}, and end up {error} off",
        "state": f"layer {name} stores a value that has been through half, and loses its updates",
        "cache": f"autocast's cache gives the code{at} weights from before their last update",
        "choice": f"the choices that are made{at} are not those of float32",
        "integer": f"{error} of the integers{at} are wrong",
    }[reading.kind]


def _places(growths: tuple[Growth, ...]) -> frozenset[object]:
    """Layers of one class share their lines, and a library's differ only by their names."""
    return frozenset(growth.operation.site for growth in growths)


def wrong_values(run: Run) -> Iterator[Symptom]:
    """One symptom for each place at which an error grew."""
    groups: dict[object, list[Reading]] = {}
    for reading in wrong_readings(run):
        groups.setdefault(
            "cache"
            if reading.kind == "cache"
            else (_places(reading.growths), reading.kind == "state"),
            [],
        ).append(reading)
    for first, *rest in groups.values():
        layers = tuple(dict.fromkeys(r.name for r in (first, *rest) if r.name))
        more = f" (and {len(layers) - 1} more like it)" if layers[1:] else ""
        growths = tuple(dict.fromkeys(g for r in (first, *rest) for g in r.growths))
        yield Symptom("value", _describe(first) + more, None, layers, first, growths)


def gathered(run: Run) -> float:
    """How far rounding adds up through the layers, with no fault in any one of them."""
    wrong = {reading.name for reading in wrong_readings(run)}
    errors = comparison.layer_errors(run, own=False)
    return max((error for name, error in errors.items() if name not in wrong), default=0)


def drift(run: Run, baseline: Run, tolerance: float) -> Iterator[Symptom]:
    values = list(wrong_values(run))
    yield from values
    named = frozenset().union(*(_places(symptom.growths) for symptom in values))
    sizes = list(_wrong_sizes(run, baseline))
    yield from sizes
    for symptom in _wrong_gradients(run):
        # After a wrong value, the gradients at its line are no news.
        if not (values and _places(symptom.growths) & named):
            yield symptom
    added_up = 0 if values or gathered(run) <= LAYER_LIMIT else gathered(run)
    if run.deviation is not None and run.deviation > max(tolerance, added_up):
        worst = comparison.loss_error(run)
        yield Symptom(
            "loss",
            f"the {'losses' if run.steps else 'outputs'} of {run.name} are {percent(run.deviation)}"
            f" from those of {run.compared_with}; the tolerance is {percent(tolerance)}",
            growths=worst.growths if worst and worst.error > tolerance else (),
        )


def _wrong_sizes(run: Run, baseline: Run) -> Iterator[Symptom]:
    """Both sides of a run share its loss scale, so only the float32 run shows a wrong one."""
    is_alike = comparison.start_alike(run, baseline) and not run.skipped
    factor = SIZE_FACTOR if is_alike else LOOSE_SIZE_FACTOR
    theirs, errors = comparison.by_optimizer(baseline.updates), comparison.gradient_errors(run)
    for key, ours in comparison.by_optimizer(run.updates).items():
        usual, name = theirs.get(key, []), f"optimizer {ours[0].optimizer}"
        measures: list[tuple[str, float, Callable[[Update], float]]] = [
            (f"gradients of {name}", factor, lambda update: update.gradient),
            (f"gradients that reach {name}", factor, lambda update: update.after_hooks or math.nan),
            (f"updates of {name}", factor, lambda update: update.change),
        ]
        # Keras numbers its layers, and a second run may number them otherwise.
        shared = [n for n in ours[0].gradients if usual and n in usual[0].gradients]
        measures += [
            (f"gradients of layer {n}", LOOSE_SIZE_FACTOR, partial(comparison.layer_share, n))
            for n in shared
        ]
        checks = [(what, limit, ours, size) for what, limit, size in measures]
        if comparison.start_alike(run, baseline) and ours[0].step == 1:
            # At the same weights and batch, only rounding may set the first gradients apart.
            limit = FIRST_SIZE_FACTOR + 2 * (errors[key].whole if key in errors else 0)
            checks += [(f"first gradients of {name}", limit, ours[:1], measures[0][2])]
        for what, limit, updates, size in checks:
            ratios = comparison.size_ratios(updates, usual, size)
            is_chance = len(ratios) < _FEWEST_UPDATES and "layer" in what and not is_alike
            if ratios and not is_chance and (min(ratios) > limit or max(ratios) < 1 / limit):
                text = f"the {what} are {median(ratios):.2g} times as large as in float32"
                yield Symptom("size", text, next(u for u in ours if not u.skipped))
                break


def _wrong_gradients(run: Run) -> Iterator[Symptom]:
    usual = min(DRIFT_FACTOR * gathered(run), 1)
    updates = comparison.by_optimizer(run.updates)
    for key, found in comparison.gradient_errors(run).items():
        is_whole = found.whole > max(GRADIENT_LIMIT, usual)
        limit = max(GRADIENT_LIMIT, usual) if is_whole else max(LAYER_GRADIENT_LIMIT, 2 * usual)
        layers = tuple(name for name, error in found.layers.items() if error > limit)
        if is_whole:
            text = (
                f"the gradients of optimizer {found.step.optimizer} are {percent(found.whole)} off"
            )
        elif layers:
            text = f"the gradient of layer {layers[-1]} is {percent(found.layers[layers[-1]])} off"
        else:
            continue
        blamed = (found.step.growths.get(name, ()) for name in reversed(layers))
        growths = tuple(dict.fromkeys(growth for each in blamed for growth in each))
        yield Symptom(
            "gradient", text, next(iter(updates.get(key, ())), None), layers, None, growths
        )
