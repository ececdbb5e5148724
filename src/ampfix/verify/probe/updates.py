"""Records each optimizer's steps: the size of the update, and the error of the gradients."""

from __future__ import annotations

import math
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from . import arrays
from .files import Line
from .journal import ByIdentity
from .shadows.checks import Gradient
from .shadows.provenance import NOISE_LEVEL
from .steps import Steps

SAMPLE = 1024
"""How many values of each weight are sampled to measure its change."""

_BATCHES, _BATCH_SAMPLE = 8, 32


class Optimizer(NamedTuple):
    name: str
    key: int
    """An id that is the same in every run."""


class StepAttempt:
    """One attempt at an optimizer step, while it is being measured."""

    def __init__(self, layers: Sequence[str], at: Line | None) -> None:
        """`layers` has the name of each weight's layer."""
        self.layers = layers
        self.at = at
        self.before: Sequence[Any] = ()
        self.after: Sequence[Any] = ()
        """Samples of the weights before and after the step."""
        self.sizes: Sequence[float] = ()
        """The norm of each unscaled gradient."""
        self.after_hooks = 0.0
        """The norm of all the gradients right after the backward pass, before any clipping."""
        self.errors: Sequence[Gradient | None] = ()
        self.skipped = False
        self.scale: float | None = None
        self.rate = 1.0
        """The learning rate. Its schedule may have advanced during skipped steps."""


class Updates:
    def __init__(self, steps: Steps) -> None:
        self.steps = steps
        self.journal = steps.journal
        self._optimizers = ByIdentity()
        self._layouts: Counter[Any] = Counter()
        self._started: set[Optimizer] = set()
        self._batches: deque[Any] = deque(maxlen=_BATCHES)

    def optimizer(self, owner: object, kind: str, weights: Sequence[Any]) -> Optimizer:
        if id(owner) not in self._optimizers:
            layout = tuple(tuple(map(int, weight.shape)) for weight in weights)
            self._layouts[layout] += 1
            name = f"{kind} {sum(self._layouts.values())}"
            self._optimizers.put(owner, Optimizer(name, hash((layout, self._layouts[layout]))))
        known: Optimizer = self._optimizers[id(owner)]
        return known

    def layers(self, weights: Sequence[Any]) -> list[str]:
        return [self.journal.owners.get(id(w), f"weight {n}") for n, w in enumerate(weights)]

    @property
    def wants_batch(self) -> bool:
        return not self._started

    def batch(self, inputs: Sequence[Any]) -> None:
        """Sample a model's inputs, to tell later whether two runs began with the same data."""
        if self.wants_batch:
            numbers = filter(arrays.is_numeric, inputs)
            self._batches.append([_summary(array) for array in numbers])

    def record(self, optimizer: Optimizer, update: StepAttempt) -> None:
        if self.wants_batch:
            weights = [_summary(sample) for sample in update.before[:1]]
            self.journal.write("start-of-training", values=[*self._batches, weights])
        if optimizer not in self._started:
            self._started.add(optimizer)
            self.steps.register_optimizer()
        skipping = self.steps.skipping
        (skipping.add if update.skipped else skipping.discard)(optimizer)
        norms: dict[str, float] = {}
        for layer, size in zip(update.layers, update.sizes):
            norms[layer] = math.hypot(norms.get(layer, 0.0), size)
        with arrays.numpy().errstate(all="ignore"):
            moves = [arrays.norm(new - old) for old, new in zip(update.before, update.after)]
        self.journal.write(
            "update",
            optimizer=optimizer.name,
            key=optimizer.key,
            step=self.journal.step,
            at=update.at,
            skipped=update.skipped,
            scale=update.scale,
            non_finite=[layer for layer, size in norms.items() if not math.isfinite(size)],
            sizes=norms,
            after_hooks=update.after_hooks,
            change=math.hypot(*moves) / update.rate if update.rate else 0.0,
            **_errors(update),
        )
        self.steps.step(update.skipped)


def _summary(array: Any) -> list[float]:
    return [*array.shape, *arrays.sample(array, _BATCH_SAMPLE).tolist()]


def _errors(update: StepAttempt) -> dict[str, Any]:
    """For each layer, the norms of its gradient's error and shadow, and the error's sources."""
    layers: dict[str, tuple[float, float]] = {}
    found = [(layer, each) for layer, each in zip(update.layers, update.errors) if each]
    for layer, gradient in found:
        error, expected = layers.get(layer, (0.0, 0.0))
        layers[layer] = math.hypot(error, gradient.error), math.hypot(expected, gradient.expected)
    sources = {}
    for layer, (error, expected, provenance) in sorted(found, key=lambda pair: pair[1].error):
        if provenance and not error <= NOISE_LEVEL * expected:
            sources[layer] = provenance
    wrong = sorted(
        sources, key=lambda layer: -_finite_or_inf(layers[layer][0] / (layers[layer][1] or 1))
    )
    largest = sorted(sources, key=lambda layer: -_finite_or_inf(layers[layer][0]))
    named = dict.fromkeys([*largest[:2], *wrong[:6]])
    return {
        "layers": layers,
        "amplifications": {layer: sources[layer].sources_json() for layer in named},
    }


def _finite_or_inf(value: float) -> float:
    return value if math.isfinite(value) else math.inf
