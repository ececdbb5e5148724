"""What running a piece of code may call."""

import ast
from collections.abc import Iterator

from ampfix.analysis.calls import targets
from ampfix.analysis.memo import query, shallow
from ampfix.analysis.nodes import Def

_MAX_FUNCTIONS = 200


def walk_running(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes under `node` that run with it, in order: not the bodies of nested definitions."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, Def | ast.ClassDef | ast.arguments | ast.expr_context):
            yield from walk_running(child)


@query()
def own_calls(node: ast.AST) -> tuple[ast.Call, ...]:
    return tuple(inner for inner in walk_running(node) if isinstance(inner, ast.Call))


def reachable_calls(node: ast.AST, *, nearby: bool = False) -> Iterator[ast.Call]:
    """The calls in a statement or function, and in the repository's functions that they enter.

    With `nearby`, what a parameter holds is not looked up in the function's callers.
    """
    pending, seen = [node], {node}
    for current in pending:
        for call in own_calls(current):
            yield call
            for frame in shallow(call, targets) if nearby else targets(call):
                if frame.function not in seen and len(seen) < _MAX_FUNCTIONS:
                    seen.add(frame.function)
                    pending.append(frame.function)
