"""Where a value's error comes from: the operations that rounded it, and those that amplified it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..files import Line
from ..operands import HALF

NOISE_LEVEL = 0.02
"""A smaller error is ordinary rounding."""

ERROR_LIMIT = 0.08
"""A layer or a result may not add a larger error than this."""

AMPLIFIED = 3.0
"""An error counts as amplified only if it grows by more than this factor."""

_ONE_ROUNDING = {"bfloat16": 2.5e-3, "float16": 3.2e-4}
_MOST_ROUNDINGS, _MOST_AMPLIFICATIONS = 24, 4


class Operation(NamedTuple):
    """One call of an operator. In a backward pass, it has the line of the forward call."""

    name: str
    at: Line | None
    layer: str | None = None
    in_library: bool = False
    """Whether it ran in a library's layer, so that `at` is only the call of that layer."""
    is_backward: bool = False


class Result(NamedTuple):
    """An operation's result. `largest` is the largest magnitude of its shadow."""

    operation: Operation
    dtype: str
    largest: float

    def as_json(self) -> dict[str, Any]:
        return {**self.operation._asdict(), "dtype": self.dtype, "largest": self.largest}


class Amplification(NamedTuple):
    """An operation that amplified an error, and the roundings that the error came from."""

    result: Result
    error: float
    roundings: tuple[Result, ...]

    def as_json(self) -> dict[str, Any]:
        roundings = [rounding.as_json() for rounding in self.roundings]
        return {**self.result.as_json(), "error": self.error, "roundings": roundings}


class Provenance:
    def __init__(self, result: Result, error: float, parents: Sequence[Provenance]) -> None:
        self.result = result
        self.error = error
        self.scale = 0.0
        """The RMS of the values or, for just a few values, of those that they were reduced from."""
        self.inherited: float = max((parent.inherited for parent in parents), default=0.0)
        """The largest error that its operands had when they entered or left a layer."""
        self.is_partial: bool = any(parent.is_partial for parent in parents)
        """Whether it comes from a call with no shadows, so part of its error is unknown."""
        self.states: dict[Any, Any] = {}
        """The stored tensors whose values reach it through half, with a sample of each."""
        self.versions: dict[Any, int] = {}
        """For a trained weight's half copy, how many updates the weight had had."""
        self.reported: dict[Any, Any] = {}
        self.overflows = False
        self.has_matmul = False
        self.roundings: tuple[Result, ...] = ()
        self.amplifications: tuple[Amplification, ...] = ()

    def trace(self, parents: Sequence[Provenance], is_matmul: bool) -> None:
        """Derive the roundings and the amplifications from those of the operands."""
        ranked = sorted(parents, key=lambda parent: -parent.error)
        worst = ranked[0].error if ranked else 0.0
        sources = [parent for parent in ranked if parent.error and parent.error >= worst / 4]
        self.has_matmul = any(parent.has_matmul for parent in sources)
        # Earlier roundings are only noise once a second matmul mixes them or a function damps them.
        is_damped = self.error < min(0.6 * worst, _ONE_ROUNDING.get(self.result.dtype, 0))
        if is_damped or (is_matmul and self.has_matmul):
            sources = []
        self.has_matmul |= is_matmul
        lines: dict[Any, Result] = {}
        own = [self.result] if self.result.dtype in HALF and self.error else []
        for rounding in (*(r for parent in sources for r in parent.roundings), *own):
            lines.setdefault(rounding.operation[1:], rounding)
        self.roundings = tuple(lines.values())[-_MOST_ROUNDINGS:]
        if self.error > NOISE_LEVEL:
            self.amplifications = self._amplifications(ranked, worst)

    def _amplifications(
        self, parents: Sequence[Provenance], worst: float
    ) -> tuple[Amplification, ...]:
        is_new = self.error > AMPLIFIED * worst
        is_new |= self.overflows and not any(parent.overflows for parent in parents)
        kept = [p for p in parents if p.error > ERROR_LIMIT or (p.error == worst and not is_new)]
        earlier = [each for parent in kept for each in parent.amplifications]
        own = [self.amplification()] if is_new or not earlier else []
        if math.isinf(self.error):
            earlier = [each for each in earlier if math.isinf(each.error)] or earlier
        places = {each.result.operation[1:]: each for each in reversed([*earlier, *own])}
        return tuple(reversed(places.values()))[:_MOST_AMPLIFICATIONS]

    def amplification(self) -> Amplification:
        return Amplification(self.result, self.error, self.roundings)

    def sources_json(self) -> list[dict[str, Any]]:
        """The amplifications as JSON, or else this operation: only a part of it may be wrong."""
        return [each.as_json() for each in self.amplifications or [self.amplification()]]
