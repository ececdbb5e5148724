"""What keeps a training loop from being put under autocast."""

import ast
from collections.abc import Iterator

from ampfix.analysis.frameworks.torch import steps
from ampfix.analysis.frameworks.torch.float64 import float64_programs
from ampfix.analysis.frameworks.torch.steps import Training
from ampfix.analysis.project import cite
from ampfix.analysis.syntax.control_flow import precedes
from ampfix.analysis.syntax.nodes import (
    Def,
    argument,
    arguments,
    brief,
    contains,
    enclosing,
    function_of,
    last_name,
    module_of,
    text,
    walk_running,
)
from ampfix.analysis.tensors.dtypes import dtype_of, named_dtypes
from ampfix.analysis.tensors.torch.operations import library_name
from ampfix.analysis.values.abstract import Function, Made
from ampfix.analysis.values.call_graph import own_calls, reachable_calls
from ampfix.analysis.values.calls import callers, method_calls, receiver, targets
from ampfix.analysis.values.origins import api, constant, origin
from ampfix.codemods.enable_amp import forwards
from ampfix.errors import EditError

_NO_GRAD = ("no_grad", "inference_mode", "set_grad_enabled")
_DRIVERS = {"accelerate.": "mixed_precision", "Fabric": "precision", "deepspeed.": "config"}


def _autocasts(node: ast.AST) -> Iterator[ast.Call]:
    """The calls that make the context managers and decorators of a statement, if autocast."""
    items = [item.context_expr for item in getattr(node, "items", ())]
    for given in (*items, *getattr(node, "decorator_list", ())):
        made = [v.node for v in origin(given) if isinstance(v, Made) and "autocast" in v.api]
        for call in made or [given]:
            named = made or "autocast" in last_name(getattr(call, "func", None))
            if named and isinstance(call, ast.Call) and constant(switch_of(call)) is not False:
                yield call


def switch_of(autocast: ast.Call) -> ast.expr | None:
    is_old = api(autocast).startswith(("torch.cuda.", "torch.cpu."))
    return argument(autocast, 0 if is_old else 2, "enabled")


def dtypes_of(autocast: ast.Call) -> set[str]:
    """The half types that an autocast may use; `""` for one that is unknown."""
    if given := argument(autocast, 1, "dtype"):
        return set(named_dtypes(given)) or {""}
    on_cuda = ".cuda." in api(autocast) or constant(argument(autocast, 0, "device_type")) == "cuda"
    return {"float16" if on_cuda else ""}


def own_amp(training: Training, forward: forwards.Forward) -> ast.Call | None:
    """The autocast, or else the scaling, that the loop already has."""
    around: list[ast.AST] = []
    for backward in training.backwards:
        function = function_of(backward)
        sites = [frame.call for frame in callers(function) if frame.call] if function else []
        around += (up for node in (backward, *sites) for up in enclosing(node))
        around += [function] if function else []
    code = (*forward.feeding, *forward.code)
    entered = (f.function for node in code for c in reachable_calls(node) for f in targets(c))
    around += (inner for node in (*code, *dict.fromkeys(entered)) for inner in walk_running(node))
    blocks = (node for node in around if isinstance(node, ast.With | Def))
    losses = (loss for call in training.backwards if (loss := steps.loss_of(call)))
    made = (v.node for loss in losses for v in origin(loss) if isinstance(v, Made))
    scalings = (
        node
        for node in made
        if isinstance(node, ast.Call) and last_name(node.func) in ("scale", "scale_loss")
    )
    return next((call for block in blocks for call in _autocasts(block)), next(scalings, None))


def _require_own_backward(backward: ast.Call) -> None:
    owner = receiver(backward)
    if api(backward) or not backward.args or owner is None:
        return
    if not any(fact.kind == "torch" for fact in dtype_of(owner)):
        names = [library_name(value) for value in origin(owner)]
        option = next((o for word, o in _DRIVERS.items() if any(word in n for n in names)), "")
        advice = f"pass it `{option}=`" if option else "use its own mixed-precision option"
        raise EditError(f"`{brief(owner)}` runs the backward pass, so {advice}")


def is_driven_in_half(training: Training) -> bool:
    """Whether Accelerate or Fabric runs the step, and has been given a precision."""
    owners = (v for call in training.backwards if call.args for v in origin(receiver(call)))
    made = (v.node for v in owners if isinstance(v, Made) and isinstance(v.node, ast.Call))
    return any(argument(call, None, "mixed_precision", "precision") for call in made)


def _half_weights(forward: forwards.Forward) -> ast.Call | None:
    applied = list(forwards.networks(forward))
    models = {value for call in applied for value in origin(call.func)}
    for module in dict.fromkeys(
        module_of(node)
        for node in (
            *applied,
            *(getattr(v, "call", None) or getattr(v, "node", None) for v in models),
        )
        if node
    ):
        for call in method_calls(module, "half", "bfloat16", "to"):
            given = argument(call, None, "dtype") or next(reversed(call.args), None)
            halves = last_name(call.func) != "to" or {*named_dtypes(given)} & {
                "float16",
                "bfloat16",
            }
            if halves and models & {*origin(receiver(call))}:
                return call
    return None


def _leak(training: Training, forward: forwards.Forward) -> ast.Call | None:
    """A call of float32 layers, outside autocast, on what will be half."""
    half: set[str] = set()
    code = forward.code
    for home in training.homes:
        inside = [node for node in code if contains(home, node)]
        half = {name for n in inside if forwards.runs_network(n) for name in _outputs(n)}
        for call in own_calls(home):
            if inside and precedes(inside[0], call):
                given = {text(_bare(node)) for node in arguments(call)}
                outside = not any(contains(node, call) for node in code)
                if given & half and outside and forwards.applies_layers(call):
                    return call
    return None


def _outputs(statement: ast.AST) -> Iterator[str]:
    for node in walk_running(statement):
        if isinstance(node, ast.Assign) and forwards.runs_network(node):
            yield from forwards.writes(node)


def _bare(node: ast.expr) -> ast.expr:
    is_view = isinstance(node, ast.Call) and last_name(node.func) in ("detach", "view", "reshape")
    return _bare(receiver(node) or node.func) if is_view and isinstance(node, ast.Call) else node


def binary_cross_entropy(forward: forwards.Forward) -> ast.Call | None:
    names = ("torch.nn.BCELoss", "torch.nn.functional.binary_cross_entropy")
    calls = (call for node in forward.code for call in reachable_calls(node))
    return next((c for c in calls if any(library_name(v) in names for v in origin(c.func))), None)


def pauses_gradients(code: list[ast.AST]) -> bool:
    """Weights that are first cast under `no_grad` would be cached, and reused, with no gradient."""
    calls = [call for node in code for call in reachable_calls(node)]
    decorators = (
        getattr(decorator, "func", decorator)
        for call in calls
        for frame in targets(call)
        for decorator in getattr(frame.function, "decorator_list", ())
    )
    return any(last_name(node) in _NO_GRAD for node in (*(c.func for c in calls), *decorators))


def require_wrappable(training: Training, forward: forwards.Forward) -> None:
    """Raise `EditError` with the reason if autocast would break the loop, or do nothing."""
    first = training.backwards[0]
    for backward in training.backwards:
        _require_own_backward(backward)
    for step in training.steps:
        searches = any("LBFGS" in library_name(value) for value in origin(receiver(step)))
        if searches or any(isinstance(v, Function) for a in arguments(step) for v in origin(a)):
            raise EditError(
                f"the optimizer ({cite(step)}) evaluates the loss itself, "
                "and such searches are thrown off by rounding"
            )
    if double := module_of(first).project.once(float64_programs).at(first):
        raise EditError(f"the program computes in float64 ({cite(double)}), which autocast leaves")
    if half := _half_weights(forward):
        raise EditError(f"the weights are half ({cite(half)}), and autocast needs them in float32")
    if forward.unseen:
        raise EditError(
            f"no statement ahead of {cite(forward.unseen[0])}, in the same turn of the loop, is "
            "seen to apply layers. If some do elsewhere, put `torch.autocast` round them by hand"
        )
    for node in forward.code:
        if any(isinstance(inner, ast.Yield | ast.Await) for inner in walk_running(node)):
            raise EditError(f"the forward pass yields ({cite(node)}), so autocast would leak")
        for call in reachable_calls(node):
            if api(call) == "torch.autograd.grad":
                raise EditError(
                    f"the loss takes gradients itself ({cite(call)}), "
                    "which has to happen outside autocast and, in float16, on a scaled value"
                )
    if leak := _leak(training, forward):
        raise EditError(f"a half result would reach float32 layers at {cite(leak)}; cast it there")
