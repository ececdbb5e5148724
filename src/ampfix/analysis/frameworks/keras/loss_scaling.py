"""What a hand-written gradient step does about loss scaling."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from ampfix.analysis.frameworks.keras.generations import keras_generation
from ampfix.analysis.frameworks.keras.tapes import GradientStep, gradient_steps
from ampfix.analysis.frameworks.torch.steps import gradient_reads, home_of
from ampfix.analysis.library.third_party import JAX_GRADIENTS
from ampfix.analysis.project import Project, is_in_test
from ampfix.analysis.syntax.control_flow import precedes
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    argument,
    brief,
    class_of,
    function_of,
    last_name,
    literal,
    module_of,
    statement_of,
    text,
)
from ampfix.analysis.tensors.keras import graph, operations
from ampfix.analysis.values import classes
from ampfix.analysis.values.abstract import (
    AllocationSite,
    Field,
    Frame,
    Function,
    Instance,
    Part,
    Value,
    whole_of,
)
from ampfix.analysis.values.call_graph import own_calls, reachable_calls
from ampfix.analysis.values.calls import library_calls, method_calls, receiver
from ampfix.analysis.values.flow import Flow, Use
from ampfix.analysis.values.origins import api, is_none, origin

OptimizerKind = Literal["wrapped", "compiled", "plain", "foreign", "unknown"]
"""In order: a `LossScaleOptimizer`; a model's own, which `compile` may have wrapped; any other of
Keras' optimizers; one from elsewhere, or with its own `apply`."""

WORDS = (
    "GradientTape",
    "stateless_apply",
    "trainable_weights",
    "trainable_variables",
    "train_step",
)
SCALERS = ("scale_loss", "get_scaled_loss")
APPLIERS = ("apply_gradients", "apply", "stateless_apply")
_KERAS_KINDS = ("wrapped", "compiled", "plain")
_REPACKAGING_CALLS = ("builtins.zip", "builtins.list", "builtins.tuple")
_UNDERFLOW = "The loss is not scaled, so small float16 gradients become 0."
MISSING_METHODS = {
    2: "Keras 2 has no `scale_loss`, so this raises.",
    3: "Keras 3 has no `get_scaled_loss` or `get_unscaled_gradients`, so this raises.",
}
_TOO_SMALL = "The optimizer unscales a loss that was never scaled: steps are 32768 times too small."


@dataclass(slots=True)
class GradientUpdate:
    """A gradient that reaches an optimizer, with the calls that scale, unscale and apply it."""

    step: GradientStep
    scaled_by: list[ast.Call]
    applied_by: list[ast.Call] = field(default_factory=list)
    unscaled_by: list[ast.Call] = field(default_factory=list)
    first_use: ast.AST | None = None
    """The first code that reads or changes the gradients before they are applied."""
    backend: str = "tensorflow"
    grad_transform: ast.Call | None = None
    """On JAX, the `value_and_grad` call that creates the gradient function."""

    @property
    def optimizer(self) -> ast.expr:
        found = receiver(self.applied_by[0])
        assert found
        return found

    @property
    def kinds(self) -> set[OptimizerKind]:
        return _kinds(self.optimizer)

    @property
    def plain_optimizers(self) -> list[ast.Call]:
        """The constructors of the optimizers that nothing wraps."""
        plain = (value for value in origin(self.optimizer) if _kind(value) == "plain")
        return list(dict.fromkeys(filter(None, map(graph.constructor_of, plain))))


def all_updates(project: Project) -> list[GradientUpdate]:
    """Call it through `project.once`."""
    paths = (path for path in project.holding(WORDS) if not project.is_test(path))
    found: list[GradientUpdate] = []
    for module in project.modules(paths):
        found += (_trace_update(step) for step in gradient_steps(module) if _trains_layers(step))
        found += (*_on_torch(module), *_from_autograd(module), *_on_jax(module))
    return [update for update in found if update.applied_by]


def float32_appliers(module: Module) -> list[ast.Call]:
    """The calls that apply gradients which have passed through no layer, and so are float32."""
    raw = (step for step in gradient_steps(module) if not _trains_layers(step))
    return [call for step in raw for call in _trace_update(step).applied_by]


def keras_appliers(module: Module, *names: str) -> list[ast.Call]:
    """The calls of the methods `names` on a Keras optimizer."""
    calls = (call for call in method_calls(module, *names) if call.args)
    return [call for call in calls if not _kinds(receiver(call)).isdisjoint(_KERAS_KINDS)]


def _on_torch(module: Module) -> Iterator[GradientUpdate]:
    """`loss.backward()`, and then a Keras optimizer is given the weights' gradients."""
    for call in method_calls(module, "backward"):
        appliers = keras_appliers(module, *APPLIERS)
        later = (c for c in appliers if home_of(c) is home_of(call) and precedes(call, c))
        if (loss := receiver(call)) and (applier := next(later, None)):
            step = GradientStep(statement_of(call), call, loss)
            update = GradientUpdate(step, list(_scaling_calls(loss)), [applier], backend="torch")
            for read in gradient_reads(home_of(call)):
                if precedes(call, read) and precedes(read, applier) and not update.first_use:
                    is_clip = isinstance(read, ast.Call)
                    update.first_use = read if is_clip else _trace_update(step, read).first_use
            yield update


def _from_autograd(module: Module) -> Iterator[GradientUpdate]:
    """`torch.autograd.grad(loss, weights)`, whose result goes to a Keras optimizer."""
    for call, _ in library_calls(module, "torch.autograd.grad"):
        if (loss := argument(call, 0, "outputs")) and not argument(call, 4, "create_graph"):
            update = _trace_update(GradientStep(statement_of(call), call, loss))
            update.backend = "torch"
            if update.applied_by and not update.kinds.isdisjoint(_KERAS_KINDS):
                yield update


def _grad_transform_of(call: ast.Call) -> ast.Call | None:
    """The `jax.value_and_grad(loss)` that created the function which `call` calls."""
    for value in origin(call.func):
        if isinstance(value, AllocationSite) and value.api in JAX_GRADIENTS:
            return value.node if isinstance(value.node, ast.Call) and value.node.args else None
    return None


def _on_jax(module: Module) -> Iterator[GradientUpdate]:
    """A call of a gradient function, and then `stateless_apply`."""
    for applier in keras_appliers(module, "stateless_apply"):
        earlier = [c for c in own_calls(home_of(applier)) if precedes(c, applier)]
        given = {getattr(whole_of(v), "node", None) for v in origin(argument(applier, 1, "grads"))}
        found = [(call, transform) for call in earlier if (transform := _grad_transform_of(call))]
        direct = [(call, transform) for call, transform in found if given == {call}]
        for call, transform in direct or found[-1:]:
            step = GradientStep(statement_of(call), call, transform.args[0])
            losses = (value.node for value in origin(step.loss) if isinstance(value, Function))
            calls = (inner for loss in losses for inner in reachable_calls(loss))
            scalers = [inner for inner in calls if last_name(inner.func) in SCALERS]
            first_use = None if direct else applier
            yield GradientUpdate(step, scalers, [applier], [], first_use, "jax", transform)


def _disables_auto_scaling(update: GradientUpdate) -> bool:
    """Whether the model is compiled with `auto_scale_loss=False`, so that nothing unscales."""
    module = module_of(update.step.gradient)
    project, together = module.project, module.project.imports.together(module.path)
    others = project.modules(p for p in project.mentioning("auto_scale_loss") if p in together)
    options = (
        argument(c, None, "auto_scale_loss") for m in others for c in method_calls(m, "compile")
    )
    return update.kinds == {"compiled"} and False in map(literal, options)


def _tests_optimizer_type(update: GradientUpdate) -> bool:
    """Whether the step's function tests for a `LossScaleOptimizer`, and scales accordingly."""
    code = function_of(update.step.gradient) or update.step.tape
    asked = (call for call in own_calls(code) if api(call) == "builtins.isinstance")
    return any(last_name(kind) == "LossScaleOptimizer" for call in asked for kind in call.args[1:])


def _passes_output_gradients(update: GradientUpdate) -> bool:
    """Whether the step's function passes `output_gradients`, which may be the loss scale."""
    calls = own_calls(function_of(update.step.gradient) or update.step.tape)
    return any(argument(call, None, "output_gradients") for call in calls)


def _trains_layers(step: GradientStep) -> bool:
    """Whether a step involves layers. Raw variables, and all computed from them, stay float32."""
    sources = list(graph.unpacked(origin(argument(step.gradient, 1, "sources"))))
    is_raw = all(getattr(source, "api", "") == "tensorflow.Variable" for source in sources)
    return not is_raw or any(graph.applies_layer(call, None) for call in reachable_calls(step.tape))


class _UpToOptimizer(Flow):
    """Does not follow gradients into an optimizer that the repository defines."""

    def enter(self, use: Use, frame: Frame, slot: int | str) -> bool:
        is_applier = getattr(frame.function, "name", "") in APPLIERS and class_of(frame.function)
        return not is_applier and super().enter(use, frame, slot)


def _trace_update(step: GradientStep, gradients: ast.AST | None = None) -> GradientUpdate:
    """Follow gradients forward to their optimizer."""
    seed = argument(step.gradient, None, "output_gradients")
    update = GradientUpdate(
        step, [call for node in (step.loss, seed) if node for call in _scaling_calls(node)]
    )
    walk = _UpToOptimizer([gradients or step.gradient], tensor=True)
    for use in walk:
        consumer = operations.direct_consumer(use.node)
        name = last_name(consumer.func) if isinstance(consumer, ast.Call) else ""
        if isinstance(consumer, ast.Call) and name in APPLIERS and receiver(consumer):
            update.applied_by += [consumer] if consumer not in update.applied_by else []
        elif isinstance(consumer, ast.Call) and name == "get_unscaled_gradients":
            update.unscaled_by += [consumer] if consumer not in update.unscaled_by else []
            walk.push(use.at(consumer))
        elif consumer and api(consumer, use.frame) in _REPACKAGING_CALLS:
            walk.push(use.at(consumer, ()))
        elif consumer and name not in ("gradient", *SCALERS, "len") and not _is_none_test(consumer):
            update.first_use = update.first_use or consumer
            if isinstance(consumer, ast.Call | ast.BinOp | ast.UnaryOp | ast.AugAssign):
                walk.push(Use(consumer, (), use.frame))
                if name in ("assign", "assign_add") and (target := receiver(consumer)):  # type: ignore[arg-type]
                    for value in origin(target):
                        walk.push(Use(value.node if isinstance(value, AllocationSite) else target))
    return update


def _is_none_test(node: ast.AST) -> bool:
    return isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Is | ast.IsNot)


def _scaling_calls(loss: ast.expr) -> Iterator[ast.Call]:
    nodes = (site.node for site in operations.backward_slice(origin(loss)))
    return (n for n in nodes if isinstance(n, ast.Call) and last_name(n.func) in SCALERS)


def _kinds(optimizer: ast.expr | None) -> set[OptimizerKind]:
    return {_kind(value) for value in origin(optimizer) if not is_none(value)}


def _kind(value: Value) -> OptimizerKind:
    created_at = value.call if isinstance(value, Instance) else getattr(value, "node", None)
    if created_at and is_in_test(created_at):
        return "unknown"
    if isinstance(value, Part) and value.key == Field("optimizer"):
        return "compiled" if graph.is_layer(value.whole) else "unknown"
    if isinstance(value, Instance):
        names = sorted(classes.library_bases(value.cls))
        if value.call is None or any(classes.method(value.cls, name) for name in APPLIERS):
            return "foreign"
    elif isinstance(value, AllocationSite) and "." in value.api.lstrip("."):
        names = [value.api]
    else:
        return "unknown"
    if any(name.endswith(".LossScaleOptimizer") for name in names):
        return "wrapped"
    return "plain" if any(name.startswith("keras.optimizers.") for name in names) else "foreign"


def methods_used(update: GradientUpdate) -> set[str]:
    return {last_name(call.func) for call in (*update.scaled_by, *update.unscaled_by)}


def generation_of(update: GradientUpdate) -> int:
    """The repository's Keras or, failing that, the one whose methods the step already calls."""
    used = methods_used(update)
    if update.backend != "tensorflow":
        return 3
    return keras_generation(update.step.gradient).number or (
        3 if "scale_loss" in used else 2 if used else 0
    )


def is_plain(optimizer: ast.expr | None) -> bool:
    """Whether an optimizer is never a `LossScaleOptimizer`."""
    return _kinds(optimizer) == {"plain"}


def is_unwrapped(update: GradientUpdate) -> bool:
    return is_plain(update.optimizer)


def scaling_error(update: GradientUpdate) -> str:
    """The message for what is wrong with an update's loss scaling; empty if nothing is."""
    used, generation = methods_used(update), generation_of(update)
    if {"scale_loss", "get_scaled_loss"} <= used or (not used and _disables_auto_scaling(update)):
        return ""
    if generation == 3 and used - {"scale_loss"}:
        return MISSING_METHODS[3]
    if generation == 2 and "scale_loss" in used:
        return MISSING_METHODS[2]
    if generation == 2 and update.scaled_by and not update.unscaled_by:
        return "The gradients are never unscaled: steps are 32768 times too large."
    if _tests_optimizer_type(update) and (generation != 3 or _passes_output_gradients(update)):
        return ""
    if not update.scaled_by:
        divides = generation == 3 and not update.kinds.isdisjoint({"wrapped", "compiled"})
        return _TOO_SMALL if divides or update.unscaled_by else _UNDERFLOW
    if is_unwrapped(update):
        return "The optimizer is no LossScaleOptimizer, so the loss is not really scaled."
    first_use = update.first_use or update.optimizer
    if generation == 3 and "clip" in brief(first_use) and "scale_loss" not in text(first_use):
        return "The gradients are clipped while still scaled, so steps are far too small."
    return ""
