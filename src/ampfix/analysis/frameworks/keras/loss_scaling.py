"""What a hand-written gradient step does about loss scaling."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from ampfix.analysis.frameworks.keras import policy
from ampfix.analysis.frameworks.keras.generations import keras_generation
from ampfix.analysis.frameworks.keras.policy import float16_policy
from ampfix.analysis.frameworks.keras.tapes import GradientStep, gradient_steps
from ampfix.analysis.frameworks.torch.steps import gradient_reads, home_of
from ampfix.analysis.frameworks.versions import requirements
from ampfix.analysis.graphs import reachable
from ampfix.analysis.programs import Programs
from ampfix.analysis.project import Project, cite, is_in_test
from ampfix.analysis.syntax.control_flow import precedes
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    argument,
    brief,
    contains,
    enclosing,
    function_of,
    is_main_guard,
    is_simple,
    last_name,
    literal,
    method_call_on,
    module_of,
    parent,
    passed_to,
    scope_of,
    statement_of,
)
from ampfix.analysis.tensors.keras import graph, operations
from ampfix.analysis.values import classes, containers
from ampfix.analysis.values.abstract import (
    Field,
    Frame,
    Function,
    Instance,
    Made,
    Part,
    Value,
    Wild,
    whole_of,
)
from ampfix.analysis.values.call_graph import own_calls, reachable_calls
from ampfix.analysis.values.calls import method_calls, receiver
from ampfix.analysis.values.flow import Flow, Use, uses
from ampfix.analysis.values.members import is_store
from ampfix.analysis.values.origins import api, is_none, origin

Kind = Literal["wrapped", "compiled", "plain", "foreign", "unknown"]

WORDS = (
    "GradientTape",
    "stateless_apply",
    "trainable_weights",
    "trainable_variables",
    "train_step",
)
_JAX_GRADIENTS = ("jax.value_and_grad", "jax.grad")
SCALERS = ("scale_loss", "get_scaled_loss")
_APPLIERS = ("apply_gradients", "apply", "stateless_apply")
_PASSING = ("builtins.zip", "builtins.list", "builtins.tuple")
_UNDERFLOW = "The loss is not scaled, so small float16 gradients become 0."
MISSING_METHODS = {
    2: "Keras 2 has no `scale_loss`, so this raises.",
    3: "Keras 3 has no `get_scaled_loss` or `get_unscaled_gradients`, so this raises.",
}
_TOO_SMALL = "The optimizer unscales a loss that was never scaled: steps are 32768 times too small."
_BY_HAND = {
    3: "Take the gradient of `optimizer.scale_loss(loss)` with a LossScaleOptimizer, and clip with "
    "the optimizer's own `clipnorm` or `global_clipnorm`.",
    2: "With a LossScaleOptimizer, take the gradient of `get_scaled_loss(loss)` and call "
    "`get_unscaled_gradients` before anything reads it, or use `minimize(loss, ..., tape=tape)`.",
    0: "Name it with `--target keras=3` or `keras=2`, or use mixed_bfloat16, which needs none.",
}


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
    backend: str = "tensorflow"
    maker: ast.Call | None = None
    """On JAX, the `value_and_grad` that makes the gradient function."""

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
    paths = (path for path in project.holding(WORDS) if not project.is_test(path))
    found: list[Update] = []
    for module in project.modules(paths):
        found += (_update(step) for step in gradient_steps(module) if _trains_layers(step))
        found += (*_on_torch(module), *_on_jax(module))
    return [update for update in found if update.applied_by]


def _keras_appliers(module: Module, *names: str) -> list[ast.Call]:
    calls = (call for call in method_calls(module, *names) if call.args)
    kinds = ((call, {_kind(value) for value in origin(receiver(call))}) for call in calls)
    return [call for call, found in kinds if found & {"wrapped", "compiled", "plain"}]


def _on_torch(module: Module) -> Iterator[Update]:
    """`loss.backward()`, and then a Keras optimizer is given the weights' gradients."""
    for call in method_calls(module, "backward"):
        later = (
            c
            for c in _keras_appliers(module, *_APPLIERS)
            if home_of(c) is home_of(call) and precedes(call, c)
        )
        if (loss := receiver(call)) and (applier := next(later, None)):
            step = GradientStep(statement_of(call), call, loss)
            update = Update(step, list(_scalers(loss)), [applier], backend="torch")
            for read in gradient_reads(home_of(call)):
                if precedes(call, read) and precedes(read, applier) and not update.touched_at:
                    is_clip = isinstance(read, ast.Call)
                    update.touched_at = read if is_clip else _update(step, read).touched_at
            yield update


def _differentiated(call: ast.Call) -> ast.Call | None:
    """The `jax.value_and_grad(loss)` that made the function which `call` calls."""
    for value in origin(call.func):
        if isinstance(value, Made) and value.api in _JAX_GRADIENTS:
            return value.node if isinstance(value.node, ast.Call) and value.node.args else None
    return None


def _on_jax(module: Module) -> Iterator[Update]:
    """A call of a gradient function, and then `stateless_apply`."""
    for applier in _keras_appliers(module, "stateless_apply"):
        earlier = [c for c in own_calls(home_of(applier)) if precedes(c, applier)]
        given = {getattr(whole_of(v), "node", None) for v in origin(argument(applier, 1, "grads"))}
        found = [(call, maker) for call in earlier if (maker := _differentiated(call))]
        direct = [(call, maker) for call, maker in found if given == {call}]
        for call, maker in direct or found[-1:]:
            step = GradientStep(statement_of(call), call, maker.args[0])
            losses = (value.node for value in origin(step.loss) if isinstance(value, Function))
            calls = (inner for loss in losses for inner in reachable_calls(loss))
            scalers = [inner for inner in calls if last_name(inner.func) in SCALERS]
            touched = None if direct else applier
            yield Update(step, scalers, [applier], [], touched, "jax", maker)


def _is_switched_off(update: Update) -> bool:
    """Whether the model is compiled with `auto_scale_loss=False`, so that nothing unscales."""
    module = module_of(update.step.gradient)
    project, together = module.project, module.project.imports.together(module.path)
    others = project.modules(p for p in project.mentioning("auto_scale_loss") if p in together)
    told = (
        argument(c, None, "auto_scale_loss") for m in others for c in method_calls(m, "compile")
    )
    return update.kinds == {"compiled"} and False in map(literal, told)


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


def _update(step: GradientStep, gradients: ast.AST | None = None) -> Update:
    update = Update(step, list(_scalers(step.loss)))
    walk = _UpToOptimizer([gradients or step.gradient], tensor=True)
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


def is_made_apart(update: Update) -> bool:
    """Whether a JAX step's gradient function and optimizer are globals, and no other code calls
    that function, so that it can take the optimizer's variables as a further argument."""
    maker, call, optimizer = update.maker, update.step.gradient, update.optimizer
    if maker is None or function_of(maker) or not function_of(call):
        return False
    top = module_of(maker).scope
    is_global = isinstance(optimizer, ast.Name) and scope_of(optimizer).owner(optimizer.id) is top
    taken = [use.node for use in uses(maker) if use.node is not maker and not is_store(use.node)]
    return is_global and taken == [call.func]


def scaling_place(update: Update) -> tuple[ast.stmt, bool] | None:
    """The statement under the tape beside which the loss can be scaled, and whether after it."""
    step, optimizer = update.step, update.optimizer
    if update.maker:
        slots = argument(update.applied_by[0], 0)
        is_apart = is_made_apart(update)
        is_near = is_apart or function_of(update.maker) is function_of(optimizer)
        is_known = isinstance(slots, ast.Name) and all(
            precedes(b, step.gradient if is_apart else update.maker) for b in definitions(slots)
        )
        is_unpacked = isinstance(step.tape, ast.Assign) and isinstance(
            step.tape.targets[0], ast.Tuple
        )
        is_plain = is_simple(step.loss) and api(update.maker) == "jax.value_and_grad"
        fits = is_near and is_known and is_unpacked and is_plain
        return (statement_of(update.maker), False) if fits else None
    if update.backend == "torch":
        return (step.tape, False) if is_simple(optimizer) else None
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


def _wrapping_obstacle(constructor: ast.Call, updates: list[Update]) -> ast.AST | None:
    """A use of an optimizer that would go wrong if it were a `LossScaleOptimizer`."""
    module = module_of(constructor)
    stated = requirements(module.project, "keras", module.path)
    # Before Keras 3.10 the wrapper counts no steps.
    is_uncounted = generation_of(updates[0]) == 3 and any(
        r.allows_older_than((3, 10)) for r in stated
    )
    scaled = [call for update in updates for call in update.applied_by]
    for use in uses(constructor):
        above = parent(use.node)
        called = method_call_on(use.node)
        if use.path or not isinstance(above, ast.Attribute):
            continue
        if above.attr not in _WRAPPER_HAS or (is_uncounted and above.attr == "iterations"):
            return above
        if called and called[0] in _APPLIERS and called[1] not in scaled:
            return called[1]
    return None


def _is_always_float16(node: ast.AST) -> bool:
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


def _methods(update: Update) -> set[str]:
    return {last_name(call.func) for call in (*update.scaled_by, *update.unscaled_by)}


def generation_of(update: Update) -> int:
    """The repository's Keras or, failing that, the one whose methods the step already calls."""
    used = _methods(update)
    if update.backend != "tensorflow":
        return 3
    return keras_generation(update.step.gradient).number or (
        3 if "scale_loss" in used else 2 if used else 0
    )


def is_unwrapped(update: Update) -> bool:
    return update.kinds == {"plain"}


def fault(update: Update) -> str:
    used, generation = _methods(update), generation_of(update)
    if {"scale_loss", "get_scaled_loss"} <= used or (not used and _is_switched_off(update)):
        return ""
    if generation == 3 and used - {"scale_loss"}:
        return MISSING_METHODS[3]
    if generation == 2 and "scale_loss" in used:
        return MISSING_METHODS[2]
    if generation == 2 and update.scaled_by and not update.unscaled_by:
        return "The gradients are never unscaled: steps are 32768 times too large."
    if generation != 3 and is_left_to_choice(update):
        return ""
    if not update.scaled_by:
        divides = generation == 3 and not update.kinds.isdisjoint({"wrapped", "compiled"})
        return _TOO_SMALL if divides or update.unscaled_by else _UNDERFLOW
    if is_unwrapped(update):
        return "The optimizer is no LossScaleOptimizer, so the loss is not really scaled."
    if generation == 3 and "clip" in brief(update.touched_at or update.optimizer):
        return "The gradients are clipped while still scaled, so steps are far too small."
    return ""


def _obstacle(update: Update, is_always: bool) -> str:
    generation, kinds = generation_of(update), update.kinds
    if not generation:
        return "nothing shows whether Keras 2 or 3 runs it, and they share no scaling method"
    if update.touched_at and (generation == 3 or not update.scaled_by):
        return f"the gradients are used before they are applied ({cite(update.touched_at)})"
    if "foreign" in kinds or (generation == 2 and "scale_loss" in _methods(update)):
        return "its optimizer may not have this Keras' scaling methods"
    if not update.scaled_by and not scaling_place(update):
        return "the loss and its one optimizer are not both at hand where the gradient is taken"
    is_wrapped = kinds in ({"wrapped"}, {"plain"}) or (
        kinds == {"compiled"} and (is_always or _is_always_float16(update.step.gradient))
    )
    if generation == 2 and not update.scaled_by and not is_wrapped:
        return "its optimizer is not always a LossScaleOptimizer"
    return ""


def sharing(update: Update, updates: list[Update]) -> list[Update]:
    """Steps that share an optimizer that gets wrapped go together."""
    wrapped = update.plain_optimizers if is_unwrapped(update) else []
    return [u for u in updates if u is update or set(wrapped) & set(u.plain_optimizers)]


def obstacle(update: Update, updates: list[Update], is_always: bool = False) -> str:
    """Why a step cannot be scaled. `is_always` takes `mixed_float16` for the only policy."""
    if reason := _obstacle(update, is_always):
        return reason
    group = sharing(update, updates)
    for other in group:
        if _obstacle(other, is_always) or {*other.plain_optimizers} != {*update.plain_optimizers}:
            return f"its optimizer also serves a step that cannot be ({cite(other.step.gradient)})"
    for constructor in update.plain_optimizers if is_unwrapped(update) else ():
        has_policy = is_always or float16_policy(constructor)
        if at := _wrapping_obstacle(constructor, group) if has_policy else constructor:
            return f"a wrapped optimizer would not suit `{brief(at)}` ({cite(at)})"
    return ""


def advice(update: Update) -> str:
    return _BY_HAND[generation_of(update)]
