"""Further rules, in order."""

from ampfix.codemods import enable_amp
from ampfix.rule import Rule

FIRST: tuple[Rule, ...] = (enable_amp.RULE,)
"""They run before the core rules."""

LAST: tuple[Rule, ...] = ()
