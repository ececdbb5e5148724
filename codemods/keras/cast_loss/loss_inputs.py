"""Which arguments of a loss can be cast to float32, judged by what its body does with them."""

import ast
from dataclasses import dataclass, field

from ampfix.analysis.frameworks.half import why_half
from ampfix.analysis.graphs import reachable
from ampfix.analysis.library import tensorflow as table
from ampfix.analysis.library.ops import OPERANDS, Op
from ampfix.analysis.library.third_party import NON_KERAS_MATH
from ampfix.analysis.syntax.definitions import reads
from ampfix.analysis.syntax.nodes import (
    Callable,
    argument,
    call_of,
    class_of,
    contains,
    inner_scope,
    is_store,
    last_name,
    literal,
    parameters,
    parent,
    passed_to,
    walk_running,
)
from ampfix.analysis.tensors.dtypes import dtype_of, named_dtypes
from ampfix.analysis.tensors.facts import HALVES, INTEGERS, Fact, all_are
from ampfix.analysis.tensors.keras import graph
from ampfix.analysis.tensors.keras.operations import (
    builtin_loss,
    direct_consumer,
    dtype_argument,
    keeps_dtype,
    operand_values,
    operation_name,
    operation_on,
    record,
)
from ampfix.analysis.values import calls, containers
from ampfix.analysis.values.abstract import Unknown, whole_of
from ampfix.analysis.values.call_graph import own_calls
from ampfix.analysis.values.flow import Flow, Use
from ampfix.analysis.values.frames import chain, enter
from ampfix.analysis.values.origins import api, origin
from ampfix.analysis.values.signatures import default_of
from ampfix.codemods.keras.cast_loss.losses import Loss

_DERIVED = "derived"
"""The mark on a value that arithmetic has derived from the argument."""
_SHAPE = ("shape", "ndim", "get_shape", "set_shape", "dtype")
_COMPLEX_PARTS = ("real", "imag", "conj", "angle", "fft", "ifft", "fft2d", "ifft2d", "irfft")
_CONTAINER_BUILTINS = ("builtins.isinstance", "builtins.zip", "builtins.enumerate", "builtins.list")


@dataclass(slots=True)
class ArgumentUse:
    """What a loss does with one argument, and with the values derived from it."""

    arithmetic: list[Use] = field(default_factory=list)
    """Where it first goes into float arithmetic."""
    needs_own_dtype: bool = False
    is_cast: bool = False
    is_container: bool = False
    is_numpy: bool = False
    is_complex: bool = False
    lacks_kernel: bool = False
    """Whether it goes into an operation that raises on half."""
    is_used_here: bool = False
    """Whether the function computes with it, and does not merely pass it to a helper."""
    unresolved: set[ast.Call] = field(default_factory=set)
    co_operands: list[tuple[ast.AST, ast.expr, Use]] = field(default_factory=list)
    """Each operation on it, with another operand of that operation."""
    dtype_is_read: bool = False


def argument_usage(function: Callable, parameter: ast.arg, *, is_tensor: bool) -> ArgumentUse:
    found = ArgumentUse(is_container=_is_container(parameter, is_tensor))
    walk = Flow(tensor=True, within=enter(function))
    walk.bind(Use(parameter, (), enter(function)))
    for use in walk:
        consumer = direct_consumer(use.node)
        if consumer is None or (isinstance(consumer, ast.Attribute) and consumer.attr in _SHAPE):
            found.dtype_is_read |= last_name(consumer) == "dtype" and contains(function, use.node)
            continue
        found.is_used_here |= use.mark != _DERIVED and contains(function, use.node)
        if (mark := _record_use(found, use, consumer)) is not None:
            walk.push(Use(consumer, (), use.frame, mark))
    return found


def _record_use(found: ArgumentUse, use: Use, consumer: ast.AST) -> str | None:
    """Record what `consumer` does with the value, and return the mark to follow its result with."""
    is_direct = use.mark != _DERIVED
    name, library = operation_name(consumer, use.frame), api(consumer, use.frame)
    op = record(consumer, use.frame)
    operands = (operation_on(use.node, use.frame) or (consumer, []))[1]
    found.co_operands += ((consumer, other, use) for other in operands if other is not use.node)
    if isinstance(consumer, ast.Call):
        if dtype_argument(consumer, use.frame):
            found.is_cast |= is_direct and op is not None and "cast" in op.traits
            return None
        if loss := builtin_loss(consumer, use.frame):
            if is_direct and (operands or "sparse" not in loss.lower()):
                found.arithmetic.append(use)
            return _DERIVED if operands else None
    found.lacks_kernel |= bool(operands) and _needs_float32(op)
    if name in _COMPLEX_PARTS:
        found.is_complex = True
    elif (op and op.dtype == "int64") or name in table.NO_TENSOR or library == "builtins.print":
        pass
    elif isinstance(consumer, ast.Compare) or (op and op.dtype == "bool"):
        others = operands
        if isinstance(consumer, ast.Compare):
            others = [consumer.left, *consumer.comparators]
        facts = [f for other in others if other is not use.node for f in dtype_of(other, use.frame)]
        if any(f.kind == "tf" and f.dtype in INTEGERS for f in facts):
            found.needs_own_dtype = True
        elif (
            is_direct and operands and (_needs_float32(op) or _has_tensor_side(facts, others, use))
        ):
            found.arithmetic.append(use)
    elif operands and (_keeps_integers(op) or _is_integer_arithmetic(consumer, operands, use)):
        return use.mark
    elif operands and not (op and ("float32" in op.refuses or name.startswith("floor"))):
        found.arithmetic += [use] if is_direct else []
        return None if op and op.dtype == "complex" else _DERIVED
    elif isinstance(consumer, ast.Attribute) or library.startswith(NON_KERAS_MATH):
        found.is_numpy |= is_direct
    elif isinstance(consumer, ast.Call) and not name:
        if graph.applies_layer(consumer, use.frame):
            return None
        found.unresolved |= {consumer} if is_direct else set()
    elif not isinstance(consumer, ast.FormattedValue | ast.Assert):
        found.needs_own_dtype |= is_direct
        return use.mark if operands else None
    return None


def _needs_float32(op: Op | None) -> bool:
    return op is not None and "float16" in op.refuses and "float32" not in op.refuses


def _has_tensor_side(facts: list[Fact], compared: list[ast.expr], use: Use) -> bool:
    """Whether the other side of a comparison is a tensor, or comes from an argument of the loss."""
    if any(fact.kind == "tf" for fact in facts):
        return True
    sides = (
        value for node in compared if node is not use.node for value in origin(node, use.frame)
    )
    roots = map(whole_of, reachable(sides, lambda value: operand_values(whole_of(value))))
    start = [*chain(use.frame)][-1:]
    own = {parameter for frame in start for parameter in parameters(frame.function)}
    return any(isinstance(root, Unknown) and root.node in own for root in roots)


def _keeps_integers(op: Op | None) -> bool:
    """Whether a unary operation accepts any dtype, so that the use of its result decides."""
    if op is None or op.result_dtype("int64") != "int64" or "int64" in op.refuses:
        return False
    is_float_math = "delicate" in op.traits and "count" not in op.traits
    return len(op.having(*OPERANDS)) == 1 and not is_float_math and "product" not in op.traits


def _is_integer_arithmetic(at: ast.AST, operands: list[ast.expr], use: Use) -> bool:
    """Whether integer labels would stay integers, as in `labels - 1`."""
    if not isinstance(at, ast.BinOp) or isinstance(at.op, ast.Div):
        return False
    others = [other for other in operands if other is not use.node]
    return all(all_are(dtype_of(other, use.frame), "int64") for other in others)


def _is_container(parameter: ast.arg, is_tensor: bool) -> bool:
    indexed = other = False
    for read in reads(parameter):
        above = parent(read)
        passed = passed_to(read)
        key = literal(above.slice) if isinstance(above, ast.Subscript) else ...
        match above:
            case ast.Assign(targets=[ast.Tuple() | ast.List()]) | ast.Starred():
                return True
            case (
                ast.For()
                | ast.comprehension()
                | ast.Compare(ops=[ast.Is() | ast.IsNot() | ast.In()])
            ):
                return True
            case ast.Attribute(attr="items" | "keys" | "values" | "get"):
                return True
            case ast.Subscript(slice=index) if above.value is read and not isinstance(
                index, ast.Tuple | ast.Slice
            ):
                indexed = True
                if isinstance(key, str) or any(f.dtype == "str" for f in dtype_of(index)):
                    return True
            case _:
                other = other or not (passed and api(passed[0]) == "builtins.len")
                if passed and api(passed[0]) in _CONTAINER_BUILTINS:
                    return True
    return indexed and not other and not is_tensor


def manages_dtype(function: Callable) -> bool:
    """Whether a loss takes a dtype, or names a half or double type itself."""
    args, cls = function.args, class_of(function)
    dtypes = (argument(call, None, "dtype") for call in graph.base_initialisers(cls)) if cls else ()
    if any("float64" in named_dtypes(dtype) for dtype in dtypes):
        return True
    if any(p.arg == "dtype" for p in (*parameters(function), *args.kwonlyargs)):
        return True
    named = (n for n in walk_running(function) if isinstance(n, ast.Attribute | ast.Constant))
    spelled = (
        n for n in named if (last_name(n) or literal(n)) in ("float16", "bfloat16", "float64")
    )
    return any(HALVES.union(["float64"]).intersection(named_dtypes(n)) for n in spelled)


@dataclass(frozen=True, slots=True)
class Casts:
    parameters: tuple[ast.arg, ...] = ()
    obstacle: tuple[ast.AST, str] | None = None
    parts: tuple[ast.AST, ...] = ()
    """The parts of a target to cast, where it cannot be cast whole."""
    is_generic: bool = False
    """Whether the loss follows the dtype of its prediction."""
    raises: bool = True
    """Whether a half prediction makes the loss raise, and does not merely lose precision."""


def casts_for(loss: Loss) -> Casts:
    """The parameters to cast at the top of a loss, in the order of its signature."""
    function = loss.function
    if manages_dtype(function) or any(_is_given_float64(p, loss) for p in loss.predictions):
        return Casts()
    inputs = (*loss.predictions, *loss.targets)
    usages = {p: argument_usage(function, p, is_tensor=loss.is_compiled) for p in inputs}
    predictions = [usages[p] for p in loss.predictions]
    if any(
        (u.is_cast and not _has_float32_operand(u)) or u.is_numpy or u.is_complex
        for u in predictions
    ):
        return Casts()
    wanted = [
        p
        for p in loss.predictions
        if usages[p].arithmetic and not usages[p].is_container and not _is_given_container(p, loss)
    ]
    is_generic = any(u.dtype_is_read for u in predictions)
    is_used_here = is_generic or any(u.is_used_here for u in usages.values())
    if not wanted or (not is_used_here and _delegates_to_loss(function)):
        return Casts()
    parts: list[ast.AST] = []
    for target in loss.targets:
        own = usages[target]
        plain = not (own.needs_own_dtype or own.unresolved or own.is_container or own.is_numpy)
        can_cast = plain and not _is_given_container(target, loss)
        if own.arithmetic and can_cast and _is_data(target, loss, own, predictions):
            wanted.append(target)
        elif own.unresolved and (
            own.arithmetic or any(own.unresolved & u.unresolved for u in predictions)
        ):
            return Casts()
        elif not can_cast:
            parts += _parts_to_cast(own, predictions, loss)
    if outside := next((part for part in parts if not contains(function, part)), None):
        return Casts((), (outside, "a part of its target, which may be half, is used in a helper"))
    for parameter in wanted:
        for at, other, use in usages[parameter].co_operands:
            if any(f.kind == "tf" and f.dtype == "float64" for f in dtype_of(other, use.frame)):
                return Casts()
            if _is_half_from_outside(other, use, function):
                return Casts((), (at, "it meets a half tensor that is not one of its arguments"))
    in_order = tuple(p for p in parameters(function) if p in wanted)
    # `fit` gives a loss both arguments in one dtype.
    uses_target = not loss.is_fitted and any(_has_tensor_operand(u) for u in predictions)
    raises = uses_target or any(u.lacks_kernel or _has_float32_operand(u) for u in predictions)
    return Casts(in_order, None, tuple(dict.fromkeys(parts)), is_generic, raises)


def _has_tensor_operand(prediction: ArgumentUse) -> bool:
    others = (dtype_of(other, use.frame) for _, other, use in prediction.co_operands)
    return any(fact.kind not in ("python", "numpy") for facts in others for fact in facts)


def _has_float32_operand(prediction: ArgumentUse) -> bool:
    """Whether an operation combines the half prediction with a float32 tensor."""
    others = (dtype_of(other, use.frame) for _, other, use in prediction.co_operands)
    return any(all_are(facts, "float32") and facts[0].kind == "tf" for facts in others)


def _parts_to_cast(
    target: ArgumentUse, predictions: list[ArgumentUse], loss: Loss
) -> list[ast.AST]:
    """The parts of a target that would clash with the float32 prediction if left in half."""
    given = (dtype_of(n, frame) for p in loss.targets for n, frame in loss.arguments_for(p))
    if loss.tape_call and not any(why_half(facts, casts=HALVES) for facts in given):
        return []  # A step's data is not half.
    on_prediction = {at for prediction in predictions for at, _, _ in prediction.co_operands}
    combined = [use for at, _, use in target.co_operands if at in on_prediction]
    return [
        use.node
        for use in target.arithmetic
        if not use.path and not is_store(use.node)
        if use in combined or not target.needs_own_dtype
        if not all_are(dtype_of(use.node, use.frame), "float32")
    ]


def _delegates_to_loss(function: Callable) -> bool:
    entered = (frame for call in own_calls(function) for frame in calls.targets(call))
    return any({"y_true", "y_pred"} <= {p.arg for p in parameters(f.function)} for f in entered)


def _is_given_float64(parameter: ast.arg, loss: Loss) -> bool:
    """Whether a caller passes float64 or complex values, which a cast would damage."""
    facts = (fact for given in loss.arguments_for(parameter) for fact in dtype_of(*given))
    kinds = ("tf",) if loss.is_compiled else ("tf", "numpy")
    return any(fact.kind in kinds and fact.dtype in ("float64", "complex") for fact in facts)


def _is_given_container(parameter: ast.arg, loss: Loss) -> bool:
    """Whether a caller passes a tuple, a dict or None, which a cast would stack or reject."""
    default = default_of(parameter)
    values = [v for node, frame in loss.arguments_for(parameter) for v in origin(node, frame)]
    return (default is not None and literal(default) is None) or any(
        containers.is_mapping(v) or isinstance(getattr(v, "node", None), ast.Tuple) for v in values
    )


def _is_data(
    parameter: ast.arg, loss: Loss, own: ArgumentUse, predictions: list[ArgumentUse]
) -> bool:
    """Whether a target is data. A tape's loss also takes plain numbers, which need no cast."""
    if loss.tape_call is None:
        return True
    facts = [fact for given in loss.arguments_for(parameter) for fact in dtype_of(*given)]
    if facts and all(fact.kind == "python" and fact.scalar for fact in facts):
        return False
    on_prediction = {at for prediction in predictions for at, _, _ in prediction.co_operands}
    scales = ast.Mult | ast.Div | ast.Pow
    compared = any(
        at in on_prediction
        and use.mark != _DERIVED
        and not isinstance(getattr(at, "op", None), scales)
        for at, _, use in own.co_operands
        if keeps_dtype(at, use.frame)  # A comparison may be with a threshold.
    )
    is_only = len(loss.targets) == 1 and len(loss.predictions) == 1
    return compared or is_only or any(fact.kind in ("tf", "numpy") for fact in facts)


def _is_half_from_outside(other: ast.expr, use: Use, function: Callable) -> bool:
    own = inner_scope(function)
    names = (n for n in walk_running(other) if isinstance(n, ast.Name) and contains(function, n))
    free = [n for n in names if own.owner(n.id) is not own and not call_of(n)]
    inside = (e for e in graph.producers(other, use.frame) if contains(function, e.site))
    found = [*inside, *(producer for name in free for producer in graph.producers(name, use.frame))]
    return any((p.layer or isinstance(p.site, ast.Call)) and not graph.is_pinned(p) for p in found)
