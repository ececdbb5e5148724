"""The changes that may make a failed operation work: other dtypes, or an axis for an index."""

from __future__ import annotations

import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from . import operands
from .nesting import tensors_in
from .operands import HALF, Array
from .torch.tensors import autocast_regions

Slots = Mapping[Any, Any]
"""An operation's operands: by position, by keyword, and under `RECEIVER`."""

RECEIVER = "."
"""The tensor whose method is called, or an operator's left operand."""

_ABOUT_DTYPES = re.compile(r"(?i)type|float|half|double|kernel|implemented|autocast")
_INDEXED = re.compile(r"scatter|gather_nd")
"""Not torch's `gather`: a new axis would reach its result, and might broadcast unnoticed."""
_CALLS = ("__call__", "call", "compute_output_spec", "symbolic_call")


class Variant(NamedTuple):
    kind: str
    """`cast`, `autocast-off` for a cast with autocast switched off, or `axis`."""

    to: Any
    """The dtype, or the axis to add."""

    slots: Slots
    """The operands that differ."""


def floats_in(value: Any) -> list[Any]:
    """The float arrays in a value. NumPy's are skipped unless half: libraries convert those."""
    found = [x for x in tensors_in(value, Array, 2) if "float" in operands.dtype(x)]
    return [x for x in found if operands.library(x) != "numpy" or operands.dtype(x) in HALF]


def autocasts() -> dict[str, Any]:
    return autocast_regions(sys.modules["torch"]) if "torch" in sys.modules else {}


def _is_in_keras_layer() -> bool:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    calls = (frame for frame in frames if frame.f_code.co_name in _CALLS)
    return any(hasattr(frame.f_locals.get("self"), "dtype_policy") for frame in calls)


def _casts(
    slots: Slots, sources: tuple[str, ...], to: str, kind: str = "cast"
) -> Iterator[Variant]:
    def cast(array: Any) -> Any:
        is_source = floats_in(array) and operands.dtype(array) in sources
        return operands.cast(array, to) if is_source else array

    new = {
        slot: operands.changed(value, cast)
        for slot, value in slots.items()
        if any(operands.dtype(x) in sources for x in floats_in(value))
    }
    if new or kind == "autocast-off":
        yield Variant(kind, to, new)


def _axes(slots: Slots) -> Iterator[Variant]:
    """Add an axis to an index. TensorFlow's ends in coordinates; torch's has its tensor's rank."""
    dim = slots.get("dim", next((value for value in slots.values() if type(value) is int), -1))
    for slot, value in slots.items():
        is_list = type(value) is list and value and all(type(item) is int for item in value)
        if is_list:
            yield Variant("axis", -1, {slot: [[item] for item in value]})
        elif operands.library(value) and "int" in operands.dtype(value):
            axis = 0 if operands.library(value) == "torch" and dim == 0 else -1
            yield Variant("axis", axis, {slot: value[None] if axis == 0 else value[..., None]})


def variants(name: str, slots: Slots, error: Exception, stays_float32: bool) -> Iterator[Variant]:
    """The variants to try, the best first. With `stays_float32`, nothing is cast to half."""
    dtypes = [operands.dtype(x) for value in slots.values() for x in floats_in(value)]
    is_in_place = name == "setitem" or name.endswith("_")
    if _ABOUT_DTYPES.search(str(error)):
        if is_in_place:
            # The receiver is changed in place, so a copy of it would not do.
            for own in map(operands.dtype, floats_in(slots.get(RECEIVER))):
                yield from _casts(slots, tuple(set(dtypes) - {own}), own)
        else:
            half = next((dtype for dtype in dtypes if dtype in HALF), None)
            if half and not stays_float32 and _is_in_keras_layer():
                yield from _casts(slots, ("float32", "float64"), half)
            yield from _casts(slots, ("float64",), "float32")
            yield from _casts(slots, (*HALF, "float64"), "float32") if half else ()
    if _INDEXED.search(name):
        yield from _axes(slots)
    # Backends report a missing half kernel in many wordings, so any such error counts.
    if dtypes and not is_in_place and isinstance(error, RuntimeError) and autocasts():
        yield from _casts(slots, (*HALF, "float64"), "float32", "autocast-off")
