"""The questions that rules ask of a repository. Nothing here imports or runs its code."""
