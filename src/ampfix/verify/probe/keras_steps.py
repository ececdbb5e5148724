"""The optimizer steps of a Keras or TensorFlow program."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from . import arrays
from .keras_optimizers import OptimizerWatcher
from .tensors import Tensors
from .updates import Update, Updates


def _inner(optimizer: Any) -> Any:
    return getattr(optimizer, "inner_optimizer", optimizer)


def _variables(optimizer: Any) -> list[Any]:
    listed = optimizer.variables
    return list(listed if isinstance(listed, list) else listed())


class KerasSteps(OptimizerWatcher):
    def __init__(
        self,
        tensors: Tensors,
        updates: Updates,
        as_tensor: Callable[[Any], Any],
        note_scaling: Callable[[Any, Any], None],
    ) -> None:
        """`as_tensor` gives a variable's value, or a sparse gradient's dense form."""
        super().__init__()
        self.tensors = tensors
        self.updates = updates
        self.steps = updates.steps
        self.as_tensor = as_tensor
        self.note_scaling = note_scaling

    def made(self) -> None:
        self.steps.has_optimizer = True

    def scaled(self, loss: Any, scaled: Any) -> None:
        self.note_scaling(loss, scaled)

    def step(self, optimizer: Any, grads: Any, weights: Any, apply: Callable[[], Any]) -> Any:
        if not (self.tensors.will_run() and weights):
            return apply()
        scale = getattr(optimizer, "dynamic_scale", None)
        finish = self._begin(optimizer, weights, grads, weights, scale)
        result = apply()
        variables = [*weights, *_variables(_inner(optimizer))]
        for variable, value in zip(variables, finish(variables)):
            variable.assign(value)
        return result

    def stateless_step(
        self, optimizer: Any, state: Any, grads: Any, weights: Any, apply: Callable[[], Any]
    ) -> Any:
        if not (self.tensors.will_run() and optimizer.built):
            return apply()
        own = len(state) - len(_variables(_inner(optimizer)))
        scales = (x for v, x in zip(optimizer.variables, state) if v.name == "dynamic_scale")
        owners = optimizer._trainable_variables
        finish = self._begin(optimizer, owners, grads, weights, next(scales, None))
        weights, state = apply()
        values = finish([*weights, *state[own:]])
        return values[: len(weights)], [*state[:own], *values[len(weights) :]]

    def _begin(
        self, optimizer: Any, owners: Sequence[Any], grads: Any, weights: Any, scale: Any
    ) -> Callable[[Sequence[Any]], list[Any]]:
        """Returns a function from the weights and state after the step to those to go on from."""
        inner, count = _inner(optimizer), len(weights)
        known = self.updates.optimizer(inner, type(inner).__name__, [w.shape for w in owners])
        names = self.steps.journal.owners
        layers = [names.get(id(owner), f"weight {n}") for n, owner in enumerate(owners)]
        at = next(iter(self.tensors.stack()), None)
        # Keras 3 unscales the gradients itself; in tf_keras the caller has.
        fixed = getattr(optimizer, "initial_scale", getattr(optimizer, "loss_scale_factor", None))
        fixed = fixed if hasattr(optimizer, "stateless_apply") else None
        skips = inner is not optimizer and getattr(optimizer, "dynamic", True)
        present = [n for n, grad in enumerate(grads) if grad is not None]
        given = [*weights, *(grads[n] for n in present), *([] if scale is None else [scale])]
        vectors = [n for n, owner in enumerate(owners) if len(owner.shape) < 2]
        left_out = vectors if self.tensors.sums_in_half() and len(vectors) < count else []
        begun: deque[Update] = deque()

        def begin(*values: Any) -> None:
            update = Update(layers, [arrays.sketch(weight) for weight in values[:count]], at)
            update.left_out = left_out
            update.scale = fixed if scale is None else float(values[-1])
            sketches = {n: arrays.sketch(g) for n, g in zip(present, values[count:])}
            update.gradients = [
                sketches[n] / (update.scale or 1) if n in sketches else None for n in range(count)
            ]
            update.skipped = skips and not math.isfinite(sum(map(arrays.norm, sketches.values())))
            begun.append(update)

        def end(*values: Any) -> list[Any]:
            update = begun.popleft()
            update.after = [arrays.sketch(weight) for weight in values[:count]]
            ours = {("weight" if n < count else "moment", n): x for n, x in enumerate(values)}
            theirs = self.updates.take(known, update, ours) or ours
            self.steps.step(update.skipped)
            kept = (theirs.get(key, value) for key, value in ours.items())
            return [a.astype(b.dtype) if a.shape == b.shape else b for a, b in zip(kept, values)]

        def finish(state: Sequence[Any]) -> list[Any]:
            values = list(map(self.as_tensor, state))
            return self.tensors.exchange(end, values, values)

        self.tensors.when_computed(begin, list(map(self.as_tensor, given)))
        return finish
