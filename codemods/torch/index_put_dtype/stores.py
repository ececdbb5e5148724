"""Writes into a tensor that torch refuses unless the value has the tensor's own dtype."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from ampfix.analysis.frameworks.half import Half, why_half
from ampfix.analysis.frameworks.torch.widths import (
    categories,
    dtype_source,
    is_tensor_like,
    operand_widths,
)
from ampfix.analysis.library import ops
from ampfix.analysis.queries import locally
from ampfix.analysis.syntax.definitions import definitions, reads
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import function_of, is_store, literal, method_call_on, parent
from ampfix.analysis.tensors.dtypes import cast_to, dtype_of
from ampfix.analysis.tensors.torch.operations import holds_slices, library_name, operation
from ampfix.analysis.values.abstract import Part, Value
from ampfix.analysis.values.calls import method_calls
from ampfix.analysis.values.containers import is_container
from ampfix.analysis.values.origins import is_none, origin

TYPED_STORES = [
    op.short_name
    for name, op in ops.mentioning(": match").items()
    if name.startswith("torch.Tensor.") and op.having("index", "mask")
]
"""The methods that store a tensor into their receiver, and need it in the same dtype."""


@dataclass(frozen=True, slots=True)
class Store:
    node: ast.AST
    buffer: ast.expr
    value: ast.expr
    half: Half
    """What makes one of the two half."""
    value_is_half: bool

    @property
    def is_call(self) -> bool:
        return isinstance(self.node, ast.Call)


def _is_counter(value: Value) -> bool:
    pair = value.whole if isinstance(value, Part) and value.key == 0 else None
    return isinstance(pair, Part) and library_name(pair.whole) == "builtins.enumerate"


def _is_advanced(index: ast.expr) -> bool:
    """Whether an index may be a mask, a tensor or a list. Writes through a view convert."""
    if isinstance(index, ast.Tuple):
        return any(map(_is_advanced, index.elts))
    if isinstance(index, ast.Slice | ast.Constant | ast.JoinedStr) or literal(index) is not ...:
        return False
    if isinstance(index, ast.BinOp) and isinstance(index.op, ast.Add | ast.Sub | ast.Mod):
        return _is_advanced(index.left) or _is_advanced(index.right)
    values = [value for value in origin(index) if not is_none(value)]
    if any(map(_is_counter, values)) or holds_slices(index):
        return False
    if any(isinstance(getattr(value, "node", None), ast.Tuple) for value in values):
        return False
    return any(map(is_container, values)) or not any(
        fact.kind == "python" and not fact.listed for fact in dtype_of(index)
    )


def _is_cast(value: ast.expr) -> bool:
    if isinstance(value, ast.Name):
        assigned = [getattr(parent(binding), "value", None) for binding in definitions(value)]
        casts = [operation(node) for node in assigned]
        return bool(casts) and all(op and op.receiver and dtype_source(op) for op in casts)
    op = operation(value)
    return bool(op and op.receiver and (dtype_source(op) or "" in (cast_to(op, None) or ())))


def _clash(node: ast.AST, buffer: ast.expr, value: ast.expr) -> Store | None:
    if _is_cast(value):
        return None
    of_buffer, of_value = operand_widths(buffer, value)
    if categories(of_buffer) & {"other", "number", "integer"} or categories(of_value) & {
        "other",
        "number",
    }:
        return None
    is_tensor = (
        categories(of_buffer) != {"unknown"} or isinstance(node, ast.Call) or is_tensor_like(buffer)
    )
    if (half := why_half(of_value)) and is_tensor and categories(of_buffer) - {"half"}:
        # If both come from another function and both may be half, they are taken to agree.
        is_local = half.witness is not None and function_of(half.witness) is function_of(node)
        may_differ = is_local or "half" not in categories(of_buffer)
        return Store(node, buffer, value, half, True) if may_differ else None
    if (half := why_half(of_buffer)) and half.sure and categories(of_value) == {"float32"}:
        return Store(node, buffer, value, half, False)
    return None


def _may_clash(_statement: ast.Assign, buffer: ast.expr, index: ast.expr, value: ast.expr) -> bool:
    """A test within one function, which rules out most writes with no search for callers."""
    if not _is_advanced(index) or any(map(is_container, origin(buffer))):
        return False
    others = (fact.kind for node in (buffer, value) for fact in dtype_of(node))
    return {"python", "numpy", "pandas"}.isdisjoint(others)


def half_accumulator(store: Store) -> ast.Call | None:
    """The call that makes a half buffer of zeros, if this is the one write, and adds to it."""
    bindings = definitions(store.buffer) if isinstance(store.buffer, ast.Name) else []
    created = getattr(parent(bindings[0]), "value", None) if len(bindings) == 1 else store.buffer
    zeros, write = operation(created), operation(store.node)
    if store.value_is_half or not (
        zeros and write and "zeros" in zeros.name and "add" in write.name
    ):
        return None
    others = (read for binding in bindings for read in reads(binding) if read is not store.buffer)
    for read in others:
        is_stored = is_store(parent(read))
        if is_stored or (method_call_on(read) or ("",))[0] in TYPED_STORES:
            return None
    return zeros.call


def mixed_stores(module: Module) -> Iterator[Store]:
    """The writes in which autocast has made the value half but not the buffer, or the reverse."""
    for statement in module.all(ast.Assign):
        match statement:
            case ast.Assign(value=ast.Constant() | ast.List() | ast.Dict() | ast.Tuple()):
                pass
            case ast.Assign(targets=[ast.Subscript(value=buffer, slice=index)], value=value):
                if locally(statement, _may_clash, buffer, index, value) and _is_advanced(index):
                    yield from filter(None, [_clash(statement, buffer, value)])
    for call in method_calls(module, *TYPED_STORES):
        if (op := operation(call)) and op.name in TYPED_STORES:
            into, source = op.argument(0, "input"), next(iter(op.given("match")), None)
            if into and source and (found := _clash(call, into, source)):
                yield found
