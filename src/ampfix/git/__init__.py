"""Patches, commits and branches. Nothing here touches a work tree, an index or HEAD."""
