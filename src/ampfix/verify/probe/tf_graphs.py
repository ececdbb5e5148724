"""Getting values out of TensorFlow, whether it runs eagerly or is tracing a `tf.function`.

Graphs stay graphs, since some faults show only there. They call back into Python as they run.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

from .journal import Journal
from .patching import Function, around


class _Tracing(threading.local):
    is_paused = False


class Graphs:
    def __init__(self, tf: Any, journal: Journal) -> None:
        self.tf = tf
        self.journal = journal
        self.tracing = _Tracing()
        self.before_function: list[Callable[[], None]] = []
        self.current = tf.compat.v1.get_default_graph
        self._saving = sys.modules["tensorflow.python.saved_model.save_context"].in_save_context
        self._gpus: list[Any] | None = None

    def install(self) -> None:
        function_type = type(self.tf.function(lambda: None))

        @around(function_type, "__init__")
        def construct(original: Function, *args: Any, **kwargs: Any) -> None:
            # XLA cannot compile a call back into Python.
            for option in ("jit_compile", "experimental_compile"):
                if kwargs.get(option):
                    kwargs[option] = False
            original(*args, **kwargs)

        @around(function_type, "__call__")
        def call(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            for hook in self.before_function:
                hook()
            return original(*args, **kwargs)

        # Input pipelines and exports are traced this way, and must not hold calls to the probe.
        def unwatched(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            was_paused = self.tracing.is_paused
            # So is the body of a loop over a dataset, but from inside a function.
            self.tracing.is_paused = was_paused or self.tf.executing_eagerly()
            try:
                return original(*args, **kwargs)
            finally:
                self.tracing.is_paused = was_paused

        around(function_type, "get_concrete_function")(unwatched)
        self.journal.gauges.append(self._peak_memory)

    def _peak_memory(self) -> int | None:
        if not self._gpus:
            return None
        return int(self.tf.config.experimental.get_memory_info(self._gpus[0].name)["peak"])

    def will_run(self) -> bool:
        """Whether operations made now are computed, and not just traced for shapes or export."""
        if not self.tf.executing_eagerly():
            if self.tracing.is_paused or self._saving() or not self.tf.inside_function():
                return False
            graph = self.current()
            while graph is not None:
                if getattr(graph, "name", "").endswith("scratch_graph"):
                    return False
                graph = getattr(graph, "outer_graph", None) if graph.building_function else None
        if self._gpus is None:
            # Not sooner: this fixes the devices, which the program may still want to set up.
            self._gpus = self.tf.config.list_logical_devices("GPU")
        return True

    def when_computed(self, take: Callable[..., None], tensors: Sequence[Any]) -> None:
        """Call `take` with the tensors' values: now, or each time that the graph runs."""
        if self.tf.executing_eagerly():
            take(*(tensor.numpy() for tensor in tensors))
        else:
            self.tf.numpy_function(take, list(tensors), [])

    def ask(self, question: Callable[[], bool]) -> Any:
        """A tensor that holds the answer at the time that it is computed."""
        return self.tf.reshape(self.tf.numpy_function(question, [], self.tf.bool), [])
