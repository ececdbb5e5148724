"""Measures the errors that the verdict uses: of layers, losses, results, state and gradients."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .. import arrays
from ..journal import ByIdentity
from ..operands import HALF
from . import integers
from .measurements import Key
from .provenance import AMPLIFIED, ERROR_LIMIT, NOISE_LEVEL, Provenance, Result
from .values import SAMPLE, Shadow, Shadows, State

_SAMPLE_SIZE = 8192
_SPREAD_SIZE = 8


class Gradient(NamedTuple):
    """The norms of a gradient's error and of its shadow."""

    error: float
    expected: float
    provenance: Provenance | None


def _added_error(error: float, inherited: float) -> float:
    """The new part of an error. Slight growth of an already large error does not count."""
    factor = 2 if inherited < ERROR_LIMIT / 2 else AMPLIFIED
    is_new = error > factor * inherited or inherited < error <= ERROR_LIMIT
    return error - inherited if is_new else 0.0


class Checks:
    def __init__(self, shadows: Shadows) -> None:
        self.shadows = shadows
        self.tensors = shadows.tensors
        self.measurements = shadows.measurements
        self.schedule = shadows.schedule
        self._gradients = ByIdentity()

    @contextlib.contextmanager
    def layer(self, name: str, inputs: Sequence[Any]) -> Iterator[list[Any]]:
        """A context for a layer's call. The caller adds the outputs to the yielded list."""
        schedule, outputs = self.schedule, list[Any]()
        if not schedule.is_on:
            yield outputs
            return
        caller = schedule.thread.layers[-1].name if schedule.thread.layers else None
        opened = schedule.enter(name)
        try:
            self._boundary(("argument", caller, opened.called_at, name), inputs)
            yield outputs
            self._boundary(("layer", name, opened.called_at), outputs)
            for tensor in outputs if not (caller or schedule.thread.call) else ():
                with self.schedule.measuring():
                    self._mark_partial(self.shadows.unwrapped(tensor))
        finally:
            schedule.leave()
        if not schedule.thread.layers:
            self.states()

    def _mark_partial(self, tensor: Any) -> None:
        if (dtype := self.tensors.dtype(tensor)) in HALF and not self.shadows.find(tensor):
            provenance = Provenance(Result(self.schedule.operation("a model"), dtype, 0.0), 0.0, ())
            provenance.is_partial = True
            self.shadows.store(tensor, Shadow(None, provenance))

    def _boundary(self, key: Key, tensors: Sequence[Any]) -> None:
        for index, tensor in enumerate(tensors if self.schedule.is_active() else ()):
            with self.schedule.measuring():
                self._measure_at_boundary((*key, index), self.shadows.unwrapped(tensor))

    def _measure_at_boundary(self, key: Key, tensor: Any) -> None:
        if not (shadow := self.shadows.find(tensor)) or shadow.values is None:
            return
        provenance = shadow.provenance
        if key in provenance.reported:  # A cached table, whose shadow was reset at its first use.
            self.measurements.record(key, *provenance.reported[key])
            return
        if key[0] == "argument" and provenance.error <= provenance.inherited + NOISE_LEVEL:
            return
        error = self._error(tensor, shadow)
        added_error = _added_error(error, provenance.inherited)
        self.measurements.record(key, error, added_error, provenance)
        provenance.inherited = max(error, provenance.error, provenance.inherited)
        if ERROR_LIMIT < added_error < math.inf:
            # Reset the shadow, so that this fault hides no later one.
            fresh = Provenance(provenance.result, 0.0, ())
            fresh.scale, fresh.reported = provenance.scale, {key: (error, added_error, provenance)}
            self.shadows.store(tensor, Shadow(self.shadows.upcast(tensor), fresh))

    def _samples(self, tensor: Any, shadow: Shadow, size: int = _SAMPLE_SIZE) -> tuple[Any, Any]:
        return self.tensors.sample(tensor, size), self.tensors.sample(shadow.values, size)

    def _error(self, tensor: Any, shadow: Shadow) -> float:
        error, _ = self.shadows.error(tensor, shadow.values, shadow.provenance.scale, _SAMPLE_SIZE)
        return math.inf if math.isinf(shadow.provenance.error) else error

    def loss(self, tensor: Any) -> None:
        """Measure a loss that is about to be differentiated, before it is scaled."""
        if self.schedule.is_shadow_step:
            self._measure_output("loss", tensor, True)

    def result(self, tensor: Any, is_averaged: bool = False) -> None:
        """Measure numbers that leave the framework for a log, a metric or a file."""
        if self.schedule.is_active():
            self._measure_output("result", tensor, is_averaged)

    def _measure_output(self, kind: str, tensor: Any, is_averaged: bool) -> None:
        with self.schedule.measuring():
            tensor = self.shadows.unwrapped(tensor)
            if not (shadow := self.shadows.find(tensor)) or shadow.values is None:
                return
            provenance = shadow.provenance
            # A trainer reads all its metrics at one line, so the key includes their sources.
            sources = (each.operation for each in (*provenance.roundings[:1], provenance.result))
            key = (kind, None, self.schedule.journal.files.line(), *sources)
            if not self.measurements.wants(key):
                return
            if is_averaged and math.prod(tensor.shape) > 1:
                actual, expected = self._samples(tensor, shadow)
                floor = 0.05 * arrays.rms(expected)
                error = arrays.error(
                    actual.mean(keepdims=True), expected.mean(keepdims=True), floor
                )
            else:
                error = self._error(tensor, shadow)
            added_error = error if kind == "loss" else _added_error(error, provenance.inherited)
            self.measurements.record(key, error, added_error, provenance)
            if not is_averaged and math.prod(tensor.shape) >= _SPREAD_SIZE and error <= ERROR_LIMIT:
                self._measure_details(key, tensor, shadow)

    def _measure_details(self, key: Key, tensor: Any, shadow: Shadow) -> None:
        """Measure the spread and the whole numbers, which a small relative error can still ruin."""
        actual, expected = self._samples(tensor, shadow)
        centre = float(arrays.numpy().median(expected))
        if arrays.rms(expected - centre) > 1e-5 * abs(centre):
            error = arrays.error(actual - centre, expected - centre)
            self.measurements.record(("spread", *key[1:]), error, error, shadow.provenance)
        if wrong := integers.renumbered(actual, expected):
            self.measurements.record(("integer", *key[1:]), wrong, wrong, shadow.provenance)

    def states(self) -> None:
        """Measure the weights and buffers that have been changed in place."""
        written, self.shadows.written = self.shadows.written, {}
        for state, tensor in written.items():
            self.state(state, tensor)

    def state(self, state: State, tensor: Any) -> None:
        """Measure a stored tensor's new value. Passing through half loses small updates."""
        with self.schedule.measuring():
            self._state(state, self.shadows.unwrapped(tensor))

    def _state(self, state: State, tensor: Any) -> None:
        if not (shadow := self.shadows.find(tensor)):
            return
        provenance = shadow.provenance
        if state in provenance.states:
            lost = float(self.schedule.steps.has_optimizer)
            if (old := provenance.states[state]) is not None:
                actual, expected = self._samples(tensor, shadow, SAMPLE)
                update = arrays.norm(expected - old) or math.inf
                lost = min(arrays.norm(actual - expected) / update, 1)
            key = ("state", state.layer, provenance.result.operation.at, state.name)
            self.measurements.record(key, lost, lost, provenance)
        if state in provenance.states or state.is_trained:
            self.shadows.drop(tensor)

    def gradient(self, weight: Any, gradient: Any) -> None:
        """Measure a part of a weight's gradient. Drop its shadow, which no optimizer needs."""
        with self.schedule.measuring():
            gradient = self.shadows.unwrapped(gradient)
            if not (self.schedule.is_shadow_step and (shadow := self.shadows.find(gradient))):
                return
            error, expected = self.tensors.distance(gradient, shadow.values)
            self.shadows.drop(gradient)
            earlier = self._gradients.get(id(weight)) or Gradient(0.0, 0.0, None)
            worst = shadow.provenance if not error <= earlier.error else earlier.provenance
            norms = math.hypot(error, earlier.error), math.hypot(expected, earlier.expected)
            self._gradients.put(weight, Gradient(*norms, worst))

    def gradients(self, weights: Sequence[Any]) -> list[Gradient | None]:
        """Return and forget what has been measured for these weights."""
        return [self._gradients.pop(id(weight), None) for weight in weights]
