"""Getting values out of JAX. Compiled functions stay compiled, and call back into Python."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from typing import Any

from . import arrays
from .files import Files
from .patching import Function, around
from .steps import Steps
from .tensors import Tensors


class JaxGraphs(Tensors):
    def __init__(self, jax: Any, files: Files) -> None:
        super().__init__(files)
        self.jax = jax
        self.kind = (jax.Array, jax.core.Tracer)
        self.is_paused = False
        self._unscaled: list[float] = []
        self._losses = 0

    def install(self, keras: Any, steps: Steps) -> None:
        steps.waits.append(self.jax.effects_barrier)

        def unwatched(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            was_paused, self.is_paused = self.is_paused, True
            try:
                return original(*args, **kwargs)
            finally:
                self.is_paused = was_paused

        around(keras.Model, "export")(unwatched)
        for method in ("add_endpoint", "track_and_add_endpoint", "write_out"):
            around(keras.export.ExportArchive, method)(unwatched)

        def take(value: Any, at: Any) -> None:
            unscaled, self._unscaled = self._unscaled, []
            # With no optimizer, a gradient trains nothing.
            if steps.has_optimizer:
                steps.loss(unscaled[-1] if unscaled else float(value), lambda: at)

        def value_and_grad(original: Function, /, *args: Any, **kwargs: Any) -> Function:
            differentiate = original(*args, **kwargs)

            def watched(*args: Any, **kwargs: Any) -> Any:
                self._losses += 1
                try:
                    result = differentiate(*args, **kwargs)
                finally:
                    self._losses -= 1
                if self.will_run() and not self._losses:
                    at, loss = self.stack(), self.jax.tree_util.tree_leaves(result)[0]
                    self.when_computed(lambda value: take(value, at), [loss])
                return result

            return watched

        # `jax.grad` calls it by the inner name.
        for module in (self.jax, importlib.import_module("jax._src.api")):
            around(module, "value_and_grad")(value_and_grad)

    def note_scaling(self, loss: Any, _scaled: Any) -> None:
        if self.will_run() and self._losses:

            def take(value: Any) -> list[Any]:
                self._unscaled.append(float(value.mean()))
                return []

            self.exchange(take, [loss], [])

    def read(self, tensor: Any) -> Any:
        return arrays.numpy().asarray(tensor)

    def maker(self, tensor: Any) -> Callable[[Any], Any]:
        dtype, mask = tensor.dtype, getattr(tensor, "_keras_mask", None)
        mask = None if isinstance(mask, self.jax.core.Tracer) else mask

        def make(array: Any) -> Any:
            made = self.jax.device_put(arrays.numpy().array(array, dtype))
            if mask is not None:
                made._keras_mask = mask
            return made

        return make

    def total(self, tensor: Any) -> Any:
        return self.jax.lax.stop_gradient(tensor).sum(dtype="float32")

    def will_run(self) -> bool:
        return not self.is_paused

    def graph(self) -> Any:
        return self.jax.core.get_opaque_trace_state(None)

    def _is_traced(self, tensors: Sequence[Any]) -> bool:
        return any(isinstance(tensor, self.jax.core.Tracer) for tensor in tensors)

    def when_computed(self, take: Callable[..., Any], tensors: Sequence[Any]) -> None:
        if self._losses and self._is_traced(tensors):
            # This kind is allowed in all that can be differentiated, but keeps an order of its own.
            self.jax.debug.callback(lambda *xs: take(*map(self.read, xs)), *tensors, ordered=True)
        else:
            self.exchange(lambda *values: take(*values) or [], tensors, [])

    def exchange(
        self, ask: Callable[..., Sequence[Any]], tensors: Sequence[Any], like: Sequence[Any]
    ) -> list[Any]:
        jax = self.jax
        tensors = list(map(jax.lax.stop_gradient, tensors)) if self._losses else tensors
        if not self._is_traced(tensors):
            jax.effects_barrier()
            return super().exchange(ask, tensors, like)
        shapes = [jax.ShapeDtypeStruct(tensor.shape, tensor.dtype) for tensor in like]
        call_back = importlib.import_module("jax.experimental").io_callback
        return list(call_back(lambda *xs: ask(*map(self.read, xs)), shapes, *tensors, ordered=True))
