"""torch operations that convert a huge constant to the dtype of a tensor."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from ampfix.analysis.frameworks.half import why_half
from ampfix.analysis.frameworks.torch.widths import categories, dtype_source, is_tensor_like, widths
from ampfix.analysis.syntax.control_flow import precedes
from ampfix.analysis.syntax.definitions import definitions, reads
from ampfix.analysis.syntax.nodes import (
    brief,
    contains,
    function_of,
    is_simple,
    module_of,
    parent,
    statement_of,
    text,
)
from ampfix.analysis.tensors.dtypes import cast_to
from ampfix.analysis.tensors.facts import HALVES
from ampfix.analysis.tensors.operations import Operation
from ampfix.analysis.tensors.torch.operations import operation
from ampfix.analysis.values.consumers import consumer, other_operand, transitive_consumers
from ampfix.codemods.mask_overflow.constants import (
    Overflow,
    looks_at_dtype,
    mentions_keras,
    named_like,
    softmax_after,
)

_RETYPED = re.compile(r"\.dtype|type_as|_like\(|\.new_|half|float16")
_GIVE_INFINITY = ("where", "tensor", "as_tensor", "new_tensor", "to", "type_as")


def _same_dtype(call: ast.Call) -> ast.expr | None:
    op = operation(call)
    if op is None or (source := dtype_source(op)):
        return source if op else None
    return op.argument(0, "input") if _keeps_dtype(op) and not op.argument(None, "dtype") else None


def _keeps_values(node: ast.AST) -> bool:
    op = operation(node)
    return bool(op and (_keeps_dtype(op) or op.name in ("to", "cuda", "where")))


def _is_added(result: ast.AST) -> bool:
    for node, use in transitive_consumers(result, _keeps_values):
        passed_as = getattr(parent(use.node), "arg", None)
        if isinstance(node, ast.BinOp | ast.AugAssign) or passed_as == "attn_mask":
            return True
    return False


def _keeps_dtype(op: Operation) -> bool:
    """Whether an operation gives the dtype of its first argument, under autocast too."""
    record = op.record
    if record is None or record.autocast or record.exceptions or op.given("x")[1:]:
        return False
    return "selects" in record.traits or bool(record.having("like", "fill"))


def _filled(op: Operation, value: ast.AST) -> ast.expr | None:
    """The tensor whose dtype an operation gives to its argument `value`."""
    if op.name == "where":
        pair = [op.argument(0 if op.receiver else 1, "input"), op.argument(2, "other")]
        return pair[1 - pair.index(value)] if value in pair else None
    if op.name in ("full", "tensor", "as_tensor", "to", "type_as") or op.argument(None, "dtype"):
        return dtype_source(op)
    is_fill = value in op.given("fill", "bound")
    return op.argument(0, "input") if is_fill else None


def _results(site: ast.AST, tensor: ast.expr) -> list[ast.AST]:
    """The expressions that hold the filled values."""
    if not isinstance(site, ast.stmt) and not isinstance(parent(site), ast.Expr):
        return [site]
    bindings = definitions(tensor) if isinstance(tensor, ast.Name) else []
    later = (read for binding in bindings for read in reads(binding))
    return [
        read for read in later if precedes(site, read) and not contains(statement_of(site), read)
    ]


def _overflow(value: ast.expr, number: float, site: ast.AST, tensor: ast.expr) -> Overflow | None:
    found = widths(tensor, assume=True)
    half = why_half(found, casts=HALVES)
    if not half and categories(found) != {"unknown"}:
        return None
    if categories(found) & {"other", "number"} and isinstance(site, ast.stmt):
        return None
    results = _results(site, tensor)
    softmax = next(filter(None, map(softmax_after, results)), None)
    is_mask = isinstance(site, ast.Call) and "masked_fill" in brief(site, 200)
    has_evidence = (half and half.sure) or is_mask or (softmax and operation(softmax))
    if not has_evidence and not (is_tensor_like(tensor) and (half or number < 0)):
        return None
    evidence = [*half.evidence] if half else [(tensor, "nothing keeps this tensor in float32")]
    evidence += [(softmax, "the filled tensor is used as scores")] if softmax else []
    return Overflow(
        value,
        number,
        "torch",
        named_like(tensor, _same_dtype) or _before_fills(tensor),
        tuple(evidence),
        is_added=any(map(_is_added, results)),
        is_float=bool(half or softmax) and "integer" not in categories(found),
        sure=bool(half or softmax or is_mask),
        raises=bool((op := operation(site)) and op.name not in _GIVE_INFINITY),
    )


def _before_fills(tensor: ast.expr) -> ast.expr:
    """The start of a chain of fills, so that they all take their dtype from one tensor."""
    while (op := operation(tensor)) and op.given("fill", "bound") and op.receiver:
        tensor = op.receiver
    return tensor


def _may_be_torch(node: ast.AST) -> bool:
    return not mentions_keras(node) or "torch" in module_of(node).names


def _product(value: ast.expr, number: float, product: ast.BinOp) -> Overflow | None:
    if getattr(parent(product), "attr", "") == "nan_to_num":
        return None
    factor = other_operand(product, value)
    if (op := operation(factor)) and op.name in ("ones_like", "new_ones"):
        return _overflow(value, number, product, factor)
    if number > 0 and not softmax_after(product):
        return None
    total = parent(product)
    # A float32 mask makes the sum float32, unless it is added in place.
    in_place = isinstance(total, ast.AugAssign) and isinstance(total.op, ast.Add | ast.Sub)
    tensor = total.target if isinstance(total, ast.AugAssign) and in_place else factor
    if not in_place and not _RETYPED.search(text(function_of(value) or statement_of(value))):
        return None
    half = why_half(widths(tensor, assume=True), casts=HALVES)
    if not (half and half.sure):
        return None
    like = named_like(tensor, _same_dtype) or tensor
    return Overflow(value, number, "torch", like, tuple(half.evidence), is_added=True)


def _through_tensor(value: ast.expr, number: float, tensor_call: ast.Call) -> Iterator[Overflow]:
    """`torch.tensor(-1e9)` has no axes, so it takes the dtype of the tensor that it meets."""

    def moves(node: ast.AST) -> bool:
        op = operation(node)
        return bool(op and op.name in ("to", "cuda") and cast_to(op, None) is None)

    for node, use in transitive_consumers(tensor_call, moves):
        op = operation(node)
        if op and isinstance(use.node, ast.expr) and (tensor := _filled(op, use.node)):
            if not (found := _overflow(value, number, op.call, tensor)):
                continue
            chosen = definitions(use.node) if isinstance(use.node, ast.Name) else []
            if statement_of(tensor_call) is statement_of(use.node):
                yield found
            elif is_simple(use.node) and not any(map(looks_at_dtype, (use.node, *chosen))):
                yield replace(found, value=use.node, is_tensor=True)


def overflows(value: ast.expr, number: float) -> list[Overflow]:
    """What happens to a huge constant at `value`, if torch converts it there."""
    found: list[Overflow | None] = []
    match site := consumer(value):
        case ast.Assign(targets=[ast.Subscript(value=tensor) as target]) if site.value is value:
            if not isinstance(getattr(target.slice, "value", None), str):
                found = [_overflow(value, number, site, tensor)]
        case ast.BinOp(op=ast.Mult()):
            found = [_product(value, number, site)] if _may_be_torch(site) else []
        case ast.Call() if op := operation(site):
            if filled := _filled(op, value):
                found = [_overflow(value, number, site, filled)]
            elif op.name in ("tensor", "as_tensor"):
                found = [*_through_tensor(value, number, site)]
    return [overflow for overflow in found if overflow]
