"""Finds and maps the tensors inside nested tuples, lists and dictionaries."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

_DEPTH, _WIDTH = 5, 64


def tensors_in(value: Any, kind: Any, depth: int = _DEPTH) -> list[Any]:
    """The instances of `kind` in a value, or in its tuples, lists and dictionaries."""
    if isinstance(value, kind):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    if depth and isinstance(value, (tuple, list)):
        return [tensor for item in value[:_WIDTH] for tensor in tensors_in(item, kind, depth - 1)]
    return []


def map_tensors(value: Any, kind: Any, change: Callable[[Any], Any], depth: int = _DEPTH) -> Any:
    """A copy of a value with `change` applied to each tensor, in the order of `tensors_in`."""
    if isinstance(value, kind):
        return change(value)
    if not tensors_in(value, kind, depth):
        return value
    if isinstance(value, dict):
        changed = copy.copy(value)
        for key in list(value)[:_WIDTH]:
            changed[key] = map_tensors(value[key], kind, change, depth - 1)
        return changed
    items = [map_tensors(item, kind, change, depth - 1) for item in value[:_WIDTH]]
    items += value[_WIDTH:]
    return getattr(value, "_make", type(value))(items)
