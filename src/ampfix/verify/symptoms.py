"""The ways in which a run that finished can differ from float32 by more than rounding."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from ampfix.verify import comparison
from ampfix.verify.comparison import Drift, Gap
from ampfix.verify.runs import Run, Update
from ampfix.verify.wording import percent

LAYER_LIMIT = 0.08
"""For a layer's own error, on float32's inputs."""

GRADIENT_LIMIT = 0.15
LAYER_GRADIENT_LIMIT = 0.40
SIZE_FACTOR = 2.0
"""By which a gradient or an update may be longer or shorter."""

NOISE_FACTOR = 4.0
"""An error passes if rounding the weights alone gives float32 one that is this much smaller."""

_REPEATS = 0.01


@dataclass(frozen=True, slots=True)
class Symptom:
    kind: Literal["no-update", "layer", "size", "gradient", "loss"]
    text: str
    update: Update | None = None
    layers: tuple[str, ...] = ()
    """The layers that show it."""


@dataclass(frozen=True, slots=True)
class Noise:
    """What a second float32 run shows. Its later steps start from rounded weights."""

    repeats: bool = True
    drifts: dict[int, Drift] = field(default_factory=dict)
    layers: dict[str | None, float] = field(default_factory=dict)

    @classmethod
    def of(cls, control: Run, wide: Run, exact_steps: int) -> "Noise":
        exact = [update for update in control.updates if update.step <= exact_steps]
        errors = [drift.gradient.error for drift in comparison.drifts(exact).values()]
        errors.append(comparison.deviation(control, wide, exact_steps) or 0)
        repeats = max(errors) < _REPEATS and not any(update.other_batch for update in exact)
        rounded = comparison.drifts(control.updates[len(exact) :])
        return cls(repeats, rounded, comparison.replay_errors(control))


def missing_updates(run: Run, wide: Run) -> Iterator[Symptom]:
    """Optimizers that step in float32, and here never or seldom."""
    ours = comparison.by_optimizer(run.updates)
    for key, theirs in comparison.by_optimizer(wide.updates).items():
        attempts, name = ours.get(key, []), f"optimizer {theirs[0].optimizer}"
        if not attempts:
            if run.steps or not ours:
                yield Symptom("no-update", f"{name} steps in float32, and never here", theirs[0])
            continue
        made = [number for number, update in enumerate(attempts) if not update.skipped]
        skips = [update for update in attempts if update.skipped]
        # A scaler may need a few halvings, so a short late phase proves nothing.
        if not made and (len(attempts) >= 16 or len(attempts) >= len(run.steps)):
            text = (
                f"{name} made no update: the loss scaler skipped each one of its {len(skips)} steps"
            )
        elif made and len(attempts) - made[0] >= 8 and len(made) * 2 < len(attempts) - made[0]:
            text = f"the loss scaler skipped {len(skips)} of the {len(attempts)} steps of {name}"
        else:
            continue
        yield Symptom("no-update", text, skips[-1], skips[-1].non_finite)


def drift(run: Run, tolerance: float, noise: Noise) -> Iterator[Symptom]:
    errors = comparison.replay_errors(run)
    limits = {name: max(LAYER_LIMIT, NOISE_FACTOR * noise.layers.get(name, 0)) for name in errors}
    if wrong := [name for name, error in errors.items() if name and error > limits[name]]:
        error = errors[wrong[0]]
        how = f"is {percent(error)} off" if error < float("inf") else "gives inf or NaN"
        more = f", and {len(wrong) - 1} more are off too" if wrong[1:] else ""
        text = f"layer {wrong[0]} {how} on float32's own inputs{more}"
        yield Symptom("layer", text, layers=tuple(wrong))
    for key, found in comparison.drifts(run.updates).items():
        if symptom := _of_optimizer(found, noise.drifts.get(key)):
            yield symptom
    if run.deviation is not None and run.deviation > tolerance:
        yield Symptom(
            "loss",
            f"the {'losses' if run.steps else 'outputs'} of {run.name} are {percent(run.deviation)}"
            f" from those of {run.compared_with}; the tolerance is {percent(tolerance)}",
        )


def _of_optimizer(found: Drift, noise: Drift | None) -> Symptom | None:
    name = f"optimizer {found.first.optimizer}"
    for what, gap in (("gradients", found.gradient), ("updates", found.change)):
        if not 1 / SIZE_FACTOR < gap.size < SIZE_FACTOR:
            text = f"the {what} of {name} are {gap.size:.2g} times as large as in float32"
            return Symptom("size", text, found.first)

    def is_off(gap: Gap, usual: Gap | None, limit: float) -> bool:
        return gap.error > max(limit, NOISE_FACTOR * usual.error if usual else 0)

    usual = noise.gradients if noise else {}
    is_whole = is_off(found.gradient, noise.gradient if noise else None, GRADIENT_LIMIT)
    limit = GRADIENT_LIMIT if is_whole else LAYER_GRADIENT_LIMIT
    layers = tuple(n for n, gap in found.gradients.items() if is_off(gap, usual.get(n), limit))
    if is_whole:
        text = f"the gradients of {name} are {percent(found.gradient.error)} from float32's"
    elif layers:
        error = found.gradients[layers[-1]].error
        text = f"the gradient of layer {layers[-1]} is {percent(error)} from float32's"
    elif layers := tuple(n for n, gap in found.changes.items() if gap.size < SIZE_FACTOR**-2):
        size = found.changes[layers[-1]].size
        text = f"the weights of layer {layers[-1]} move {size:.2g} times as far as in float32"
    else:
        return None
    return Symptom("gradient", f"{text} at the same weights", found.first, layers)
