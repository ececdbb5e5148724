"""Reads values out of TensorFlow, whether it runs eagerly or is tracing a `tf.function`.

Some faults appear only in a graph, so one run keeps its graphs, which call back into Python.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

from .. import arrays
from ..files import Line
from ..journal import Journal
from ..patching import Function, around, temporarily
from ..tensors import Tensors


class _Tracing(threading.local):
    is_paused = False


def function_type(tf: Any) -> type:
    return type(tf.function(lambda: None))


class Graphs(Tensors):
    def __init__(self, tf: Any, journal: Journal) -> None:
        super().__init__(journal.files)
        self.tf = tf
        self.kind = tf.Tensor
        self.journal = journal
        self.tracing = _Tracing()
        self.before_function: list[Callable[[], None]] = []
        self._saving = sys.modules["tensorflow.python.saved_model.save_context"].in_save_context
        self._gpus: list[Any] | None = None

    def install(self) -> None:
        function = function_type(self.tf)

        @around(function, "__init__")
        def construct(original: Function, *args: Any, **kwargs: Any) -> None:
            # XLA cannot compile a call back into Python.
            for option in ("jit_compile", "experimental_compile"):
                if kwargs.get(option):
                    kwargs[option] = False
            original(*args, **kwargs)

        @around(function, "__call__")
        def call(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            self.journal.once("graph")
            for hook in self.before_function:
                hook()
            return original(*args, **kwargs)

        # Input pipelines and exports are traced this way, and must not hold calls to the probe.
        def without_probe(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            # So is the body of a loop over a dataset, but from inside a function.
            is_paused = self.tracing.is_paused or self.tf.executing_eagerly()
            with temporarily(self.tracing, "is_paused", is_paused):
                return original(*args, **kwargs)

        around(function, "get_concrete_function")(without_probe)
        self.journal.gauges.append(self._peak_memory)

    def _peak_memory(self) -> int | None:
        if not self._gpus:
            return None
        return int(self.tf.config.experimental.get_memory_info(self._gpus[0].name)["peak"])

    def read(self, tensor: Any) -> Any:
        return arrays.numpy().asarray(tensor._numpy_internal())

    def like(self, tensor: Any, array: Any) -> Any:
        return self.tf.constant(array, tensor.dtype)

    def total(self, tensor: Any) -> Any:
        tf = self.tf
        return tf.reduce_sum(tf.cast(tf.stop_gradient(tensor), tf.float32))

    def sums_in_half(self) -> bool:
        return not self._gpus

    def is_first_replica(self) -> bool:
        return not getattr(self.tf.distribute.get_replica_context(), "_replica_id", 0)

    def is_recording(self) -> bool:
        return bool(sys.modules["tensorflow.python.eager.record"].could_possibly_record())

    def will_run(self) -> bool:
        if not self.tf.executing_eagerly():
            if self.tracing.is_paused or self._saving() or not self.tf.inside_function():
                return False
            graph = self.graph()
            while graph is not None:
                if getattr(graph, "name", "").endswith("scratch_graph"):
                    return False
                graph = getattr(graph, "outer_graph", None) if graph.building_function else None
        if self._gpus is None:
            # Listing them initialises the devices, so wait until the program has configured them.
            self._gpus = self.tf.config.list_logical_devices("GPU")
        return True

    def graph(self) -> Any:
        return None if self.tf.executing_eagerly() else self.tf.compat.v1.get_default_graph()

    def stack(self) -> Sequence[Line]:
        if self.tf.executing_eagerly():
            return self.files.stack()
        # AutoGraph runs generated files, and only TensorFlow can map them back to the source.
        frames = sys.modules["tensorflow.python.util.tf_stack"].extract_stack()
        lines = [(self.files.path(frame.filename), frame.lineno) for frame in frames]
        return [(path, line) for path, line in reversed(lines) if path]

    def when_computed(self, record: Callable[..., None], tensors: Sequence[Any]) -> None:
        if self.tf.executing_eagerly():
            record(*map(self.read, tensors))
        else:
            self.tf.numpy_function(_with_arrays(record), self._constant(tensors), [])

    def _constant(self, tensors: Sequence[Any]) -> list[Any]:
        return [self.tf.stop_gradient(tensor) for tensor in tensors]


def _with_arrays(function: Function) -> Function:
    """Convert the arguments to arrays, since a scalar string arrives as `bytes`."""
    return lambda *values: function(*map(arrays.numpy().asarray, values))
