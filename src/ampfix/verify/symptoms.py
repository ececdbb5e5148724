"""Finds the differences between a finished run and float32 that rounding does not explain."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from statistics import median
from typing import Literal

from ampfix.verify import comparison
from ampfix.verify.probe.shadows.provenance import ERROR_LIMIT
from ampfix.verify.runs import OptimizerStep, Run
from ampfix.verify.shadow_results import Amplification, Measurement
from ampfix.verify.wording import percent

LAYER_LIMIT = ERROR_LIMIT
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
"""Rounding accumulates in a deep network, so gradients may be this much worse than layers."""

FIRST_SIZE_FACTOR, SIZE_FACTOR, LOOSE_SIZE_FACTOR = 1.25, 2.0, 8.0
"""The allowed size ratios to float32: at step 1, on the same batches, on other batches."""

_FEWEST_UPDATES = 3
"""On other batches, a layer's gradient may differ by chance for fewer updates than this."""


@dataclass(frozen=True, slots=True)
class Symptom:
    kind: Literal["no-update", "value", "size", "gradient", "loss"]
    text: str
    update: OptimizerStep | None = None
    layers: tuple[str, ...] = ()
    """The layers that show it."""

    measurement: Measurement | None = None
    amplifications: tuple[Amplification, ...] = ()


def missing_updates(run: Run, baseline: Run) -> Iterator[Symptom]:
    """The optimizers that step in float32, but never or rarely in this run."""
    actual = comparison.by_optimizer(run.updates)
    for key, expected in comparison.by_optimizer(baseline.updates).items():
        attempts, name = actual.get(key, []), f"optimizer {expected[0].optimizer}"
        if not attempts:
            if run.steps or not actual:
                yield Symptom("no-update", f"{name} steps in float32, and never here", expected[0])
            continue
        applied = [number for number, update in enumerate(attempts) if not update.skipped]
        skips = [update for update in attempts if update.skipped]
        # A scaler may need a few steps to lower its scale, so a few attempts prove nothing.
        if not applied and len(attempts) >= min(8, len(run.steps)):
            text = (
                f"{name} made no update: the loss scaler skipped each one of its {len(skips)} steps"
            )
        elif applied and (since := len(attempts) - applied[0]) >= 8 and len(applied) * 2 < since:
            text = f"the loss scaler skipped {len(skips)} of the {len(attempts)} steps of {name}"
        else:
            continue
        yield Symptom("no-update", text, skips[-1], skips[-1].non_finite)


def wrong_measurements(run: Run) -> list[Measurement]:
    """The median measurements that exceed their limit, in the order of first appearance."""
    medians = [m for m in comparison.medians(run.shadows.measurements) if m.kind != "loss"]
    if run.steps:  # After the training, weights may be rounded on purpose.
        medians = [m for m in medians if m.kind != "state" or m.step <= len(run.steps)]
    # An untrained model's scores all tie, so only the latest phase's choices count.
    latest = {measurement.series: measurement.phase for measurement in medians}
    kept = (m for m in medians if m.kind not in ("choice", "spread") or m.phase == latest[m.series])
    return [m for m in kept if m.added_error > _LIMITS[m.kind]]


def _describe(measurement: Measurement) -> str:
    name, error = measurement.name, percent(measurement.error)
    at = f" at {measurement.site.place}" if measurement.site else ""
    how = f"is {error} off" if math.isfinite(measurement.error) else "is inf or NaN"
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
    }[measurement.kind]


def _places(amplifications: tuple[Amplification, ...]) -> frozenset[object]:
    """The lines of these amplifications. Layers of one class share them."""
    return frozenset(amplification.operation.site for amplification in amplifications)


def wrong_values(run: Run) -> Iterator[Symptom]:
    """One symptom for each place at which an error was amplified."""
    groups: dict[object, list[Measurement]] = {}
    for measurement in wrong_measurements(run):
        place = _places(measurement.amplifications), measurement.kind == "state"
        groups.setdefault("cache" if measurement.kind == "cache" else place, []).append(measurement)
    for first, *rest in groups.values():
        layers = tuple(dict.fromkeys(m.name for m in (first, *rest) if m.name))
        more = f" (and {len(layers) - 1} more like it)" if layers[1:] else ""
        amplifications = tuple(dict.fromkeys(a for m in (first, *rest) for a in m.amplifications))
        yield Symptom("value", _describe(first) + more, None, layers, first, amplifications)


def accumulated_error(run: Run) -> float:
    """The largest accumulated rounding error at a layer that has no fault of its own."""
    wrong = {measurement.name for measurement in wrong_measurements(run)}
    errors = comparison.layer_errors(run, added_only=False)
    return max((error for name, error in errors.items() if name not in wrong), default=0)


def drift(run: Run, baseline: Run, tolerance: float) -> Iterator[Symptom]:
    """All the symptoms but missing updates: wrong values, sizes, gradients and losses."""
    values = list(wrong_values(run))
    yield from values
    reported = frozenset().union(*(_places(symptom.amplifications) for symptom in values))
    yield from _wrong_sizes(run, baseline)
    for symptom in _wrong_gradients(run):
        # Gradients that go wrong at the line of a wrong value are the same fault.
        if not (values and _places(symptom.amplifications) & reported):
            yield symptom
    accumulated = 0 if values or accumulated_error(run) <= LAYER_LIMIT else accumulated_error(run)
    if run.deviation is not None and run.deviation > max(tolerance, accumulated):
        worst = comparison.loss_error(run)
        yield Symptom(
            "loss",
            f"the {'losses' if run.steps else 'outputs'} of {run.name} are {percent(run.deviation)}"
            f" from those of {run.compared_with}; the tolerance is {percent(tolerance)}",
            amplifications=worst.amplifications if worst and worst.error > tolerance else (),
        )


def _wrong_sizes(run: Run, baseline: Run) -> Iterator[Symptom]:
    """Compare norms with the float32 run. Shadows share the loss scale and miss a wrong one."""
    is_alike = comparison.have_same_start(run, baseline) and not run.skipped
    factor = SIZE_FACTOR if is_alike else LOOSE_SIZE_FACTOR
    expected, errors = comparison.by_optimizer(baseline.updates), comparison.gradient_errors(run)
    for key, actual in comparison.by_optimizer(run.updates).items():
        reference, name = expected.get(key, []), f"optimizer {actual[0].optimizer}"
        measures: list[tuple[str, float, Callable[[OptimizerStep], float]]] = [
            (f"gradients of {name}", factor, lambda update: update.gradient),
            (f"gradients that reach {name}", factor, lambda update: update.after_hooks or math.nan),
            (f"updates of {name}", factor, lambda update: update.change),
        ]
        # Keras numbers its layers, and a second run may number them otherwise.
        shared = [n for n in actual[0].gradients if reference and n in reference[0].gradients]
        for layer in shared:
            norm = partial(comparison.layer_gradient_norm, layer)
            measures.append((f"gradients of layer {layer}", LOOSE_SIZE_FACTOR, norm))
        checks = [(what, limit, actual, size) for what, limit, size in measures]
        if comparison.have_same_start(run, baseline) and actual[0].step == 1:
            # With the same weights and batch, the first gradients differ only by rounding.
            limit = FIRST_SIZE_FACTOR + 2 * (errors[key].total if key in errors else 0)
            checks += [(f"first gradients of {name}", limit, actual[:1], measures[0][2])]
        for what, limit, updates, size in checks:
            ratios = comparison.size_ratios(updates, reference, size)
            is_chance = len(ratios) < _FEWEST_UPDATES and "layer" in what and not is_alike
            if ratios and not is_chance and (min(ratios) > limit or max(ratios) < 1 / limit):
                text = f"the {what} are {median(ratios):.2g} times as large as in float32"
                yield Symptom("size", text, next(u for u in actual if not u.skipped))
                break


def _wrong_gradients(run: Run) -> Iterator[Symptom]:
    allowed = min(DRIFT_FACTOR * accumulated_error(run), 1)
    updates = comparison.by_optimizer(run.updates)
    for key, found in comparison.gradient_errors(run).items():
        limit = max(GRADIENT_LIMIT, allowed)
        if not (is_total_wrong := found.total > limit):
            limit = max(LAYER_GRADIENT_LIMIT, 2 * allowed)
        layers = tuple(name for name, error in found.layers.items() if error > limit)
        if is_total_wrong:
            text = (
                f"the gradients of optimizer {found.step.optimizer} are {percent(found.total)} off"
            )
        elif layers:
            text = f"the gradient of layer {layers[-1]} is {percent(found.layers[layers[-1]])} off"
        else:
            continue
        blamed = (found.step.amplifications.get(name, ()) for name in reversed(layers))
        amplifications = tuple(dict.fromkeys(chain.from_iterable(blamed)))
        first = next(iter(updates.get(key, ())), None)
        yield Symptom("gradient", text, first, layers, amplifications=amplifications)
