"""Where a value's error comes from: the lines that rounded it, and those at which it grew."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..files import Line
from ..operands import HALF

NOTICEABLE = 0.02
"""A smaller error is ordinary rounding."""

WRONG = 0.08
"""A layer or a result may not add more than this."""

AMPLIFIED = 3.0
"""An error that grows by less merely keeps pace with the one before."""

_ONE_ROUNDING = {"bfloat16": 2.5e-3, "float16": 3.2e-4}
_ROUNDINGS, _GROWTHS = 24, 4


class Operation(NamedTuple):
    """One call of an operator. In a backward pass, it has the place of the forward one."""

    name: str
    at: Line | None
    layer: str | None = None
    in_library: bool = False
    """Whether the layer's own code is a library's, so that `at` is merely where it was called."""
    is_backward: bool = False


class Result(NamedTuple):
    """What an operation gave. `largest` is the shadow's largest magnitude."""

    operation: Operation
    dtype: str
    largest: float

    def as_json(self) -> dict[str, Any]:
        return {**self.operation._asdict(), "dtype": self.dtype, "largest": self.largest}


class Growth(NamedTuple):
    """An operation that made an error large, and the roundings that it amplified."""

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
        """The typical size of the values, or for a few numbers, of those that they sum up."""
        self.inherited: float = max((parent.inherited for parent in parents), default=0.0)
        """The largest error that its operands had when they entered or left a layer."""
        self.is_partial: bool = any(parent.is_partial for parent in parents)
        """Whether it comes from a call that had no shadows, and so has errors that none shows."""
        self.states: dict[Any, Any] = {}
        """The stored tensors whose values reach it through half, with a sample of each."""
        self.versions: dict[Any, int] = {}
        """For a trained weight's half copy, how many updates the weight had had."""
        self.reported: dict[Any, Any] = {}
        self.overflows = False
        self.has_product = False
        self.roundings: tuple[Result, ...] = ()
        self.growths: tuple[Growth, ...] = ()

    def trace(self, parents: Sequence[Provenance], is_product: bool) -> None:
        """Work out the roundings and the growths from those of the operands."""
        ranked = sorted(parents, key=lambda parent: -parent.error)
        worst = ranked[0].error if ranked else 0.0
        sources = [parent for parent in ranked if parent.error and parent.error >= worst / 4]
        self.has_product = any(parent.has_product for parent in sources)
        # What came before is ordinary noise if a matmul mixes it, or a function damps it.
        is_damped = self.error < min(0.6 * worst, _ONE_ROUNDING.get(self.result.dtype, 0))
        if is_damped or (is_product and self.has_product):
            sources = []
        self.has_product |= is_product
        lines: dict[Any, Result] = {}
        own = [self.result] if self.result.dtype in HALF and self.error else []
        for rounding in (*(r for parent in sources for r in parent.roundings), *own):
            lines.setdefault(rounding.operation[1:], rounding)
        self.roundings = tuple(lines.values())[-_ROUNDINGS:]
        if self.error > NOTICEABLE:
            self.growths = self._growths(ranked, worst)

    def _growths(self, parents: Sequence[Provenance], worst: float) -> tuple[Growth, ...]:
        is_new = self.error > AMPLIFIED * worst
        is_new |= self.overflows and not any(parent.overflows for parent in parents)
        kept = [p for p in parents if p.error > WRONG or (p.error == worst and not is_new)]
        earlier = [growth for parent in kept for growth in parent.growths]
        own = [self.growth()] if is_new or not earlier else []
        if math.isinf(self.error):
            earlier = [growth for growth in earlier if math.isinf(growth.error)] or earlier
        places = {growth.result.operation[1:]: growth for growth in reversed([*earlier, *own])}
        return tuple(reversed(places.values()))[:_GROWTHS]

    def growth(self) -> Growth:
        return Growth(self.result, self.error, self.roundings)

    def blame(self) -> list[dict[str, Any]]:
        """The growths for the journal. A part of a tensor may be wrong though the whole is not."""
        return [growth.as_json() for growth in self.growths or [self.growth()]]
