"""Writes error measurements to the journal, a limited number for each place."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from .provenance import NOISE_LEVEL, Provenance
from .schedule import Schedule

_MOST_ROUNDS = 16
"""How many errors are kept of each place: before, during and after the training."""

Key = tuple[Any, ...]
"""The kind, name and line of what was measured, and whatever else distinguishes it."""


class Measurements:
    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self._worst: dict[Key, dict[int, float]] = defaultdict(dict)
        self._series: dict[Key, int] = {}

    def _phase(self, key: Key) -> int:
        """The phase to file it under. Choices have one more, for the first steps' many ties."""
        schedule = self.schedule
        is_later = key[0] in ("choice", "spread") and not schedule.is_early
        return 2 * schedule.phase + is_later

    def wants(self, key: Key) -> bool:
        rounds = self._worst.get((*key, self._phase(key)), ())
        thread = self.schedule.thread
        return len(rounds) < _MOST_ROUNDS or (bool(thread.layers) and thread.call in rounds)

    def record(self, key: Key, error: float, added_error: float, provenance: Provenance) -> None:
        """Record a measurement. `added_error` is the part that no earlier layer had."""
        if not self.wants(key):
            return
        phase, round_number = self._phase(key), self.schedule.round()
        worst = self._worst[(*key, phase)]
        if round_number in worst and added_error <= max(worst[round_number], NOISE_LEVEL):
            return
        worst[round_number] = added_error
        self.schedule.journal.write(
            "measurement",
            kind=key[0],
            name=key[1],
            at=key[2],
            series=self._series.setdefault(key, len(self._series)),
            phase=phase,
            round=round_number,
            step=self.schedule.journal.step,
            error=error,
            added_error=added_error,
            amplifications=provenance.sources_json() if added_error > NOISE_LEVEL else [],
        )
