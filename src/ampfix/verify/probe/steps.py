"""Counts the optimizer steps, and decides when the training is cut short."""

from __future__ import annotations

import math
import multiprocessing
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from .files import Line
from .journal import Journal, exit_now

_EXTRA_STEPS = 20
"""How many steps a loss scaler may skip for each optimizer, beyond those that were asked for."""

_MOST_OPTIMIZERS = 4
"""At most this many optimizers get extra steps, and a new limit if they start late."""

_OVERRUN = 200
"""A loop that goes this many steps past the limit cannot be cut, so the run ends inside it."""


class Steps:
    def __init__(self, plan: Mapping[str, Any], journal: Journal) -> None:
        self.journal = journal
        self.has_optimizer = False
        self.taken = 0
        self.waits: list[Callable[[], None]] = []
        """Each blocks until a framework has done the work that it has queued."""
        self.after_step: list[Callable[[bool], None]] = []
        """Each is called with whether the step had a finite loss and was not skipped."""
        self.optimizers = 0
        self.is_cut = False
        self.skipping: set[Any] = set()
        """The optimizers whose latest step a loss scaler skipped."""
        self._steps: int = plan["steps"]
        self._limit: int = self._steps
        self._stops_at_nan: bool = plan["stops_at_nan"]
        self._applied = 0
        self._threads = {threading.get_ident()}
        self._losses: list[float] = []
        self._at: Line | None = None

    def register_optimizer(self) -> None:
        """Register an optimizer at its first step."""
        self.optimizers += 1
        is_late = self._losses and self._applied >= self._limit
        if is_late and 1 < self.optimizers <= _MOST_OPTIMIZERS:
            self._limit, self.is_cut = self._applied + self._steps, False

    @property
    def _last(self) -> int:
        """The step after which the training is cut, however many were skipped."""
        return self._limit + _EXTRA_STEPS * min(max(self.optimizers, 1), _MOST_OPTIMIZERS)

    def count(self) -> int:
        for wait in self.waits:
            wait()
        return self.taken

    def must_cut(self, since: int = 0) -> bool:
        """Whether to end a loop that began at step `since`: it trains, and the limit is reached."""
        taken = self.count()
        is_at_limit = taken >= self._last or (self._applied >= self._limit and not self.skipping)
        # Another thread's loop may be the one that delivers the data.
        if taken <= since or not is_at_limit or threading.get_ident() not in self._threads:
            return False
        self.is_cut = True
        self.journal.once("cut")
        return True

    def loss(self, value: float, stack: Callable[[], Sequence[Line]]) -> None:
        """Record a loss that is being differentiated. A step's loss is the sum of these."""
        if not self.journal.is_training:
            self.journal.is_training = True
            self.journal.write("training")
        self._losses.append(value)
        self._at = next(iter(stack()), None)
        if not math.isfinite(value):
            self.journal.non_finite("loss", None, self._at, False)

    def step(self, skipped: bool = False) -> None:
        """Record an optimizer step. Optimizers that share a backward pass share one step."""
        if not self._losses:
            return
        loss = sum(self._losses)
        self._losses.clear()
        self.taken += 1
        self._applied += not (skipped and math.isfinite(loss))
        if not math.isfinite(loss):
            self.skipping.clear()  # No lower scale will help.
        self._threads.add(threading.get_ident())
        self.journal.write(
            "step",
            loss=loss,
            skipped=skipped and math.isfinite(loss),
            at=self._at,
            has_optimizer=self.has_optimizer,
            time=time.perf_counter(),
            peak=self.journal.peak_memory(),
        )
        self.journal.step = self.taken + 1
        for hook in self.after_step:
            hook(math.isfinite(loss) and not skipped)
        if self.taken >= self._last + _OVERRUN or (self._stops_at_nan and not math.isfinite(loss)):
            stop(self.journal)


def stop(journal: Journal) -> NoReturn:
    """End the run before the program's end."""
    journal.write("stop")
    # If a worker exited, its parent would carry on. The supervisor ends them all.
    while multiprocessing.parent_process() is not None:
        time.sleep(1)
    exit_now(0)
