"""Finds each call that makes a Keras optimizer step, on every backend and in tf_keras.

`fit`, `train_on_batch`, a custom `train_step` and a hand-written loop all come down to it.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from ..patching import Function, around


class _Applying(threading.local):
    is_open = False


def inner_optimizer(optimizer: Any) -> Any:
    return getattr(optimizer, "inner_optimizer", optimizer)


class OptimizerWatcher:
    """Passes each step to `step` or `stateless_step`, except that of a wrapped optimizer."""

    def __init__(self) -> None:
        self._applying = _Applying()
        self._wrapped: list[Any] = []
        """The optimizers whose loss scaler is stepping. A strategy calls them in new threads."""
        self._watched: set[type] = set()

    def on_constructed(self) -> None:
        """Called when an optimizer has been constructed."""

    def on_loss_scaled(self, loss: Any, scaled: Any) -> None:
        """Called when a loss has been scaled."""

    def step(self, optimizer: Any, grads: Any, weights: Any, apply: Callable[[], Any]) -> Any:
        raise NotImplementedError

    def stateless_step(
        self, optimizer: Any, state: Any, grads: Any, weights: Any, apply: Callable[[], Any]
    ) -> Any:
        raise NotImplementedError

    def watch_keras(self, keras: Any) -> None:
        self.watch_family(keras.optimizers.Optimizer)
        if not hasattr(keras, "ops"):
            self.watch_family(keras.optimizers.legacy.Optimizer)
            for scaler in keras.mixed_precision.LossScaleOptimizer.__subclasses__():
                self._watch(scaler)

    def watch_family(self, base: type) -> None:
        """Patch each subclass of `base` at its first instance, since it overrides `apply`."""

        @around(base, "__init__")
        def construct(original: Function, optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
            original(optimizer, *args, **kwargs)
            self.on_constructed()
            self._watch(type(optimizer))

    def _watch(self, kind: type) -> None:
        if kind not in self._watched:
            self._watched.add(kind)
            around(kind, "scale_loss")(self._scale)
            around(kind, "get_scaled_loss")(self._scale)
            if hasattr(kind, "stateless_apply"):
                around(kind, "apply")(self._apply)
                around(kind, "stateless_apply")(self._stateless_apply)
            else:
                around(kind, "apply_gradients")(self._apply_gradients)

    def _scale(self, original: Function, optimizer: Any, loss: Any) -> Any:
        scaled = original(optimizer, loss)
        self.on_loss_scaled(loss, scaled)
        return scaled

    def _outermost(self, step: Function, apply: Callable[[], Any], *arguments: Any) -> Any:
        optimizer, inner = arguments[0], inner_optimizer(arguments[0])
        if self._applying.is_open or any(optimizer is each for each in self._wrapped):
            return apply()
        self._applying.is_open = True
        self._wrapped += [inner] * (inner is not optimizer)
        try:
            return step(*arguments, apply)
        finally:
            self._applying.is_open = False
            if inner is not optimizer:
                self._wrapped.remove(inner)

    def _apply(
        self, original: Function, optimizer: Any, grads: Any, trainable_variables: Any = None
    ) -> Any:
        given = None if trainable_variables is None else list(trainable_variables)
        weights = given or getattr(optimizer, "_trainable_variables", [])
        return self._outermost(
            self.step, lambda: original(optimizer, grads, given), optimizer, grads, weights
        )

    def _apply_gradients(
        self, original: Function, optimizer: Any, grads_and_vars: Any, *args: Any, **kwargs: Any
    ) -> Any:
        pairs = list(grads_and_vars)
        grads, weights = [grad for grad, _ in pairs], [weight for _, weight in pairs]
        return self._outermost(
            self.step,
            lambda: original(optimizer, pairs, *args, **kwargs),
            optimizer,
            grads,
            weights,
        )

    def _stateless_apply(
        self,
        original: Function,
        optimizer: Any,
        optimizer_variables: Any,
        grads: Any,
        trainable_variables: Any,
    ) -> Any:
        arguments = (optimizer, optimizer_variables, grads, trainable_variables)
        return self._outermost(self.stateless_step, lambda: original(*arguments), *arguments)
