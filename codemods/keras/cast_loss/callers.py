"""What a loss's callers mean for its casts: they may make them needless, or need them too."""

import ast
import posixpath
from collections.abc import Iterator

from ampfix.analysis.frameworks.keras.policy import serves_float64
from ampfix.analysis.project import is_in_test
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.nodes import class_of, function_of, module_of
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.analysis.tensors.keras.operations import has_trait
from ampfix.analysis.values import calls, members
from ampfix.analysis.values.abstract import Frame
from ampfix.codemods.keras.cast_loss.loss_inputs import Casts, casts_for, usage
from ampfix.codemods.keras.cast_loss.losses import Loss, custom_losses


def _loss_round(node: ast.AST | None) -> Loss | None:
    if node is None:
        return None
    module = module_of(node)
    found = module.project.once(custom_losses)[module.path]
    return next((loss for loss in found if loss.function is function_of(node)), None)


def _is_exported(loss: Loss) -> bool:
    """Whether a loss is a public name of a package."""
    module, owner = module_of(loss.function), class_of(loss.function) or loss.function
    marker = posixpath.join(posixpath.dirname(module.path), "__init__.py")
    return marker in module.project.overlay.sources and getattr(owner, "name", "_")[0] != "_"


def must_keep_float64(loss: Loss, casts: Casts) -> bool:
    """A library's loss, which none of its own programs uses, may be given any float dtype."""
    if serves_float64(loss.function):
        return True
    if loss.is_compiled or loss.run or not (casts.is_generic or _is_exported(loss)):
        return False
    cls = class_of(loss.function)
    users = members.constructions(cls) if cls else calls.function_uses(loss.function)
    return all(is_in_test(use.node) or _loss_round(use.node) for use in users)


def is_cast_by_callers(loss: Loss, casts: Casts) -> bool:
    """Whether a helper only ever gets what has been cast to float32, or is about to be."""
    function = loss.function
    if loss.wired_at is not function or calls.is_handed_out(function) or _is_exported(loss):
        return False
    frames = [frame for frame in calls.callers(function) if not is_in_test(frame.call)]
    given = [(calls.argument_for(f, p), f) for f in frames for p in casts.parameters]
    return bool(given) and not casts.parts and all(_is_cast(*found) for found in given)


def _is_cast(node: ast.expr | None, frame: Frame) -> bool:
    facts = dtype_of(node, frame.caller)
    if facts and all(f.dtype == "float32" and has_trait(f.witness, None, "cast") for f in facts):
        return True
    outer = _loss_round(node)
    is_other = outer is not None and outer.function is not frame.function
    return bool(outer and is_other and _parameters_in(node) <= {*casts_for(outer).parameters})


def _parameters_in(node: ast.expr | None) -> set[ast.AST | None]:
    """The bindings of the variable that `node` is, or is a slice of."""
    while isinstance(node, ast.Subscript):
        node = node.value
    return {*definitions(node)} or {None} if isinstance(node, ast.Name) else {None}


def dependants(loss: Loss) -> Iterator[tuple[Loss, Casts]]:
    """The losses that hand this one their prediction, and compute with it themselves as well."""
    for frame in calls.callers(loss.function):
        outer = _loss_round(frame.call)
        if outer is None or outer.function is loss.function:
            continue
        passed = {b for p in loss.predictions for b in _parameters_in(calls.argument_for(frame, p))}
        for parameter in passed.intersection(outer.predictions):
            assert isinstance(parameter, ast.arg)
            own = usage(outer.function, parameter, is_tensor=outer.is_compiled)
            computes = any(function_of(use.node) is outer.function for use in own.arithmetic)
            if own.gives_dtype or computes:
                yield outer, casts_for(outer)
