"""Every built-in rule, in the order in which they run and are committed."""

from ampfix.rule import Rule

RULES: tuple[Rule, ...] = ()
