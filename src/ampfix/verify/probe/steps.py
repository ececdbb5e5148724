"""Counts the optimizer steps, and says when they are spent."""

from __future__ import annotations

import math
import multiprocessing
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from .files import Line
from .journal import Journal, leave

_OPTIMIZERS = 4
"""So many get spare steps of their own, and the steps anew if they start late, to fine-tune."""

_OVERRUN = 200
"""A loop that takes this many steps too many cannot be cut, and the run ends inside it."""


class Steps:
    def __init__(self, plan: Mapping[str, Any], journal: Journal) -> None:
        self.journal = journal
        self.has_optimizer = False
        self.taken = 0
        self.waits: list[Callable[[], None]] = []
        """Each returns once a framework has done the work that it has queued."""
        self.after_step: list[Callable[[], None]] = []
        self._steps: int = plan["steps"]
        self._spare: int = plan["spare"]
        self._limit = self._steps + self._spare
        self._optimizers = 0
        self._threads = {threading.get_ident()}
        self._losses: list[float] = []
        self._at: Line | None = None

    def extend(self, spare: int) -> None:
        self._spare += spare
        self._limit += spare

    def meet_optimizer(self) -> None:
        """Take note that an optimizer is making its first step."""
        self._optimizers += 1
        if not (self._losses and 1 < self._optimizers <= _OPTIMIZERS):
            return
        if self.taken >= self._limit:
            self._limit = self.taken + self._steps
        self._limit += self._spare

    def count(self) -> int:
        for wait in self.waits:
            wait()
        return self.taken

    def must_cut(self, since: int = 0) -> bool:
        """Whether to end a loop that began after `since` steps: it trains, and has had enough."""
        taken = self.count()
        # Another thread's loop may be the one that delivers the data.
        if taken <= since or taken < self._limit or threading.get_ident() not in self._threads:
            return False
        self.journal.once("cut")
        return True

    def loss(self, value: float, stack: Callable[[], Sequence[Line]]) -> None:
        """Take a loss that is being differentiated. A step's loss is the sum of these."""
        if not self.journal.is_training:
            self.journal.is_training = True
            self.journal.write("training")
        self._losses.append(value)
        self._at = next(iter(stack()), None)
        if not math.isfinite(value):
            self.journal.non_finite("loss", None, self._at, False)

    def step(self, skipped: bool = False) -> None:
        """Take an optimizer step. Optimizers that share one backward pass share one step."""
        if not self._losses:
            return
        loss = sum(self._losses)
        self._losses.clear()
        self.taken += 1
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
            hook()
        if self.taken >= self._limit + _OVERRUN:
            stop(self.journal)


def stop(journal: Journal) -> NoReturn:
    """End the run before the program's end."""
    journal.write("stop")
    # A worker that left would let its parent carry on. The runner ends them all.
    while multiprocessing.parent_process() is not None:
        time.sleep(1)
    leave(0)
