"""The terms that layers and models add with `add_loss`."""

import ast
from collections.abc import Iterable

from ampfix.analysis.frameworks.half import policy_dtypes, why_half
from ampfix.analysis.frameworks.keras.intent import further_input
from ampfix.analysis.frameworks.keras.positions import is_sum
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
from ampfix.analysis.values.abstract import AllocationSite, Frame, Part, Value, enter
from ampfix.analysis.values.calls import targets
from ampfix.analysis.values.flow import Use
from ampfix.analysis.values.origins import origin


def added_loss_inputs(call: ast.Call) -> list[ast.expr]:
    """The half tensors from which the argument of `add_loss` is computed, where they come in."""
    cls = class_of(function_of(call))
    if cls and classes.is_keras(cls) and sets_own_dtype(cls):
        return []
    found = []
    pending = [node] if (node := argument(call, 0, "losses", "loss")) else []
    for node in pending:
        if not why_half(dtype_of(node), casts=HALVES) and not _is_cast_on_entry(node):
            continue
        makers = _makers(node)
        inner = [operands(maker, None) or [] for maker in makers]
        is_local = all(function_of(maker) is function_of(node) for maker in makers)
        if given := [] if is_local else _helper_inputs(node):
            pending += (operand for operand in given if operand not in pending)
        elif inner and all(inner) and (node in makers or _may_widen(makers)):
            pending += (operand for listed in inner for operand in listed if operand not in pending)
        elif not is_store(node):
            found.append(node)
    return found


def is_late(node: ast.expr) -> bool:
    """Whether `node` is the finished loss, so that a sum or a logarithm is still taken in half."""
    passed = passed_to(node)
    if not passed or last_name(passed[0].func) != "add_loss":
        return False
    made = backward_slice(origin(node))
    return any(is_sum(v.node, v.frame) or has_trait(v.node, v.frame, "delicate") for v in made)


def _helper_inputs(node: ast.expr) -> list[ast.expr]:
    """The arguments of the repository's function that computes `node` from them alone."""
    call = node
    if isinstance(node, ast.Name) and len(bindings := definitions(node)) == 1:
        match parent(bindings[0]):
            case ast.Assign(value=value) if _only_serve_loss([value]):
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
    follows_them = not any(why_half(policy_dtypes(leaf)) and not _is_told(leaf) for leaf in leaves)
    return arguments(call) if follows_them else []


def _is_helper(call: ast.Call) -> bool:
    return bool(targets(call)) and not applies_layer(call, None)


def _is_told(value: Value) -> bool:
    """Whether a tensor is made in the dtype of another, as with `cast(mask, x.dtype)`."""
    told = dtype_argument(value.node, value.frame) if isinstance(value, AllocationSite) else None
    return last_name(told) == "dtype"


def _is_cast_on_entry(node: ast.expr) -> bool:
    """Whether `node` is a further argument of `call`, which Keras 3 casts as it does the first."""
    return isinstance(node, ast.Name) and bool(
        further_input(node) and why_half(policy_dtypes(node))
    )


def _makers(node: ast.expr) -> list[ast.AST]:
    """The operations that give `node` its value; none if something else may."""
    if isinstance(node, ast.BinOp | ast.UnaryOp) or (
        isinstance(node, ast.Call) and not _is_helper(node)
    ):
        return [node]
    values = origin(node)
    made = [value.node for value in values if isinstance(value, AllocationSite)]
    return made if len(made) == len(values) else []


def _may_widen(makers: list[ast.AST]) -> bool:
    """A half probability is 1 too soon, so it is widened even if the layer also returns it."""
    function = function_of(makers[0])
    saturates = all(operation_name(maker) in ("sigmoid", "softmax") for maker in makers)
    is_returnable = saturates and classes.is_keras_call(function)
    return _only_serve_loss(makers, enter(function) if function and is_returnable else None)


def _only_serve_loss(makers: list[ast.AST], within: Frame | None = None) -> bool:
    """Whether values go nowhere but into `add_loss` and metrics, so that their dtype can change."""
    walk = ForwardSlice(*map(Use, makers), within=within)
    sinks = (passed_to(use.node) for use, at, _ in walk.steps() if not at)
    allowed = ("add_loss", "add_metric", "update_state")
    return all(sink and last_name(sink[0].func) in allowed for sink in sinks) and not walk.escapes
