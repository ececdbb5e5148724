"""The limits of the analysis, and the record of having met one.

Every limit bounds the size of one answer. None counts time, or the work that is left after earlier
questions, so no answer depends on the machine or on what was asked before.
"""

from dataclasses import dataclass

from ampfix.results import Place


@dataclass(frozen=True, slots=True)
class Limits:
    values: int = 200
    """How many values one expression may have."""
    uses: int = 4000
    """To how many places one value is followed."""
    calls: int = 8
    """How deep the calls of functions that have several callers are followed."""
    summaries: int = 100
    """How deep they are followed where summaries apply."""
    helpers: int = 200
    """Into how many calls of helpers one layer's input is followed."""
    nesting: int = 8
    """How deep inside containers a value is followed."""
    rounds: int = 16
    """How many iterations a cycle of queries has to reach its fixed point."""
    cycle: int = 20_000
    """How many items the answers to such a cycle may hold together."""


@dataclass(frozen=True, slots=True)
class CutOff:
    """A place at which a search met a limit, so that its answer is incomplete."""

    place: Place
    reason: str

    def order(self) -> tuple[object, ...]:
        return *self.place.order, self.reason


def first_of(one: CutOff | None, other: CutOff | None) -> CutOff | None:
    """An answer names one cut-off: the first in the source, whichever was met first."""
    if one is None or other is None or one is other:
        return one or other
    return min(one, other, key=CutOff.order)
