"""Where a cast does most good: at the call that makes a tensor, or before delicate work on it."""

import ast
from collections.abc import Callable

from ampfix.analysis.frameworks.keras.clashes import Clash
from ampfix.analysis.frameworks.keras.digits import onward
from ampfix.analysis.frameworks.keras.positions import is_sum
from ampfix.analysis.frameworks.keras.precision import (
    clash,
    noise_settings,
    precision,
    precision_of,
)
from ampfix.analysis.graphs import reachable
from ampfix.analysis.library import tensorflow as table
from ampfix.analysis.queries import query
from ampfix.analysis.syntax.control_flow import always_precedes, loops_round
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.nodes import (
    contains,
    function_of,
    is_store,
    module_of,
    parent,
    statement_of,
    text,
)
from ampfix.analysis.tensors.facts import HALVES
from ampfix.analysis.tensors.keras import operations
from ampfix.analysis.tensors.numbers import is_large, is_tiny
from ampfix.analysis.values.abstract import AllocationSite, Frame, Value, whole_of
from ampfix.analysis.values.flow import Use
from ampfix.analysis.values.origins import api, origin

_RETYPABLE = ("zeros", "ones", "zeros_like", "ones_like", "cast")
"""Like the noise functions, they can be told another dtype and mean the same."""

Frames = list[Frame | None]
Goals = tuple[ast.AST | None, ...]


def half_constants(node: ast.AST, found: Clash, frames: Frames) -> tuple[ast.Call, ...]:
    """The call that rounds numbers to half for this operation alone, if it makes all the halves."""
    made = {
        whole_of(value) for o in found.to_cast for frame in frames for value in origin(o, frame)
    }
    calls = {getattr(value, "node", None) for value in made}
    if len(calls) != 1 or not isinstance(call := calls.pop(), ast.Call):
        return ()
    is_constant = operations.operation_name(call) in table.CONVERTERS and call.args
    if not (is_constant and operations.dtype_argument(call)) or precision(call.args[0], None).half:
        return ()
    is_near = module_of(call) is module_of(node)
    return (call,) if is_near and _only_serves(call, (node,), None) else ()


def _is_delicate(node: ast.AST, frame: Frame | None) -> bool:
    """Whether half precision spoils the result: a sum, a logarithm, a probability near 1."""
    is_probability = operations.operation_name(node, frame) in ("sigmoid", "softmax")
    return is_probability or is_sum(node, frame) or operations.has_trait(node, frame, "delicate")


def makers(
    operand: ast.expr, frame: Frame | None, test: Callable[[ast.AST, Frame | None], bool]
) -> list[AllocationSite]:
    """The operations that give `operand` its value, if they pass `test`, or scale or add up what
    such operations give."""

    def terms(value: Value) -> list[Value]:
        given = operations.operand_values(value)
        tensors = [v for v in given if not precision_of(v).is_number]
        is_total = isinstance(getattr(getattr(value, "node", None), "op", None), ast.Add)
        return tensors if is_total or len(tensors) == 1 else []

    values = [value for value in origin(operand, frame) if not precision_of(value).is_number]
    made = (value for value in reachable(values, terms) if isinstance(value, AllocationSite))
    passes = any(test(value.node, value.frame) for value in made)
    return [value for value in values if passes and isinstance(value, AllocationSite)]


def innermost(operand: ast.expr, frames: Frames, consumer: ast.AST | None) -> list[ast.expr]:
    """Where a cast up does most good: before a long sum, and before what has no other tensor.

    It goes back to an earlier statement for delicate work that serves nothing but `consumer`.
    """
    stays = consumer is None or (is_store(operand) and loops_round(operand))
    match [] if stays else makers(operand, frames[0], _is_delicate):
        case [AllocationSite(maker, run)] if maker is not operand:
            is_alone = module_of(maker) is module_of(operand) and all(
                len(makers(operand, frame, _is_delicate)) == 1 for frame in frames
            )
            if is_alone and _only_serves(maker, (consumer, maker), None):
                if isinstance(maker, ast.AugAssign) and _starts_as_number(maker, run):
                    return innermost(maker.value, [run], maker)
                if isinstance(maker, ast.expr):
                    return innermost(maker, [run], None if contains(maker, operand) else maker)
    inner = operations.operands(operand, frames[0]) or []
    tensors = [o for o in inner if not all(precision(o, frame).is_number for frame in frames)]
    record = operations.record(operand, frames[0])
    joins = record and any(parameter.listed for parameter in record.parameters)
    is_half = all(
        precision(o, f).half and precision(o, f).is_tensor for o in tensors for f in frames
    )
    is_square = len(tensors) == 2 and text(tensors[0]) == text(tensors[1])
    grows = is_square or operations.has_trait(operand, frames[0], "product")
    has_sums = any(makers(tensor, frames[0], is_sum) for tensor in tensors)
    if (len(tensors) == 1 and not joins) or (tensors and (grows or has_sums) and is_half):
        return [found for o in tensors for found in innermost(o, frames, consumer and operand)]
    return [operand]


def _starts_as_number(total: ast.AugAssign, frame: Frame | None) -> bool:
    before = (v for v in origin(total.target, frame) if getattr(v, "node", None) is not total)
    return all(precision_of(value).is_number for value in before)


def is_ready(like: ast.expr, source: ast.Call) -> bool:
    """Whether a variable already holds its tensor where `source` runs."""
    if statement_of(like) is statement_of(source):
        return function_of(like) is function_of(source) and _binds_nothing(statement_of(like))
    if not isinstance(like, ast.Name):
        return False
    start = statement_of(source)
    return all(always_precedes(binding, start) for binding in definitions(like)) and all(
        contains(function_of(b) or b, source) for b in definitions(like)
    )


def _binds_nothing(statement: ast.stmt) -> bool:
    return not any(isinstance(n, ast.comprehension | ast.NamedExpr) for n in ast.walk(statement))


def sources_of(
    node: ast.AST, found: Clash, frames: Frames, *, alone: bool = True
) -> tuple[ast.Call, ...]:
    """The calls that could make the float32 operands half from the start; all of them, or none.
    Unless `alone`, they may also serve other operations that narrow them."""
    sources = []
    for frame in frames:
        for operand in found.to_cast:
            source = _source(operand, frame)
            if source is None or function_of(source) is not function_of(node):
                return ()
            goals = (node,) if alone else _narrowing(source, frame)
            if not _only_serves(source, goals, frame):
                return ()
            sources.append(source)
    return tuple(dict.fromkeys(sources))


def _narrowing(source: ast.Call, frame: Frame | None) -> Goals:
    """The operations in the function of `source` whose clash is settled by narrowing its result."""
    return tuple(
        at
        for at in onward(source).operations
        if function_of(at) is function_of(source) and (found := clash(at, frame))
        if found.downwards and all(_source(o, frame) is source for o in found.to_cast)
    )


@query(bottom=None)
def _source(node: ast.expr, frame: Frame | None) -> ast.Call | None:
    values = origin(node, frame)
    if len(values) != 1 or not isinstance(values[0], AllocationSite):
        return None
    made = values[0].node
    name = operations.operation_name(made, frame)
    if isinstance(made, ast.Call) and (operations.is_noise(made, frame) or name in _RETYPABLE):
        given = noise_settings(made, frame) if name not in _RETYPABLE else []
        is_plain = all(_is_moderate(setting, frame) for setting in given)
        # `keras.backend.zeros` makes a variable.
        is_variable = api(made, frame) in ("keras.backend.zeros", "keras.backend.ones")
        has_spread = any(keyword.arg is None for keyword in made.keywords)
        record = operations.record(made, frame)
        has_kernel = not (record and record.refuses & HALVES)
        return made if is_plain and has_kernel and not is_variable and not has_spread else None
    operands = operations.operands(made, frame) or []
    tensors = [operand for operand in operands if not _is_moderate(operand, frame)]
    is_exact = operations.has_trait(made, frame, "exact") or isinstance(
        getattr(made, "op", None), ast.Add | ast.Sub | ast.Mult | ast.USub
    )
    return _source(tensors[0], frame) if is_exact and len(tensors) == 1 else None


def _is_moderate(node: ast.expr, frame: Frame | None) -> bool:
    return (
        precision(node, frame).is_number and not is_large(node, frame) and not is_tiny(node, frame)
    )


def _only_serves(source: ast.AST, goals: Goals, frame: Frame | None) -> bool:
    """Whether a tensor flows only into `goals`, so that its dtype can change."""
    walk = operations.ForwardSlice(Use(source, (), frame))
    for use, at, operands in walk.steps(lambda at, _: at not in goals):
        if at is None and getattr(parent(use.node), "attr", "") != "shape":
            return False
        others = (operand for operand in operands if operand is not use.node)
        if at not in goals and not all(_is_moderate(other, use.frame) for other in others):
            return False
    return not walk.escapes
