"""Follows an expression back to the operations that produce its value."""

import ast

from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.nodes import function_of, last_name, parameters, statement_of
from ampfix.analysis.values.calls import callers
from ampfix.analysis.values.signatures import argument_for


def _underlying(node: ast.AST) -> ast.AST:
    while isinstance(node, ast.Subscript | ast.UnaryOp) or last_name(node) in ("T", "mT"):
        node = node.operand if isinstance(node, ast.UnaryOp) else node.value  # type: ignore[attr-defined]
    return node


def _local_producers(node: ast.AST) -> list[ast.AST]:
    node = _underlying(node)
    if not isinstance(node, ast.Name):
        return [node]
    found: list[ast.AST] = []
    for binding in definitions(node):
        statement = statement_of(binding) if isinstance(binding, ast.Name) else binding
        found.append(
            _underlying(statement.value) if isinstance(statement, ast.Assign) else statement
        )
    return found or [node]


def producers_of(node: ast.AST) -> list[ast.AST]:
    """The operations that produce an expression's value, in its function and in the callers."""
    found: list[ast.AST] = []
    for producer in _local_producers(node):
        function = function_of(node) if isinstance(producer, ast.arg) else None
        frames = callers(function) if function and producer in parameters(function) else ()
        given = [argument_for(frame, producer) for frame in frames if isinstance(producer, ast.arg)]
        found += [each for value in given for each in _local_producers(value or producer)] or [
            producer
        ]
    return found
