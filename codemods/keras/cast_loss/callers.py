"""How a loss's callers affect its casts: they may have cast already, or need casts too."""

import ast
from collections.abc import Iterable, Iterator

from ampfix.analysis.frameworks.keras.policy import may_get_float64
from ampfix.analysis.frameworks.libraries import is_exported
from ampfix.analysis.graphs import reachable
from ampfix.analysis.project import is_in_test
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.nodes import call_of, class_of, function_of, is_store, module_of
from ampfix.analysis.tensors.dtype_names import dtype_source, spelled_dtypes
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.analysis.tensors.facts import all_are
from ampfix.analysis.tensors.keras.operations import (
    ForwardSlice,
    backward_slice,
    dtype_argument,
    dtype_sources,
    has_trait,
    operand_values,
)
from ampfix.analysis.values import calls, members
from ampfix.analysis.values.abstract import (
    APPLIED,
    AUTOCAST,
    AllocationSite,
    Frame,
    Instance,
    Part,
    Value,
)
from ampfix.analysis.values.flow import Use
from ampfix.analysis.values.frames import enter
from ampfix.analysis.values.origins import is_opaque, origin
from ampfix.analysis.values.signatures import argument_for, explicit_parameters
from ampfix.codemods.keras.cast_loss.loss_inputs import Casts, argument_usage, casts_for
from ampfix.codemods.keras.cast_loss.losses import Loss, custom_losses


def _as_loss(function: ast.AST | None) -> Loss | None:
    if function is None:
        return None
    module = module_of(function)
    found = module.project.once(custom_losses)[module.path]
    return next((loss for loss in found if loss.function is function), None)


def _enclosing_loss(node: ast.AST | None) -> Loss | None:
    return _as_loss(function_of(node)) if node else None


def _is_exported(loss: Loss) -> bool:
    return is_exported(class_of(loss.function) or loss.function)


def must_keep_float64(loss: Loss, casts: Casts) -> bool:
    """Whether the casts must keep float64: a library's public loss may be given any float dtype."""
    if may_get_float64(loss.function) or _is_given_any_dtype(loss):
        return True
    if loss.is_compiled or loss.tape_call or not (casts.is_generic or _is_exported(loss)):
        return False
    cls = class_of(loss.function)
    users = members.constructions(cls) if cls else calls.function_uses(loss.function)
    return all(is_in_test(use.node) or _enclosing_loss(use.node) for use in users)


def _is_given_any_dtype(loss: Loss) -> bool:
    """Whether a caller creates the prediction in a dtype that is only known at run time."""
    given = (found for p in loss.predictions for found in loss.arguments_for(p))
    values = (value for node, frame in given for value in origin(node, frame))
    sites = backward_slice(values)
    dtypes = (v for s in sites for v in origin(dtype_argument(s.node, s.frame), s.frame))
    return any(dtype_source(value) is None and "" in spelled_dtypes(value) for value in dtypes)


def is_cast_by_callers(loss: Loss, casts: Casts) -> bool:
    """Whether every caller passes values that are, or will be, cast to float32."""
    function = loss.function
    if loss.registered_at is not function or calls.function_escapes(function) or _is_exported(loss):
        return False
    frames = [frame for frame in calls.callers(function) if not is_in_test(frame.call)]
    given = [(argument_for(f, p), f) for f in frames for p in casts.parameters]
    return bool(given) and not casts.parts and all(_is_cast(*found) for found in given)


def _is_cast(node: ast.expr | None, frame: Frame) -> bool:
    facts = dtype_of(node, frame.caller)
    if facts and all(f.dtype == "float32" and has_trait(f.witness, None, "cast") for f in facts):
        return True
    outer = _enclosing_loss(node)
    is_other = outer is not None and outer.function is not frame.function
    return bool(outer and is_other and _bindings_of(node) <= {*casts_for(outer).parameters})


def _bindings_of(node: ast.expr | None) -> set[ast.AST | None]:
    """The bindings of the variable that `node` is, or is a slice of."""
    while isinstance(node, ast.Subscript):
        node = node.value
    return {*definitions(node)} or {None} if isinstance(node, ast.Name) else {None}


def _call_frames(loss: Loss) -> list[Frame]:
    """The frames of a loss's calls, including those through `Loss.__call__`."""
    function, cls = loss.function, class_of(loss.function)
    frames = list(calls.callers(function))
    if cls and getattr(function, "name", "") == "call":
        object_calls = (call_of(use.node) for use in members.object_uses(cls, "call"))
        frames += (enter(function, call, None, Instance(cls)) for call in object_calls if call)
    return [frame for frame in frames if not is_in_test(frame.call)]


def dependent_casts(loss: Loss) -> tuple[list[tuple[Loss, Casts]], list[ast.expr]]:
    """What must become float32 with a loss: the losses that call it and, in other callers, the
    tensors in the prediction's dtype that are combined with its result or passed to it too."""
    outer_losses: dict[Loss, Casts] = {}
    operands: list[ast.expr] = []
    for frame in _call_frames(loss):
        outer = _enclosing_loss(frame.call)
        if outer and outer.function is loss.function:
            continue
        if outer and (casts := casts_for(outer)).parameters:
            outer_losses[outer] = casts
            continue
        given = [node for p in loss.predictions if (node := argument_for(frame, p))]
        if not all(all_are(dtype_of(node), "float32") for node in given):
            sources = {value for node in given for value in _dtype_roots(node)}
            related = (*_extra_arguments(loss, frame), *_combined_with_result(frame))
            operands += (node for node in related if not sources.isdisjoint(_dtype_roots(node)))
    return list(outer_losses.items()), list(dict.fromkeys(operands))


def _dtype_roots(node: ast.expr) -> set[Value]:
    """The layer results and unknown tensors that determine the dtype of `node`."""

    def inputs(value: Value) -> Iterable[Value]:
        if isinstance(value, Part):
            return [value.whole] if value.subscript else []
        if isinstance(value, AllocationSite) and (dtype := dtype_argument(value.node, value.frame)):
            return dtype_sources(dtype, value.frame)
        return operand_values(value)

    found = reachable(origin(node), inputs)
    return {v for v in found if is_opaque(v) or getattr(v, "api", "") in (APPLIED, AUTOCAST)}


def _extra_arguments(loss: Loss, frame: Frame) -> Iterator[ast.expr]:
    for parameter in explicit_parameters(frame):
        given = argument_for(frame, parameter)
        if given and parameter not in (*loss.predictions, *loss.targets):
            own = argument_usage(loss.function, parameter, is_tensor=False)
            if own.arithmetic and not (own.is_container or own.needs_own_dtype):
                yield given


def _combined_with_result(frame: Frame) -> Iterator[ast.expr]:
    assert frame.call
    caller = function_of(frame.call)
    walk = ForwardSlice(Use(frame.call), within=enter(caller) if caller else None)
    results: set[ast.AST] = set()
    others: list[ast.expr] = []
    for use, at, operands in walk.steps(lambda _, use: not use.path):
        if at and not use.path:
            results.add(use.node)
            others += operands
    local = (node for node in others if function_of(node) is caller and node not in results)
    return (node for node in local if not is_store(node) and not _is_loss_result(node))


def _is_loss_result(node: ast.expr) -> bool:
    """Whether `node` is computed from another loss, which gets its own casts."""
    frames = (site.frame for site in backward_slice(origin(node)))
    return any(_as_loss(frame.function) for frame in frames if frame and frame.call)
