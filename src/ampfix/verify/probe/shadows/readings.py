"""The errors that the verdict rests on, a few for each place."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from .provenance import NOTICEABLE, Provenance
from .schedule import Schedule

_ROUNDS = 16
"""How many errors are kept of each place: before, during and after the training."""

Key = tuple[Any, ...]
"""The kind, the name and the line of what was measured, and what else tells it from others."""


class Readings:
    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self._worst: dict[Key, dict[int, float]] = defaultdict(dict)
        self._numbers: dict[Key, int] = {}

    def _phase(self, key: Key) -> int:
        """For ties, which an untrained model is full of, the first steps are a phase apart."""
        schedule = self.schedule
        is_later = key[0] in ("choice", "spread") and not schedule.is_early
        return 2 * schedule.phase + is_later

    def wants(self, key: Key) -> bool:
        rounds = self._worst.get((*key, self._phase(key)), ())
        thread = self.schedule.thread
        return len(rounds) < _ROUNDS or (bool(thread.layers) and thread.call in rounds)

    def take(self, key: Key, error: float, own: float, provenance: Provenance) -> None:
        """`own` is the part of the error that has not been seen at an earlier layer."""
        if not self.wants(key):
            return
        phase, turn = self._phase(key), self.schedule.round()
        worst = self._worst[(*key, phase)]
        if turn in worst and own <= max(worst[turn], NOTICEABLE):
            return
        worst[turn] = own
        self.schedule.journal.write(
            "reading",
            kind=key[0],
            name=key[1],
            at=key[2],
            series=self._numbers.setdefault(key, len(self._numbers)),
            phase=phase,
            round=turn,
            step=self.schedule.journal.step,
            error=error,
            own=own,
            growths=provenance.blame() if own > NOTICEABLE else [],
        )
