"""The questions that rules ask of a repository. Nothing here imports or runs its code."""

from ampfix.analysis import released

released.install()
