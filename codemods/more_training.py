"""Further rules, in order."""

from ampfix.rule import Rule

FIRST: tuple[Rule, ...] = ()
"""They run before the core rules."""

LAST: tuple[Rule, ...] = ()
