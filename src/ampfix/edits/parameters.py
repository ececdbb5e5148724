"""Adds a parameter to a function, and an argument to its calls."""

import ast
from collections.abc import Iterator

from ampfix.analysis.syntax.nodes import Def, module_of, parameters, start_of
from ampfix.analysis.values.calls import callers
from ampfix.edits.arguments import append_item, set_keyword
from ampfix.edits.expressions import splice
from ampfix.sources.source import Edit


def can_take_more(function: ast.AST | None) -> bool:
    return isinstance(function, Def) and not (function.args.vararg or function.args.kwarg)


def add_parameter(function: Def, name: str, value: str) -> Iterator[Edit]:
    """Add the parameter `name`, and make every caller pass `value` for it."""
    signature = function.args
    defaults = [*signature.defaults, *filter(None, signature.kw_defaults)]
    if parts := [*parameters(function), *signature.kwonlyargs, *defaults]:
        star = "*, " * bool(signature.defaults and not signature.kwonlyargs)
        yield from append_item(parts, f"{star}{name}")
    else:
        at = module_of(function).source.code.index(b"(", start_of(function)) + 1
        yield splice(function, at, at, name)
    for call in {frame.call: None for frame in callers(function) if frame.call}:
        yield from set_keyword(call, name, value)
