"""Calls of torch's binary cross-entropy on probabilities, and the sigmoids that feed them."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from ampfix.analysis.frameworks.torch import autocast
from ampfix.analysis.library.autocast import BCE
from ampfix.analysis.syntax.control_flow import in_order, loops_round, precedes
from ampfix.analysis.syntax.definitions import definitions, reads, reads_in
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    argument,
    arguments,
    call_of,
    class_of,
    contains,
    function_of,
    method_call_on,
    module_of,
    parent,
    scope_of,
    statement_of,
)
from ampfix.analysis.tensors.operations import Operation
from ampfix.analysis.tensors.torch.operations import library_name, operation
from ampfix.analysis.values.flow import Flow, uses
from ampfix.analysis.values.origins import api, origin
from ampfix.analysis.values.references import library_references

_SIGMOIDS = ("sigmoid", "nn.functional.sigmoid", "special.expit")


@dataclass(frozen=True, slots=True)
class BceLoss:
    """A mention of the function or the class, with the calls that compute the loss through it."""

    reference: ast.expr
    calls: tuple[ast.Call, ...]
    is_private: bool
    """Whether those calls are its only use, and reach nothing else."""


@dataclass(frozen=True, slots=True)
class Sigmoid:
    call: ast.Call
    logits: ast.expr
    read: ast.Name | None = None
    """The variable through which the loss gets the probabilities, if it does not hold the call."""
    is_only_read: bool = False
    is_named: bool = False
    """Whether `logits` is a variable that still holds them at the loss."""


def losses(module: Module) -> Iterator[BceLoss]:
    for reference, name in library_references(module, *BCE):
        is_class = name.endswith("Loss")
        source = call_of(reference) if is_class else reference
        if source is None:
            continue
        walk = Flow([source])
        ends = [use.node for use in walk if not use.path]
        applied = dict.fromkeys(call for end in ends if (call := call_of(end)))
        others = [end for end in ends if not call_of(end) and not method_call_on(end)]
        shared = any(len(origin(call.func)) > 1 for call in applied)
        if applied or is_class:
            yield BceLoss(reference, tuple(applied), not (others or walk.escapes or shared))


def is_bce(call: ast.Call) -> bool:
    return any(library_name(value) in BCE for value in origin(call.func))


def tensors(call: ast.Call) -> tuple[ast.expr, ast.expr] | None:
    """The probabilities and the targets."""
    given, target = argument(call, 0, "input"), argument(call, 1, "target")
    return (given, target) if given and target else None


def _sigmoid_input(node: ast.AST) -> ast.expr | None:
    if not isinstance(node, ast.Call):
        return None
    if (op := operation(node)) and op.name in _SIGMOIDS:
        return op.argument(0, "input")
    layers = {library_name(value) for value in origin(node.func)}
    return argument(node, 0) if layers == {"torch.nn.Sigmoid"} and not api(node) else None


def _is_changed_in_place(name: ast.Name) -> bool:
    for read in reads_in(scope_of(name).owner(name.id), name.id):
        above, called = parent(read), method_call_on(read)
        stored = isinstance(above, ast.Subscript) and isinstance(above.ctx, ast.Store)
        if stored or (called and called[0].endswith("_")):
            return True
    return False


def _holds_until(name: ast.Name, later: ast.AST) -> bool:
    """Whether nothing rebinds or alters a variable between its read at `name` and `later`."""
    bindings = scope_of(name).owner(name.id).bindings.get(name.id, [])
    start = statement_of(name)
    after = (b for b in bindings if contains(start, b) or precedes(start, b))
    rebound = any(precedes(binding, later) for binding in after)
    same_loops = all(loop in loops_round(name) for loop in loops_round(later))
    return not rebound and same_loops and not _is_changed_in_place(name)


def sigmoid_behind(given: ast.expr) -> Sigmoid | None:
    """The sigmoid, in the same function, whose result reaches the loss at most reshaped."""
    while (op := operation(given)) and _only_reshapes(op) and op.receiver:
        given = op.receiver
    if isinstance(given, ast.Call):
        return Sigmoid(given, logits) if (logits := _sigmoid_input(given)) else None
    if not isinstance(given, ast.Name) or len(bindings := definitions(given)) != 1:
        return None
    match parent(binding := bindings[0]):
        case ast.Assign(targets=[_], value=ast.Call() as call) if logits := _sigmoid_input(call):
            if scope_of(call) is not scope_of(given) or not precedes(call, given):
                return None
            if _is_changed_in_place(given):
                return None
            is_local = function_of(binding) is not None or not _is_exported(binding)
            is_named = isinstance(logits, ast.Name) and _holds_until(logits, given)
            return Sigmoid(call, logits, given, is_local and reads(binding) == [given], is_named)
    return None


def _is_exported(binding: ast.AST) -> bool:
    module = module_of(binding)
    return bool(class_of(binding)) or any(module_of(u.node) is not module for u in uses(binding))


def sigmoid_number(sigmoid: Sigmoid) -> int:
    """How many sigmoids come before this one in its scope, so that each can get its own name."""
    own = (
        c for c in module_of(sigmoid.call).all(ast.Call) if scope_of(c) is scope_of(sigmoid.call)
    )
    return in_order(filter(_sigmoid_input, own)).index(sigmoid.call)


def ignores_autocast(node: ast.AST) -> bool:
    return autocast.ignores_autocast(node) or _sigmoid_input(node) is not None


def _only_reshapes(op: Operation) -> bool:
    is_whole = op.name not in ("detach", "split", "chunk", "unbind") and not op.given("match")
    return op.has("view", "selects") and is_whole and not op.given("fill", "bound")


def needs_autocast(node: ast.AST) -> bool:
    """Whether some code runs more than these losses and operations that autocast ignores."""
    inner = (n for n in ast.walk(node) if not ignores_autocast(n))
    return any(not (isinstance(n, ast.Call) and is_bce(n)) for n in inner)


def computed_arguments(call: ast.Call) -> list[ast.expr]:
    return [given for given in arguments(call) if needs_autocast(given)]
