"""Replays each layer on the float32 run's own inputs, once the program has ended.

Each model is called once more, with the weights and the first batch of the float32 run. Every
layer in it is handed that run's inputs, and hands on that run's outputs. So errors do not add up,
and what a layer gets wrong is the work of its own code. No side effect can reach the program.
"""

from __future__ import annotations

import contextlib
import os
import random
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from . import arrays
from .journal import Journal, Layer
from .nesting import map_tensors, tensors_in
from .patching import Function
from .statements import Statements
from .tensors import Tensors

_MODELS, _CALLS, _DISK = 48, 4000, 2 * 2**30
_COMPARED = 8192


class _Slot:
    """Where a tensor stood among a model's arguments."""

    def __init__(self, make: Callable[[Any], Any]) -> None:
        self.make = make


class Model:
    """An outermost layer, and the way in which the program first called it."""

    def __init__(self, layer: Layer, is_training: bool, tensors: Tensors, arguments: Any) -> None:
        self.layer = layer
        self.key = (layer.name, is_training)
        self.tensors = tensors
        self.process = os.getpid()
        self._arguments = map_tensors(arguments, tensors.kind, lambda x: _Slot(tensors.maker(x)))

    def arguments(self, inputs: Sequence[Any]) -> Any:
        values = iter(inputs)
        return map_tensors(self._arguments, _Slot, lambda slot: slot.make(next(values)))

    def state(self) -> dict[Any, Any]:
        raise NotImplementedError

    def restore(self, state: dict[Any, Any]) -> None:
        raise NotImplementedError

    def call(self, args: Any, kwargs: Any) -> None:
        raise NotImplementedError

    def measure(self, args: Any, kwargs: Any) -> dict[str, Any]:
        """The `work` of a call by dtype and, if it is known, the bytes `kept` for gradients."""
        raise NotImplementedError


class Replay:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.recording = journal.recording
        self.is_running = False
        """Once it is, the program is over, and nothing more counts as its doing."""
        self._models: dict[Any, Model] = {}
        self._open: list[Layer] = []
        self._turns: Counter[Any] = Counter()
        self._bytes = 0
        self._model: Model | None = None
        self._statements: Statements | None = None
        self._first_steps: Statements | None = None

    def trace_first_step(self, tensors: Tensors) -> None:
        """Code outside the layers cannot be replayed, so its statements are watched as they run."""
        if self._first_steps is None and (self.recording.reads or self.recording.writes):
            self._first_steps = Statements(self.journal, tensors, "first step")
            self._first_steps.start()

    def end_first_step(self) -> None:
        if self._first_steps:
            self._first_steps.stop()

    def wants(self, name: str, is_training: bool) -> bool:
        return (name, is_training) not in self._models and len(self._models) < _MODELS

    def add(self, model: Model, inputs: Sequence[Any]) -> None:
        if self.wants(*model.key):
            self._models[model.key] = model
            self.recording.put(("inputs", model.key), inputs)

    def run(self) -> None:
        self.end_first_step()
        models = [model for model in self._models.values() if model.process == os.getpid()]
        if self.is_running or not models:
            return
        self.is_running = True
        trained = {model.layer.name for model in models if model.key[1]}
        wholes = tuple(f"{name}." for name in trained)
        for model in models:
            if (inputs := self.recording.get(("inputs", model.key))) is None:
                continue
            # A part that is also called alone, as a decoder is for samples, counts once.
            is_part, facts = model.layer.name.startswith(wholes), None
            if (model.key[1] or model.layer.name not in trained) and not is_part:
                with contextlib.suppress(Exception):
                    facts = model.measure(*model.arguments(inputs))
            try:
                self._replay(model, inputs)
            except Exception as error:
                reason = f"{type(error).__name__}: {error}"
                self.journal.write("not-replayed", name=model.layer.name, reason=reason)
            if facts:
                layers = [name for key, name in self._turns if key == model.key]
                self.journal.write("work", layers=layers, is_training=model.key[1], **facts)

    def _replay(self, model: Model, inputs: Sequence[Any]) -> None:
        if self.recording.writes:
            self.recording.put(("weights", model.key), model.state())
        elif (state := self.recording.get(("weights", model.key))) is not None:
            model.restore(state)
        else:
            return
        random.seed(0)
        arrays.numpy().random.seed(0)
        model.tensors.reseed()
        arguments = model.arguments(inputs)
        self._model = model
        self._statements = Statements(self.journal, model.tensors, model.key)
        self._statements.start()
        try:
            model.call(*arguments)
        finally:
            self._statements.stop()
            self._model = None

    def visit(self, layer: Layer | None, call: Function, args: Any, kwargs: Any) -> Any:
        """Make one call of a layer in a replay."""
        model, statements = self._model, self._statements
        if not (layer and model and statements) or not model.tensors.will_run():
            return call(*args, **kwargs)
        self._turns[model.key, layer.name] += 1
        key = (model.key, layer.name, self._turns[model.key, layer.name])
        caller = self._open[-1] if self._open else None
        (args, kwargs), given = self._swap(model.tensors, ("in", *key), (args, kwargs))
        if caller and given:
            self._report(caller, given, [], at=next(iter(model.tensors.stack()), None))
        self._open.append(layer)
        statements.layer = layer.name
        try:
            result = call(*args, **kwargs)
        finally:
            self._open.pop()
            statements.layer = caller.name if caller else None
        result, returned = self._swap(model.tensors, ("out", *key), result)
        if returned:
            self._report(layer, returned, given, at=None)
        return result

    def _swap(self, tensors: Tensors, key: Any, value: Any) -> tuple[Any, list[Any]]:
        """`value` with the float32 run's numbers, and samples of both for each float tensor."""
        floats = [x for x in tensors_in(value, tensors.kind) if "float" in tensors.dtype(x)]
        try:
            ours = [tensors.read(tensor) for tensor in floats]
        except Exception:  # The cell of a recurrent layer may be traced, and have no values.
            return value, []
        if self.recording.writes and self._bytes < _DISK and sum(self._turns.values()) < _CALLS:
            self._bytes += sum(array.nbytes for array in ours)
            self.recording.put(key, ours)
        theirs = self.recording.get(key)
        if theirs is None or [a.shape for a in theirs] != [a.shape for a in ours]:
            return value, []
        # One tensor that is passed twice, as in self-attention, stays one.
        swapped = {id(x): tensors.maker(x)(array) for x, array in zip(floats, theirs)}
        samples = [
            (tensors.dtype(x), arrays.sample(a, _COMPARED), arrays.sample(b, _COMPARED))
            for x, a, b in zip(floats, ours, theirs)
            if self.recording.reads
        ]
        return map_tensors(value, tensors.kind, lambda x: swapped.get(id(x), x)), samples

    def _report(self, layer: Layer, samples: list[Any], inputs: list[Any], at: Any) -> None:
        """`at` is the line where the layer passed these values on to another, if it did."""
        reach = max((arrays.largest(expected) for _, _, expected in inputs), default=0.0)

        def distance(sample: Any) -> float:
            # A mean of signed values is near zero by chance, and is measured against its inputs.
            is_reduced = sample[1].size < 8
            return arrays.error(sample[1], sample[2], 0.05 * min(reach, 20) * is_reduced)

        worst = max(samples, key=distance)
        self.journal.write(
            "replay",
            name=layer.name,
            body=layer.body,
            built=layer.built,
            at=at,
            error=distance(worst),
            dtypes=list(dict.fromkeys(dtype for dtype, _, _ in [*inputs, worst])),
            largest_input=reach if inputs else None,
            largest=arrays.largest(worst[2]),
        )
