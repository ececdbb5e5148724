"""Interpreter settings that analysis needs."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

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
