"""Fixes for code that handles gradients without regard to autocast or the loss scale."""

import ast
from collections.abc import Iterator

from ampfix.analysis.library.gradients import CLIPS
from ampfix.analysis.syntax.control_flow import precedes
from ampfix.analysis.syntax.definitions import reads
from ampfix.analysis.syntax.nodes import (
    Def,
    argument,
    block_of,
    class_of,
    contains,
    function_of,
    inner_scope,
    is_simple,
    last_name,
    module_of,
    parameters,
    scope_of,
    statement_of,
    text,
)
from ampfix.analysis.values import classes
from ampfix.analysis.values.abstract import Function
from ampfix.analysis.values.calls import library_calls, method_calls, receiver
from ampfix.analysis.values.origins import origin
from ampfix.edits import loss_scales
from ampfix.edits.custom_functions import carry_autocast
from ampfix.edits.expressions import as_operand, replace, wrap
from ampfix.edits.scalers import unscale
from ampfix.errors import EditError
from ampfix.repair.run_fixes import Change, RunFix, edited, joined, wrapped
from ampfix.verify.operations import OpTrace


def custom_function(node: ast.AST, trace: OpTrace, evidence: str) -> Iterator[RunFix]:
    """The fix for a fault in an `autograd.Function`'s `backward`, which has no autocast."""
    backward = function_of(node)
    cls = class_of(backward)
    if not (cls and isinstance(backward, Def) and backward.name == "backward" and trace.device):
        return
    if not any(base.endswith("Function") for base in classes.library_bases(cls)):
        return
    # The run used one device, but the program or its trainer may choose another.
    names_gpu = trace.device == "cpu" and module_of(cls).project.mentioning("cuda")
    may_have_gpu = trace.device == "cuda" or names_gpu
    try:
        change = edited(carry_autocast(cls, "" if may_have_gpu else trace.device))
    except EditError:
        return
    message = (
        f"`{cls.name}.backward` ran outside autocast ({evidence}). It now runs as `forward` did."
    )
    if change:
        yield RunFix(change, backward, message)


def _scaler_steps(at: ast.AST) -> Iterator[tuple[ast.Call, ast.expr, ast.expr]]:
    """Each `scaler.step(optimizer)` call of the file, with its scaler and its optimizer."""
    updated = {
        text(owner) for call in method_calls(module_of(at), "update") if (owner := receiver(call))
    }
    for call in method_calls(module_of(at), "step"):
        scaler, optimizer = receiver(call), argument(call, 0, "optimizer")
        if scaler and optimizer and text(scaler) in updated and is_simple(optimizer):
            yield call, scaler, optimizer


def _is_in_scope(scaler: ast.expr, at: ast.AST) -> bool:
    """Whether the scaler's name refers to the same object in a callback written at `at`."""
    name = next(node for node in ast.walk(scaler) if isinstance(node, ast.Name))
    if name.id == "self":
        methods = [function for function in (function_of(at), function_of(name)) if function]
        return len(methods) == 2 and class_of(methods[0]) is class_of(methods[1])
    return scope_of(name).owner(name.id) is scope_of(at).owner(name.id)


def _unscale_hooks(statement: ast.stmt, evidence: str) -> Iterator[RunFix]:
    calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
    for call in (call for call in calls if last_name(call.func) == "register_hook" and call.args):
        scalers = (scaler for _, scaler, _ in _scaler_steps(call) if _is_in_scope(scaler, call))
        if (scaler := next(scalers, None)) is None:
            continue
        hook, scale = call.args[0], f"{text(scaler)}.get_scale()"
        if isinstance(hook, ast.Lambda) and parameters(hook):
            uses = reads(parameters(hook)[0])
            change = joined(wrapped(use, wrap(use, "(", f" / {scale})")) for use in uses)
            is_atom = isinstance(hook.body, ast.Call)
            change += wrapped(
                hook.body, wrap(hook.body, "(" * (not is_atom), f"{')' * (not is_atom)} * {scale}")
            )
        elif all(isinstance(v, Function) and inner_scope(v.node).returns for v in origin(hook)):
            change = edited(
                replace(hook, f"lambda grad: {as_operand(hook)}(grad / {scale}) * {scale}")
            )
        else:
            continue
        message = f"This hook saw scaled gradients: {evidence}. It now sees their true size."
        yield RunFix(change, call, message)


def _unscale_before_use(statement: ast.stmt, evidence: str) -> Iterator[RunFix]:
    """Insert `unscale_` before the code between the backward pass and the step."""
    unscaled = {
        text(given) for c in method_calls(module_of(statement), "unscale_") for given in c.args
    }
    for call, scaler, optimizer in _scaler_steps(statement):
        step = statement_of(call)
        before = block_of(step)[: block_of(step).index(step)]
        backwards = method_calls(module_of(step), "backward")
        last = max(
            (n for n, s in enumerate(before) for c in backwards if contains(s, c)), default=-1
        )
        if text(optimizer) not in unscaled and (between := before[last + 1 :]):
            message = f"This code saw scaled gradients: {evidence}. They are unscaled first."
            yield RunFix(edited(unscale(between[0], text(scaler), optimizer)), between[0], message)


def _scale_keras_loss(statement: ast.stmt, evidence: str) -> Iterator[RunFix]:
    """Scale the loss, since a Keras 3 optimizer unscales the gradients that it is given."""
    calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
    applied = next((c for c in calls if last_name(c.func) in ("apply", "apply_gradients")), None)
    optimizer = receiver(applied) if applied else None
    if optimizer is None or not is_simple(optimizer):
        return
    message = f"The optimizer unscaled a loss that was never scaled: {evidence}. It is scaled now."
    name, function = text(optimizer), function_of(statement)

    def scaled(node: ast.expr) -> Change:
        return wrapped(node, loss_scales.scale_loss(node, name))

    def own_calls(*names: str) -> list[ast.Call]:
        return [c for c in method_calls(module_of(statement), *names) if function_of(c) is function]

    for call in reversed(own_calls("backward", "gradient")):
        is_tape = last_name(call.func) == "gradient"
        loss = argument(call, 0, "target") if is_tape else receiver(call)
        if loss is None or "scale" in text(call) or (is_tape and not is_simple(loss)):
            continue
        change = edited(loss_scales.scale_seed(call, loss, name)) if is_tape else scaled(loss)
        clips = (c for c, _ in library_calls(module_of(call), *CLIPS) if function_of(c) is function)
        later = (clip for clip in clips if precedes(call, clip) or contains(clip, call))
        limits = joined(scaled(limit) for clip in later for limit in loss_scales.limits(clip))
        also = " So are the limits of its clipping." * bool(limits)
        yield RunFix(change + limits, call, message + also)


def loss_scale(statement: ast.stmt, evidence: str) -> Iterator[RunFix]:
    """The fixes for gradients or updates of the wrong size, at a hook, a clip or a step."""
    for fixes in (_unscale_hooks, _unscale_before_use, _scale_keras_loss):
        yield from fixes(statement, evidence)
