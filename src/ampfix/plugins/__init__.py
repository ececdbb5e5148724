"""Other people's codemods, as rules: ampfix rules, LibCST transformers and Bowler queries."""

from ampfix.plugins.loading import load

__all__ = ["load"]
