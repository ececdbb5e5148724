"""Float64 on purpose, and float64 by accident."""

import ast
from collections.abc import Iterator

from ampfix.analysis.programs import Programs
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    argument,
    call_of,
    enclosing,
    function_of,
    method_call_on,
    parent,
    text,
)
from ampfix.analysis.tensors.dtypes import cast_to, dtype_names, named_dtypes, of_values
from ampfix.analysis.tensors.operations import Operation
from ampfix.analysis.tensors.torch.operations import has_weights, is_module
from ampfix.analysis.values import containers
from ampfix.analysis.values.abstract import Made, enter
from ampfix.analysis.values.calls import library_calls, method_calls, receiver, statement_call
from ampfix.analysis.values.flow import Flow
from ampfix.analysis.values.origins import api, constants, origin

WORDS = ("float64", "double", "DoubleTensor")
_DEFAULTS = ("torch.set_default_dtype", "torch.set_default_tensor_type")
_GRADCHECKS = ("torch.autograd.gradcheck", "torch.autograd.gradgradcheck")
_SIGNS = ("torch", "nn", "to", "type", "double", "precision")
"""The dtype may come through a variable, so a file need not name float64 to choose it."""


def float64_programs(project: Project) -> Programs:
    """The programs whose networks may compute in float64. Call it through `project.once`."""
    modules = project.modules(project.holding(_SIGNS))
    return Programs.holding(project, (node for module in modules for node in _evidence(module)))


def _evidence(module: Module) -> list[ast.Call]:
    found = [
        call
        for call, name in library_calls(module, *_DEFAULTS, *_GRADCHECKS)
        # A default that cannot be read off the source is seldom set in order to keep float32.
        if name in _GRADCHECKS or not {"float64", ""}.isdisjoint(named_dtypes(argument(call, 0)))
    ]
    for call in method_calls(module, "double", "to", "type"):
        if _may_name_float64(call) and converts_network(call):
            found.append(call)
    for keyword in module.all(ast.keyword):
        built = parent(keyword)
        if keyword.arg not in ("dtype", "precision", None) or not isinstance(built, ast.Call):
            continue
        if keyword.arg == "precision":
            found += [built] if {64, "64", "64-true"} & set(constants(keyword.value)) else []
        elif has_weights(Made(built, None, api(built))) and "float64" in _told_dtypes(built):
            found.append(built)
    return found


def _told_dtypes(call: ast.Call) -> list[str]:
    """What `dtype=` may be, given by name or in `**options`."""
    spread = (value for k in call.keywords if k.arg is None for value in origin(k.value))
    values = [*origin(argument(call, None, "dtype")), *containers.items(spread, "dtype")]
    return [name for value in values for name in dtype_names(value)]


def _may_name_float64(call: ast.Call) -> bool:
    assert isinstance(call.func, ast.Attribute)
    cast = cast_to(Operation(call.func.attr, call, call.func.value), None)
    return "float64" in (*(cast or ()), *_told_dtypes(call))


def converts_network(call: ast.Call) -> bool:
    owners = origin(receiver(call))
    match parent(call):
        case ast.Assign(targets=[ast.Attribute(attr="data")]):
            # `p.data = p.data.double()`, over the parameters.
            loops = (above.iter for above in enclosing(call) if isinstance(above, ast.For))
            return any("parameters" in text(iterated) for iterated in loops)
    if any(map(is_module, owners)):
        return True
    if any(fact.kind for fact in of_values(owners)):
        return False
    # Only a network is converted in place, is called, or has parameters.
    function = function_of(call)
    return statement_call(call) or any(
        call_of(use.node) or (method_call_on(use.node) or ("",))[0] == "parameters"
        for use in Flow([call], within=enter(function) if function else None)
        if not use.path
    )


def explicit_float64(module: Module) -> Iterator[tuple[ast.Call, ast.expr | None]]:
    """Each call that asks for float64, with the argument that says so (None for `.double()`)."""
    for call in module.all(ast.Call):
        method = call.func.attr if isinstance(call.func, ast.Attribute) else ""
        if method == "double" and not call.args and not api(call):
            yield call, None
            continue
        given = argument(call, None, "dtype")
        if given is None and method in ("to", "type", "astype") and call.args:
            given = call.args[-1]
        if method == "DoubleTensor":
            given = call.func
        name = (
            getattr(given, "attr", None)
            or getattr(given, "value", None)
            or getattr(given, "id", "")
        )
        if name in WORDS and named_dtypes(given) == ["float64"]:
            yield call, given
