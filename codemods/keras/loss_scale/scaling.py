"""What a hand-written gradient step does about loss scaling."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from ampfix.analysis.frameworks.keras import policy
from ampfix.analysis.frameworks.keras.policy import float16_policy
from ampfix.analysis.frameworks.keras.tapes import GradientStep, gradient_steps
from ampfix.analysis.graphs import reachable
from ampfix.analysis.programs import Programs
from ampfix.analysis.project import Project, is_in_test
from ampfix.analysis.syntax.control_flow import precedes
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    argument,
    contains,
    enclosing,
    function_of,
    is_main_guard,
    is_simple,
    last_name,
    method_call_on,
    module_of,
    parent,
    passed_to,
    statement_of,
)
from ampfix.analysis.tensors.keras import graph, operations
from ampfix.analysis.values import classes, containers
from ampfix.analysis.values.abstract import Field, Frame, Instance, Made, Part, Value, Wild
from ampfix.analysis.values.call_graph import own_calls
from ampfix.analysis.values.calls import method_calls, receiver
from ampfix.analysis.values.flow import Flow, Use, uses
from ampfix.analysis.values.origins import api, is_none, is_opaque, origin

Kind = Literal["wrapped", "compiled", "plain", "foreign", "unknown"]

SCALERS = ("scale_loss", "get_scaled_loss")
_APPLIERS = ("apply_gradients", "apply")
_PASSING = ("builtins.zip", "builtins.list", "builtins.tuple")
_WRAPPER_HAS = (
    "learning_rate",
    "iterations",
    "variables",
    "build",
    "get_unscaled_gradients",
    *SCALERS,
    *_APPLIERS,
)


@dataclass(slots=True)
class Update:
    """A gradient that reaches an optimizer."""

    step: GradientStep
    scaled_by: list[ast.Call]
    applied_by: list[ast.Call] = field(default_factory=list)
    unscaled_by: list[ast.Call] = field(default_factory=list)
    touched_at: ast.AST | None = None
    """The first thing that reads or changes the gradients before they are applied."""

    @property
    def optimizer(self) -> ast.expr:
        found = receiver(self.applied_by[0])
        assert found
        return found

    @property
    def kinds(self) -> set[Kind]:
        return {_kind(value) for value in origin(self.optimizer) if not is_none(value)}

    @property
    def plain_optimizers(self) -> list[ast.Call]:
        """The constructors of the optimizers that nothing wraps."""
        plain = (value for value in origin(self.optimizer) if _kind(value) == "plain")
        made = (v.call if isinstance(v, Instance) else getattr(v, "node", None) for v in plain)
        return list(dict.fromkeys(call for call in made if isinstance(call, ast.Call)))


def all_updates(project: Project) -> list[Update]:
    """Call it through `project.once`."""
    paths = (path for path in project.holding(["GradientTape"]) if not project.is_test(path))
    steps = (step for module in project.modules(paths) for step in gradient_steps(module))
    found = (_update(step) for step in steps if float16_policy(step.gradient))
    return [update for update in found if update.applied_by and _trains_layers(update.step)]


def is_left_to_choice(update: Update) -> bool:
    """Whether the step's function asks what kind of optimizer it has, and scales accordingly."""
    code = function_of(update.step.gradient) or update.step.tape
    asked = (call for call in own_calls(code) if api(call) == "builtins.isinstance")
    return any(last_name(kind) == "LossScaleOptimizer" for call in asked for kind in call.args[1:])


def _trains_layers(step: GradientStep) -> bool:
    """Raw variables stay float32, and so does all that is computed from them."""
    sources = origin(argument(step.gradient, 1, "sources"))
    items = [
        item
        for value in sources
        for item in (
            containers.item(value, Wild.ANY) if containers.is_container(value) else [value]
        )
    ]
    is_raw = all(isinstance(item, Made) and item.api == "tensorflow.Variable" for item in items)
    return not is_raw or any(graph.applies_layer(call, None) for call in own_calls(step.tape))


class _UpToOptimizer(Flow):
    """Does not follow gradients into an optimizer that the repository defines."""

    def enter(self, use: Use, frame: Frame, slot: int | str) -> bool:
        return getattr(frame.function, "name", "") not in _APPLIERS and super().enter(
            use, frame, slot
        )


def _update(step: GradientStep) -> Update:
    update = Update(step, list(_scalers(step.loss)))
    walk = _UpToOptimizer([step.gradient], tensor=True)
    for use in walk:
        passed = passed_to(use.node)
        taker = passed[0] if passed else parent(use.node)
        name = last_name(taker.func) if isinstance(taker, ast.Call) else ""
        if isinstance(taker, ast.Call) and name in _APPLIERS and receiver(taker):
            update.applied_by += [taker] if taker not in update.applied_by else []
        elif isinstance(taker, ast.Call) and name == "get_unscaled_gradients":
            update.unscaled_by += [taker] if taker not in update.unscaled_by else []
            walk.push(use.at(taker))
        elif taker and api(taker, use.frame) in _PASSING:
            walk.push(use.at(taker, ()))
        elif taker and name not in ("gradient", *SCALERS, "len") and not _is_none_test(taker):
            update.touched_at = update.touched_at or taker
            if isinstance(taker, ast.Call | ast.BinOp | ast.UnaryOp | ast.AugAssign):
                walk.push(Use(taker, (), use.frame))
                if name in ("assign", "assign_add") and (holder := receiver(taker)):  # type: ignore[arg-type]
                    for value in origin(holder):
                        walk.push(Use(value.node if isinstance(value, Made) else holder))
    return update


def _is_none_test(node: ast.AST) -> bool:
    return isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Is | ast.IsNot)


def _scalers(loss: ast.expr) -> Iterator[ast.Call]:
    for value in reachable(origin(loss), operations.operand_values):
        call = value.node if isinstance(value, Made) else None
        if isinstance(call, ast.Call) and last_name(call.func) in SCALERS:
            yield call


def _kind(value: Value) -> Kind:
    made = value.call if isinstance(value, Instance) else getattr(value, "node", None)
    if made and is_in_test(made):
        return "unknown"
    if isinstance(value, Part) and value.key == Field("optimizer"):
        return "compiled" if graph.is_layer(value.whole) else "unknown"
    if isinstance(value, Instance):
        names = sorted(classes.library_bases(value.cls))
        if value.call is None or any(classes.method(value.cls, name) for name in _APPLIERS):
            return "foreign"
    elif isinstance(value, Made) and "." in value.api.lstrip("."):
        names = [value.api]
    else:
        return "unknown"
    if any(name.endswith(".LossScaleOptimizer") for name in names):
        return "wrapped"
    return "plain" if any(name.startswith("keras.optimizers.") for name in names) else "foreign"


def scaling_place(update: Update) -> tuple[ast.stmt, bool] | None:
    """The statement under the tape beside which the loss can be scaled, and whether after it."""
    step, optimizer = update.step, update.optimizer
    if not isinstance(step.tape, ast.With) or not is_simple(step.loss) or not is_simple(optimizer):
        return None
    if len(update.applied_by) > 1 or function_of(optimizer) is not function_of(step.tape):
        return None
    if function_of(step.gradient) is not function_of(step.tape):
        return None
    if any(containers.is_container(value) for value in origin(step.loss)):
        return None
    if contains(step.tape, step.gradient):
        place, after = statement_of(step.gradient), False
    else:
        place, after = step.tape.body[-1], True
    for node in (*ast.walk(step.loss), *ast.walk(optimizer)):
        bindings = definitions(node) if isinstance(node, ast.Name) else []
        local = (b for b in bindings if function_of(b) is function_of(step.tape))
        if any(precedes(place, b) and not (after and contains(place, b)) for b in local):
            return None
    return place, after


def wrapping_obstacle(constructor: ast.Call, updates: list[Update]) -> ast.AST | None:
    """A use of an optimizer that would go wrong if it were a `LossScaleOptimizer`."""
    if not float16_policy(constructor):
        return constructor
    scaled = [call for update in updates for call in update.applied_by]
    for use in uses(constructor):
        above = parent(use.node)
        called = method_call_on(use.node)
        if use.path or not isinstance(above, ast.Attribute):
            continue
        if above.attr not in _WRAPPER_HAS:
            return above
        if called and called[0] in _APPLIERS and called[1] not in scaled:
            return called[1]
    return None


def is_always_float16(node: ast.AST) -> bool:
    """Whether `node` never runs under any policy but `mixed_float16`."""
    project = module_of(node).project
    setters = [c for c in project.once(policy.settings) if Programs.holding(project, [c]).at(node)]
    return Programs.holding(project, setters).only(node) and all(
        policy.policy_names(call) == ["mixed_float16"]
        and not any(
            isinstance(above, ast.If | ast.Try) and not is_main_guard(above)
            for above in enclosing(call)
        )
        for call in setters
    )


def steps_without_tape(module: Module) -> Iterator[ast.Call]:
    """Where a `train_step` for the JAX or torch backend applies gradients that nothing scaled."""
    if module.attributes.get("scale_loss") or module.attributes.get("gradient"):
        return
    for call in method_calls(module, *_APPLIERS, "stateless_apply"):
        function = function_of(call)
        values = [value for value in origin(receiver(call)) if not is_opaque(value)]
        if getattr(function, "name", "") == "train_step" and "compiled" in map(_kind, values):
            yield call
