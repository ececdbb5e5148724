"""The arrays of any library that an operation is given, and casting them."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from .tensors import dtype_name

HALF = ("float16", "bfloat16")


@functools.cache
def _library(kind: type) -> str:
    if not (hasattr(kind, "shape") or kind.__name__ == "KerasTensor"):
        return ""
    homes = {base.__module__.partition(".")[0] for base in kind.__mro__}
    if "tf_keras" in homes or ("keras" in homes and not hasattr(sys.modules["keras"], "ops")):
        homes = {"tensorflow"}
    if "jaxlib" in homes:
        homes = {"jax"}
    return next((n for n in ("keras", "torch", "tensorflow", "jax", "numpy") if n in homes), "")


def library(value: Any) -> str:
    """Whose array `value` is, or nothing if it is none."""
    found = _library(type(value))  # type: ignore[arg-type]
    return found if found and hasattr(value, "dtype") else ""


class _IsArray(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return bool(library(value))


class Array(metaclass=_IsArray):
    """A tensor or an array of any library."""


def dtype(array: Any) -> str:
    """A tf_keras weight is read in another dtype than it is kept in."""
    return dtype_name(getattr(array, "_cast_dtype", None) or array.dtype)


def cast(array: Any, to: str) -> Any:
    home = library(array)
    if home == "torch":
        return array.to(getattr(sys.modules["torch"], to))
    if home == "tensorflow":
        return sys.modules["tensorflow"].cast(array, to)
    return sys.modules["keras"].ops.cast(array, to) if home == "keras" else array.astype(to)


def changed(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy with a change to every array, however long the lists that hold them are."""
    if library(value):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(changed(item, change) for item in value)
    if type(value) is dict:
        return {key: changed(item, change) for key, item in value.items()}
    return value
