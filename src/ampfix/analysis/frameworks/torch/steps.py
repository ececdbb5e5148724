"""Training steps: backward passes, the optimizer steps that apply them, and what lies between."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ampfix.analysis.graphs import reachable
from ampfix.analysis.library.gradients import CLIP_METHOD, CLIPS, LOOKALIKE_METHODS
from ampfix.analysis.library.trainers import BACKWARD_OWNER
from ampfix.analysis.queries import query
from ampfix.analysis.syntax.control_flow import (
    in_order,
    loops_round,
    outermost_loop,
    statements_before,
)
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    Def,
    Loop,
    ancestors,
    argument,
    arguments,
    call_of,
    class_of,
    contains,
    function_of,
    last_name,
    module_of,
    parent,
    passed_to,
    position,
    text,
    walk_running,
)
from ampfix.analysis.values import classes
from ampfix.analysis.values.abstract import AllocationSite, Instance, Value, whole_of
from ampfix.analysis.values.call_graph import own_calls, reachable_calls
from ampfix.analysis.values.calls import callers, function_uses, method_calls, receiver, targets
from ampfix.analysis.values.origins import api, is_none, origin

_OPTIMIZER = re.compile(r"(?i)opt|adam|sgd|rmsprop|solver")
_OTHER_STEPPER = re.compile(r"(?i)sched|warmup|scaler|env|prof|bar|(?<![a-z])(lr|ema)(?![a-z])")


@dataclass(frozen=True, slots=True)
class Training:
    """Backward passes and the optimizer steps that apply them. They are changed together."""

    backwards: tuple[ast.Call, ...]
    steps: tuple[ast.Call, ...]
    """Empty where the weights are updated by hand."""

    @property
    def homes(self) -> list[ast.AST]:
        return list(dict.fromkeys(map(home_of, (*self.backwards, *self.steps))))


def home_of(node: ast.AST) -> ast.AST:
    """The function that holds `node`; outside any, its outermost loop or top-level statement."""
    tops = (above for above in ancestors(node) if isinstance(parent(above), ast.Module))
    return function_of(node) or outermost_loop(node) or next(tops)


def is_backward(call: ast.Call) -> bool:
    if last_name(call.func) != "backward" or receiver(call) is None or targets(call):
        return False
    return api(call) in ("", "torch.autograd.backward")


@query(bottom=False)
def takes_backward(node: ast.AST) -> bool:
    """Whether running a statement or function takes a backward pass."""
    return any(map(is_backward, reachable_calls(node)))


def since_backward(start: ast.stmt) -> tuple[list[ast.stmt], bool]:
    """The statements from the last backward pass up to `start`, in order, and whether that pass
    lies in the same function."""
    found: list[ast.stmt] = []
    loop = next(filter(takes_backward, loops_round(start)), None)
    for statement in statements_before(start):
        if loop and not contains(loop, statement):
            break
        if not isinstance(statement, Def | ast.ClassDef):
            found.insert(0, statement)
            if takes_backward(statement):
                return found, True
    return found, loop is not None


def loss_of(backward: ast.Call) -> ast.expr | None:
    return argument(backward, 0, "tensors") if api(backward) else receiver(backward)


def _is_optimizer(value: Value) -> bool | None:
    if isinstance(value, Instance):
        names = list(classes.library_bases(value.cls))
    elif isinstance(value, AllocationSite) and value.api[:1].isalpha():
        names = [value.api]
    else:
        return None
    if any(_OTHER_STEPPER.search(name) or "swa_utils" in name for name in names):
        return False
    if any(_OPTIMIZER.search(name) for name in names):
        return True
    return False if isinstance(value, Instance) else None


@query(bottom=False)
def steps_optimizer(call: ast.Call) -> bool | None:
    """Whether a call is an optimizer's `step`; None for a `step()` that may be one."""
    owner = receiver(call)
    if owner is None or last_name(call.func) != "step":
        return False
    scales = module_of(call).attributes.get("scale", ()) if arguments(call) else ()
    if any(call_of(node) and text(node.value) == text(owner) for node in scales):
        return True  # A GradScaler's.
    answers = {_is_optimizer(value) for value in origin(owner) if not is_none(value)}
    if True in answers or answers == {False}:
        return True in answers
    if _OTHER_STEPPER.search(last_name(owner) or text(owner)):
        return False
    attributes = module_of(call).attributes
    signs = (node for name in ("param_groups", "zero_grad") for node in attributes.get(name, ()))
    if _OPTIMIZER.search(text(owner)) or any(text(mark.value) == text(owner) for mark in signs):
        return True
    return False if call.args or call.keywords else None


def is_step(call: ast.Call) -> bool:
    return steps_optimizer(call) is not False


@query(bottom=False)
def trains(statement: ast.AST) -> bool:
    """Whether running a statement takes a backward pass or an optimizer step."""
    return any(is_backward(call) or steps_optimizer(call) for call in reachable_calls(statement))


def is_driven(call: ast.Call) -> bool:
    """Whether Accelerate, Fabric or DeepSpeed takes a backward pass, or clips its gradients."""
    owner = receiver(call)
    return bool(owner and call.args and not api(call) and is_driver(owner))


def is_driver(owner: ast.expr) -> bool:
    """Whether an object is an Accelerator, a Fabric or a DeepSpeed engine."""
    apis = (getattr(whole_of(value), "api", "") for value in origin(owner))
    return any(map(BACKWARD_OWNER.search, (text(owner), *apis)))


def is_clip(call: ast.Call) -> bool:
    """Whether a call clips gradients as they are, whatever their scale."""
    if name := api(call):
        return name in CLIPS
    is_method = last_name(call.func) == CLIP_METHOD and receiver(call) is not None
    return is_method and not (targets(call) or is_driven(call))


def gradient_reads(node: ast.AST) -> Iterator[ast.AST]:
    """The clips and the reads of `.grad` in a statement, and in the functions that it enters."""
    calls = [call for call in reachable_calls(node) if not steps_optimizer(call)]
    yield from filter(is_clip, calls)
    for body in dict.fromkeys([node, *(f.function for call in calls for f in targets(call))]):
        if not _is_in_optimizer(body):
            yield from filter(_reads_gradient, walk_running(body))


def _is_in_optimizer(node: ast.AST) -> bool:
    cls = class_of(node) if isinstance(node, ast.FunctionDef) else None
    return bool(cls and _is_optimizer(Instance(cls)))


def _reads_gradient(node: ast.AST) -> bool:
    is_grad = isinstance(node, ast.Attribute) and node.attr == "grad"
    if not is_grad or last_name(getattr(node, "value", None)) == "autograd":
        return False
    above = parent(node)
    while isinstance(above, ast.Attribute) and above.attr == "data":
        above = parent(above)
    if isinstance(above, ast.Compare) and isinstance(above.ops[0], ast.Is | ast.IsNot):
        return False
    cleared = isinstance(above, ast.Assign) and isinstance(above.value, ast.Constant)
    return not cleared and last_name(above) not in ("zero_", "detach_")


def _updates_by_hand(home: ast.AST) -> bool:
    updates = (
        node
        for node in walk_running(home)
        if (isinstance(node, ast.AugAssign) and isinstance(node.op, ast.Sub))
        or (isinstance(node, ast.Call) and last_name(node.func) in ("sub_", "add_"))
    )
    return any(_reads_gradient(inner) for node in updates for inner in ast.walk(node))


def _steps_from(own: ast.AST) -> list[ast.Call]:
    """The steps that `own`, or else its nearest callers, take with the gradients that it makes."""

    def steps_in(home: ast.AST) -> list[ast.Call]:
        return [
            call
            for call in reachable_calls(home)
            if is_step(call)
            and not _is_in_optimizer(home_of(call))
            and (home_of(call) is own or not any(map(is_backward, own_calls(home_of(call)))))
        ]

    def outer(home: ast.AST) -> Iterator[ast.AST]:
        if isinstance(home, ast.FunctionDef) and not steps_in(home):
            yield from (home_of(frame.call) for frame in callers(home) if frame.call)

    return [call for home in reachable([own], outer) for call in steps_in(home)]


def _steps_with_closure(home: ast.AST) -> list[ast.Call]:
    uses = function_uses(home) if isinstance(home, ast.FunctionDef) else ()
    return [given[0] for use in uses if (given := passed_to(use.node)) and is_step(given[0])]


def _flushes(loop: ast.AST) -> Iterator[ast.Call]:
    """The steps after a top-level loop that apply what it has left accumulated."""
    if isinstance(loop, Loop):
        block = getattr(parent(loop), "body", [])
        for statement in block[block.index(loop) + 1 :] if loop in block else ():
            if not isinstance(statement, ast.FunctionDef | ast.ClassDef):
                if takes_backward(statement):
                    return
                yield from filter(steps_optimizer, own_calls(statement))


def trainings(module: Module) -> list[Training]:
    """A lone backward pass, as for a saliency map, is no training."""
    found: dict[Training, None] = {}
    touching: dict[ast.AST, list[Training]] = defaultdict(list)
    for backward in filter(is_backward, method_calls(module, "backward")):
        home = home_of(backward)
        is_foreign = any(last_name(call.func) in LOOKALIKE_METHODS for call in own_calls(home))
        if is_foreign or not (function_of(backward) or outermost_loop(backward)):
            continue
        steps = {*_steps_from(home), *_flushes(home), *_steps_with_closure(home)}
        if not steps and not _updates_by_hand(home):
            continue
        backwards = {backward}
        for other in {t for node in (home, *steps) for t in touching[node] if t in found}:
            del found[other]
            backwards |= {*other.backwards}
            steps |= {*other.steps}
        training = Training(tuple(in_order(backwards)), tuple(in_order(steps)))
        found[training] = None
        for node in (*training.homes, *steps):
            touching[node].append(training)
    return sorted(found, key=lambda training: position(training.backwards[0]))
