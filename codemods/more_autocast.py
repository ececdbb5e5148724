"""Further rules, in order."""

from ampfix.codemods import eps_underflow, float32_only_op, mask_overflow
from ampfix.codemods.torch import (
    autocast_cast,
    autocast_scope,
    bce_autocast,
    half_to_numpy,
    index_put_dtype,
)
from ampfix.rule import Rule

FIRST: tuple[Rule, ...] = ()
"""They run before the core rules."""

LAST: tuple[Rule, ...] = (
    autocast_cast.RULE,
    bce_autocast.RULE,
    mask_overflow.RULE,
    index_put_dtype.RULE,
    half_to_numpy.RULE,
    autocast_scope.RULE,
    eps_underflow.RULE,
    float32_only_op.RULE,
)
