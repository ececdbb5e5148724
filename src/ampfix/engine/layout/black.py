"""The parentheses that black adds and ruff does not. ruff keeps them once they are there."""

import ast
from collections.abc import Iterator
from itertools import accumulate

from ampfix.sources.logical_lines import indentation
from ampfix.sources.passage import Splice, spliced


def parenthesised(statement: bytes) -> bytes:
    """A formatted statement, with parentheses round each split conditional or returned tuple."""
    lead = indentation(statement)
    code = statement.removeprefix(lead)
    try:
        tree = ast.parse(code) if b"\n" in code else None
    except (SyntaxError, ValueError, RecursionError):  # Such as the header of a block.
        tree = None
    return lead + spliced(code, sorted(_missing_parentheses(tree, code))) if tree else statement


def _missing_parentheses(tree: ast.AST, code: bytes) -> Iterator[Splice]:
    starts = [0, *accumulate(map(len, code.splitlines(keepends=True)))]
    for outer in ast.walk(tree):
        kinds = ast.IfExp | ast.Tuple if isinstance(outer, ast.Return) else ast.IfExp
        for node in ast.iter_child_nodes(outer):
            is_chained = isinstance(outer, ast.IfExp | ast.Lambda | ast.FormattedValue)
            if not isinstance(node, kinds) or is_chained:
                continue
            assert isinstance(node, ast.expr) and node.end_lineno and node.end_col_offset
            start = starts[node.lineno - 1] + node.col_offset
            end = starts[node.end_lineno - 1] + node.end_col_offset
            has_them = code[:start].rstrip().endswith(b"(") and code[end:].lstrip().startswith(b")")
            if isinstance(node, ast.Tuple):
                has_them = code.startswith(b"(", start) or not node.elts
            if node.lineno < node.end_lineno and not has_them:
                yield from ((start, start, b"("), (end, end, b")"))
