"""The losses and optimizer steps of a Keras or TensorFlow program.

`fit`, `train_on_batch`, a custom `train_step` and a hand-written loop all come down to the same
two calls: a tape's `gradient`, and an optimizer's `apply`.
"""

from __future__ import annotations

import threading
from collections import deque
from typing import Any

from .journal import Journal, tensors_in
from .patching import Function, around
from .tf_graphs import Graphs
from .torch_steps import TorchSteps


class _Applying(threading.local):
    is_open = False


class TapeSteps:
    def __init__(self, tf: Any, journal: Journal, graphs: Graphs, replays_skips: bool) -> None:
        self.tf = tf
        self.journal = journal
        self.graphs = graphs
        self.replays_skips = replays_skips
        self.scaled: deque[tuple[Any, Any]] = deque(maxlen=8)
        self.applying = _Applying()
        self.watched: set[type] = set()

    def install(self) -> None:
        around(self.tf.GradientTape, "gradient")(self._gradient)
        self._watch_family(self.tf.compat.v1.train.Optimizer)

    def watch_optimizers(self, keras: Any) -> None:
        self._watch_family(keras.optimizers.Optimizer)
        if not hasattr(keras, "ops"):
            self._watch_family(keras.optimizers.legacy.Optimizer)
            for scaler in keras.mixed_precision.LossScaleOptimizer.__subclasses__():
                self._watch(scaler)

    def _watch_family(self, base: type) -> None:
        """Subclasses override `apply`, so each is patched when its first instance is made."""

        @around(base, "__init__")
        def construct(original: Function, optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
            original(optimizer, *args, **kwargs)
            self.journal.has_optimizer = True
            self._watch(type(optimizer))

    def _watch(self, kind: type) -> None:
        if kind not in self.watched:
            self.watched.add(kind)
            around(kind, "scale_loss")(self._scale)
            around(kind, "get_scaled_loss")(self._scale)
            if hasattr(kind, "stateless_apply"):
                around(kind, "apply")(self._apply)
            else:
                around(kind, "apply_gradients")(self._apply_gradients)

    def _scale(self, original: Function, optimizer: Any, loss: Any) -> Any:
        scaled = original(optimizer, loss)
        self.scaled.append((scaled, loss))
        return scaled

    def _gradient(
        self, original: Function, tape: Any, target: Any, sources: Any, *args: Any, **kwargs: Any
    ) -> Any:
        tf, journal = self.tf, self.journal
        # A gradient with respect to an input, as in a penalty or a saliency map, trains nothing.
        is_loss = any(hasattr(source, "assign") for source in tf.nest.flatten(sources))
        if is_loss and self.graphs.will_run():
            loss = target
            for scaled, unscaled in reversed(self.scaled):
                loss = unscaled if scaled is loss else loss
            means = [tf.reduce_mean(tf.cast(x, tf.float32)) for x in tensors_in(loss, tf.Tensor)]
            at = journal.files.stack()

            def take(*values: Any) -> None:
                journal.loss(sum(map(float, values)), lambda: at)
                if not journal.has_optimizer:
                    journal.step()

            self.graphs.when_computed(take, means)
        return original(tape, target, sources, *args, **kwargs)

    def _apply(
        self, original: Function, optimizer: Any, grads: Any, trainable_variables: Any = None
    ) -> Any:
        """The Keras 3 way in."""
        variables = None if trainable_variables is None else list(trainable_variables)

        def build() -> None:
            if not optimizer.built:
                optimizer.build(variables)

        return self._step(optimizer, grads, lambda: original(optimizer, grads, variables), build)

    def _apply_gradients(
        self, original: Function, optimizer: Any, grads_and_vars: Any, *args: Any, **kwargs: Any
    ) -> Any:
        """The tf_keras way in."""
        pairs = list(grads_and_vars)

        def build() -> None:
            inner = getattr(optimizer, "inner_optimizer", optimizer)
            variables = [variable for grad, variable in pairs if grad is not None]
            with self.tf.init_scope():
                (getattr(inner, "_create_all_weights", None) or inner.build)(variables)

        grads = [grad for grad, _ in pairs]
        return self._step(
            optimizer, grads, lambda: original(optimizer, pairs, *args, **kwargs), build
        )

    def _step(self, optimizer: Any, grads: Any, apply: Function, build: Function) -> Any:
        if self.applying.is_open or not self.graphs.will_run():
            return apply()
        self.applying.is_open = True
        try:
            if self.replays_skips:
                build()
                result, skipped = None, self._apply_unless_skipped(optimizer, apply)
            else:
                skipped = self._overflowed(optimizer, grads)
                result = apply()
        finally:
            self.applying.is_open = False
        self.graphs.when_computed(lambda flag: self.journal.step(bool(flag)), [skipped])
        return result

    def _overflowed(self, optimizer: Any, grads: Any) -> Any:
        """Whether a loss scaler will skip these gradients."""
        tf = self.tf
        if not (hasattr(optimizer, "inner_optimizer") and getattr(optimizer, "dynamic", True)):
            return tf.constant(False)
        dense = [getattr(grad, "values", grad) for grad in grads if grad is not None]
        return ~tf.reduce_all([tf.reduce_all(tf.math.is_finite(grad)) for grad in dense])

    def _apply_unless_skipped(self, optimizer: Any, apply: Function) -> Any:
        def skip() -> bool:
            # The tf_keras scaler counts a step that it skips; that of Keras 3 does not.
            if not hasattr(optimizer, "stateless_apply"):
                optimizer.iterations.assign_add(1)
            return True

        def update() -> bool:
            apply()
            return False

        skipped = self.graphs.ask(self.journal.must_skip)
        self.tf.cond(skipped, skip, update)
        return skipped


def watch_keras_on_torch(keras: Any, journal: Journal, steps: TorchSteps) -> None:
    """Layers and losses are torch's there, but the optimizers and the loss scaler are not."""
    scaler = keras.optimizers.LossScaleOptimizer
    applying = _Applying()

    @around(keras.optimizers.Optimizer, "__init__")
    def construct(original: Function, /, *args: Any, **kwargs: Any) -> None:
        original(*args, **kwargs)
        journal.has_optimizer = True

    def scale(original: Function, optimizer: Any, loss: Any) -> Any:
        scaled = original(optimizer, loss)
        steps.note_scaling(loss, scaled, 1.0)
        return scaled

    def apply(original: Function, optimizer: Any, grads: Any, *args: Any, **kwargs: Any) -> None:
        if applying.is_open:
            original(optimizer, grads, *args, **kwargs)
            return
        replayed = journal.must_skip()
        overflowed = isinstance(optimizer, scaler) and not optimizer.check_finite(grads)
        applying.is_open = True
        try:
            if not replayed:
                original(optimizer, grads, *args, **kwargs)
        finally:
            applying.is_open = False
        journal.step(replayed or overflowed)

    for kind in (scaler, keras.optimizers.Optimizer):
        around(kind, "scale_loss")(scale)
        around(kind, "apply")(apply)
