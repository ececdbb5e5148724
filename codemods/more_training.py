"""Further rules, in order."""

from ampfix.codemods import enable_amp
from ampfix.codemods.torch import amp_api, unscale_clip
from ampfix.rule import Rule

FIRST: tuple[Rule, ...] = (enable_amp.RULE,)
"""They run before the core rules."""

LAST: tuple[Rule, ...] = (amp_api.RULE, unscale_clip.RULE)
