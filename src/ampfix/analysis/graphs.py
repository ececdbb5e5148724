"""Reachability, for the graphs of imports, calls and values."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def reachable(starts: Iterable[T], successors: Callable[[T], Iterable[T]]) -> Iterator[T]:
    """The starts and all that they lead to, each once, nearest first."""
    order = list(dict.fromkeys(starts))
    seen = set(order)
    for item in order:
        yield item
        for successor in successors(item):
            if successor not in seen:
                seen.add(successor)
                order.append(successor)
