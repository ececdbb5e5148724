"""Which argument of a call fills which parameter."""

import ast

from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.nodes import (
    Callable,
    argument,
    class_of,
    function_of,
    last_name,
    parameters,
)
from ampfix.analysis.values.abstract import Frame


def explicit_parameters(frame: Frame) -> list[ast.arg]:
    """The positional parameters that the call's own arguments fill."""
    return parameters(frame.function)[1 if frame.receiver else 0 :]


def parameter_for(frame: Frame, slot: int | str) -> ast.arg | None:
    """The parameter that takes the argument at a position or keyword; `*args` is no answer."""
    positional = explicit_parameters(frame)
    if isinstance(slot, int):
        return positional[slot] if 0 <= slot < len(positional) else None
    named = (*positional, *frame.function.args.kwonlyargs)
    return next((parameter for parameter in named if parameter.arg == slot), None)


def argument_for(frame: Frame, parameter: ast.arg) -> ast.expr | None:
    positional = explicit_parameters(frame)
    index = positional.index(parameter) if parameter in positional else None
    return argument(frame.call, index, parameter.arg) if frame.call else None


def is_called_by_name(frame: Frame) -> bool:
    """Whether the call names its function or class. Any other callee may be a `partial`."""
    callee = frame.call.func if frame.call else None
    name = getattr(frame.function, "name", None)
    cls = class_of(frame.function) if name == "__init__" else None
    bindings = definitions(callee) if isinstance(callee, ast.Name) else []
    is_variable = any(isinstance(binding, ast.Name | ast.arg) for binding in bindings)
    return last_name(callee) in (name, cls and cls.name) and not is_variable


def default_of(parameter: ast.arg) -> ast.expr | None:
    function = function_of(parameter)
    assert function
    args = function.args
    defaults = dict(zip(reversed(parameters(function)), reversed(args.defaults), strict=False))
    return {**defaults, **dict(zip(args.kwonlyargs, args.kw_defaults, strict=True))}.get(parameter)


def defaulting_to(function: Callable, node: ast.AST) -> ast.arg | None:
    """The parameter whose default is `node`."""
    named = (*parameters(function), *function.args.kwonlyargs)
    return next((parameter for parameter in named if default_of(parameter) is node), None)
