"""Reports the activation memory of the Keras models that trained, once the program has ended."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from typing import Any, NamedTuple

from ..journal import Journal
from ..nesting import map_tensors, tensors_in
from ..tensors import Tensors


class _Input:
    """A placeholder for a tensor among a model's arguments."""

    def __init__(self, tensors: Tensors, tensor: Any) -> None:
        self.spec = tuple(tensor.shape), tensors.dtype(tensor)


class _Pass(NamedTuple):
    model: Any
    arguments: Any
    process: int


class Memory:
    def __init__(self, tensors: Tensors, journal: Journal, measure: Callable[..., Any]) -> None:
        """`measure` is the backend's `activation_bytes`."""
        self.tensors = tensors
        self.journal = journal
        self.measure = measure
        self._passes: dict[int, _Pass] = {}

    def add(self, model: Any, args: Any, kwargs: Any) -> None:
        """Record a call of a model whose result may be differentiated."""
        if id(model) not in self._passes:
            arguments = map_tensors(
                (args, kwargs), self.tensors.kind, lambda x: _Input(self.tensors, x)
            )
            self._passes[id(model)] = _Pass(model, arguments, os.getpid())

    def report(self) -> None:
        passes, self._passes = [p for p in self._passes.values() if p.process == os.getpid()], {}
        sizes = list(map(self._measure, passes))
        if sizes and None not in sizes:
            self.journal.write("activation-bytes", bytes=sum(filter(None, sizes)))

    def _measure(self, forward: _Pass) -> int | None:
        def call(*inputs: Any) -> Any:
            given = iter(inputs)
            args, kwargs = map_tensors(forward.arguments, _Input, lambda _: next(given))
            return forward.model(*args, **kwargs)

        specs = [each.spec for each in tensors_in(forward.arguments, _Input)]
        with contextlib.suppress(Exception):
            size: int | None = self.measure(self.tensors, forward.model, call, specs)
            return size
        return None
