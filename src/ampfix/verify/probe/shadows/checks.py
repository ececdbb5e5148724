"""Measures the errors that a user cares for: of layers, losses, results, state and gradients."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .. import arrays
from ..journal import ByIdentity
from ..operands import HALF
from . import integers
from .provenance import AMPLIFIED, NOTICEABLE, WRONG, Provenance, Result
from .readings import Key
from .values import SAMPLE, Shadow, Shadows, State

_COMPARED = 8192
_SEVERAL = 8


class Gradient(NamedTuple):
    """The lengths of a gradient's error and of its shadow."""

    error: float
    expected: float
    provenance: Provenance | None


def _added(error: float, inherited: float) -> float:
    """What is new in an error. One that merely keeps pace with a large one is that one's doing."""
    factor = 2 if inherited < WRONG / 2 else AMPLIFIED
    is_new = error > factor * inherited or inherited < error <= WRONG
    return error - inherited if is_new else 0.0


class Checks:
    def __init__(self, shadows: Shadows) -> None:
        self.shadows = shadows
        self.tensors = shadows.tensors
        self.readings = shadows.readings
        self.schedule = shadows.schedule
        self._gradients = ByIdentity()

    @contextlib.contextmanager
    def _measuring(self) -> Iterator[None]:
        """Meta, nested and batched tensors have no values to read."""
        with self.schedule.paused(), contextlib.suppress(Exception):
            yield

    @contextlib.contextmanager
    def layer(self, name: str, inputs: Sequence[Any]) -> Iterator[list[Any]]:
        """Encloses a layer's call, which puts its outputs into the list."""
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
                with self._measuring():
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
            with self._measuring():
                self._pass_on((*key, index), self.shadows.unwrapped(tensor))

    def _pass_on(self, key: Key, tensor: Any) -> None:
        if not (shadow := self.shadows.find(tensor)) or shadow.values is None:
            return
        provenance = shadow.provenance
        if key in provenance.reported:  # A cached table, whose shadow was reset at its first use.
            self.readings.take(key, *provenance.reported[key])
            return
        if key[0] == "argument" and provenance.error <= provenance.inherited + NOTICEABLE:
            return
        error = self._error(tensor, shadow)
        own = _added(error, provenance.inherited)
        self.readings.take(key, error, own, provenance)
        provenance.inherited = max(error, provenance.error, provenance.inherited)
        if WRONG < own < math.inf:
            # The shadow starts afresh, so that this fault hides no later one.
            fresh = Provenance(provenance.result, 0.0, ())
            fresh.scale, fresh.reported = provenance.scale, {key: (error, own, provenance)}
            self.shadows.store(tensor, Shadow(self.shadows.widened(tensor), fresh))

    def _error(self, tensor: Any, shadow: Shadow) -> float:
        error, _ = self.shadows.error(tensor, shadow.values, shadow.provenance.scale, _COMPARED)
        return math.inf if math.isinf(shadow.provenance.error) else error

    def loss(self, tensor: Any) -> None:
        """Take a loss that is about to be differentiated, before it is scaled."""
        if self.schedule.has_step:
            self._leave("loss", tensor, True)

    def result(self, tensor: Any, is_averaged: bool = False) -> None:
        """Take numbers that leave the framework for a log, a metric or a file."""
        if self.schedule.is_active():
            self._leave("result", tensor, is_averaged)

    def _leave(self, kind: str, tensor: Any, is_averaged: bool) -> None:
        with self._measuring():
            tensor = self.shadows.unwrapped(tensor)
            if not (shadow := self.shadows.find(tensor)) or shadow.values is None:
                return
            provenance = shadow.provenance
            # A trainer's metrics all leave at one line, and differ only in where they come from.
            sources = (each.operation for each in (*provenance.roundings[:1], provenance.result))
            key = (kind, None, self.schedule.journal.files.line(), *sources)
            if not self.readings.wants(key):
                return
            if is_averaged and math.prod(tensor.shape) > 1:
                ours, theirs = (self.tensors.sample(x, _COMPARED) for x in (tensor, shadow.values))
                floor = 0.05 * arrays.typical(theirs)
                error = arrays.error(ours.mean(keepdims=True), theirs.mean(keepdims=True), floor)
            else:
                error = self._error(tensor, shadow)
            own = error if kind == "loss" else _added(error, provenance.inherited)
            self.readings.take(key, error, own, provenance)
            if not is_averaged and math.prod(tensor.shape) >= _SEVERAL and error <= WRONG:
                self._details(key, tensor, shadow)

    def _details(self, key: Key, tensor: Any, shadow: Shadow) -> None:
        """Values that are right to a percent may still have lost what tells them apart."""
        ours, theirs = (self.tensors.sample(x, _COMPARED) for x in (tensor, shadow.values))
        centre = float(arrays.numpy().median(theirs))
        if arrays.typical(theirs - centre) > 1e-5 * abs(centre):
            blurred = arrays.error(ours - centre, theirs - centre)
            self.readings.take(("spread", *key[1:]), blurred, blurred, shadow.provenance)
        if wrong := integers.renumbered(ours, theirs):
            self.readings.take(("integer", *key[1:]), wrong, wrong, shadow.provenance)

    def states(self) -> None:
        """Judge what has been changed in place."""
        written, self.shadows.written = self.shadows.written, {}
        for state, tensor in written.items():
            self.state(state, tensor)

    def state(self, state: State, tensor: Any) -> None:
        """Take a stored tensor's new value. An old one that passed through half loses updates."""
        with self._measuring():
            self._state(state, self.shadows.unwrapped(tensor))

    def _state(self, state: State, tensor: Any) -> None:
        if not (shadow := self.shadows.find(tensor)):
            return
        provenance = shadow.provenance
        if state in provenance.states:
            lost = float(self.schedule.steps.has_optimizer)
            if (old := provenance.states[state]) is not None:
                ours, theirs = (self.tensors.sample(x, SAMPLE) for x in (tensor, shadow.values))
                lost = min(arrays.norm(ours - theirs) / (arrays.norm(theirs - old) or math.inf), 1)
            key = ("state", state.layer, provenance.result.operation.at, state.name)
            self.readings.take(key, lost, lost, provenance)
        if state in provenance.states or state.is_trained:
            self.shadows.drop(tensor)

    def gradient(self, weight: Any, gradient: Any) -> None:
        """Take a part of a weight's gradient. Its shadow goes, so that the optimizer needs none."""
        with self._measuring():
            gradient = self.shadows.unwrapped(gradient)
            if not (self.schedule.has_step and (shadow := self.shadows.find(gradient))):
                return
            error, expected = self.tensors.distance(gradient, shadow.values)
            self.shadows.drop(gradient)
            earlier = self._gradients.get(id(weight)) or Gradient(0.0, 0.0, None)
            worst = shadow.provenance if not error <= earlier.error else earlier.provenance
            lengths = math.hypot(error, earlier.error), math.hypot(expected, earlier.expected)
            self._gradients.put(weight, Gradient(*lengths, worst))

    def gradients(self, weights: Sequence[Any]) -> list[Gradient | None]:
        """What has been taken for these weights since the last time."""
        return [self._gradients.pop(id(weight), None) for weight in weights]
