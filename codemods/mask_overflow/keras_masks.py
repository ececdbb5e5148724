"""TensorFlow and Keras operations that convert a huge constant to the dtype of a tensor."""

import ast
from dataclasses import replace

from ampfix.analysis.frameworks.half import why_half
from ampfix.analysis.frameworks.keras.policy import has_fixed_precision
from ampfix.analysis.syntax.control_flow import always_precedes
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.nodes import argument, function_of, is_simple
from ampfix.analysis.tensors.dtypes import dtype_of, named_dtypes
from ampfix.analysis.tensors.facts import COMPUTE, INTEGERS, Fact, all_are, first_of
from ampfix.analysis.tensors.keras.operations import (
    dtype_argument,
    has_trait,
    operands,
    operation_name,
)
from ampfix.analysis.tensors.numbers import numbers
from ampfix.analysis.values.call_graph import own_calls
from ampfix.analysis.values.consumers import consumer, transitive_consumers
from ampfix.codemods.mask_overflow.constants import (
    Overflow,
    mentions_keras,
    named_like,
    softmax_after,
)

_SUMS = ("add", "subtract")
_TENSOR_MAKERS = ("constant", "convert_to_tensor", "fill", "full", "full_like", "cast")


def _name(node: ast.AST | None) -> str:
    """The name of an operation, be it written as a call or as an operator."""
    if isinstance(node, ast.BinOp | ast.AugAssign):
        return {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply"}.get(type(node.op), "")
    return operation_name(node)


def _other_operand(site: ast.AST, node: ast.AST) -> ast.expr | None:
    pair = operands(site, None) or []
    others = [operand for operand in pair if operand is not node]
    return others[0] if others and len(others) < len(pair) else None


def _same_dtype(call: ast.Call) -> ast.expr | None:
    name = operation_name(call)
    dtype = dtype_argument(call)
    if isinstance(dtype, ast.Attribute) and dtype.attr == "dtype":
        return dtype.value
    keeps_dtype = name in ("ones_like", "zeros_like", "expand_dims", "reshape", "squeeze", "tile")
    return argument(call, 0) if keeps_dtype and not dtype else None


def _by_dtype(value: ast.expr, number: float, dtype: ast.expr, site: ast.AST) -> Overflow | None:
    named = named_dtypes(dtype)
    if not is_simple(dtype) or not (COMPUTE in named or (named == [""] and softmax_after(site))):
        return None
    evidence = ((dtype, "this is float16 under mixed_float16"),)
    return Overflow(value, number, "keras", dtype, evidence, is_dtype=True, is_added=True)


def _is_known(fact: Fact) -> bool:
    """Whether a value is no tensor, has a known dtype, or is the input of a pinned layer."""
    return bool(fact.dtype) or fact.kind not in ("tf", "") or isinstance(fact.witness, ast.arg)


def _by_tensors(
    value: ast.expr, number: float, tensors: list[ast.expr], site: ast.AST
) -> Overflow | None:
    """`tensors` have one dtype in working code; the first that has a name gives it."""
    halves = (why_half(dtype_of(tensor), casts=["float16"]) for tensor in tensors)
    half = next(filter(None, halves), None)
    if half:
        evidence = (half.witness or site, "this is float16 under mixed_float16")
    elif any(map(_is_known, dtype_of(tensors[0]))) or any(
        all_are(dtype_of(t), "float32") for t in tensors
    ):
        return None
    elif (softmax := softmax_after(site)) and operation_name(softmax):
        evidence = (softmax, "these are scores, and nothing keeps them in float32")
    else:
        return None
    found = Overflow(value, number, "keras", tensors[0], (evidence,), is_added=True)
    for tensor in tensors:
        if like := named_like(tensor, _same_dtype):
            return replace(found, like=like)
        if (dtype := dtype_argument(tensor)) and is_simple(dtype):
            return replace(found, like=dtype, is_dtype=True)
    return found


def _product(value: ast.expr, number: float, site: ast.AST, mask: ast.expr) -> Overflow | None:
    if number > 0 and not softmax_after(site):
        return None
    total = consumer(site)
    if total and _name(total) in _SUMS and (scores := _other_operand(total, site)):
        return _by_tensors(value, number, [scores, mask], total)
    if total and _name(total) == "cast" and (dtype := dtype_argument(total)):
        return _by_dtype(value, number, dtype, total)
    if (dtype := dtype_argument(mask)) and (found := _by_dtype(value, number, dtype, site)):
        return found
    return _by_tensors(value, number, [mask], site) or _cast_later(value, number, site)


def _cast_later(value: ast.expr, number: float, holder: ast.AST) -> Overflow | None:
    """A float32 tensor that holds the constant, which becomes inf when it is cast down."""

    def moves(node: ast.AST) -> bool:
        return has_trait(node, None, "selects") and not dtype_argument(node)

    for cast, use in transitive_consumers(holder, moves):
        if not has_trait(cast, None, "cast") or not (dtype := dtype_argument(cast)):
            continue
        held = use.node
        assert isinstance(held, ast.expr)
        if _is_defined_at(dtype, value):
            found = _by_dtype(value, number, dtype, cast)
        else:
            found = _by_dtype(held, number, dtype, cast) if is_simple(held) else None
            found = found and replace(found, is_tensor=True)
        if found:
            return found
    return None


def _is_defined_at(dtype: ast.expr, value: ast.expr) -> bool:
    names = (node for node in ast.walk(dtype) if isinstance(node, ast.Name))
    bindings = (binding for name in names for binding in definitions(name))
    return function_of(dtype) is function_of(value) and all(
        isinstance(binding, ast.arg) or always_precedes(binding, value) for binding in bindings
    )


def _uses_keras(node: ast.AST) -> bool:
    function = function_of(node)
    return function is None or any(map(operation_name, own_calls(function)))


def overflows(value: ast.expr, number: float) -> list[Overflow]:
    """What happens to a huge constant at `value`, if TensorFlow or Keras converts it there."""
    if not mentions_keras(value):
        return []
    node: ast.AST = value
    site = consumer(node)
    while isinstance(site, ast.Call) and _name(site) in _TENSOR_MAKERS and not dtype_argument(site):
        if _name(site) == "full_like" and (like := argument(site, 0)):
            return _if_mixed(_by_tensors(value, number, [like], site))
        node, site = site, consumer(site)
    name = _name(site)
    converts = name in _TENSOR_MAKERS or has_trait(site, None, "cast")
    if node is not value and not converts:
        return _if_mixed(_cast_later(value, number, node))
    if site is None or not name:
        return []
    if converts and (dtype := dtype_argument(site)):
        return _if_mixed(_by_dtype(value, number, dtype, site) or _cast_later(value, number, site))
    # A float32 tensor that holds the constant is not converted, only a Python number is.
    if node is not value or (other := _other_operand(site, node)) is None:
        return []
    if name == "multiply":
        is_tf = _uses_keras(site) or any(fact.kind == "tf" for fact in dtype_of(other))
        found = _product(value, number, site, other) if is_tf else None
        is_float = not first_of(dtype_of(other), *INTEGERS) or first_of(dtype_of(value), "float64")
        return _if_mixed(found and replace(found, is_float=bool(is_float)))
    if name in ("where", "switch"):
        found = None if numbers(other) else _by_tensors(value, number, [other], site)
        return _if_mixed(found or _cast_later(value, number, site))
    return []


def _if_mixed(found: Overflow | None) -> list[Overflow]:
    return [found] if found and not has_fixed_precision(found.value) else []
