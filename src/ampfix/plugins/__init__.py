"""Other people's codemods, as rules: ampfix rules, LibCST transformers and Bowler queries."""
