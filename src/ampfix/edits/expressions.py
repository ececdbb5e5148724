"""Edits to one expression. A wrap only inserts text, so nested wraps do not conflict."""

import ast

from ampfix.analysis.syntax.nodes import end_of, module_of, parent, start_of, text
from ampfix.sources.source import Edit

_ATOMS = ast.Name | ast.Attribute | ast.Call | ast.Subscript | ast.List | ast.ListComp


def splice(node: ast.AST, start: int, end: int, new: str) -> Edit:
    return Edit(module_of(node).path, start, end, new)


def replace(node: ast.AST, new: str) -> list[Edit]:
    return [splice(node, start_of(node), end_of(node), new)]


def wrap(node: ast.AST, before: str, after: str) -> list[Edit]:
    start, end = start_of(node), end_of(node)
    edits = [splice(node, start, start, before), splice(node, end, end, after)]
    return [edit for edit in edits if edit.text]


def stands_alone(node: ast.AST) -> bool:
    """Whether `node` is directly enclosed in parentheses."""
    code = module_of(node).source.code
    return code[start_of(node) - 1 : start_of(node)] == b"(" and code.startswith(b")", end_of(node))


def outer_span(node: ast.AST) -> tuple[int, int]:
    """The start and end offsets of an operand, including its parentheses."""
    is_operand = isinstance(parent(node), ast.BinOp | ast.Compare | ast.Attribute)
    extra = is_operand and stands_alone(node)
    return start_of(node) - extra, end_of(node) + extra


def append(node: ast.AST, trailer: str) -> list[Edit]:
    """Add a trailer such as `.float()`, with parentheses around `node` if it needs them."""
    return wrap(node, "", trailer) if isinstance(node, _ATOMS) else wrap(node, "(", f"){trailer}")


def as_operand(node: ast.AST) -> str:
    """The text of `node`, safe to put before a `.` or beside an operator."""
    return text(node) if isinstance(node, _ATOMS) else f"({text(node)})"


def unwrap(outer: ast.AST, inner: ast.AST) -> list[Edit]:
    """Replace `outer` with `inner`, which is a part of it."""
    bare = isinstance(inner, _ATOMS) and ("\n" not in text(inner) or stands_alone(outer))
    bare = bare or (isinstance(inner, ast.Call) and "\n" not in text(inner.func))
    before, after = ("", "") if bare else ("(", ")")
    edits = [
        splice(outer, start_of(outer), start_of(inner), before),
        splice(outer, end_of(inner), end_of(outer), after),
    ]
    return [edit for edit in edits if edit.start < edit.end or edit.text]
