"""Decides which steps and calls get shadows, and tracks the layer in which an operator runs."""

from __future__ import annotations

import contextlib
import threading
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..files import Line
from ..patching import temporarily
from ..steps import Steps
from .provenance import Operation

STEPS = 6
"""How many of each optimizer's first updates get shadows."""

_CALLS_A_STEP, _CALLS = 64, 8
"""How many calls of a model from one line get shadows: in such a step, and otherwise."""


class OpenLayer(NamedTuple):
    name: str
    called_at: Line | None


class _Thread(threading.local):
    def __init__(self) -> None:
        self.layers: list[OpenLayer] = []
        self.call = 0
        """The number of the outermost layer call, or 0 if that has no shadows."""
        self.is_paused = False
        self.is_backward = False


class Schedule:
    def __init__(self, steps: Steps, is_on: bool) -> None:
        self.is_on = is_on
        self.steps = steps
        self.journal = steps.journal
        self.thread = _Thread()
        self._steps_left = STEPS
        self._optimizers = 1
        self._calls: Counter[Any] = Counter()
        self._rounds = 0
        self._work: Counter[tuple[bool, str]] = Counter()
        steps.after_step.append(self._end_step)

    @property
    def phase(self) -> int:
        """0 before the training, 1 during it and 2 after it."""
        return 2 if self.steps.is_cut else int(self.steps.taken > 0)

    @property
    def is_early(self) -> bool:
        return self._steps_left > 0

    @property
    def is_shadow_step(self) -> bool:
        """Whether the current step has shadows."""
        return self.is_on and self.is_early

    def is_active(self, is_backward: bool = False) -> bool:
        """Whether to compute shadows now. Always outside layers, so a running total has one."""
        thread = self.thread
        if thread.is_paused or not self.is_on:
            return False
        if is_backward or thread.is_backward:
            return self.is_shadow_step
        return bool(thread.call or not thread.layers)

    def backward(self, is_backward: bool = True) -> contextlib.AbstractContextManager[None]:
        return temporarily(self.thread, "is_backward", is_backward)

    def paused(self) -> contextlib.AbstractContextManager[None]:
        return temporarily(self.thread, "is_paused", True)

    @contextlib.contextmanager
    def measuring(self) -> Iterator[None]:
        """Pause the shadows and ignore errors: meta and nested tensors have no values to read."""
        with self.paused(), contextlib.suppress(Exception):
            yield

    def round(self) -> int:
        """An id that is constant within an outermost layer call, and otherwise always new."""
        if self.thread.layers:
            return self.thread.call
        self._rounds += 1
        return self._rounds

    def enter(self, name: str) -> OpenLayer:
        thread, layer = self.thread, OpenLayer(name, self.journal.files.line())
        if not thread.layers:
            in_step, in_phase = (layer, "step", self.steps.taken), (layer, self.phase)
            self._calls.update([in_phase, in_step] if self.is_shadow_step else [in_phase])
            is_early = self.is_shadow_step and self._calls[in_step] <= _CALLS_A_STEP
            thread.call = self.round() if is_early or self._calls[in_phase] <= _CALLS else 0
        thread.layers.append(layer)
        return layer

    def leave(self) -> None:
        layers = self.thread.layers
        call = layers.pop()
        if not (layers or self.thread.call):
            self.journal.once("unshadowed-call", layer=call.name)

    def operation(self, name: str) -> Operation:
        at, layers = self.journal.files.line(), self.thread.layers
        if not layers:
            return Operation(name, at)
        return Operation(name, at, layers[-1].name, at == layers[-1].called_at)

    def count_work(self, dtype: str, products: int, needs_gradient: bool) -> None:
        """Count the multiplications of a matmul or a convolution in a forward pass."""
        if self.is_shadow_step:
            self._work[needs_gradient, dtype] += products

    def report_work(self) -> None:
        """Write the counts: only those of the passes that need gradients, if there are any."""
        trains = any(needs_gradient for needs_gradient, _ in self._work)
        work = {dtype: count for (needs, dtype), count in self._work.items() if needs == trains}
        self._work.clear()
        if work:
            self.journal.write("work", work=work)

    def _end_step(self, made_update: bool) -> None:
        if self.is_shadow_step:
            self.report_work()
            self.journal.write("shadowed-step", made_update=made_update)
        # A step that overflowed does not count, and the next one may show where it did.
        self._steps_left = self._steps_left - 1 if made_update else max(self._steps_left, 1)
        if self.steps.optimizers > self._optimizers:
            self._optimizers, self._steps_left = self.steps.optimizers, STEPS
