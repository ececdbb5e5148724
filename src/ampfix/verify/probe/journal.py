"""The probe's event log. Each event is written at once, so a crash or a kill loses nothing."""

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


class Layer:
    """What the report says of a layer."""

    def __init__(
        self, name: str, kind: str, stack: Sequence[Line], has_weights: bool, body: Line | None
    ) -> None:
        """`body` is the function that computes it, if the user wrote that."""
        self.name = name
        self.kind = kind
        self.constructed_at = stack[0] if stack else None
        self.has_weights = has_weights
        self.body = body
        self.is_keras = self.is_keras_3 = False
        self.signatures: set[Any] = set()


class ByIdentity(dict[int, Any]):
    """A map from live objects, by `id`. Attributes on them would end up in checkpoints."""

    def put(self, owner: object, fact: Any) -> None:
        if id(owner) not in self:
            weakref.finalize(owner, self.pop, id(owner), None).atexit = False
        self[id(owner)] = fact


def _process_name() -> list[int]:
    """An id that is the same in every run: the process's rank, or its path of workers."""
    workers = multiprocessing.current_process()._identity
    rank = os.environ.get("RANK") or os.environ.get("LOCAL_RANK") or "0"
    return list(workers) or [int(rank) if rank.isdigit() else 0]


class Journal:
    def __init__(self, plan: Mapping[str, Any], files: Files) -> None:
        self.files = files
        self.gauges: list[Callable[[], int | None]] = []
        """Each returns a framework's peak GPU memory in bytes, or None if it uses no GPU."""
        self.owners = ByIdentity()
        """The name of the layer that owns each weight."""
        self.step = 1
        """The number of the current optimizer step. Those that a loss scaler skips count too."""
        self.is_training = False
        self._outputs_wanted: int = plan["steps"]
        self._file = os.open(plan["journal"], os.O_WRONLY | os.O_APPEND)
        self._written_once: set[Any] = set()

    def write(self, event: str, **facts: Any) -> None:
        line = json.dumps({"event": event, "process": _process_name(), **facts}) + "\n"
        os.write(self._file, line.encode())

    def once(self, event: str, **facts: Any) -> None:
        key = (event, *facts.values())
        if key not in self._written_once:
            self._written_once.add(key)
            self.write(event, **facts)

    def peak_memory(self) -> int | None:
        with contextlib.suppress(Exception):
            return sum(gauge() or 0 for gauge in self.gauges) or None
        return None

    def layer(self, layer: Layer, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        self.write(
            "layer",
            name=layer.name,
            kind=layer.kind,
            constructed_at=layer.constructed_at,
            body=layer.body,
            has_weights=layer.has_weights,
            is_keras=layer.is_keras,
            is_keras_3=layer.is_keras_3,
            inputs=inputs,
            outputs=outputs,
        )

    def check_sum(self, layer: Layer, total: float) -> None:
        """Check the sum of a layer's output, which is finite only if every value is."""
        if not math.isfinite(total):
            self.non_finite("layer", layer.name, layer.constructed_at, total == -math.inf)

    def non_finite(self, what: str, name: str | None, at: Line | None, is_minus_inf: bool) -> None:
        if (what, name, is_minus_inf) not in self._written_once:
            self._written_once.add((what, name, is_minus_inf))
            self.write(
                "non-finite", what=what, name=name, at=at, is_minus_inf=is_minus_inf, step=self.step
            )

    @property
    def wants_output(self) -> bool:
        return not self.is_training and self._outputs_wanted > 0

    def output(self, samples: Sequence[Any]) -> None:
        """Record samples of a model's outputs. A program that never trains is compared by these."""
        if self.wants_output:
            self._outputs_wanted -= 1
            values = [value for sample in samples for value in sample.tolist()]
            self.write("output", values=values, time=time.perf_counter(), peak=self.peak_memory())


def exit_now(status: int) -> NoReturn:
    """Run the exit handlers, which remove temporary files, and end the process.

    It raises no exception, since the program could catch that.
    """
    for finish in (_flush, atexit._run_exitfuncs, _flush):
        with contextlib.suppress(BaseException):
            finish()
    os._exit(status)


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
