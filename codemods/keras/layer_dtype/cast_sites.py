"""Where to put a cast: on the call that creates a tensor, or before precision-sensitive work."""

import ast
from collections.abc import Callable

from ampfix.analysis.frameworks.keras.clashes import Clash
from ampfix.analysis.frameworks.keras.downstream import downstream_of
from ampfix.analysis.frameworks.keras.numerics import is_sum
from ampfix.analysis.frameworks.keras.precision import (
    clash,
    distribution_arguments,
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
"""Like the random functions, they mean the same when given another dtype."""

Frames = list[Frame | None]
Consumers = tuple[ast.AST | None, ...]


def half_constants(node: ast.AST, found: Clash, frames: Frames) -> tuple[ast.Call, ...]:
    """The call that creates all the half operands as a constant, for this operation alone."""
    values = {
        whole_of(value) for o in found.to_cast for frame in frames for value in origin(o, frame)
    }
    calls = {getattr(value, "node", None) for value in values}
    if len(calls) != 1 or not isinstance(call := calls.pop(), ast.Call):
        return ()
    is_constant = operations.operation_name(call) in table.CONVERTERS and call.args
    if not (is_constant and operations.dtype_argument(call)) or precision(call.args[0], None).half:
        return ()
    is_local = module_of(call) is module_of(node)
    return (call,) if is_local and _only_reaches(call, (node,), None) else ()


def _loses_precision(node: ast.AST, frame: Frame | None) -> bool:
    """Whether half precision spoils the result: a sum, a logarithm, a probability near 1."""
    is_probability = operations.operation_name(node, frame) in ("sigmoid", "softmax")
    return is_probability or is_sum(node, frame) or operations.has_trait(node, frame, "delicate")


def defining_operations(
    operand: ast.expr, frame: Frame | None, test: Callable[[ast.AST, Frame | None], bool]
) -> list[AllocationSite]:
    """The operations that give `operand` its value, if they pass `test`, or scale or add up the
    results of operations that do."""

    def terms(value: Value) -> list[Value]:
        given = operations.operand_values(value)
        tensors = [v for v in given if not precision_of(v).is_number]
        is_total = isinstance(getattr(getattr(value, "node", None), "op", None), ast.Add)
        return tensors if is_total or len(tensors) == 1 else []

    values = [value for value in origin(operand, frame) if not precision_of(value).is_number]
    sites = (value for value in reachable(values, terms) if isinstance(value, AllocationSite))
    passes = any(test(value.node, value.frame) for value in sites)
    return [value for value in values if passes and isinstance(value, AllocationSite)]


def upcast_sites(operand: ast.expr, frames: Frames, consumer: ast.AST | None) -> list[ast.expr]:
    """The expressions to upcast in place of `operand`: the inputs of its sums and unary operations.

    The cast moves to an earlier statement for precision-sensitive work that only `consumer` uses.
    """
    stays = consumer is None or (is_store(operand) and loops_round(operand))
    match [] if stays else defining_operations(operand, frames[0], _loses_precision):
        case [AllocationSite(source, at)] if source is not operand:
            is_alone = module_of(source) is module_of(operand) and all(
                len(defining_operations(operand, frame, _loses_precision)) == 1 for frame in frames
            )
            if is_alone and _only_reaches(source, (consumer, source), None):
                if isinstance(source, ast.AugAssign) and _starts_as_number(source, at):
                    return upcast_sites(source.value, [at], source)
                if isinstance(source, ast.expr):
                    return upcast_sites(source, [at], None if contains(source, operand) else source)
    inner = operations.operands(operand, frames[0]) or []
    tensors = [o for o in inner if not all(precision(o, frame).is_number for frame in frames)]
    record = operations.record(operand, frames[0])
    joins = record and any(parameter.listed for parameter in record.parameters)
    is_half = all(
        precision(o, f).half and precision(o, f).is_tensor for o in tensors for f in frames
    )
    is_square = len(tensors) == 2 and text(tensors[0]) == text(tensors[1])
    grows = is_square or operations.has_trait(operand, frames[0], "product")
    has_sums = any(defining_operations(tensor, frames[0], is_sum) for tensor in tensors)
    if (len(tensors) == 1 and not joins) or (tensors and (grows or has_sums) and is_half):
        return [found for o in tensors for found in upcast_sites(o, frames, consumer and operand)]
    return [operand]


def _starts_as_number(total: ast.AugAssign, frame: Frame | None) -> bool:
    before = (v for v in origin(total.target, frame) if getattr(v, "node", None) is not total)
    return all(precision_of(value).is_number for value in before)


def is_bound_at(variable: ast.expr, source: ast.Call) -> bool:
    """Whether `variable` already holds its tensor where `source` runs."""
    start = statement_of(source)
    if statement_of(variable) is start:
        return function_of(variable) is function_of(source) and _binds_nothing(start)
    if not isinstance(variable, ast.Name):
        return False
    return all(always_precedes(binding, start) for binding in definitions(variable)) and all(
        contains(function_of(b) or b, source) for b in definitions(variable)
    )


def _binds_nothing(statement: ast.stmt) -> bool:
    return not any(isinstance(n, ast.comprehension | ast.NamedExpr) for n in ast.walk(statement))


def sources_of(
    node: ast.AST, found: Clash, frames: Frames, *, alone: bool = True
) -> tuple[ast.Call, ...]:
    """The calls that could create the float32 operands in half instead; all of them, or none.
    Unless `alone`, their results may also reach other operations that downcast them."""
    sources = []
    for frame in frames:
        for operand in found.to_cast:
            source = _source(operand, frame)
            if source is None or function_of(source) is not function_of(node):
                return ()
            consumers = (node,) if alone else _downcasting_uses(source, frame)
            if not _only_reaches(source, consumers, frame):
                return ()
            sources.append(source)
    return tuple(dict.fromkeys(sources))


def _downcasting_uses(source: ast.Call, frame: Frame | None) -> Consumers:
    """The operations in the function of `source` whose clash is fixed by downcasting its result."""
    return tuple(
        at
        for at in downstream_of(source).operations
        if function_of(at) is function_of(source) and (found := clash(at, frame))
        if found.is_downcast and all(_source(o, frame) is source for o in found.to_cast)
    )


@query(bottom=None)
def _source(node: ast.expr, frame: Frame | None) -> ast.Call | None:
    """The call that creates `node`, if it can be given a half dtype with no other effect."""
    values = origin(node, frame)
    if len(values) != 1 or not isinstance(values[0], AllocationSite):
        return None
    creator = values[0].node
    name = operations.operation_name(creator, frame)
    takes_dtype = operations.is_random_float(creator, frame) or name in _RETYPABLE
    if takes_dtype and isinstance(creator, ast.Call):
        given = distribution_arguments(creator, frame) if name not in _RETYPABLE else []
        is_plain = all(_fits_half(n, frame) for n in given)
        # `keras.backend.zeros` makes a variable.
        is_variable = api(creator, frame) in ("keras.backend.zeros", "keras.backend.ones")
        has_spread = any(keyword.arg is None for keyword in creator.keywords)
        record = operations.record(creator, frame)
        has_kernel = not (record and record.refuses & HALVES)
        return creator if is_plain and has_kernel and not is_variable and not has_spread else None
    operands = operations.operands(creator, frame) or []
    tensors = [operand for operand in operands if not _fits_half(operand, frame)]
    is_exact = operations.has_trait(creator, frame, "exact") or isinstance(
        getattr(creator, "op", None), ast.Add | ast.Sub | ast.Mult | ast.USub
    )
    return _source(tensors[0], frame) if is_exact and len(tensors) == 1 else None


def _fits_half(node: ast.expr, frame: Frame | None) -> bool:
    """Whether `node` is a plain number that float16 can hold."""
    return (
        precision(node, frame).is_number and not is_large(node, frame) and not is_tiny(node, frame)
    )


def _only_reaches(source: ast.AST, consumers: Consumers, frame: Frame | None) -> bool:
    """Whether a tensor flows only into `consumers`, so that its dtype can change."""
    walk = operations.ForwardSlice(Use(source, (), frame))
    for use, at, operands in walk.steps(lambda at, _: at not in consumers):
        if at is None and getattr(parent(use.node), "attr", "") != "shape":
            return False
        others = (operand for operand in operands if operand is not use.node)
        if at not in consumers and not all(_fits_half(other, use.frame) for other in others):
            return False
    return not walk.escapes
