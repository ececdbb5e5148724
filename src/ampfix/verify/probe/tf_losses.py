"""The losses of a TensorFlow program: whatever a tape differentiates with respect to weights."""

from __future__ import annotations

from collections import deque
from typing import Any

from . import arrays
from .nesting import tensors_in
from .patching import Function, around
from .tf_graphs import Graphs
from .updates import Update, Updates


class TapeLosses:
    def __init__(self, graphs: Graphs, updates: Updates) -> None:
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
        if not (any(hasattr(weight, "assign") for weight in weights) and self.graphs.will_run()):
            return original(tape, target, sources, *args, **kwargs)
        if self.graphs.graph():
            steps.journal.once("graph")
        loss, at = target, self.graphs.stack()
        for scaled, unscaled in reversed(self.scaled):
            loss = unscaled if scaled is loss else loss

        def take(*losses: Any) -> None:
            steps.loss(sum(float(part.astype("float64").mean()) for part in losses), lambda: at)

        self.graphs.when_computed(take, tensors_in(loss, tf.Tensor))
        gradients = original(tape, target, sources, *args, **kwargs)
        if steps.has_optimizer:
            return gradients
        flat = self._step_by_hand(weights, tf.nest.flatten(gradients), next(iter(at), None))
        return tf.nest.pack_sequence_as(gradients, flat)

    def _step_by_hand(self, weights: list[Any], gradients: list[Any], at: Any) -> list[Any]:
        """The program is given the float32 run's gradients, so that it makes the same update."""
        dense = {n: g for n, g in enumerate(gradients) if isinstance(g, self.tf.Tensor)}
        layers = [self.steps.journal.owners.get(id(weights[n]), f"weight {n}") for n in dense]
        shapes = [weights[n].shape for n in dense]
        optimizer = self.updates.optimizer(weights[0], "the update by hand", shapes)

        def take(*values: Any) -> list[Any]:
            sketches = list(map(arrays.sketch, values))
            update = Update(layers, [0 * sketch for sketch in sketches], at)
            update.gradients = sketches
            ours = {("gradient", n): value for n, value in enumerate(values)}
            theirs = self.updates.take(optimizer, update, ours) or ours
            self.steps.step()
            return [theirs[key].astype(value.dtype) for key, value in ours.items()]

        given = list(dense.values())
        swapped = dict(zip(dense, self.graphs.exchange(take, given, given)))
        return [swapped.get(n, gradient) for n, gradient in enumerate(gradients)]
