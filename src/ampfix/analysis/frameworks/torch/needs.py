"""What a piece of code can need of a tensor that reaches it."""

import ast
from dataclasses import dataclass
from enum import Enum, auto

from ampfix.analysis.values.flow import Use

SHARED, COPIED, DERIVED = "shared", "copied", "derived"
"""Marks: the tensor's own memory; the same values in the same dtype; something computed from it."""


UNBATCHED = "unbatched"
"""The mark of a Dataset's field on its way to a DataLoader."""


class Need(Enum):
    FLOAT32 = auto()
    """It raises on float64."""
    FLOAT = auto()
    """It raises on integers, and spreads float64."""
    TARGET = auto()
    """A loss takes it in any dtype, and is float64 if it is."""
    SPREADS = auto()
    """It meets float32 values, and makes the result float64 if it is."""
    INTEGER = auto()
    """An index, a class, a mask; or a cast to one."""
    CAST = auto()
    """It is cast to a float type, or to one that is not known."""
    CONVERTS = auto()
    WRITES = auto()
    DTYPE_TEST = auto()
    """Its dtype is looked at, or its bytes are."""
    WEIGHT = auto()
    """It becomes an `nn.Parameter`."""
    SCALES = auto()
    """A transform scales it if it is bytes, and not if it is floats."""
    FLOAT64 = auto()
    """It meets a tensor that is float64 on purpose."""
    PEER = auto()
    """It must match a tensor whose dtype is not known to be float32."""
    DIGITS = auto()
    """It is subtracted, compared or counted, where close values have to stay apart."""
    NUMPY = auto()
    UNKNOWN = auto()


@dataclass(frozen=True, slots=True)
class Role:
    need: Need
    node: ast.AST
    label: str
    mark: str
    use: Use | None = None
    """The operand or argument that holds the tensor."""
    partners: tuple[ast.expr, ...] = ()
    """What it is subtracted from or compared with."""
