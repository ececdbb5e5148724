"""What the probe has seen. Each event is written at once, so a crash or a kill loses nothing."""

from __future__ import annotations

import atexit
import contextlib
import json
import math
import multiprocessing
import os
import sys
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from .files import Files, Line

SAMPLE = 256
"""How many values of a model's output are kept for comparison."""

_MOST_SKIPS = 40
"""After this many halvings a loss scale is far below 1, and the gradients are past saving."""


class Layer:
    """A layer as the report names it."""

    def __init__(self, name: str, kind: str, built: Sequence[Line], has_weights: bool) -> None:
        self.name = name
        self.kind = kind
        self.built = built[0] if built else None
        self.has_weights = has_weights
        self.signatures: set[Any] = set()


class ByIdentity(dict[int, Any]):
    """Facts about live objects, by `id`. Attributes would end up in the user's checkpoints."""

    def put(self, owner: object, fact: Any) -> None:
        if id(owner) not in self:
            weakref.finalize(owner, self.pop, id(owner), None).atexit = False
        self[id(owner)] = fact


class Journal:
    def __init__(self, plan: Mapping[str, Any], files: Files) -> None:
        self.files = files
        self.gauges: list[Callable[[], int | None]] = []
        """Each gives a framework's peak use of GPU memory in bytes, if it uses a GPU."""
        self.has_optimizer = False
        self.is_training = False
        self._limit: int = plan["steps"]
        self._replayed = frozenset(plan["skip"])
        self._file = os.open(plan["journal"], os.O_WRONLY | os.O_APPEND)
        self._said: set[Any] = set()
        self._losses: list[float] = []
        self._steps = self._attempts = self._skips_in_a_row = self._outputs = 0

    def write(self, event: str, **facts: Any) -> None:
        process = multiprocessing.current_process()._identity
        line = json.dumps({"event": event, "process": process, **facts}) + "\n"
        os.write(self._file, line.encode())

    def once(self, event: str, **facts: Any) -> None:
        key = (event, *facts.values())
        if key not in self._said:
            self._said.add(key)
            self.write(event, **facts)

    def _peak_memory(self) -> int | None:
        with contextlib.suppress(Exception):
            return sum(gauge() or 0 for gauge in self.gauges) or None
        return None

    def layer(self, layer: Layer, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        self.write(
            "layer",
            name=layer.name,
            kind=layer.kind,
            built=layer.built,
            has_weights=layer.has_weights,
            inputs=inputs,
            outputs=outputs,
        )

    def total(self, layer: Layer, total: float) -> None:
        """Take the sum of a layer's output, which is finite only if every value is."""
        if not math.isfinite(total):
            self._non_finite("layer", layer.name, layer.built, total == -math.inf)

    def _non_finite(self, what: str, name: str | None, at: Line | None, is_low: bool) -> None:
        if (what, name, is_low) not in self._said:
            self._said.add((what, name, is_low))
            step = self._steps + 1
            self.write("non-finite", what=what, name=name, at=at, is_low=is_low, step=step)

    @property
    def wants_output(self) -> bool:
        return not self.is_training and self._outputs < self._limit

    def output(self, values: Sequence[float]) -> None:
        """Take some of what a model returned. A program that never trains is compared by these."""
        if self.wants_output:
            self._outputs += 1
            self.write("output", values=values, time=time.perf_counter(), peak=self._peak_memory())

    def loss(self, value: float, stack: Callable[[], Sequence[Line]]) -> None:
        """Take a loss that is being differentiated. A step's loss is the sum of these."""
        if not self.is_training:
            self.is_training = True
            self.write("training")
        self._losses.append(value)
        if not math.isfinite(value):
            self._non_finite("loss", None, next(iter(stack()), None), False)

    def must_skip(self, has_closure: bool = False) -> bool:
        """Whether a loss scaler skipped the step at hand in the run that this one mirrors."""
        return self._attempts + bool(self._losses or has_closure) in self._replayed

    def step(self, skipped: bool = False) -> None:
        """Take an optimizer step. Optimizers that share one backward pass share one step."""
        if not self._losses:
            return
        loss = sum(self._losses)
        self._losses.clear()
        self._attempts += 1
        if skipped and math.isfinite(loss):
            self.write("skipped", attempt=self._attempts)
            self._skips_in_a_row += 1
            if self._skips_in_a_row >= _MOST_SKIPS:
                self._non_finite("gradients", None, None, False)
                self._stop()
            return
        self._skips_in_a_row = 0
        self._steps += 1
        self.write("step", loss=loss, time=time.perf_counter(), peak=self._peak_memory())
        if self._steps >= self._limit:
            self._stop()

    def _stop(self) -> NoReturn:
        self.write("stop")
        # A worker that left would let its parent carry on. The runner ends them all.
        while multiprocessing.parent_process() is not None:
            time.sleep(1)
        leave(0)


def leave(status: int) -> NoReturn:
    """End the process here and now, but for its exit handlers, which remove temporary files.

    An exception would not do: the program could catch it, or save a barely trained model over a
    good one on its way out.
    """
    for finish in (_flush, atexit._run_exitfuncs, _flush):
        with contextlib.suppress(BaseException):
            finish()
    os._exit(status)


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()


def tensors_in(value: Any, kind: Any, depth: int = 3) -> list[Any]:
    """The instances of `kind` in a value, or in its tuples, lists and dictionaries."""
    if isinstance(value, kind):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    if depth and isinstance(value, (tuple, list)):
        return [tensor for item in value[:32] for tensor in tensors_in(item, kind, depth - 1)]
    return []
