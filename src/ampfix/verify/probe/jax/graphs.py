"""Reads values out of JAX. Compiled functions stay compiled, and call back into Python."""

from __future__ import annotations

import contextlib
import importlib
import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from .. import arrays
from ..files import Files
from ..patching import Function, around, temporarily
from ..steps import Steps
from ..tensors import Tensors


class JaxGraphs(Tensors):
    def __init__(self, jax: Any, files: Files) -> None:
        super().__init__(files)
        self.jax = jax
        self.kind = (jax.Array, jax.core.Tracer)
        self.is_paused = False
        self._unscaled: list[float] = []
        self._losses = 0
        self._numbers = itertools.count()
        self._executions: Counter[int] = Counter()
        self._queue: list[tuple[int, int, Callable[..., None], Any]] = []

    def paused(self) -> contextlib.AbstractContextManager[None]:
        return temporarily(self, "is_paused", True)

    def install(self, keras: Any, steps: Steps, on_loss: Callable[[Any], None]) -> None:
        steps.journal.once("graph")
        steps.waits.append(self._flush)

        def without_probe(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            with self.paused():
                return original(*args, **kwargs)

        around(keras.Model, "export")(without_probe)
        for method in ("add_endpoint", "track_and_add_endpoint", "write_out"):
            around(keras.export.ExportArchive, method)(without_probe)

        def record(value: Any, at: Any) -> None:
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
                    on_loss(loss)
                    self.when_computed(lambda value: record(value, at), [loss])
                return result

            return watched

        # `jax.grad` calls it by the inner name.
        for module in (self.jax, importlib.import_module("jax._src.api")):
            around(module, "value_and_grad")(value_and_grad)

    def note_scaling(self, loss: Any, _scaled: Any) -> None:
        if self.will_run() and self._losses:
            self.when_computed(lambda value: self._unscaled.append(float(value.mean())), [loss])

    def concrete(self, tensor: Any) -> Any:
        """The array behind a value that is being differentiated. None while it is being traced."""
        while isinstance(tensor, self.jax.core.Tracer):
            tensor = getattr(tensor, "primal", None)
        return tensor

    def read(self, tensor: Any) -> Any:
        array = self.concrete(tensor)
        return arrays.numpy().asarray(getattr(array, "_value", array))

    def like(self, tensor: Any, array: Any) -> Any:
        return self.jax.device_put(array.astype(tensor.dtype), tensor.sharding)

    def total(self, tensor: Any) -> Any:
        return self.jax.lax.stop_gradient(tensor).sum(dtype="float32")

    def will_run(self) -> bool:
        return not self.is_paused

    def graph(self) -> Any:
        return self.jax.core.get_opaque_trace_state(None)

    def is_recording(self) -> bool:
        return self._losses > 0

    def when_computed(self, record: Callable[..., None], tensors: Sequence[Any]) -> None:
        """Queue and sort the values, since callbacks cannot be ordered across devices."""
        if all(self.concrete(tensor) is not None for tensor in tensors):
            self._flush()
            record(*map(self.read, tensors))
            return
        number = next(self._numbers)

        def queue(*values: Any) -> None:
            self._executions[number] += 1
            copies = [arrays.numpy().array(value) for value in values]
            self._queue.append((self._executions[number], number, record, copies))

        self.jax.debug.callback(queue, *tensors)

    def _flush(self) -> None:
        self.jax.effects_barrier()
        queued, self._queue, self._executions = self._queue, [], Counter()
        for _, _, record, values in sorted(queued, key=lambda entry: entry[:2]):
            record(*values)
