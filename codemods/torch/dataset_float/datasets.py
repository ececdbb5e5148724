"""The Datasets of a file, and the fields of the items that they return."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from ampfix.analysis.library.torch import DATASET_BASES
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    Def,
    argument,
    arguments,
    class_of,
    function_of,
    inner_scope,
    literal,
    parent,
    passed_to,
)
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.analysis.tensors.facts import Facts, first_of
from ampfix.analysis.values import classes, containers, members
from ampfix.analysis.values.abstract import APPLIED, AllocationSite, Part, Value, whole_of
from ampfix.analysis.values.flow import uses
from ampfix.analysis.values.library_flow import DATA_LOADER
from ampfix.analysis.values.origins import api, is_opaque, origin
from ampfix.settings import FieldKey


@dataclass(frozen=True, slots=True)
class ItemField:
    method: Def
    node: ast.expr
    key: FieldKey
    is_whole: bool
    """Whether this is the whole item, which may yet be a tuple or a dict from unknown code."""


def _is_dataset(cls: ast.ClassDef) -> bool:
    bases = classes.library_bases(cls)
    if any(base.startswith(DATASET_BASES) for base in bases):
        return True
    built = (use for start in members.constructions(cls) for use in uses(start.node))
    passed = (passed_to(use.node) for use in built)
    return bases <= {"builtins.object"} and any(p and api(p[0]) == DATA_LOADER for p in passed)


def item_fields(module: Module) -> Iterator[ItemField]:
    """Each expression that `__getitem__` (or `__iter__`) puts into an item."""
    for cls in module.all(ast.ClassDef):
        own = [f for f in classes.methods(cls) if f.name in ("__getitem__", "__iter__")]
        for method in own if own and _is_dataset(cls) else []:
            scope = inner_scope(method)
            yields = [y.value for y in scope.yields if isinstance(y, ast.Yield) and y.value]
            for item in scope.returns if method.name == "__getitem__" else yields:
                for node, key in _leaves(item, ()):
                    yield ItemField(method, node, key, not key)


def _leaves(node: ast.expr, key: FieldKey) -> Iterator[tuple[ast.expr, FieldKey]]:
    match node:
        case ast.Tuple(elts=elements) | ast.List(elts=elements):
            for index, element in enumerate(elements):
                if not isinstance(element, ast.Starred):
                    yield from _leaves(element, (*key, index))
        case ast.Dict():
            for name, value in zip(node.keys, node.values, strict=True):
                if isinstance(field := literal(name), str | int):
                    yield from _leaves(value, (*key, field))
        case ast.Call(args=[]) if api(node) == "builtins.dict":
            for keyword in node.keywords:
                if keyword.arg:
                    yield from _leaves(keyword.value, (*key, keyword.arg))
        case ast.Call() if fields := [
            f for v in origin(node.func) for f in containers.record_fields(v)
        ]:
            for index, member in enumerate(fields):
                if given := argument(node, index, member):
                    yield from _leaves(given, (*key, index))
        case _:
            displays = [v for v in origin(node) if containers.is_container(v)]
            if not displays:
                yield node, key
            for display in displays:
                yield from _held(display, node, key)


def _held(display: Value, node: ast.expr, key: FieldKey) -> Iterator[tuple[ast.expr, FieldKey]]:
    """The fields of a tuple or dict that was put together earlier in the same method."""
    built = getattr(display, "node", node)
    if not isinstance(display, AllocationSite) or function_of(built) is not function_of(node):
        return
    if isinstance(built, ast.Tuple | ast.Dict) or (isinstance(built, ast.Call) and not built.args):
        stored = {
            store.key: getattr(parent(store.node), "value", None)
            for store in containers.stores(built)
            if isinstance(store.key, str) and function_of(store.node) is function_of(node)
        }
        if isinstance(built, ast.Tuple | ast.Dict) or display.api == "builtins.dict":
            yield from (leaf for leaf in _leaves(built, key) if leaf[1][-1] not in stored)
        yield from ((value, (*key, name)) for name, value in stored.items() if value)


def is_taken_apart(field: ItemField) -> bool:
    """Whether the consumers of a whole item unpack it or look keys up in it."""
    for use in uses(field.node):
        match parent(use.node):
            case ast.Assign(targets=[ast.Tuple()]) | ast.Subscript() | ast.Starred() if (
                not use.path
            ):
                return True
    return any(
        isinstance(loop := parent(use.node), ast.For) and isinstance(loop.target, ast.Tuple)
        for cls in [class_of(field.method)]
        if cls
        for built in members.constructions(cls)
        for dataset in uses(built.node)
        if (loader := passed_to(dataset.node))
        for use in uses(loader[0])
    )


def may_be_array(field: ItemField, facts: Facts) -> bool:
    """Whether a field is array data as far as anything shows, and not an image, text or tensor."""
    if any(fact.kind in ("numpy", "pandas") for fact in facts):
        return True
    rows = (value for value in origin(field.node) if isinstance(value, Part))
    return not any(fact.kind or fact.dtype for fact in facts) and any(map(is_opaque, rows))


def is_transformed_image(field: ItemField) -> bool:
    """Whether a field is what a transform made of an image's bytes: by convention, float32."""
    for value in map(whole_of, origin(field.node)):
        match value:
            case AllocationSite(ast.Call() as call, frame) if value.api == APPLIED:
                if any(first_of(dtype_of(node, frame), "uint8") for node in arguments(call)):
                    return True
    return False


def is_flipped(field: ItemField) -> bool:
    """Whether a field is, on every path, a NumPy view that runs backwards on some of them."""

    def flips(value: Value) -> bool:
        if isinstance(value, Part) and value.subscript:
            slices = (
                node for node in ast.walk(value.subscript.slice) if isinstance(node, ast.Slice)
            )
            steps = (literal(node.step) for node in slices)
            return any(isinstance(step, int) and step < 0 for step in steps) or flips(value.whole)
        return isinstance(value, AllocationSite) and value.api.startswith(
            ("numpy.flip", "numpy.rot90")
        )

    is_tensor = any(fact.kind == "torch" for fact in dtype_of(field.node))
    return any(map(flips, origin(field.node))) and not is_tensor
