"""The terms that layers and models add with `add_loss`."""

import ast
from collections.abc import Iterable

from ampfix.analysis.frameworks.half import policy_dtypes, why_half
from ampfix.analysis.frameworks.keras.dtype_handling import extra_input
from ampfix.analysis.frameworks.keras.numerics import is_sum
from ampfix.analysis.graphs import reachable
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.nodes import (
    argument,
    arguments,
    class_of,
    function_of,
    is_store,
    last_name,
    parent,
    passed_to,
)
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.analysis.tensors.facts import HALVES
from ampfix.analysis.tensors.keras.dtypes import sets_own_dtype
from ampfix.analysis.tensors.keras.graph import applies_layer
from ampfix.analysis.tensors.keras.operations import (
    ForwardSlice,
    backward_slice,
    dtype_argument,
    has_trait,
    operand_values,
    operands,
    operation_name,
)
from ampfix.analysis.values import classes
from ampfix.analysis.values.abstract import AllocationSite, Frame, Part, Value
from ampfix.analysis.values.calls import targets
from ampfix.analysis.values.flow import Use
from ampfix.analysis.values.frames import enter
from ampfix.analysis.values.origins import origin


def added_loss_inputs(call: ast.Call) -> list[ast.expr]:
    """The half tensors to cast so that the argument of `add_loss` is computed in float32."""
    cls = class_of(function_of(call))
    if cls and classes.is_keras(cls) and sets_own_dtype(cls):
        return []
    found = []
    pending = [node] if (node := argument(call, 0, "losses", "loss")) else []
    for node in pending:
        if not why_half(dtype_of(node), casts=HALVES) and not _is_cast_on_entry(node):
            continue
        sources = _defining_operations(node)
        inner = [operands(source, None) or [] for source in sources]
        is_local = all(function_of(source) is function_of(node) for source in sources)
        if given := [] if is_local else _helper_inputs(node):
            pending += (operand for operand in given if operand not in pending)
        elif inner and all(inner) and (node in sources or _can_upcast(sources)):
            pending += (operand for listed in inner for operand in listed if operand not in pending)
        elif not is_store(node):
            found.append(node)
    return found


def may_overflow_before_cast(node: ast.expr) -> bool:
    """Whether `node` is the finished loss, so that its sum or logarithm still runs in half."""
    passed = passed_to(node)
    if not passed or last_name(passed[0].func) != "add_loss":
        return False
    sites = backward_slice(origin(node))
    return any(is_sum(v.node, v.frame) or has_trait(v.node, v.frame, "delicate") for v in sites)


def _helper_inputs(node: ast.expr) -> list[ast.expr]:
    """If a helper of the repository computes `node` from its arguments alone: those arguments."""
    call = node
    if isinstance(node, ast.Name) and len(bindings := definitions(node)) == 1:
        match parent(bindings[0]):
            case ast.Assign(value=value) if _only_reach_loss([value]):
                call = value
    if not isinstance(call, ast.Call) or not _is_helper(call):
        return []
    given = {value for inner in arguments(call) for value in origin(inner)}

    def inputs(value: Value) -> Iterable[Value]:
        if value in given:
            return ()
        return (
            [value.whole] if isinstance(value, Part) and value.subscript else operand_values(value)
        )

    leaves = (v for v in reachable(origin(call), inputs) if v not in given and not inputs(v))
    halves = (leaf for leaf in leaves if why_half(policy_dtypes(leaf)))
    return arguments(call) if all(map(_copies_dtype, halves)) else []


def _is_helper(call: ast.Call) -> bool:
    return bool(targets(call)) and not applies_layer(call, None)


def _copies_dtype(value: Value) -> bool:
    """Whether a tensor is created in the dtype of another, as with `cast(mask, x.dtype)`."""
    dtype = dtype_argument(value.node, value.frame) if isinstance(value, AllocationSite) else None
    return last_name(dtype) == "dtype"


def _is_cast_on_entry(node: ast.expr) -> bool:
    """Whether `node` is a later argument of `call`, which Keras 3 casts as it does the first."""
    return isinstance(node, ast.Name) and bool(extra_input(node) and why_half(policy_dtypes(node)))


def _defining_operations(node: ast.expr) -> list[ast.AST]:
    """The operations that give `node` its value; empty if anything else may."""
    if isinstance(node, ast.BinOp | ast.UnaryOp) or (
        isinstance(node, ast.Call) and not _is_helper(node)
    ):
        return [node]
    values = origin(node)
    sites = [value.node for value in values if isinstance(value, AllocationSite)]
    return sites if len(sites) == len(values) else []


def _can_upcast(sources: list[ast.AST]) -> bool:
    """Whether the operations can run in float32. A half probability saturates at 1, so it is upcast
    even if the layer also returns it."""
    function = function_of(sources[0])
    saturates = all(operation_name(source) in ("sigmoid", "softmax") for source in sources)
    is_returnable = saturates and classes.is_keras_call(function)
    return _only_reach_loss(sources, enter(function) if function and is_returnable else None)


def _only_reach_loss(sources: list[ast.AST], within: Frame | None = None) -> bool:
    """Whether values flow only into `add_loss` and metrics, so that their dtype can change."""
    walk = ForwardSlice(*map(Use, sources), within=within)
    sinks = (passed_to(use.node) for use, at, _ in walk.steps() if not at)
    allowed = ("add_loss", "add_metric", "update_state")
    return all(sink and last_name(sink[0].func) in allowed for sink in sinks) and not walk.escapes
