"""The flow of values within one function, which is the same in every call of it."""

import ast
from typing import NamedTuple

from ampfix.analysis.graphs import reachable
from ampfix.analysis.library.python import PASSES_ON
from ampfix.analysis.syntax.control_flow import in_order
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.module import per_file
from ampfix.analysis.syntax.nodes import (
    Callable,
    call_of,
    children,
    function_of,
    inner_scope,
    module_of,
    parent,
    scope_of,
    statement_of,
)
from ampfix.analysis.values.abstract import AllocationSite, Library, Values
from ampfix.analysis.values.names import imported_values

_READS = ast.Name | ast.Attribute | ast.Subscript | ast.Call | ast.IfExp | ast.BoolOp
_EVALUATED = _READS | ast.NamedExpr | ast.Await | ast.Starred | ast.Lambda
"""Every other expression creates a value."""
JOINING = ast.Add | ast.Mult
_HOLDERS = ast.Tuple | ast.List | ast.Dict | ast.IfExp | ast.BoolOp | ast.Subscript | ast.Attribute


class Source(NamedTuple):
    """The expression or binding that gives an expression its value, less copies on the way."""

    node: ast.AST
    values: Values = ()
    """The values, if they are the same in every frame."""
    api: str | None = None
    """If `node` is an allocation site, its `api`."""
    needs_frame: bool = False
    is_binding: bool = False
    owner: Callable | None = None
    """If the value comes through a variable, the function whose variable that is."""


@per_file
def source(node: ast.AST) -> Source:
    if isinstance(node, ast.Constant):
        return Source(node, (AllocationSite(node, None),))
    if values := imported_values(node):
        return Source(node, values)
    if isinstance(node, ast.Name) and len(bindings := definitions(node)) == 1:
        return _through_variable(bindings[0])
    return Source(node, (), _allocated(node), _needs_frame(node))


def _through_variable(binding: ast.AST) -> Source:
    owner = function_of(binding)
    match parent(binding):
        # Names are left to the solver, since they may form a cycle; and `None` may be set later.
        case ast.Assign(value=value) if not isinstance(value, ast.Name | ast.Constant):
            return Source(*source(value)[:5], owner)
    return Source(binding, (), None, owner is not None, True, owner)


def _allocated(node: ast.AST) -> str | None:
    if isinstance(node, ast.BinOp) and isinstance(node.op, JOINING):
        return None
    if not isinstance(node, ast.Call):
        return None if isinstance(node, _EVALUATED) else ""
    match imported_values(node.func):
        case [Library(name)] if name not in PASSES_ON:
            return name
    return None


def _needs_frame(node: ast.AST) -> bool:
    while isinstance(node, ast.Attribute):
        node = node.value
    scope = scope_of(node).owner(node.id) if isinstance(node, ast.Name) else scope_of(node)
    return scope.function is not None


@per_file
def results(function: Callable) -> frozenset[ast.AST]:
    """The expressions whose values a function returns, whole or in part, or in a container."""

    def copied(node: ast.AST) -> list[ast.AST]:
        if not isinstance(node, ast.Name):
            return children(node) if isinstance(node, _HOLDERS) else []
        bindings = [b for b in definitions(node) if function_of(b) is function]
        statements = [statement_of(b) for b in bindings if isinstance(b, ast.Name)]
        assignments = (s for s in statements if isinstance(s, ast.Assign | ast.AugAssign))
        return [*bindings, *(s.value if isinstance(s, ast.Assign) else s for s in assignments)]

    returns: list[ast.AST] = [*inner_scope(function).returns]
    return frozenset(reachable(returns, copied))


@per_file
def calls_of_own_name(function: Callable) -> list[ast.Call]:
    module, name = module_of(function), getattr(function, "name", "")
    named = (*module.names.get(name, ()), *module.attributes.get(name, ()))
    return in_order(c for n in named if function_of(n) is function and (c := call_of(n)))
