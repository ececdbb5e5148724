"""Float64 on purpose, and float64 by accident."""

import ast
import re
from collections.abc import Iterator

from ampfix.analysis.calls import library_calls, method_calls, receiver, statement_call
from ampfix.analysis.dtypes import named_dtypes
from ampfix.analysis.flow import uses
from ampfix.analysis.module import Module
from ampfix.analysis.nodes import argument, call_of, method_call_on
from ampfix.analysis.origins import api, is_opaque, origin
from ampfix.analysis.programs import Programs
from ampfix.analysis.project import Project
from ampfix.analysis.tables.torch import FLOAT_LAYER
from ampfix.analysis.torch.operations import Operation, cast_to, is_module

WORDS = ("float64", "double", "DoubleTensor")
_DEFAULTS = ("torch.set_default_dtype", "torch.set_default_tensor_type")
_GRADCHECKS = ("torch.autograd.gradcheck", "torch.autograd.gradgradcheck")
_SPELLED = re.compile(
    rb"\.double\b|torch\.float64|DoubleTensor|[=(, ]\w+\.float64\)|import.*\bfloat64"
)


def float64_programs(project: Project) -> Programs:
    """The programs whose networks compute in float64. Call it through `project.once`."""
    torch_files = set(project.mentioning("torch"))
    paths = {*project.holding(api.rpartition(".")[2] for api in _DEFAULTS + _GRADCHECKS)}
    paths |= {*project.matching(_SPELLED, project.holding(WORDS))} & {
        *torch_files,
        *project.mentioning("double"),
    }
    modules = project.modules(sorted(paths))
    return Programs.holding(project, (node for module in modules for node in _evidence(module)))


def _evidence(module: Module) -> Iterator[ast.AST]:
    for call, name in library_calls(module, *_DEFAULTS, *_GRADCHECKS):
        if name in _GRADCHECKS or "float64" in named_dtypes(argument(call, 0)):
            yield call
    for call in method_calls(module, "double", "to", "type"):
        assert isinstance(call.func, ast.Attribute)
        if _may_name_float64(call) and _converts_network(call):
            yield call
    for keyword in module.all(ast.keyword):
        if keyword.arg == "dtype" and isinstance(call := keyword.up, ast.Call):  # type: ignore[attr-defined]
            if FLOAT_LAYER.fullmatch(api(call)) and "float64" in named_dtypes(keyword.value):
                yield call


def _may_name_float64(call: ast.Call) -> bool:
    assert isinstance(call.func, ast.Attribute)
    if call.func.attr == "double":
        return True
    given = argument(call, None, "dtype") or (call.args[-1] if call.args else None)
    if given is None or getattr(given, "attr", "") in ("dtype", "device"):
        return False
    return "float64" in (cast_to(Operation(call.func.attr, call, call.func.value), None) or ())


def _converts_network(call: ast.Call) -> bool:
    owners = origin(receiver(call))
    if any(map(is_module, owners)):
        return True
    if not any(map(is_opaque, owners)) and not all(hasattr(v, "api") for v in owners):
        return False
    # Only a network is converted in place, is called, or has parameters.
    return statement_call(call) or any(
        call_of(use.node) or (method_call_on(use.node) or ("",))[0] == "parameters"
        for use in uses(call)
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
