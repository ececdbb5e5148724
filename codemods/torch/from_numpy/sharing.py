"""Arrays and tensors that share their memory on purpose."""

import ast
from collections.abc import Iterator

from ampfix.analysis.frameworks.torch.consumers import Usage
from ampfix.analysis.frameworks.torch.roles import Roles
from ampfix.analysis.graphs import reachable
from ampfix.analysis.queries import query
from ampfix.analysis.syntax.control_flow import may_follow
from ampfix.analysis.syntax.definitions import definitions, reads
from ampfix.analysis.syntax.nodes import (
    function_of,
    literal,
    method_call_on,
    parent,
    passed_to,
    scope_of,
)
from ampfix.analysis.values import members
from ampfix.analysis.values.calls import callers, targets
from ampfix.analysis.values.flow import Flow, Use, uses
from ampfix.analysis.values.origins import api
from ampfix.analysis.values.references import readers
from ampfix.analysis.values.signatures import argument_for

_IN_PLACE = ("fill", "sort", "put", "resize", "itemset", "partition")

_Argument = tuple[ast.Call, ast.expr]
"""A call, and the array that it is given."""


def shares_writes(call: ast.Call, array: ast.expr, roles: Roles) -> bool:
    """Whether an array and the tensor that views it pass writes on, which a copy would lose."""
    array = _viewed(array)
    if roles.first(Usage.WRITES) and any(_runs_after(node, call) for node in _others(array)):
        return True
    return _is_read_after_any_write(call, array)


@query(bottom=False)
def _is_read_after_any_write(call: ast.Call, array: ast.expr) -> bool:
    passed = reachable([(call, array)], _in_callers)
    return any(_is_read_after_write(call, *argument) for argument in passed)


def _viewed(array: ast.expr) -> ast.expr:
    while isinstance(array, ast.Subscript) or (
        isinstance(array, ast.Attribute) and array.attr == "T"
    ):
        array = array.value
    return array


def _others(array: ast.expr) -> list[ast.AST]:
    return [n for n in _aliases(array) if n is not array and _key(n) in (None, _key(array))]


def _in_callers(argument: _Argument) -> Iterator[_Argument]:
    """If the array is a parameter, the calls that pass it: they may write to it afterwards."""
    array = argument[1]
    for binding in definitions(array) if isinstance(array, ast.Name) else ():
        if isinstance(binding, ast.arg) and (function := function_of(binding)):
            for frame in callers(function):
                if frame.call and (given := argument_for(frame, binding)):
                    yield frame.call, _viewed(given)


def _is_read_after_write(conversion: ast.Call, call: ast.Call, array: ast.expr) -> bool:
    writes = [node for node in _others(array) if _is_written(node) and _runs_after(node, call)]
    if not writes or _is_stored(call):
        return bool(writes)
    return any(
        function_of(write) is function_of(reader) and _runs_after(reader, write, call)
        for use in Flow([conversion])
        for reader in _with_calls(use)
        for write in writes
    )


def _with_calls(use: Use) -> Iterator[ast.AST]:
    """A use, and the calls by which the tensor has come to it."""
    yield use.node
    frame = use.frame
    while frame and frame.call:
        yield frame.call
        frame = frame.caller


def _key(holder: ast.AST) -> str | None:
    """The name that is looked up in `holder`, if it is a dict of arrays."""
    above = parent(holder)
    key = literal(above.slice) if isinstance(above, ast.Subscript) else None
    return key if isinstance(key, str) else None


def _aliases(array: ast.expr) -> Iterator[ast.AST]:
    if isinstance(array, ast.Name):
        bindings = definitions(array)
        for binding in bindings:
            yield from readers(binding)
            if isinstance(binding, ast.arg):
                # The caller still has it.
                yield binding
    elif isinstance(array, ast.Attribute):
        function = function_of(array)
        cls = scope_of(function).node if function else None
        if isinstance(cls, ast.ClassDef):
            yield from (use.node for use in members.accesses(cls, array.attr))


def _is_written(node: ast.AST, *, deep: bool = True) -> bool:
    above = parent(node)
    while isinstance(above, ast.Subscript) and above.value is node:
        if isinstance(above.ctx, ast.Store):
            return True
        node, above = above, parent(above)
    if isinstance(above, ast.AugAssign):
        return above.target is node
    if passed := passed_to(node):
        fills = api(passed[0]) in ("numpy.copyto", "numpy.random.shuffle")
        inside = uses(node) if targets(passed[0]) else ()
        others = (use.node for use in inside if use.node is not node and not use.path)
        in_callee = deep and any(_is_written(other, deep=False) for other in others)
        return passed[1] == "out" or (fills and passed[1] == 0) or in_callee
    return (method_call_on(node) or ("",))[0] in _IN_PLACE


def _runs_after(node: ast.AST, earlier: ast.AST, unless_again: ast.AST | None = None) -> bool:
    """Whether `node` can run after `earlier`, without `unless_again` being run in between."""
    return isinstance(node, ast.arg) or may_follow(node, earlier, unless_again)


def _is_stored(call: ast.Call) -> bool:
    """Whether the tensor is stored in an attribute, or in a global that a function reads."""
    above = parent(call)
    for target in above.targets if isinstance(above, ast.Assign) else []:
        if isinstance(target, ast.Attribute):
            return True
        if isinstance(target, ast.Name):
            return any(function_of(read) is not function_of(call) for read in reads(target))
    return False
