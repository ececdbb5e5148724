"""An index's extra axis of length one, and the code that adds it."""

import ast
from typing import NamedTuple

from ampfix.analysis.syntax.nodes import last_name, literal
from ampfix.analysis.tensors.operations import operation_of
from ampfix.analysis.values.abstract import AllocationSite, Part
from ampfix.analysis.values.origins import constant, origin

_KEEP_THE_SHAPE = ("cast", "to", "long", "int", "cuda", "cpu", "detach", "clone", "contiguous")


class UnitAxis(NamedTuple):
    axis: int
    creator: ast.AST
    inner: ast.expr | None = None
    """What `creator` adds the axis to, if it does nothing else."""


def unit_axis(index: ast.expr | None) -> UnitAxis | None:
    match origin(index):
        case [Part(subscript=ast.Subscript() as subscript)]:
            return _by_subscript(subscript)
        case [AllocationSite(node=ast.List(elts=[inner]) as listed)]:
            return UnitAxis(0, listed, inner)
        case [AllocationSite(node=ast.Call() as call) as site]:
            return _by_call(call, site)
        case [Part(whole=AllocationSite(node=ast.Call() as call) as site)]:
            return _by_call(call, site) if operation_of(site).has("pair") else None
    return None


def _by_call(call: ast.Call, site: AllocationSite) -> UnitAxis | None:
    op = operation_of(site)
    name, first = op.name.rpartition(".")[2], op.argument(0, "input", "x")
    if name in _KEEP_THE_SHAPE:
        return unit_axis(first)
    axes = [axis for node in op.given("axis") if isinstance(axis := constant(node), int)]
    if axes and name in ("unsqueeze", "expand_dims"):
        return UnitAxis(axes[0], call, first)
    if axes and [constant(node) for node in op.given("keepdims")] == [True]:
        return UnitAxis(axes[0], call)
    sizes = [size for node in op.given("shape") for size in getattr(node, "elts", [node])]
    return UnitAxis(-1, call) if name == "nonzero" or (sizes and literal(sizes[-1]) == 1) else None


def _by_subscript(node: ast.Subscript) -> UnitAxis | None:
    """`x[:, None]` or `x[..., tf.newaxis]`."""
    entries = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    new = [n for n, e in enumerate(entries) if literal(e) is None or last_name(e) == "newaxis"]
    dots = [n for n, e in enumerate(entries) if isinstance(e, ast.Constant) and e.value is ...]
    whole = [e for e in entries if isinstance(e, ast.Slice) and not (e.lower or e.upper or e.step)]
    if len(new) != 1 or len(entries) != 1 + len(dots) + len(whole):
        return None
    return UnitAxis(new[0] - (len(entries) if dots and dots[0] < new[0] else 0), node, node.value)
