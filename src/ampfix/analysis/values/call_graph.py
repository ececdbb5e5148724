"""What running a piece of code may call."""

import ast
from collections.abc import Iterator

from ampfix.analysis.queries import query, shallow
from ampfix.analysis.syntax.nodes import walk_running
from ampfix.analysis.values.calls import targets

_MAX_FUNCTIONS = 200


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
