"""Memoised queries that may depend on each other in cycles, under a cap on depth and steps."""

import ast
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_MAX_DEPTH = 220
_MAX_STEPS = 12_000
_SETTLED = _MAX_DEPTH + 1


class Memo:
    """A result that was cut short by a cycle or a cap is kept only while its cause is running."""

    __slots__ = ("active", "low", "provisional", "settled", "steps")

    def __init__(self) -> None:
        self.settled: dict[Hashable, Any] = {}
        self.provisional: dict[Hashable, tuple[Any, int]] = {}
        self.active: dict[Hashable, int] = {}
        self.low = _SETTLED
        self.steps = 0


def query(cycle: Any = (), limit: Callable[[ast.AST], Any] | None = None) -> Callable[[F], F]:
    """Memoise a function of a syntax node and other hashable, positional arguments.

    A call that meets itself answers `cycle`. One past a cap answers `limit(node)`.
    """

    def decorate(function: F) -> F:
        @wraps(function)
        def memoised(*args: Any) -> Any:
            memo: Memo = args[0].scope.module.project.memo
            key = (function, args)
            if key in memo.settled:
                return memo.settled[key]
            if key in memo.provisional:
                result, low = memo.provisional[key]
                memo.low = min(memo.low, low)
                return result
            active = memo.active
            if key in active:
                memo.low = min(memo.low, active[key])
                return cycle
            depth = len(active)
            memo.steps = memo.steps + 1 if depth else 0
            if depth > _MAX_DEPTH or memo.steps > _MAX_STEPS:
                memo.low = 0
                return limit(args[0]) if limit else cycle
            outer_low, memo.low = memo.low, _SETTLED
            older = len(memo.provisional)
            active[key] = depth
            try:
                result = function(*args)
            finally:
                del active[key]
                low = memo.low
                memo.low = min(outer_low, low) if low < depth else outer_low
                while low >= depth and len(memo.provisional) > older:
                    memo.provisional.popitem()
            if low < depth:
                memo.provisional[key] = result, low
            else:
                memo.settled[key] = result
            return result

        return cast(F, memoised)

    return decorate
