"""Records the optimizer steps of a Keras or TensorFlow program."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from .. import arrays
from ..shadows.checks import Checks
from ..updates import SAMPLE, StepAttempt, Updates
from .optimizers import OptimizerWatcher, inner_optimizer


class KerasSteps(OptimizerWatcher):
    def __init__(
        self,
        checks: Checks,
        updates: Updates,
        as_tensor: Callable[[Any], Any],
        note_scaling: Callable[[Any, Any], None],
    ) -> None:
        """`as_tensor` gives a variable's value, or a sparse gradient's dense form."""
        super().__init__()
        self.checks = checks
        self.tensors = checks.tensors
        self.updates = updates
        self.steps = updates.steps
        self.as_tensor = as_tensor
        self.note_scaling = note_scaling

    def on_constructed(self) -> None:
        self.steps.has_optimizer = True

    def on_loss_scaled(self, loss: Any, scaled: Any) -> None:
        self.note_scaling(loss, scaled)

    def step(self, optimizer: Any, grads: Any, weights: Any, apply: Callable[[], Any]) -> Any:
        if not (self.tensors.will_run() and weights):
            return apply()
        with self.checks.schedule.paused():
            if not self.tensors.is_first_replica():
                return apply()
            scale = getattr(optimizer, "dynamic_scale", None)
            finish = self._begin(optimizer, weights, grads, weights, scale)
            result = apply()
            finish(weights)
        return result

    def stateless_step(
        self, optimizer: Any, state: Any, grads: Any, weights: Any, apply: Callable[[], Any]
    ) -> Any:
        if not (self.tensors.will_run() and optimizer.built):
            return apply()
        scales = (x for v, x in zip(optimizer.variables, state) if v.name == "dynamic_scale")
        owners = optimizer._trainable_variables
        with self.checks.schedule.paused():
            finish = self._begin(optimizer, owners, grads, weights, next(scales, None))
            result = apply()
            finish(result[0])
        return result

    def _errors(self, owners: Sequence[Any], grads: Any) -> list[Any]:
        # On torch each gradient was recorded in the backward pass, under its `Parameter`.
        weights = [getattr(owner, "_value", None) for owner in owners]
        weights = [w if hasattr(w, "grad") else owner for w, owner in zip(weights, owners)]
        for weight, grad in zip(weights, grads):
            self.checks.gradient(weight, grad.values if hasattr(grad, "dense_shape") else grad)
        return self.checks.gradients(weights)

    def _left_out(self, owners: Sequence[Any]) -> set[int]:
        """The indices of the biases, if their gradients are summed in half and so inexact."""
        vectors = {n for n, owner in enumerate(owners) if len(owner.shape) < 2}
        return vectors if self.tensors.sums_in_half() and len(vectors) < len(owners) else set()

    def _begin(
        self, optimizer: Any, owners: Sequence[Any], grads: Any, weights: Any, scale: Any
    ) -> Callable[[Sequence[Any]], None]:
        """Measure the state before a step. Returns a function to call with the weights after it."""
        inner, count = inner_optimizer(optimizer), len(weights)
        known = self.updates.optimizer(inner, type(inner).__name__, owners)
        layers, left_out = self.updates.layers(owners), self._left_out(owners)
        errors = [None if n in left_out else e for n, e in enumerate(self._errors(owners, grads))]
        at = next(iter(self.tensors.stack()), None)
        # Keras 3 unscales the gradients itself; in tf_keras the caller has.
        fixed = getattr(optimizer, "initial_scale", getattr(optimizer, "loss_scale_factor", None))
        fixed = fixed if hasattr(optimizer, "stateless_apply") else None
        skips = inner is not optimizer and getattr(optimizer, "dynamic", True)
        present = [n for n, grad in enumerate(grads) if grad is not None]
        given = [*weights, *(grads[n] for n in present), *([] if scale is None else [scale])]
        begun: deque[StepAttempt] = deque()

        def begin(*values: Any) -> None:
            update = StepAttempt(layers, at)
            update.before = [arrays.sample(weight, SAMPLE) for weight in values[:count]]
            update.scale, update.errors = fixed if scale is None else float(values[-1]), errors
            sizes = dict(zip(present, map(arrays.norm, values[count:])))
            sizes.update({n: 0 * size for n, size in sizes.items() if n in left_out})  # NaN stays.
            update.sizes = [sizes.get(n, 0.0) / (update.scale or 1) for n in range(count)]
            update.skipped = skips and not math.isfinite(sum(update.sizes))
            begun.append(update)

        def end(*values: Any) -> None:
            update = begun.popleft()
            after = (arrays.sample(weight, SAMPLE) for weight in values)
            update.after = [update.before[n] if n in left_out else x for n, x in enumerate(after)]
            self.updates.record(known, update)

        self.tensors.when_computed(begin, list(map(self.as_tensor, given)))
        return lambda after: self.tensors.when_computed(end, list(map(self.as_tensor, after)))
