"""What running a piece of code may call."""

import ast
from collections.abc import Iterator

from ampfix.analysis.graphs import reachable
from ampfix.analysis.queries import query
from ampfix.analysis.syntax.module import per_file
from ampfix.analysis.syntax.nodes import Callable, function_of, walk_running
from ampfix.analysis.values.calls import callers, targets


@per_file
def own_calls(node: ast.AST) -> tuple[ast.Call, ...]:
    return tuple(inner for inner in walk_running(node) if isinstance(inner, ast.Call))


@query()
def entered_functions(node: ast.AST) -> tuple[ast.AST, ...]:
    """The repository's functions that a statement or function calls itself."""
    return tuple(dict.fromkeys(f.function for call in own_calls(node) for f in targets(call)))


def reachable_calls(*nodes: ast.AST) -> Iterator[ast.Call]:
    """The calls in statements or functions, and in the repository's functions that they enter."""
    return (call for code in reachable(nodes, entered_functions) for call in own_calls(code))


def calling_functions(function: Callable) -> Iterator[Callable]:
    """A function, and those from which calls lead to it."""

    def holders(inner: Callable) -> Iterator[Callable]:
        return filter(None, (function_of(frame.call) for frame in callers(inner) if frame.call))

    return reachable([function], holders)
