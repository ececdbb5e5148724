"""The code that a tensor reaches: how it uses the tensor, and so which dtype it needs."""

import ast
from dataclasses import dataclass
from enum import Enum, auto

from ampfix.analysis.values.flow import Use

SHARED, COPIED, DERIVED = "shared", "copied", "derived"
"""The marks of a `Use`: the tensor's own memory; a copy in the same dtype; a result of it."""

UNBATCHED = "unbatched"
"""The mark of a Dataset's field on its way to a DataLoader."""


class Usage(Enum):
    FLOAT32 = auto()
    """The consumer raises on float64."""
    FLOAT = auto()
    """It raises on integers, and gives float64 for float64."""
    LOSS_TARGET = auto()
    """It is a loss that takes a target of any dtype, and gives float64 for float64."""
    PROMOTES = auto()
    """It combines the tensor with float32 values, and gives float64 for float64."""
    INTEGER = auto()
    """It takes the tensor as an index, a class or a mask, or casts it to one."""
    CAST = auto()
    """It casts the tensor to a float dtype, or to an unknown one."""
    CONVERTS = auto()
    """It takes any dtype and converts it, as a write through a slice does."""
    WRITES = auto()
    """It changes the tensor in place."""
    DTYPE_TEST = auto()
    """It looks at the dtype, or at the raw bytes."""
    PARAMETER = auto()
    """It wraps the tensor in an `nn.Parameter`."""
    SCALES = auto()
    """It is a transform that scales uint8 values and not floats."""
    FLOAT64 = auto()
    """It combines the tensor with one that is float64 on purpose."""
    SAME_DTYPE = auto()
    """It needs the dtype of another tensor, which is not known to be float32."""
    PRECISION = auto()
    """It subtracts, compares or counts, so close values have to stay distinct."""
    EXPORTS = auto()
    """It turns the tensor into a NumPy array or Python numbers."""
    UNKNOWN = auto()


@dataclass(frozen=True, slots=True)
class Consumer:
    """A piece of code that the tensor reaches."""

    usage: Usage
    node: ast.AST
    label: str
    """What a message calls it."""
    mark: str
    use: Use | None = None
    """The operand or argument that holds the tensor."""
    partners: tuple[ast.expr, ...] = ()
    """What the tensor is subtracted from or compared with."""
