"""The operations that take a tensor, and those that create it."""

import ast
from collections.abc import Callable, Iterator

from ampfix.analysis.syntax.nodes import is_store, parent, passed_to
from ampfix.analysis.values.abstract import AllocationSite, Frame
from ampfix.analysis.values.flow import Flow, Use
from ampfix.analysis.values.origins import origin


def creators(node: ast.AST | None, frame: Frame | None = None) -> list[ast.AST]:
    """The calls, operators and literals that create the values of `node`."""
    return [value.node for value in origin(node, frame) if isinstance(value, AllocationSite)]


def consumer(node: ast.AST) -> ast.AST | None:
    """The call that `node` is an argument or the receiver of, or else its parent."""
    above = parent(node)
    if isinstance(above, ast.Attribute) and isinstance(call := parent(above), ast.Call):
        return call if call.func is above else above
    return passed[0] if (passed := passed_to(node)) else above


def other_operand(operation: ast.BinOp | ast.AugAssign, node: ast.AST) -> ast.expr:
    if isinstance(operation, ast.AugAssign):
        return operation.target if node is operation.value else operation.value
    return operation.left if node is operation.right else operation.right


def transitive_consumers(
    start: ast.AST, passes: Callable[[ast.AST], bool]
) -> Iterator[tuple[ast.AST, Use]]:
    """The first operations that take a tensor, and those after the ones that `passes` accepts."""
    walk = Flow(tensor=True)
    if is_store(start):
        walk.bind(Use(start))
    else:
        walk.push(Use(start))
    for use in walk:
        if not use.path and (found := consumer(use.node)):
            yield found, use
            if passes(found):
                walk.push(use.at(found))
