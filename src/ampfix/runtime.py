"""Interpreter settings that analysis needs."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

_RECURSION_LIMIT = 6000


@contextmanager
def deep_recursion_without_gc() -> Iterator[None]:
    """Allow deep queries, and hold off the collector: it makes parsing six times slower."""
    collecting, limit = gc.isenabled(), sys.getrecursionlimit()
    gc.disable()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        if collecting:
            gc.enable()


def with_large_stack(function: Callable[..., T], *args: object) -> T:
    """Call `function` with half a megabyte at hand for the frames of what it calls.

    CPython keeps frames in chunks of 16 kB, and maps and unmaps one whenever the depth of calls
    crosses its edge, which costs deep queries a seventh of their time. It makes a chunk twice as
    large as a frame that does not fit, so this function's frame is made to be huge.
    """
    return function(*args)


with_large_stack.__code__ = with_large_stack.__code__.replace(co_stacksize=1 << 16)
