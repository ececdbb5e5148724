"""Recognises and casts the arrays of any library."""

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
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
    if "tf_keras" in packages or ("keras" in packages and not hasattr(sys.modules["keras"], "ops")):
        packages = {"tensorflow"}
    if "jaxlib" in packages:
        packages = {"jax"}
    return next((n for n in ("keras", "torch", "tensorflow", "jax", "numpy") if n in packages), "")


def library(value: Any) -> str:
    """The name of the library whose array `value` is. Empty if it is no array."""
    found = _library(type(value))  # type: ignore[arg-type]
    return found if found and hasattr(value, "dtype") else ""


class _IsArray(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return bool(library(value))


class Array(metaclass=_IsArray):
    """A tensor or an array of any library."""


def dtype(array: Any) -> str:
    """An array's dtype. For a tf_keras weight, the one that it is read in, not stored in."""
    return dtype_name(getattr(array, "_cast_dtype", None) or array.dtype)


def cast(array: Any, to: str) -> Any:
    package = library(array)
    if package == "torch":
        return array.to(getattr(sys.modules["torch"], to))
    if package == "tensorflow":
        return sys.modules["tensorflow"].cast(array, to)
    return sys.modules["keras"].ops.cast(array, to) if package == "keras" else array.astype(to)


def changed(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy with `change` applied to every array. Unlike `map_tensors`, it has no size limit."""
    if library(value):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(changed(item, change) for item in value)
    if type(value) is dict:
        return {key: changed(item, change) for key, item in value.items()}
    return value
