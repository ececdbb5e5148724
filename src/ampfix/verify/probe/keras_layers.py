"""Each Keras layer's dtypes, and whether what it returns is finite. For Keras 3 and tf_keras."""

from __future__ import annotations

import sys
import threading
from typing import Any

from .journal import SAMPLE, ByIdentity, Journal, Layer, tensors_in
from .patching import Function, around
from .tf_graphs import Graphs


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
    def __init__(self, keras: Any, journal: Journal, graphs: Graphs) -> None:
        self.keras = keras
        self.journal = journal
        self.graphs = graphs
        self.tf = graphs.tf
        self.built = ByIdentity()
        self.layers = ByIdentity()
        self.open = _Open()
        self.arrays = (self.tf.Tensor, sys.modules["numpy"].ndarray)

    def install(self) -> None:
        @around(self.keras.layers.Layer, "__init__")
        def construct(original: Function, layer: Any, /, *args: Any, **kwargs: Any) -> None:
            original(layer, *args, **kwargs)
            self.built.put(layer, self.journal.files.builder(layer))

        around(self.keras.layers.Layer, "__call__")(self._call)
        # A nested function reports its own layers, so those before it must come first.
        self.graphs.before_function.append(self._report_so_far)

    def _graph(self) -> Any:
        return None if self.tf.executing_eagerly() else self.graphs.current()

    def _call(self, original: Function, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        inputs = tensors_in([*args, *kwargs.values()], self.arrays)
        if not self.graphs.will_run():
            return original(layer, *args, **kwargs)
        graph, calls, names = self._graph(), self.open.calls, self.open.names
        # A recurrent cell runs in a loop of its own; the layer around it shows what it gave.
        in_loop = bool(calls) and getattr(graph, "is_control_flow_graph", False)
        is_outermost = not calls or (calls[-1].graph is not graph and not in_loop)
        if is_outermost:
            calls.append(_Call(graph))
        call, outputs = calls[-1], []
        names.append(layer.name)
        try:
            result = original(layer, *args, **kwargs)
            outputs = tensors_in(result, self.tf.Tensor)
            if outputs:
                known = self._describe(layer, inputs, outputs)
                if call.graph is graph:
                    self._add_totals(call, known, outputs)
                if is_outermost:
                    self._report(call, len(names) == 1 and known.has_weights)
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

    def _describe(self, layer: Any, inputs: list[Any], outputs: list[Any]) -> Layer:
        known: Layer | None = self.layers.get(id(layer))
        if known is None:
            # A tf_keras model that has failed to build refuses to list its weights.
            has_weights = bool(outputs and layer.weights)
            built = self.built.get(id(layer), ())
            known = Layer("/".join(self.open.names), type(layer).__name__, built, has_weights)
            if outputs:
                self.layers.put(layer, known)
        signature = tuple(x.dtype.name for x in inputs), tuple(y.dtype.name for y in outputs)
        if signature not in known.signatures:
            known.signatures.add(signature)
            self.journal.layer(known, *signature)
        return known

    def _add_totals(self, call: _Call, layer: Layer, outputs: list[Any]) -> None:
        tf = self.tf
        floats = [output for output in outputs if output.dtype.is_floating]
        for output in floats:
            values = tf.cast(tf.stop_gradient(output), tf.float32)
            call.totals.append((layer, tf.reduce_sum(values)))
        call.floats = floats or call.floats

    def _report_so_far(self) -> None:
        if self.open.calls and self.open.calls[-1].graph is self._graph():
            self._report(self.open.calls[-1], False)

    def _report(self, call: _Call, with_output: bool) -> None:
        tf, journal = self.tf, self.journal
        layers, totals = [layer for layer, _ in call.totals], [total for _, total in call.totals]
        call.totals = []
        samples = []
        for output in call.floats if with_output and journal.wants_output else ():
            flat = tf.reshape(tf.stop_gradient(output), [-1])
            samples.append(tf.cast(flat[:: tf.size(flat) // SAMPLE + 1], tf.float32))

        def take(totals: Any, *samples: Any) -> None:
            for layer, total in zip(layers, totals.tolist()):
                journal.total(layer, total)
            if samples and journal.wants_output:
                journal.output([value for sample in samples for value in sample.tolist()])

        if totals:
            self.graphs.when_computed(take, [tf.stack(totals), *samples])


def hold_keras_in_float32(keras: Any) -> None:
    """Mixed policies keep their names, so that loss scaling is set up as usual."""

    @around(keras.mixed_precision.Policy, "_parse_name")
    def parse_name(original: Function, policy: Any, name: str) -> Any:
        return original(policy, "float32" if name.startswith("mixed_") else name)
