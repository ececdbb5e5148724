"""Bowler queries as rules."""

import contextlib
import inspect
import logging
from collections.abc import Iterator
from functools import cache
from typing import Any

from bowler import Query  # type: ignore[import-untyped]
from bowler.tool import BowlerTool  # type: ignore[import-untyped]

from ampfix.errors import AmpfixError
from ampfix.plugins.rewriting import rewriting_rule
from ampfix.rule import Rule


@contextlib.contextmanager
def dry() -> Iterator[list[object]]:
    """Keep `execute`, `write` and `diff` off the disk while a plug-in loads; list their queries."""
    executed: list[object] = []

    def note(query: object, **_options: object) -> object:
        executed.append(query)
        return query

    execute, Query.execute = Query.execute, note
    try:
        yield executed
    finally:
        Query.execute = execute


def from_query(query: Any, name: str, doc: str | None) -> Rule:
    @cache
    def tool() -> Any:
        made = BowlerTool(
            query.compile(), options={"print_function": True}, interactive=False, silent=True
        )
        made.logger = logging.Logger(name, logging.CRITICAL)  # A parse failure is reported below.
        made.log_error = lambda *_details, **_more: None
        return made

    def rewrite(path: str, text: str) -> tuple[str, str]:
        # Bowler's default matcher takes only `.py` files; a notebook's code is Python too.
        name = path.removesuffix(".ipynb") + ".py" if path.endswith(".ipynb") else path
        matches = query.filename_matcher
        if matches and not (matches(path) or matches(name)):
            return text, text
        if (tree := tool().refactor_string(text, path)) is None:
            raise AmpfixError("Bowler cannot parse this file")
        return text, str(tree)

    return rewriting_rule(name, inspect.cleandoc(doc or f"Apply the Bowler query {name}"), rewrite)
