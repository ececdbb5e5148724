"""Further rules, in order."""

from ampfix.codemods import pure_half
from ampfix.codemods.keras import layer_dtype, loss_scale, policy_api, stacked_amp
from ampfix.codemods.torch import kernel_dispatch
from ampfix.rule import Rule

FIRST: tuple[Rule, ...] = (policy_api.RULE,)
"""They run before the core rules."""

LAST: tuple[Rule, ...] = (
    layer_dtype.RULE,
    loss_scale.RULE,
    stacked_amp.RULE,
    pure_half.RULE,
    kernel_dispatch.RULE,
)
