"""Times the optimizer steps of a program that is otherwise unchanged, with its compilers on."""

from __future__ import annotations

import importlib
import threading
import time
from collections.abc import Callable
from typing import Any

from .journal import ByIdentity, Journal
from .keras.optimizers import OptimizerWatcher
from .patching import Function, around
from .steps import stop
from .tensorflow.graphs import function_type


class Clock(OptimizerWatcher):
    def __init__(self, journal: Journal, steps: int) -> None:
        super().__init__()
        self.journal = journal
        self._steps = steps
        self._times: list[float] = []
        self._first: int | None = None
        self._after_step: Callable[[Any], None] = lambda _weights: self.tick()

    def tick(self) -> None:
        self._times.append(time.perf_counter())
        self.journal.write("tick", time=self._times[-1])
        if len(self._times) > self._steps:
            stop(self.journal)

    def _is_first(self, optimizer: Any) -> bool:
        """Whether it is the first optimizer. With several, only its steps are timed."""
        self._first = self._first or id(optimizer)
        return self._first == id(optimizer)

    def watch_torch(self, torch: Any) -> None:
        def after_step(optimizer: Any, _args: Any, _kwargs: Any) -> None:
            if self._is_first(optimizer):
                if torch.cuda.is_initialized():
                    torch.cuda.synchronize()
                self.tick()

        optimizers = importlib.import_module("torch.optim.optimizer")
        optimizers.register_optimizer_step_post_hook(after_step)

    def watch_tensorflow(self, tf: Any) -> None:
        """Time a `tf.function` with a step from outside, since XLA cannot call into Python."""
        contains_step, tracing = ByIdentity(), threading.local()

        @around(function_type(tf), "__call__")
        def call(original: Function, function: Any, /, *args: Any, **kwargs: Any) -> Any:
            if not tf.executing_eagerly():
                return original(function, *args, **kwargs)
            tracing.function = function
            result = original(function, *args, **kwargs)
            if id(function) in contains_step:
                tf.test.experimental.sync_devices()
                self.tick()
            return result

        def after_step(_weights: Any) -> None:
            if tf.executing_eagerly():
                self.tick()
            elif hasattr(tracing, "function"):
                contains_step.put(tracing.function, True)

        self._after_step = after_step

    def watch_jax(self, jax: Any) -> None:
        def after_step(weights: Any) -> None:
            jax.debug.callback(lambda _: self.tick(), weights[-1].reshape(-1)[0])

        self._after_step = after_step

    def step(self, optimizer: Any, grads: Any, weights: Any, apply: Callable[[], Any]) -> Any:
        result = apply()
        if self._is_first(optimizer):
            self._after_step([getattr(weight, "_value", weight) for weight in weights[-1:]])
        return result

    def stateless_step(
        self, optimizer: Any, state: Any, grads: Any, weights: Any, apply: Callable[[], Any]
    ) -> Any:
        result = apply()
        if self._is_first(optimizer):
            self._after_step(result[0])
        return result
