"""Code round the gradients that ignores autocast or the loss scale."""

import ast
from collections.abc import Iterator

from ampfix.analysis.frameworks.versions import requirements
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
    start_of,
    statement_of,
    text,
)
from ampfix.analysis.values import classes
from ampfix.analysis.values.abstract import Function
from ampfix.analysis.values.calls import method_calls, receiver
from ampfix.analysis.values.origins import is_decorated, origin
from ampfix.edits.arguments import set_keyword
from ampfix.edits.expressions import as_operand, replace, splice, wrap
from ampfix.edits.spelling import quoted, spell
from ampfix.edits.statements import indentation, insert_before
from ampfix.repair.remedies import Change, Remedy, edited, joined, wrapped
from ampfix.verify.operations import Seen

_CLIPS = {
    "clip_by_global_norm": ["clip_norm"],
    "clip_by_norm": ["clip_norm"],
    "clip_by_value": ["clip_value_min", "clip_value_max"],
    "clip_grad_norm_": ["max_norm"],
    "clip_grad_value_": ["clip_value"],
}
"""The functions that clip gradients, with their limits, which follow the first argument."""


def custom_function(node: ast.AST, seen: Seen, evidence: str) -> Iterator[Remedy]:
    """For a fault in the `backward` of an `autograd.Function`, which runs outside autocast."""
    backward = function_of(node)
    cls = class_of(backward)
    if not (cls and isinstance(backward, Def) and backward.name == "backward" and seen.device):
        return
    forward = classes.method(cls, "forward")
    is_function = any(base.endswith("Function") for base in classes.library_bases(cls))
    # With `setup_context`, `forward` gets no context for the decorator to write to.
    if not (is_function and forward) or classes.method(cls, "setup_context"):
        return
    module = module_of(cls)
    is_old = any(
        r.allows_older_than((2, 4)) for r in requirements(module.project, "torch", module.path)
    )
    device, change = quoted(backward, seen.device), Change()
    # The run saw one device, and the program, or a trainer of its, may choose the other.
    if seen.device == "cuda" or (seen.device == "cpu" and module.project.mentioning("cuda")):
        has_gpu = spell(backward, "torch.cuda.is_available")
        device = f"{quoted(backward, 'cuda')} if {has_gpu.text}() else {quoted(backward, 'cpu')}"
        change = edited(has_gpu.edits)
    home, call = "torch.amp", f"(device_type={device})"
    if is_old and seen.device == "cuda":
        home, call = "torch.cuda.amp", ""
    for method, name in ((forward, "custom_fwd"), (backward, "custom_bwd")):
        if not is_decorated(method, name):
            decorator, at = spell(method, f"{home}.{name}"), start_of(method)
            line = f"@{decorator.text}{call}\n{indentation(method)}"
            change += edited(decorator.edits, [splice(method, at, at, line)])
    message = (
        f"`{cls.name}.backward` ran outside autocast ({evidence}). It now runs as `forward` did."
    )
    if change:
        yield Remedy(change, backward, message)


def _scaler_steps(at: ast.AST) -> Iterator[tuple[ast.Call, ast.expr, ast.expr]]:
    """Each `scaler.step(optimizer)` of the file, with those two."""
    updated = {
        text(owner) for call in method_calls(module_of(at), "update") if (owner := receiver(call))
    }
    for call in method_calls(module_of(at), "step"):
        scaler, optimizer = receiver(call), argument(call, 0, "optimizer")
        if scaler and optimizer and text(scaler) in updated and is_simple(optimizer):
            yield call, scaler, optimizer


def _is_in_reach(scaler: ast.expr, at: ast.AST) -> bool:
    """Whether the scaler's name means the same in a function at `at`, which runs later."""
    name = next(node for node in ast.walk(scaler) if isinstance(node, ast.Name))
    if name.id == "self":
        methods = [function for function in (function_of(at), function_of(name)) if function]
        return len(methods) == 2 and class_of(methods[0]) is class_of(methods[1])
    return scope_of(name).owner(name.id) is scope_of(at).owner(name.id)


def _hooks(statement: ast.stmt, evidence: str) -> Iterator[Remedy]:
    calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
    for call in (call for call in calls if last_name(call.func) == "register_hook" and call.args):
        scalers = (scaler for _, scaler, _ in _scaler_steps(call) if _is_in_reach(scaler, call))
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
        yield Remedy(change, call, message)


def _unscaling(statement: ast.stmt, evidence: str) -> Iterator[Remedy]:
    """Unscale before whatever stands between the backward pass and the step."""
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
            line = f"{text(scaler)}.unscale_({text(optimizer)})"
            message = f"This code saw scaled gradients: {evidence}. They are unscaled first."
            yield Remedy(edited(insert_before(between[0], [line])), between[0], message)


def _limits(clip: ast.Call) -> Iterator[ast.expr]:
    for index, name in enumerate(_CLIPS[last_name(clip.func)], 1):
        yield from filter(None, [argument(clip, index, name)])


def _scaling(statement: ast.stmt, evidence: str) -> Iterator[Remedy]:
    """A Keras 3 optimizer unscales what it is given, so the loss has to be scaled."""
    calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
    applied = next((c for c in calls if last_name(c.func) in ("apply", "apply_gradients")), None)
    optimizer = receiver(applied) if applied else None
    if optimizer is None or not is_simple(optimizer):
        return
    message = f"The optimizer unscaled a loss that was never scaled: {evidence}. It is scaled now."
    scale, function = f"{text(optimizer)}.scale_loss(", function_of(statement)

    def scaled(node: ast.expr) -> Change:
        return wrapped(node, wrap(node, scale, ")"))

    def own_calls(*names: str) -> list[ast.Call]:
        return [c for c in method_calls(module_of(statement), *names) if function_of(c) is function]

    for call in reversed(own_calls("backward", "gradient")):
        is_tape = last_name(call.func) == "gradient"
        loss = argument(call, 0, "target") if is_tape else receiver(call)
        if loss is None or "scale" in text(call) or (is_tape and not is_simple(loss)):
            continue
        change = scaled(loss)
        if is_tape:
            # The tape may have stopped recording in another function, so its seed is scaled.
            ones = spell(call, "tensorflow.ones_like")
            seed = f"{scale}{ones.text}({text(loss)}))"
            change = edited(ones.edits, set_keyword(call, "output_gradients", seed))
        clips = (c for c in own_calls(*_CLIPS) if precedes(call, c) or contains(c, call))
        limits = joined(scaled(limit) for clip in clips for limit in _limits(clip))
        also = " So are the limits of its clipping." * bool(limits)
        yield Remedy(change + limits, call, message + also)


def loss_scale(statement: ast.stmt, evidence: str) -> Iterator[Remedy]:
    """For gradients or updates of the wrong size, at a hook, a clip or an optimizer's step."""
    for remedies in (_hooks, _unscaling, _scaling):
        yield from remedies(statement, evidence)
