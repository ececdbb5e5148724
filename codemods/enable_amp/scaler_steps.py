"""Rewrites the optimizer steps of a training loop to go through a GradScaler."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from ampfix import edits
from ampfix.analysis.frameworks.torch import steps
from ampfix.analysis.frameworks.torch.steps import Training
from ampfix.analysis.project import cite
from ampfix.analysis.syntax.control_flow import has_jump, in_order, loops_round, precedes
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.nodes import (
    Def,
    argument,
    arguments,
    block_of,
    call_of,
    class_of,
    contains,
    function_of,
    is_simple,
    is_store,
    last_name,
    literal,
    module_of,
    parameters,
    parent,
    statement_of,
    text,
    walk_running,
)
from ampfix.analysis.values import classes
from ampfix.analysis.values.call_graph import own_calls, reachable_calls
from ampfix.analysis.values.calls import callers, receiver, statement_call, targets
from ampfix.analysis.values.origins import api
from ampfix.codemods.enable_amp.forward_passes import reads
from ampfix.edits import scalers
from ampfix.edits.statements import indent_step
from ampfix.errors import EditError
from ampfix.sources.source import Edit


def _optimizer_of(step: ast.Call) -> ast.expr:
    return receiver(step) or step


def _wrapper_calls(step: ast.Call, training: Training) -> list[ast.Call]:
    """The calls of the method that takes `step`, if its class only wraps the optimizer."""
    method, cls = function_of(step), class_of(function_of(step))
    if not (method and cls) or parameters(method)[1:] or not text(step).startswith("self."):
        return []
    homes = list(map(steps.home_of, training.backwards))
    calls = [f.call for f in callers(method) if f.call and steps.home_of(f.call) in homes]
    return [] if any(last_name(receiver(call)) == "self" for call in calls) else calls


def with_wrapper_steps(training: Training) -> Training:
    """The training, with each step inside an optimizer wrapper replaced by the wrapper's call."""
    found = (call for step in training.steps for call in _wrapper_calls(step, training) or [step])
    return replace(training, steps=tuple(in_order({*found})))


def _adapt_wrapper(step: ast.Call, after: list[str]) -> Iterator[Edit]:
    """Give an optimizer wrapper the `param_groups` and `step` that a scaler needs."""
    for method in (frame.function for frame in targets(step)):
        cls, inner = class_of(method), list(filter(steps.steps_optimizer, own_calls(method)))
        if not (cls and isinstance(method, Def)) or steps.steps_optimizer(step):
            continue
        lines, indent = [], indent_step(method)
        if len(inner) != 1 or classes.method(cls, "step") not in (None, method):
            raise EditError(f"a GradScaler cannot stand in for this step ({cite(step)})")
        optimizer = text(_optimizer_of(inner[0]))
        stores = module_of(cls).attributes.get("param_groups", ())
        has_groups = any(text(n) == "self.param_groups" and contains(cls, n) for n in stores)
        if not (has_groups or classes.method(cls, "param_groups")):
            lines += ["", "@property", "def param_groups(self):"]
            lines += [f"{indent}return {optimizer}.param_groups"]
        if method.name != "step":
            lines += ["", f"step = {method.name}  # A GradScaler calls it by this name."]
        if any(last_name(call.func) == "zero_grad" for call in reachable_calls(method)):
            after.append(f"{text(_optimizer_of(step))}{optimizer.removeprefix('self')}.zero_grad()")
        yield from edits.insert_after(method, lines) if lines else ()


def _optimizer_loop(step: ast.Call) -> ast.For | None:
    """The loop of `for optimizer in optimizers: optimizer.step()`."""
    loop = next(iter(loops_round(step)), None)
    if not isinstance(loop, ast.For) or steps.takes_backward(loop):
        return None
    variables = {last_name(node) for node in ast.walk(loop.target)}
    return loop if reads(_optimizer_of(step)) & variables else None


def _step_statement(step: ast.Call) -> ast.stmt:
    return _optimizer_loop(step) or statement_of(step)


def optimizers(training: Training) -> list[ast.expr]:
    """The expression for each optimizer that steps, or for the collection that holds it."""
    found = (
        loop.iter if (loop := _optimizer_loop(s)) else _optimizer_of(s) for s in training.steps
    )
    return [item for node in found for item in getattr(node, "elts", [node])]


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
    """Whether a step may run with no gradients. An optimizer allows that; a scaler raises."""
    block = block_of(step)
    earlier = block[: block.index(step)]
    passes = [s for s in earlier if steps.takes_backward(s)]
    return bool(passes) and not any(map(_leaves_gradients, passes))


def _conditional_freeze(training: Training) -> ast.AST | None:
    """A computed `requires_grad` value, if one backward pass serves several optimizers."""
    if not any(group[1:] or _optimizer_loop(group[0]) for group in _groups(training)):
        return None
    attributes = module_of(training.backwards[0]).attributes
    calls = filter(None, map(call_of, attributes.get("requires_grad_", ())))
    stores = (parent(node) for node in attributes.get("requires_grad", ()) if is_store(node))
    settings = [*(argument(c, 0) for c in calls), *(getattr(s, "value", None) for s in stores)]
    return next((s for s in settings if s and literal(s) is ...), None)


def require_plain_steps(training: Training) -> None:
    """Raise `EditError` unless a GradScaler can take over every step and backward pass."""
    if not training.steps:
        raise EditError("the weights are updated by hand, and a GradScaler needs an optimizer")
    module = module_of(training.backwards[0])
    for step in training.steps:
        if module_of(step) is not module:
            raise EditError(f"the step ({cite(step)}) and a backward pass are in different files")
        if steps.steps_optimizer(step) is None:
            raise EditError(
                f"it is not known whether `{text(step)}` ({cite(step)}) is an optimizer's"
            )
        if not (statement_call(step) and is_simple(_optimizer_of(step))) or arguments(step):
            raise EditError(f"a GradScaler cannot stand in for this step ({cite(step)})")
        is_first = all(
            function_of(backward) is function_of(step) and precedes(step, backward)
            for backward in training.backwards
        )
        if is_first or _may_lack_gradients(_step_statement(step)):
            raise EditError(f"the step ({cite(step)}) may find no gradients, and a scaler raises")
        if (loop := _optimizer_loop(step)) and statement_of(step) not in loop.body:
            raise EditError(f"the optimizers of a list step at different times ({cite(step)})")
    if frozen := _conditional_freeze(training):
        raise EditError(
            f"an optimizer's weights may all be frozen ({cite(frozen)}), and a scaler then raises"
        )
    for backward in training.backwards:
        if argument(backward, 2, "create_graph") or api(backward):
            raise EditError(f"the backward pass ({cite(backward)}) is not a plain one")


def _groups(training: Training) -> Iterator[list[ast.Call]]:
    """The groups of consecutive optimizer steps. Each group shares one `update()`."""
    group: list[ast.Call] = []
    for step in training.steps:
        if group and _step_statement(group[-1]) not in _after_gradients(_step_statement(step)):
            last = group[-1]
            between = (b for b in training.backwards if precedes(last, b) and precedes(b, step))
            together = precedes(last, step) and any(
                function_of(b) is function_of(step) for b in training.backwards
            )
            if together and not any(between) and text(step) not in map(text, group):
                raise EditError(
                    f"optimizers step at different times ({cite(last)}, {cite(step)}), "
                    "and the scale must not change while one of them still accumulates"
                )
            yield group
            group = []
        elif text(step) in map(text, group):
            raise EditError(f"the optimizer steps twice on the same gradients ({cite(step)})")
        group.append(step)
    yield group


def _is_of_weights(read: ast.AST) -> bool:
    """Whether a gradient read is of a weight. `unscale_` does not reach an input's gradient."""
    if not isinstance(read, ast.Attribute):
        return True
    if not isinstance(read.value, ast.Name):
        return getattr(read.value, "attr", "") in ("weight", "bias")
    sources = (parent(binding) for binding in definitions(read.value))
    return all(isinstance(above, ast.For | ast.comprehension | ast.Tuple) for above in sources)


def _tests_gradients(test: ast.expr, at: ast.stmt) -> bool:
    """Whether a test uses the gradients, or a value computed from them before `at`."""
    readers = (s for s in _after_gradients(at) if any(steps.gradient_reads(s)))
    names = {last_name(n) for s in readers for n in walk_running(s) if is_store(n)}
    return bool(names & reads(test)) or any(steps.gradient_reads(test))


def _with_guard(step: ast.stmt) -> ast.stmt:
    """A step, or the `if` that skips it for bad gradients. `update()` must follow either way."""
    above = parent(step)
    return above if isinstance(above, ast.If) and _tests_gradients(above.test, above) else step


def _require_discarded(jump: ast.stmt, branch: ast.stmt) -> None:
    """Raise if a jump keeps the gradients, which the next batch would unscale again."""
    test = getattr(branch, "test", None)
    clears = any(last_name(call.func) == "zero_grad" for call in own_calls(branch))
    if not (clears or (test and _tests_gradients(test, branch))):
        raise EditError(
            f"gradients are used before they have all accumulated ({cite(jump)}); "
            "move that to just before the step"
        )


def _updates_before_jumps(span: list[ast.stmt], update: str) -> Iterator[Edit]:
    """Update the scale before each jump between `unscale_` and the step. Raise for an exit."""
    for statement in span:
        for node in walk_running(statement):
            is_exit = isinstance(node, ast.Raise | ast.Assert) or api(node) == "sys.exit"
            test = getattr(statement, "test", None)
            if is_exit and test and _tests_gradients(test, statement):
                raise EditError(
                    f"it stops on bad gradients ({cite(node)}), which a scaler causes by design"
                )
            if isinstance(node, ast.Continue | ast.Break | ast.Return) and (
                isinstance(node, ast.Return)
                or not any(contains(statement, loop) for loop in loops_round(node))
            ):
                if statement is not span[-1]:
                    _require_discarded(node, statement)
                yield from edits.insert_before(node, [update])


def _share_an_update(groups: list[list[ast.Call]]) -> bool:
    """Whether each optimizer steps once, in a block that always runs from the first to the last."""
    own = [step for group in groups for step in group]
    statements = [_with_guard(_step_statement(step)) for step in own]
    block = block_of(statements[0])
    may_repeat = len({*map(text, own)}) < len(own) or any(map(_optimizer_loop, own))
    if may_repeat or not all(statement in block for statement in statements):
        return False
    span = block[block.index(statements[0]) : block.index(statements[-1])]
    taken = filter(steps.is_step, reachable_calls(*span))
    return not has_jump(span) and all(step in own for step in taken)


def step_edits(training: Training, scaler: str) -> Iterator[Edit]:
    """The edits for the steps. Raises `EditError` if scaling would change the behaviour."""
    unscaled_reads: set[ast.AST] = set()
    groups = list(_groups(training))
    is_joint = _share_an_update(groups)
    for group in groups:
        first, last = (_with_guard(_step_statement(step)) for step in (group[0], group[-1]))
        block, after = block_of(last), [f"{scaler}.update()"]
        readers = [s for s in (*_after_gradients(last), last) if any(steps.gradient_reads(s))]
        start = in_order([*readers, first])[0]
        for step in group if readers else ():
            yield from scalers.unscale(start, scaler, _optimizer_of(step), _optimizer_loop(step))
        yield from _updates_before_jumps(
            block[block.index(start) : block.index(last) + 1], after[0]
        )
        for step in group:
            yield from _adapt_wrapper(step, after)
            yield from scalers.step(step, scaler, _optimizer_of(step))
        after = after[1:] if is_joint and group is not groups[-1] else after
        yield from edits.insert_after(last, after) if after else ()
        later = block[block.index(last) + 1 :]
        for statement in (*readers, *later):
            if statement in later and steps.trains(statement):
                break
            unscaled_reads |= set(filter(_is_of_weights, steps.gradient_reads(statement)))
    for read in (read for home in training.homes for read in steps.gradient_reads(home)):
        home = steps.home_of(read)
        if read not in unscaled_reads and (home in training.homes or not steps.trains(home)):
            raise EditError(f"gradients are used at {cite(read)}, where they cannot be unscaled")
        strict = argument(read, None, "error_if_nonfinite") if isinstance(read, ast.Call) else None
        if strict and literal(strict) is not False:  # A scaler overflows by design, and skips.
            given = "" if literal(strict) is True else f"{edits.as_operand(strict)} and "
            yield from edits.replace(strict, f"{given}not {scaler}.is_enabled()")
