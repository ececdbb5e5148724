"""Whether a tensor is half or float32, and how much it needs to stay float32."""

import ast
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple


class Sensitivity(IntEnum):
    """How much a float32 tensor needs to stay float32."""

    NONE = 0
    """Noise, masks and tables."""
    UPCAST = 1
    """A half tensor that was cast up, and has not been through anything delicate since."""
    COORDINATE = 2
    """A position as a fraction of the size: good in half as a feature, not to add an offset to."""
    CHOSEN = 3
    """Pinned or cast up on purpose, or an extent; only a matrix product takes it down."""
    RANGE = 4
    """Positions, counts, data and large constants, which a half type cannot hold."""


class Precision(NamedTuple):
    """What a value may be. `half` and `single` are the code that makes it half, or float32."""

    half: ast.AST | None = None
    single: ast.AST | None = None
    need: Sensitivity = Sensitivity.NONE
    number: bool = False
    """A Python number or NumPy array, which takes the dtype of the tensor that it meets."""
    unknown: bool = False
    weight: bool = False
    """A layer's variable: read as half inside `call`, but its `.dtype` may say float32."""
    held: bool = False
    """A list, tuple or dict of such values."""

    @property
    def dtypes(self) -> tuple[bool, bool]:
        """Whether it may be half, and whether it may be float32."""
        return bool(self.half), bool(self.single)

    @property
    def is_tensor(self) -> bool:
        return bool(self.half or self.single) and not (self.number or self.unknown or self.weight)

    @property
    def is_number(self) -> bool:
        return self.number and not (self.half or self.single or self.unknown)


def either(options: Iterable[Precision]) -> Precision:
    others = iter(options)
    found = next(others, None) or Precision()
    for other in others:
        found = Precision(
            found.half or other.half,
            other.single if other.need > found.need else found.single or other.single,
            max(found.need, other.need),
            found.number or other.number,
            found.unknown or other.unknown,
            found.weight or other.weight,
            found.held or other.held,
        )
    return found
