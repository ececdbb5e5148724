"""Each Keras layer's dtypes, and whether what it returns is finite. For Keras 3 and tf_keras."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
import time
from typing import Any

from . import arrays
from .journal import SAMPLE, ByIdentity, Layer
from .keras_replay import KerasModel
from .nesting import tensors_in
from .patching import Function, around
from .replay import Replay
from .tensors import Tensors
from .updates import Updates


class _Call:
    """The outermost layer call in a graph, with the sums of the outputs so far."""

    def __init__(self, graph: Any) -> None:
        self.graph = graph
        self.totals: list[tuple[Layer, Any]] = []
        self.floats: list[Any] = []


class _Open(threading.local):
    def __init__(self) -> None:
        self.names: list[str] = []
        self.calls: list[_Call] = []


class KerasLayers:
    def __init__(self, keras: Any, tensors: Tensors, updates: Updates, replay: Replay) -> None:
        self.keras = keras
        self.backend = keras.backend.backend()
        self.tensors = tensors
        self.updates = updates
        self.replay = replay
        self.journal = updates.journal
        self.built = ByIdentity()
        self.layers = ByIdentity()
        self.stateless = ByIdentity()
        self.open = _Open()
        self.arrays = (tensors.kind, arrays.numpy().ndarray)
        scope = sys.modules.get("keras.src.backend.common.symbolic_scope")
        self._finds_shapes = getattr(scope, "in_symbolic_scope", bool)

    def install(self) -> None:
        @around(self.keras.layers.Layer, "__init__")
        def construct(original: Function, layer: Any, /, *args: Any, **kwargs: Any) -> None:
            original(layer, *args, **kwargs)
            self.built.put(layer, self.journal.files.builder(layer))

        around(self.keras.layers.Layer, "__call__")(self._call)
        around(self.keras.layers.Layer, "stateless_call")(self._stateless_call)
        around(self.keras.losses.Loss, "__call__")(self._loss)

    def _will_run(self) -> bool:
        return self.tensors.will_run() and not self._finds_shapes()

    def _loss(self, original: Function, loss: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A loss that the user wrote is replayed as a layer is."""
        body = self.journal.files.definition(getattr(loss, "fn", type(loss).call))
        if not (body and self._will_run()):
            return original(loss, *args, **kwargs)
        layer = Layer(f"the loss at {body[0]}: {loss.name}", "Loss", (), False, body)
        if self.replay.is_running:
            return self.replay.visit(layer, functools.partial(original, loss), args, kwargs)
        self._take_batch(layer, loss, args, kwargs)
        return original(loss, *args, **kwargs)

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
        """This way in, which JAX takes, goes round `__call__`."""
        updates: list[Any] = []

        def call(layer: Any, /, *args: Any, **kwargs: Any) -> Any:
            state = trainable_variables, non_trainable_variables
            result, *updates[:] = original(
                layer, *state, *args, return_losses=return_losses, **kwargs
            )
            return result

        self.stateless.put(layer, True)
        return (self._call(call, layer, *args, **kwargs), *updates)

    def _call(self, original: Function, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not self._will_run():
            return original(layer, *args, **kwargs)
        if self.replay.is_running:
            known = self.layers.get(id(layer))
            return self.replay.visit(known, functools.partial(original, layer), args, kwargs)
        inputs = tensors_in([*args, *kwargs.values()], self.arrays)
        graph, calls, names = self.tensors.graph(), self.open.calls, self.open.names
        # A recurrent cell runs in a loop of its own; the layer around it shows what it gave.
        is_nested = self.backend == "jax" or getattr(graph, "is_control_flow_graph", False)
        is_outermost = not calls or (calls[-1].graph != graph and not is_nested)
        if is_outermost:
            calls.append(_Call(graph))
        call, outputs = calls[-1], []
        if not names and inputs and graph is None:
            self.replay.trace_first_step(self.tensors)
        names.append(layer.name)
        try:
            result = original(layer, *args, **kwargs)
            outputs = tensors_in(result, self.tensors.kind)
            if outputs:
                known = self._describe(layer, inputs, outputs)
                if call.graph == graph:
                    self._add_totals(call, known, outputs)
                if is_outermost:
                    self._report(call, len(names) == 1 and known.has_weights)
                if len(names) == 1:
                    self._take_batch(known, layer, args, kwargs)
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

    def _take_batch(self, layer: Layer, owner: Any, args: Any, kwargs: Any) -> None:
        inputs = tensors_in((args, kwargs), self.tensors.kind)
        is_training = kwargs.get("training") is True or layer.kind == "Loss"
        if any(self.tensors.dtype(x) in ("variant", "resource") for x in inputs):
            return
        model = None
        if self.replay.wants(layer.name, is_training):
            arguments = (args, kwargs)
            model = KerasModel(layer, is_training, self.tensors, arguments, owner, self.backend)
            model.is_stateless = id(owner) in self.stateless

        def take(*values: Any) -> None:
            if layer.has_weights:
                self.updates.batch(layer.name, values)
            if model:
                self.replay.add(model, values)

        with contextlib.suppress(NotImplementedError):  # A meta tensor has no values.
            self.tensors.when_computed(take, inputs)

    def _describe(self, layer: Any, inputs: list[Any], outputs: list[Any]) -> Layer:
        known: Layer | None = self.layers.get(id(layer))
        if known is None:
            # A tf_keras model that has failed to build refuses to list its weights.
            weights = layer.weights if outputs else []
            name = layer.name if self.backend == "torch" else "/".join(self.open.names)
            function = layer.function if type(layer).__name__ == "Lambda" else type(layer).call
            built, body = self.built.get(id(layer), ()), self.journal.files.definition(function)
            known = Layer(name, type(layer).__name__, built, bool(weights), body)
            known.is_keras = True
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

        def take(*values: Any) -> None:
            for layer, total in zip(layers, values):
                journal.total(layer, float(total))
            if values[len(layers) :] and journal.wants_output:
                samples = [arrays.sample(output, SAMPLE) for output in values[len(layers) :]]
                journal.output([v for s in samples for v in s.tolist()], time.perf_counter())

        outputs = call.floats if with_output and journal.wants_output else []
        if totals:
            with contextlib.suppress(NotImplementedError):
                self.tensors.when_computed(take, [*totals, *outputs])
