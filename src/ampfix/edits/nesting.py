"""Combines nested wraps that begin or end at the same offset."""

from collections.abc import Iterable
from dataclasses import replace

from ampfix.sources.source import Edit


def nested(inner_first: Iterable[Iterable[Edit]]) -> list[Edit]:
    """Join the insertions at each offset. A `Fix` would drop one of two that are equal."""
    joined: dict[tuple[str, int, int], Edit] = {}
    for edit in (edit for wrap in inner_first for edit in wrap):
        key = edit.path, edit.start, edit.end
        if inner := joined.get(key):
            opens = edit.text.endswith("(")
            edit = replace(edit, text=edit.text + inner.text if opens else inner.text + edit.text)
        joined[key] = edit
    return list(joined.values())
