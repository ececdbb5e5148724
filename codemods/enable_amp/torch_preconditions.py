"""Checks that a PyTorch training loop can go under autocast, and raises with the reason if not."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence

from ampfix.analysis.frameworks.torch.float64 import float64_program
from ampfix.analysis.frameworks.torch.steps import Training
from ampfix.analysis.graphs import reachable
from ampfix.analysis.library.autocast import BCE
from ampfix.analysis.library.gradients import DERIVATIVES, FUNCTION_DERIVATIVES, SECOND_DERIVATIVES
from ampfix.analysis.library.names import words
from ampfix.analysis.library.ops import GROUPS
from ampfix.analysis.programs import Programs
from ampfix.analysis.project import Project, cite
from ampfix.analysis.syntax.nodes import (
    argument,
    arguments,
    last_name,
    literal,
    module_of,
    text,
    walk_running,
)
from ampfix.analysis.tensors.dtypes import dtype_of, named_dtypes
from ampfix.analysis.tensors.facts import first_of
from ampfix.analysis.tensors.torch.operations import library_name
from ampfix.analysis.values.abstract import AllocationSite, Function, Value, whole_of
from ampfix.analysis.values.call_graph import own_calls, reachable_calls
from ampfix.analysis.values.calls import library_calls, method_calls, receiver, targets
from ampfix.analysis.values.origins import api, origin
from ampfix.codemods.enable_amp import forward_passes
from ampfix.codemods.enable_amp.call_kinds import applies_network
from ampfix.codemods.enable_amp.entry_points import modules_with
from ampfix.codemods.enable_amp.observed import may_run
from ampfix.codemods.enable_amp.outcomes import will_run
from ampfix.errors import EditError

EXPORTS = ("torch.onnx.export", "torch.jit.trace", "torch.export.export")
NO_GRAD = ("no_grad", "inference_mode", "set_grad_enabled")
LINE_SEARCH = (
    "evaluates the loss itself, and such searches are thrown off by rounding. "
    "Keep it in float32, or use a first-order optimizer"
)
_DERIVATIVE_NAMES = {
    name.rpartition(".")[2] for name in (*DERIVATIVES, *SECOND_DERIVATIVES, *FUNCTION_DERIVATIVES)
}
_WEIGHTS = re.compile(r"trainable_|\.(variables|weights)\b|parameters\(|watched_variables")
_HOOKS = words("""
    register_hook register_backward_hook register_full_backward_hook
    register_post_accumulate_grad_hook
""")
_COMPLEX = words("cfloat cdouble complex64 complex128 complex view_as_complex polar")
_ANOMALIES = ("torch.autograd.set_detect_anomaly", "torch.autograd.detect_anomaly")


def _half_weights(code: Sequence[ast.AST]) -> ast.Call | None:
    applied = [call for node in code for call in own_calls(node) if applies_network(call)]
    models = {value for call in applied for value in origin(call.func)}
    built = (getattr(model, "call", None) or getattr(model, "node", None) for model in models)
    for module in dict.fromkeys(map(module_of, filter(None, (*applied, *built)))):
        for call in method_calls(module, "half", "bfloat16", "to"):
            given = argument(call, None, "dtype") or next(reversed(call.args), None)
            is_half = last_name(call.func) != "to" or {*named_dtypes(given)} & {*GROUPS["half"]}
            if is_half and may_run(call) and models & {*origin(receiver(call))}:
                return call
    return None


def binary_cross_entropy(forward: forward_passes.Forward) -> ast.Call | None:
    calls = (call for node in forward.code for call in reachable_calls(node))
    return next((c for c in calls if any(library_name(v) in BCE for v in origin(c.func))), None)


def pauses_gradients(code: Sequence[ast.AST]) -> bool:
    """Whether the code uses `no_grad`, where autocast would cache a weight with no gradient."""
    calls = [call for node in code for call in reachable_calls(node)]
    decorators = (
        getattr(decorator, "func", decorator)
        for call in calls
        for frame in targets(call)
        for decorator in getattr(frame.function, "decorator_list", ())
    )
    return any(last_name(node) in NO_GRAD for node in (*(c.func for c in calls), *decorators))


def _differentiates(value: Value) -> bool:
    return getattr(whole_of(value), "api", "") in DERIVATIVES


def inputs_of(value: Value) -> Iterator[Value]:
    """The operands of the expression that creates a value. The search stops at a derivative."""
    site = whole_of(value)
    if (
        isinstance(site, AllocationSite)
        and isinstance(site.node, ast.expr)
        and not _differentiates(site)
    ):
        names = (node for node in ast.walk(site.node) if isinstance(node, ast.Name | ast.Call))
        yield from (v for node in names if node is not site.node for v in origin(node, site.frame))


def _takes_second_derivative(call: ast.Call) -> bool:
    """Whether a call differentiates a derivative with respect to an input.

    A gradient penalty does not count: its second derivative is with respect to the weights.
    """
    name = api(call) or f".{last_name(call.func)}"
    given = argument(call, 0, "outputs", "target", "ys")
    sources = argument(call, 1, "inputs", "sources")
    if name in FUNCTION_DERIVATIVES:
        return any(getattr(value, "api", "") in FUNCTION_DERIVATIVES for value in origin(given))
    if name not in DERIVATIVES or not (given and sources):
        return name in SECOND_DERIVATIVES
    source_nodes = (getattr(whole_of(value), "node", sources) for value in origin(sources))
    keys = (getattr(getattr(value, "key", None), "name", "") for value in origin(sources))
    if _WEIGHTS.search(" ".join([text(sources), *map(text, source_nodes), *keys])):
        return False
    return any(map(_differentiates, reachable(origin(given), inputs_of)))


def require_first_order(calls: Iterable[ast.Call]) -> None:
    named = (call for call in calls if last_name(call.func) in _DERIVATIVE_NAMES and may_run(call))
    if call := next(filter(_takes_second_derivative, named), None):
        raise EditError(
            f"the loss holds a second derivative ({cite(call)}), for which half is too coarse. "
            "Keep it in float32"
        )


def require_float32(at: ast.AST, code: Sequence[ast.AST] = ()) -> None:
    if not module_of(at).project.settings.observed.is_float32 and (double := float64_program(at)):
        raise EditError(
            f"the program computes in float64 ({cite(double)}), which autocast leaves. "
            "Make it float32 first"
        )
    if half := _half_weights(code):
        raise EditError(f"the weights are half ({cite(half)}); keep them in float32")


def require_wrappable(training: Training, forward: forward_passes.Forward) -> None:
    """Raise `EditError` with the reason if autocast would break the loop or have no effect."""
    for step in filter(may_run, training.steps):
        sites = (value for value in origin(receiver(step)) if isinstance(value, AllocationSite))
        is_lbfgs = any("LBFGS" in library_name(value) and may_run(value.node) for value in sites)
        if is_lbfgs or any(isinstance(v, Function) for a in arguments(step) for v in origin(a)):
            raise EditError(f"the optimizer ({cite(step)}) {LINE_SEARCH}")
    require_float32(training.backwards[0], forward.code)
    if forward.unresolved and not forward.code:
        raise EditError(
            f"nothing that leads to {cite(forward.unresolved[0])} is seen to apply layers. "
            "If something does, put `torch.autocast` round it by hand"
        )
    for node in forward.code:
        if any(isinstance(inner, ast.Yield | ast.Await) for inner in walk_running(node)):
            raise EditError(f"the forward pass yields ({cite(node)}); move the `yield` out of it")
        require_first_order(reachable_calls(node))
    bce = binary_cross_entropy(forward)
    if bce and not will_run(module_of(bce).project, "bce-autocast"):
        raise EditError(f"its loss ({cite(bce)}) raises under autocast; run bce-autocast too")


def _is_linear(hook: ast.expr | None) -> bool:
    """Whether a hook only multiplies its gradient, so that the scale does not matter."""
    match hook:
        case ast.Lambda(body=ast.BinOp(op=ast.Mult()) | ast.UnaryOp() as body):
            return not any(isinstance(node, ast.Call) for node in ast.walk(body))
    return False


def _nonlinear_hooks(project: Project) -> Programs:
    modules = modules_with(project, *_HOOKS)
    found = (call for module in modules for call in method_calls(module, *_HOOKS))
    return Programs.holding(
        project, (c for c in found if may_run(c) and not _is_linear(argument(c, 0)))
    )


def _complex_weights(project: Project) -> Programs:
    found: list[ast.AST] = []
    for module in modules_with(project, *_COMPLEX):
        for call, _ in library_calls(module, "torch.nn.Parameter"):
            found += [call] if first_of(dtype_of(argument(call, 0, "data")), "complex") else []
        for call in module.all(ast.Call):
            given = argument(call, None, "dtype")
            if given and api(call).startswith("torch.nn.") and "complex" in named_dtypes(given):
                found.append(call)
    return Programs.holding(project, filter(may_run, found))


def _anomaly_checks(project: Project) -> Programs:
    modules = modules_with(project, *(name.rpartition(".")[2] for name in _ANOMALIES))
    found = (call for module in modules for call, _ in library_calls(module, *_ANOMALIES))
    on = (c for c in found if literal(argument(c, 0, "mode")) is True or not arguments(c))
    return Programs.holding(project, filter(may_run, on))


def require_scalable(at: ast.AST) -> None:
    """Raise `EditError` if something in the program would go wrong under any loss scaler."""
    project = module_of(at).project
    for survey, reason in (
        (
            _nonlinear_hooks,
            "a hook ({}) would see scaled gradients; do its work just before the step",
        ),
        (_complex_weights, "a scaler cannot unscale the gradient of a complex parameter ({})"),
        (_anomaly_checks, "anomaly detection ({}) raises on the overflows that a scaler causes"),
    ):
        # A run shows whether the scale matters to a hook, and `repair` then fixes that.
        if (node := project.once(survey).at(at)) and not (
            survey is _nonlinear_hooks and project.settings.forces_switch
        ):
            raise EditError(reason.format(cite(node)))
