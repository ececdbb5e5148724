"""Records each Keras layer's dtypes, and whether its output is finite. Keras 3 and tf_keras."""

from __future__ import annotations

import contextlib
import sys
import threading
from typing import Any

from .. import arrays
from ..journal import SAMPLE, ByIdentity, Layer
from ..nesting import tensors_in
from ..patching import Function, around
from ..shadows.checks import Checks
from ..shadows.values import State
from ..updates import Updates
from .memory import Memory


class _Call:
    """The outermost layer call in a graph, with the sums of the layers' outputs so far."""

    def __init__(self, graph: Any) -> None:
        self.graph = graph
        self.totals: list[tuple[Layer, Any]] = []
        self.floats: list[Any] = []


class _OpenCalls(threading.local):
    def __init__(self) -> None:
        self.names: list[str] = []
        self.calls: list[_Call] = []


class KerasLayers:
    def __init__(self, keras: Any, checks: Checks, updates: Updates, memory: Memory | None) -> None:
        """`memory` is None on torch, whose autograd graph shows what it saves."""
        self.keras = keras
        self.backend = keras.backend.backend()
        self.checks = checks
        self.tensors = checks.tensors
        self.updates = updates
        self.memory = memory
        self.journal = updates.journal
        self.constructed_at = ByIdentity()
        self.layers = ByIdentity()
        self.tracked = ByIdentity()
        self.open = _OpenCalls()
        self.arrays = (self.tensors.kind, arrays.numpy().ndarray)
        scope = sys.modules.get("keras.src.backend.common.symbolic_scope")
        self._infers_shapes = getattr(scope, "in_symbolic_scope", bool)

    def install(self) -> None:
        @around(self.keras.layers.Layer, "__init__")
        def construct(original: Function, layer: Any, /, *args: Any, **kwargs: Any) -> None:
            original(layer, *args, **kwargs)
            self.constructed_at.put(layer, self.journal.files.construction_stack(layer))

        around(self.keras.layers.Layer, "__call__")(self._call)
        around(self.keras.layers.Layer, "stateless_call")(self._stateless_call)
        around(self.keras.metrics.Mean, "update_state")(self._metric)

    def _will_run(self) -> bool:
        return self.tensors.will_run() and not self._infers_shapes()

    def _metric(self, original: Function, metric: Any, values: Any, *args: Any, **kw: Any) -> Any:
        """Check a metric's input. Most metrics are means, whose variables carry no shadows."""
        self.checks.result(values, is_averaged=True)
        return original(metric, values, *args, **kw)

    def _stateless_call(
        self,
        original: Function,
        layer: Any,
        trainable_variables: Any,
        non_trainable_variables: Any,
        *args: Any,
        return_losses: bool = False,
        **kwargs: Any,
    ) -> Any:
        """JAX calls layers through this method, which bypasses `__call__`."""
        updates: list[Any] = []

        def call(layer: Any, /, *args: Any, **kwargs: Any) -> Any:
            state = trainable_variables, non_trainable_variables
            result, *updates[:] = original(
                layer, *state, *args, return_losses=return_losses, **kwargs
            )
            return result

        return (self._call(call, layer, *args, **kwargs), *updates)

    def _call(self, original: Function, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not self._will_run():
            return original(layer, *args, **kwargs)
        inputs = tensors_in([*args, *kwargs.values()], self.arrays)
        graph, calls, names = self.tensors.graph(), self.open.calls, self.open.names
        # A recurrent cell runs in its own graph. The layer around it reports its output.
        is_nested = self.backend == "jax" or getattr(graph, "is_control_flow_graph", False)
        is_outermost = not calls or (calls[-1].graph != graph and not is_nested)
        if is_outermost:
            calls.append(_Call(graph))
        call, paused = calls[-1], self.checks.schedule.paused
        names.append(layer.name)
        try:
            self._track_state(layer)
            with self.checks.layer(self._name(layer), inputs) as outputs:
                result = original(layer, *args, **kwargs)
                outputs += tensors_in(result, self.tensors.kind)
            with paused():
                if outputs:
                    known = self._describe(layer, inputs, outputs)
                    if call.graph == graph:
                        self._add_totals(call, known, outputs)
                    if is_outermost:
                        self._report(call, len(names) == 1 and known.has_weights)
                    if len(names) == 1 and known.has_weights:
                        self._record_batch(layer, args, kwargs)
            return result
        except Exception:
            if inputs:
                self._describe(layer, inputs, [])
            if graph is None:
                self._report(call, False)
            raise
        finally:
            names.pop()
            if is_outermost:
                calls.pop()

    def _name(self, layer: Any) -> str:
        if known := self.layers.get(id(layer)):
            return str(known.name)
        return str(layer.name) if self.backend == "torch" else "/".join(self.open.names)

    def _track_state(self, layer: Any) -> None:
        """Track a layer's variables, from the first call in which it is already built."""
        if self.checks.schedule.is_on and layer.built and id(layer) not in self.tracked:
            self.tracked.put(layer, True)
            with contextlib.suppress(Exception):
                for weight in layer.weights:
                    name = weight.name.rpartition("/")[2].partition(":")[0]
                    state = State(self._name(layer), name, weight.trainable and layer.trainable)
                    self.checks.shadows.track_variable(weight, state)

    def _record_batch(self, model: Any, args: Any, kwargs: Any) -> None:
        inputs = tensors_in((args, kwargs), self.tensors.kind)
        if any(self.tensors.dtype(x) in ("variant", "resource") for x in inputs):
            return
        if self.memory and self.tensors.is_recording():
            self.memory.add(model, args, kwargs)
        if self.updates.wants_batch and self.tensors.is_first_replica():
            with contextlib.suppress(NotImplementedError):  # A meta tensor has no values.
                self.tensors.when_computed(lambda *values: self.updates.batch(values), inputs)

    def _describe(self, layer: Any, inputs: list[Any], outputs: list[Any]) -> Layer:
        known: Layer | None = self.layers.get(id(layer))
        if known is None:
            # A tf_keras model that has failed to build refuses to list its weights.
            weights = layer.weights if outputs else []
            name = self._name(layer)
            function = layer.function if type(layer).__name__ == "Lambda" else type(layer).call
            stack = self.constructed_at.get(id(layer), ())
            body = self.journal.files.definition(function)
            known = Layer(name, type(layer).__name__, stack, bool(weights), body)
            known.is_keras, known.is_keras_3 = True, hasattr(self.keras, "ops")
            if outputs:
                self.layers.put(layer, known)
            for weight in weights:
                if id(weight) not in self.journal.owners:
                    self.journal.owners.put(weight, name)
        signature = tuple(map(self.tensors.dtype, inputs)), tuple(map(self.tensors.dtype, outputs))
        if signature not in known.signatures:
            known.signatures.add(signature)
            self.journal.layer(known, *signature)
        return known

    def _add_totals(self, call: _Call, layer: Layer, outputs: list[Any]) -> None:
        floats = [output for output in outputs if "float" in self.tensors.dtype(output)]
        call.totals += [(layer, self.tensors.total(output)) for output in floats]
        call.floats = floats or call.floats

    def report_so_far(self) -> None:
        if self.open.calls and self.open.calls[-1].graph is self.tensors.graph():
            self._report(self.open.calls[-1], False)

    def _report(self, call: _Call, with_output: bool) -> None:
        journal = self.journal
        layers, totals = [layer for layer, _ in call.totals], [total for _, total in call.totals]
        call.totals = []

        def record(*values: Any) -> None:
            for layer, total in zip(layers, values):
                journal.check_sum(layer, float(total))
            if values[len(layers) :] and journal.wants_output:
                journal.output([arrays.sample(output, SAMPLE) for output in values[len(layers) :]])

        outputs = call.floats if with_output and journal.wants_output else []
        if totals:
            with contextlib.suppress(NotImplementedError):
                self.tensors.when_computed(record, [*totals, *outputs])
