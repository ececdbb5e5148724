"""Memoised queries that may depend on each other in cycles, under caps on depth and steps.

Looking back (`origin`) and looking forward (`uses`) need each other: a parameter's values come from
the function's callers, and finding those means knowing what other calls call. Left alone, that ties
a whole repository into one cycle. So a look back that turns to look forward goes one `deeper`
level, with a memo of its own, and at the last level it answers unknown instead.
"""

import ast
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_LEVELS = 2
_MAX_DEPTH = 150
_SETTLED = _MAX_DEPTH + 2


class Memo:
    """A result that was cut short by a cycle is kept only while the cycle's head is running."""

    __slots__ = ("active", "below", "last", "low", "max_steps", "provisional", "settled", "steps")

    def __init__(self, max_steps: int, levels: int = _LEVELS) -> None:
        self.max_steps = max_steps
        self.settled: dict[Hashable, Any] = {}
        self.provisional: dict[Hashable, tuple[Any, int]] = {}
        self.active: dict[Hashable, int] = {}
        self.low = _SETTLED
        self.steps = 0
        self.below = Memo(max_steps, levels - 1) if levels > 1 else None
        self.last: Memo = self.below.last if self.below else self


def deeper(node: Any, look_forward: Callable[[], T]) -> T | None:
    """The result of a look forward that a look back from `node` needs; None at the last level."""
    project = node.scope.module.project
    memo: Memo = project.memo
    if memo.below is None:
        return None
    project.memo = memo.below
    try:
        return look_forward()
    finally:
        project.memo = memo


def shallow(node: Any, look_back: Callable[..., T], *args: Any) -> T:
    """The result of a look back at the last level, which never searches for callers."""
    project = node.scope.module.project
    memo: Memo = project.memo
    project.memo = memo.last
    try:
        return look_back(node, *args)
    finally:
        project.memo = memo


def as_far_as_affordable(node: Any, look_back: Callable[..., T], *args: Any) -> T:
    """The result of a look back, which in a large repository is a shallow one."""
    is_full = node.scope.module.project.effort.is_full
    return look_back(node, *args) if is_full else shallow(node, look_back, *args)


def query(
    cycle: Any = (), limit: Callable[[ast.AST], Any] | None = None, *, forward: bool = False
) -> Callable[[F], F]:
    """Memoise a function of a syntax node and other hashable, positional arguments.

    A call that meets itself answers `cycle`. One past a cap answers `limit(node)`. A `forward`
    query is costly: it has its own allowance of steps and is never worked out twice.
    """

    def decorate(function: F) -> F:
        @wraps(function)
        def memoised(*args: Any) -> Any:
            memo: Memo = args[0].scope.module.project.memo
            key = (function, args)
            result = memo.settled.get(key, memo)
            if result is not memo:
                return result
            active = memo.active
            if active:
                if key in memo.provisional:
                    result, low = memo.provisional[key]
                    memo.low = min(memo.low, low)
                    return result
                if key in active:
                    memo.low = memo.low if forward else min(memo.low, active[key])
                    return cycle
            depth = len(active)
            steps = memo.steps + 1 if depth else 0
            if depth > _MAX_DEPTH or (steps > memo.max_steps and not forward):
                return limit(args[0]) if limit else cycle
            memo.steps = 0 if forward else steps
            outer_low, memo.low = memo.low, _SETTLED
            older = len(memo.provisional)
            active[key] = depth
            try:
                result = function(*args)
            finally:
                del active[key]
                is_final = forward or memo.low >= depth
                low, memo.low = memo.low, outer_low if is_final else min(outer_low, memo.low)
                memo.steps = steps if forward else memo.steps
                while is_final and len(memo.provisional) > older:
                    memo.provisional.popitem()
            if is_final:
                memo.settled[key] = result
            else:
                memo.provisional[key] = result, low
            return result

        return cast(F, memoised)

    return decorate
