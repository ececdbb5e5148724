"""Records a TensorFlow program's losses: what a tape differentiates with respect to weights."""

from __future__ import annotations

from collections import deque
from typing import Any

from .. import arrays
from ..nesting import tensors_in
from ..patching import Function, around
from ..shadows.checks import Checks
from ..updates import StepAttempt, Updates
from .graphs import Graphs


class TapeLosses:
    def __init__(self, graphs: Graphs, checks: Checks, updates: Updates) -> None:
        self.checks = checks
        self.tf = graphs.tf
        self.graphs = graphs
        self.updates = updates
        self.steps = updates.steps
        self.scaled: deque[tuple[Any, Any]] = deque(maxlen=8)

    def install(self) -> None:
        around(self.tf.GradientTape, "gradient")(self._gradient)

    def note_scaling(self, loss: Any, scaled: Any) -> None:
        self.scaled.append((scaled, loss))

    def _gradient(
        self, original: Function, tape: Any, target: Any, sources: Any, *args: Any, **kwargs: Any
    ) -> Any:
        tf, steps = self.tf, self.steps
        # A gradient with respect to an input, as in a penalty or a saliency map, trains nothing.
        weights = tf.nest.flatten(sources)
        is_seen = self.graphs.will_run() and self.graphs.is_first_replica()
        if not (is_seen and any(hasattr(weight, "assign") for weight in weights)):
            return original(tape, target, sources, *args, **kwargs)
        loss, at = target, self.graphs.stack()
        for scaled, unscaled in reversed(self.scaled):
            loss = unscaled if scaled is loss else loss

        def record(*losses: Any) -> None:
            steps.loss(sum(float(part.astype("float64").mean()) for part in losses), lambda: at)

        for part in tensors_in(loss, tf.Tensor):
            self.checks.loss(part)
        self.graphs.when_computed(record, tensors_in(loss, tf.Tensor))
        gradients = original(tape, target, sources, *args, **kwargs)
        if not steps.has_optimizer:
            self._step_by_hand(weights, tf.nest.flatten(gradients), next(iter(at), None))
        return gradients

    def _step_by_hand(self, weights: list[Any], gradients: list[Any], at: Any) -> None:
        dense = [(w, g) for w, g in zip(weights, gradients) if isinstance(g, self.tf.Tensor)]
        trained = [weight for weight, _ in dense]
        optimizer = self.updates.optimizer(weights[0], "the update by hand", trained)
        for weight, gradient in dense:
            self.checks.gradient(weight, gradient)
        layers, errors = self.updates.layers(trained), self.checks.gradients(trained)

        def record(*values: Any) -> None:
            update = StepAttempt(layers, at)
            update.sizes, update.errors = list(map(arrays.norm, values)), errors
            self.updates.record(optimizer, update)

        self.graphs.when_computed(record, [gradient for _, gradient in dense])
