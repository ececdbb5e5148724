"""Where a GradScaler lives, and where it unscales and updates."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from ampfix.analysis.frameworks.torch import steps
from ampfix.analysis.frameworks.torch.steps import Training
from ampfix.analysis.project import cite
from ampfix.analysis.syntax.control_flow import (
    has_jump,
    in_order,
    outermost_loop,
    precedes,
)
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.nodes import (
    Callable,
    Loop,
    argument,
    block_of,
    class_of,
    contains,
    enclosing,
    function_of,
    inner_scope,
    is_simple,
    module_of,
    statement_of,
    text,
    walk_running,
)
from ampfix.analysis.values import classes
from ampfix.analysis.values.call_graph import calling_functions, reachable_calls
from ampfix.analysis.values.calls import callers, is_handed_out, receiver, statement_call
from ampfix.analysis.values.origins import api
from ampfix.errors import EditError


@dataclass(frozen=True, slots=True)
class Holder:
    """The scaler is made before `statement`; as an attribute of `owner`, after it."""

    statement: ast.stmt
    owner: str = ""


@dataclass(frozen=True, slots=True)
class StepGroup:
    """Optimizer steps that follow one another, and so share one `update()`."""

    steps: tuple[ast.Call, ...]
    unscale_before: ast.stmt | None


def _is_repeated(function: Callable) -> bool:
    """Whether a function may be called over and over, as once per epoch or batch."""
    return any(
        isinstance(outer, ast.Lambda)
        or any(
            isinstance(above, Loop | ast.ListComp)
            for frame in callers(outer)
            for above in enclosing(frame.call or outer)
        )
        for outer in calling_functions(function)
    )


def holder_of(training: Training) -> Holder:
    """A place that runs once, and that every part of the training can see."""
    first = training.backwards[0]
    function, loop = function_of(first), outermost_loop(first)
    members = (*training.backwards, *training.steps)
    if loop and all(function_of(call) is function for call in members):
        nested = sum(isinstance(above, Loop) for above in enclosing(first)) > 1
        seen = function is None or nested or (callers(function) and not is_handed_out(function))
        block = block_of(loop)
        later = block[block.index(loop) :]
        covered = all(any(contains(statement, call) for statement in later) for call in members)
        if seen and covered and not (function and _is_repeated(function)):
            return Holder(loop)
    functions = [function_of(call) for call in members]
    selves = {getattr(classes.self_of(f), "arg", "") if f else "" for f in functions}
    cls = class_of(function)
    if cls and selves == {"self"} and all(class_of(f) is cls for f in functions):
        start = next((m for m in classes.methods(cls) if m.name == "__init__"), None)
        if start and getattr(classes.self_of(start), "arg", "") == "self":
            ends_early = any(isinstance(node, ast.Return) for node in walk_running(start))
            if not ends_early and not steps.trains(start) and not inner_scope(start).yields:
                return Holder(start.body[-1], "self")
    tops = module_of(first).tree.body
    return Holder(next(top for top in tops if any(contains(top, call) for call in members)))


def _after_gradients(step: ast.stmt) -> list[ast.stmt]:
    """The statements of a step's own block that run after the gradients are complete."""
    found, _ = steps.since_backward(step)
    return [s for s in found if s in block_of(step) and not steps.takes_backward(s)]


def _leaves_gradients(statement: ast.stmt) -> bool:
    """Whether there are gradients to apply after a statement that holds a backward pass."""
    if isinstance(statement, ast.If):
        return all(
            any(map(_leaves_gradients, branch)) or has_jump(branch[-1:])
            for branch in (statement.body, statement.orelse)
        )
    calls = list(reachable_calls(statement))
    return any(map(steps.is_backward, calls)) and not any(map(steps.is_step, calls))


def _may_lack_gradients(step: ast.stmt) -> bool:
    """An optimizer then does nothing, but a GradScaler raises."""
    block = block_of(step)
    earlier = block[: block.index(step)]
    passes = [s for s in earlier if steps.takes_backward(s)]
    return bool(passes) and not any(map(_leaves_gradients, passes))


def _require_plain(training: Training) -> None:
    if not training.steps:
        raise EditError("the weights are updated by hand, and a GradScaler needs an optimizer")
    module = module_of(training.backwards[0])
    for step in training.steps:
        owner, function = receiver(step), function_of(step)
        sites = [frame.call for frame in callers(function) if frame.call] if function else []
        shared = steps.home_of(step) not in map(steps.home_of, training.backwards)
        if any(module_of(node) is not module for node in (step, *(sites if shared else ()))):
            raise EditError(f"the step ({cite(step)}) and a backward pass are in different files")
        if steps.steps_optimizer(step) is None:
            raise EditError(
                f"it is not known whether `{text(step)}` ({cite(step)}) is an optimizer's"
            )
        if not (statement_call(step) and owner and is_simple(owner)) or step.args or step.keywords:
            raise EditError(f"a GradScaler cannot stand in for this step ({cite(step)})")
        if _may_lack_gradients(statement_of(step)):
            raise EditError(f"the step ({cite(step)}) may find no gradients, and a scaler raises")
        for loop in (above for above in enclosing(step) if isinstance(above, Loop)):
            if not shared and not any(contains(loop, call) for call in training.backwards):
                raise EditError(f"optimizers step in a loop of their own ({cite(loop)})")
    for backward in training.backwards:
        if argument(backward, 2, "create_graph") or api(backward):
            raise EditError(f"the backward pass ({cite(backward)}) is not a plain one")


def _groups(training: Training) -> Iterator[tuple[ast.Call, ...]]:
    group: list[ast.Call] = []
    for step in training.steps:
        if group and statement_of(group[-1]) not in _after_gradients(statement_of(step)):
            last = group[-1]
            between = (b for b in training.backwards if precedes(last, b) and precedes(b, step))
            together = function_of(last) is function_of(step) and any(
                function_of(b) is function_of(step) for b in training.backwards
            )
            if together and not any(between) and text(step) not in map(text, group):
                raise EditError(
                    f"optimizers step at different times ({cite(last)}, {cite(step)}), "
                    "and the scale must not change while one of them still accumulates"
                )
            yield tuple(group)
            group = []
        elif text(step) in map(text, group):
            raise EditError(f"the optimizer steps twice on the same gradients ({cite(step)})")
        group.append(step)
    yield tuple(group)


def _is_of_weights(read: ast.AST) -> bool:
    """Whether unscaling the optimizer makes a read right: not so for the gradient of an input."""
    if not isinstance(read, ast.Attribute):
        return True
    if not isinstance(read.value, ast.Name):
        return getattr(read.value, "attr", "") in ("weight", "bias")
    sources = (getattr(binding, "up", None) for binding in definitions(read.value))
    return all(isinstance(above, ast.For | ast.comprehension | ast.Tuple) for above in sources)


def updates_of(training: Training) -> list[StepGroup]:
    """Raises `EditError`, with the reason, where scaling would change what the program does."""
    _require_plain(training)
    updates, settled = [], set()
    for group in _groups(training):
        first, last = statement_of(group[0]), statement_of(group[-1])
        block, span = block_of(last), _after_gradients(last)
        readers = [s for s in span if any(steps.gradient_reads(s))]
        start = in_order([*readers, first])[0]
        if has_jump(block[block.index(start) : block.index(last)]):
            raise EditError(f"the step ({cite(last)}) can be skipped after gradients are read")
        after = block[block.index(last) + 1 :]
        for statement in (*readers, *after):
            if statement in after and steps.trains(statement):
                break
            settled |= set(filter(_is_of_weights, steps.gradient_reads(statement)))
        updates.append(StepGroup(group, start if readers else None))
    for read in (read for home in training.homes for read in steps.gradient_reads(home)):
        home = steps.home_of(read)
        if read not in settled and (home in training.homes or not steps.trains(home)):
            raise EditError(f"gradients are used at {cite(read)}, where they cannot be unscaled")
    return updates
