"""Further rules, in order."""

from ampfix.codemods.keras import layer_dtype, loss_scale
from ampfix.rule import Rule

FIRST: tuple[Rule, ...] = ()
"""They run before the core rules."""

LAST: tuple[Rule, ...] = (layer_dtype.RULE, loss_scale.RULE)
