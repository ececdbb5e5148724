"""Which values are alike for `origin`, so that one `Merged` can stand for them."""

import ast
from collections.abc import Iterable
from functools import cache

from ampfix.analysis.library import ops
from ampfix.analysis.library.dtypes import SAME_DTYPE_ATTRIBUTES
from ampfix.analysis.library.tensorflow import DATASET_METHODS
from ampfix.analysis.syntax.nodes import literal, module_of, parent
from ampfix.analysis.values import containers, origins
from ampfix.analysis.values.abstract import (
    APPLIED,
    AllocationSite,
    Field,
    Frame,
    Kind,
    Merged,
    Part,
    Unknown,
    Value,
    Values,
    distinct,
)

_OPERATORS = ast.BinOp | ast.AugAssign | ast.UnaryOp | ast.Compare
_ARRAY_ATTRIBUTES = {*SAME_DTYPE_ATTRIBUTES, "shape", "values"}
_KINDS_OF_PARTS: dict[Kind | None, Kind] = {
    Kind.DATA: Kind.DATA,
    Kind.RESULT: Kind.RESULT,
    Kind.OPAQUE: Kind.OPAQUE,
}


def kind_of(value: Value) -> Kind | None:
    """None for a value whose identity matters: a constant, a function, a layer, an object."""
    if type(value) is AllocationSite:
        return _kind_of_site(value)
    if type(value) is Part:
        is_array = type(value.key) is not Field or value.key.name in _ARRAY_ATTRIBUTES
        return _KINDS_OF_PARTS.get(kind_of(value.whole)) if is_array else None
    if type(value) is Unknown:
        return None if origins.is_keywords(value) else Kind.OPAQUE
    return value.kind if type(value) is Merged else None


def _kind_of_site(site: AllocationSite) -> Kind | None:
    node = site.node
    if isinstance(node, ast.Constant):
        return None
    if containers.is_container(site):
        return Kind.MAPPING if containers.is_mapping(site) else Kind.SEQUENCE
    if not isinstance(node, ast.Call):
        return Kind.DATA if isinstance(node, _OPERATORS) and literal(node) is ... else None
    if site.api == ".float" and isinstance(parent(node), ast.IfExp):
        return None  # A cast on a condition says something of the values beside it.
    if site.api != APPLIED:
        return _kind_of_result(site.api)
    callees = origins.merged_origin(node.func, site.frame)
    return None if any(map(containers.record_fields, callees)) else Kind.RESULT


@cache
def _kind_of_result(api: str) -> Kind | None:
    name = api.removeprefix(".")
    found = ops.find(api) if api == name else ops.method("torch", name) or ops.method("numpy", name)
    if found is None or found.constructor is not None or name == "values":
        return None
    has_several = "pair" in found.traits or api in DATASET_METHODS or api == "numpy.unique"
    return Kind.RESULT if has_several else Kind.DATA


def merged(values: Iterable[Value], node: ast.AST, frame: Frame | None, is_binding: bool) -> Values:
    """The values of an expression or a binding, for a query to return."""
    solver = module_of(node).solver
    found: dict[Kind | Value, Value] = {}
    for value in values:
        kind = None if solver.cut_off else kind_of(value)
        if found.setdefault(kind or value, value) != value and kind:
            found[kind] = Merged(node, frame, kind, is_binding)
        if solver.cut_off or len(found) > solver.limits.values:
            break
    is_complete = not solver.cut_off and len(found) <= solver.limits.values
    return tuple(found.values()) if is_complete else distinct(found.values(), node)
