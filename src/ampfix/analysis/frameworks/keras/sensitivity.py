"""The abstract value of `precision`: half or float32, and how much float32 matters."""

import ast
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple


class Sensitivity(IntEnum):
    """How much a float32 tensor would lose in a cast to half, from least to most."""

    NONE = 0
    """Noise, masks and tables."""
    UPCAST = 1
    """A half tensor that was upcast, and has been through no precision-sensitive operation."""
    COORDINATE = 2
    """A position divided by the size: half is enough to use it as a feature, not to offset it."""
    DELIBERATE = 3
    """Made float32 on purpose, or a coordinate difference; downcast only for a matrix product."""
    RANGE = 4
    """Positions, counts, data and large constants, which a half type cannot hold."""


class Precision(NamedTuple):
    """What a value may be under a mixed policy. Several fields can hold, on different paths."""

    half: ast.AST | None = None
    """The code that makes it half, if it may be."""
    float32: ast.AST | None = None
    """The code that makes it float32, if it may be."""
    sensitivity: Sensitivity = Sensitivity.NONE
    number: bool = False
    """A Python number or NumPy array, which takes the dtype of the other operand."""
    unknown: bool = False
    weight: bool = False
    """A layer's variable: read as half inside `call`, but its `.dtype` may say float32."""
    is_container: bool = False
    """A list, tuple or dict of such values."""
    is_promoted: bool = False
    """Float32 by promotion with a half tensor, and so float64 where that tensor is."""

    @property
    def dtypes(self) -> tuple[bool, bool]:
        """Whether it may be half, and whether it may be float32."""
        return bool(self.half), bool(self.float32)

    @property
    def is_tensor(self) -> bool:
        return bool(self.half or self.float32) and not (self.number or self.unknown or self.weight)

    @property
    def is_number(self) -> bool:
        return self.number and not (self.half or self.float32 or self.unknown)


def join_precisions(options: Iterable[Precision]) -> Precision:
    """The precision of a value that may be any of `options`."""
    others = iter(options)
    found = next(others, None) or Precision()
    for other in others:
        is_more_sensitive = other.sensitivity > found.sensitivity
        found = Precision(
            found.half or other.half,
            other.float32 if is_more_sensitive else found.float32 or other.float32,
            max(found.sensitivity, other.sensitivity),
            found.number or other.number,
            found.unknown or other.unknown,
            found.weight or other.weight,
            found.is_container or other.is_container,
            found.is_promoted or other.is_promoted,
        )
    return found
