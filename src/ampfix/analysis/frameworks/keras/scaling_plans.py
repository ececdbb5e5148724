"""How a hand-written Keras step can be given loss scaling, or why it cannot."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from ampfix.analysis.frameworks.keras import policy
from ampfix.analysis.frameworks.keras.loss_scaling import (
    APPLIERS,
    SCALERS,
    GradientUpdate,
    generation_of,
    is_unwrapped,
    methods_used,
)
from ampfix.analysis.frameworks.torch.steps import is_clip
from ampfix.analysis.frameworks.versions import requirements
from ampfix.analysis.programs import Programs
from ampfix.analysis.project import cite
from ampfix.analysis.syntax.control_flow import precedes
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.nodes import (
    Def,
    argument,
    arguments,
    brief,
    class_of,
    contains,
    enclosing,
    function_of,
    is_main_guard,
    is_simple,
    is_store,
    last_name,
    method_call_on,
    module_of,
    parent,
    passed_to,
    scope_of,
    statement_of,
    text,
)
from ampfix.analysis.values import containers
from ampfix.analysis.values.calls import callers, function_escapes, receiver, statement_call
from ampfix.analysis.values.flow import uses
from ampfix.analysis.values.origins import api, origin
from ampfix.errors import EditError

FORWARDED = ("learning_rate", "iterations", "build", "get_unscaled_gradients", *SCALERS, *APPLIERS)
"""The members that a `LossScaleOptimizer` has in common with the optimizer inside it."""

RESTORERS = ("load_weights", "Checkpoint", "BackupAndRestore")
"""They restore the state of a model's optimizers along with its weights."""

_OUT_OF_SCOPE = "the loss and its one optimizer are not both at hand where the gradient is taken"
_BY_HAND = {
    3: "Take the gradient of `optimizer.scale_loss(loss)` with a LossScaleOptimizer, and clip with "
    "the optimizer's own `clipnorm` or `global_clipnorm`.",
    2: "With a LossScaleOptimizer, take the gradient of `get_scaled_loss(loss)` and call "
    "`get_unscaled_gradients` before anything reads it, or use `minimize(loss, ..., tape=tape)`.",
    0: "Name it with `--target keras=3` or `keras=2`, or use mixed_bfloat16, which needs none.",
}


@dataclass(frozen=True, slots=True)
class ScalingPlan:
    update: GradientUpdate
    optimizer: str
    """The code that names the optimizer where the gradient is taken."""
    pass_optimizer_to: Def | None = None
    """The function that takes the gradient, if it needs the optimizer as a new parameter."""
    unscales_early: bool = False
    """Whether the gradients are unscaled as soon as they are taken, for other code to use."""
    wraps_in_step: bool = False
    """Whether the program keeps its plain optimizer, and only the step uses the wrapper."""


def has_global_grad_function(update: GradientUpdate) -> bool:
    """Whether a JAX step's gradient function and optimizer are globals, and no other code calls
    that function, so that it can take the optimizer's variables as an extra argument."""
    transform, call, optimizer = update.grad_transform, update.step.gradient, update.optimizer
    if transform is None or function_of(transform) or not function_of(call):
        return False
    top = module_of(transform).scope
    is_global = isinstance(optimizer, ast.Name) and scope_of(optimizer).owner(optimizer.id) is top
    taken = [u.node for u in uses(transform) if u.node is not transform and not is_store(u.node)]
    return is_global and taken == [call.func]


def _can_scale_jax(update: GradientUpdate, grad_transform: ast.Call) -> bool:
    step, variables = update.step, argument(update.applied_by[0], 0)
    is_global = has_global_grad_function(update)
    is_local = is_global or function_of(grad_transform) is function_of(update.optimizer)
    is_known = isinstance(variables, ast.Name) and all(
        precedes(b, step.gradient if is_global else grad_transform) for b in definitions(variables)
    )
    is_unpacked = isinstance(step.tape, ast.Assign) and isinstance(step.tape.targets[0], ast.Tuple)
    is_plain = is_simple(step.loss) and api(grad_transform) == "jax.value_and_grad"
    return is_local and is_known and is_unpacked and is_plain


def place_under_tape(update: GradientUpdate) -> tuple[ast.stmt, bool] | None:
    """The statement beside which the loss can be scaled, and whether after it."""
    step, optimizer = update.step, update.optimizer
    if not isinstance(step.tape, ast.With) or not is_simple(step.loss) or not is_simple(optimizer):
        return None
    functions = set(map(function_of, (optimizer, step.tape, step.gradient)))
    if len(update.applied_by) > 1 or len(functions) > 1:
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


def _is_available(node: ast.expr, at: ast.AST, is_direct: bool = True) -> bool:
    """Whether `node` would mean the same at `at`, and be bound whenever that runs."""
    if not is_simple(node) or module_of(node) is not module_of(at):
        return False
    function = function_of(at)
    for name in (inner for inner in ast.walk(node) if isinstance(inner, ast.Name)):
        owner = scope_of(name).owner(name.id)
        if name.id == "self":
            if not class_of(function) or class_of(function) is not class_of(function_of(name)):
                return False
        elif owner is not scope_of(at).owner(name.id):
            return False
        elif owner.function is function:
            if not any(precedes(binding, at) for binding in owner.bindings.get(name.id, ())):
                return False
        elif function and is_direct:
            calls = (frame.call for frame in callers(function) if frame.call)
            local = (call for call in calls if module_of(call) is module_of(at))
            if not all(_is_available(name, call, is_direct=False) for call in local):
                return False
    return True


def _names_of(update: GradientUpdate) -> Iterator[ast.expr]:
    """The optimizer as the step names it, and as the statement that constructs it does."""
    yield update.optimizer
    if len(constructors := update.plain_optimizers) == 1:
        yield from getattr(parent(constructors[0]), "targets", ())


def _optimizer_access(update: GradientUpdate) -> tuple[str, Def | None]:
    """The code that names the optimizer where the gradient is taken, and the function that has to
    be passed it, if any."""
    at = update.step.gradient
    if name := next((name for name in _names_of(update) if _is_available(name, at)), None):
        return text(name), None
    function = function_of(at)
    if isinstance(function, Def) and not (function.args.vararg or function.args.kwarg):
        calls = [frame.call for frame in callers(function)]
        has_signature = any("input_signature" in text(d) for d in function.decorator_list)
        is_editable = calls and not (function_escapes(function) or has_signature)
        if is_editable and all(call and _is_available(update.optimizer, call) for call in calls):
            return text(update.optimizer), function
    raise EditError(_OUT_OF_SCOPE)


def _incompatible_use(constructor: ast.Call, updates: list[GradientUpdate]) -> ast.AST | None:
    """A use of an optimizer that would go wrong if it were a `LossScaleOptimizer`."""
    module, is_keras_3 = module_of(constructor), generation_of(updates[0]) != 2
    project, together = module.project, module.project.imports.together(module.path)
    members = {*FORWARDED, "variables"} if updates[0].grad_transform else {*FORWARDED}
    if is_keras_3 and any(
        r.allows_older_than((3, 10)) for r in requirements(project, "keras", module.path)
    ):
        members.remove("iterations")  # The wrapper counted no steps.
    # Only Keras 2's wrapper is saved as the optimizer inside it would be.
    restores = is_keras_3 and together.intersection(project.holding(RESTORERS))
    scaled = [call for update in updates for call in update.applied_by]
    for use in uses(constructor):
        above, called, passed = parent(use.node), method_call_on(use.node), passed_to(use.node)
        if restores and (passed or isinstance(use.node, ast.Attribute)):
            return passed[0] if passed else use.node
        if use.path or not isinstance(above, ast.Attribute):
            continue
        if above.attr not in members:
            return above
        if called and called[0] in APPLIERS and called[1] not in scaled:
            return called[1]
    return None


def is_switched(node: ast.AST) -> bool:
    """Whether `node` must also work with the policy off, as under `--enable`'s switch."""
    return bool(module_of(node).project.settings.enable) and not _is_always_float16(node)


def _is_always_float16(node: ast.AST) -> bool:
    """Whether `node` never runs under any policy but `mixed_float16`."""
    project = module_of(node).project
    every = project.once(policy.setter_calls)
    setters = [call for call in every if Programs.holding(project, [call]).at(node)]
    return Programs.holding(project, setters).only(node) and all(
        policy.policy_names(call) == ["mixed_float16"]
        and not any(
            isinstance(above, ast.If | ast.Try) and not is_main_guard(above)
            for above in enclosing(call)
        )
        for call in setters
    )


def scalable_clip(update: GradientUpdate) -> ast.Call | None:
    """On torch, an in-place gradient clip, which is correct once its limit is scaled too."""
    clip = update.first_use
    if update.backend != "torch" or not isinstance(clip, ast.Call):
        return None
    return clip if api(clip) and is_clip(clip) and statement_call(clip) else None


def _scaling_obstacle(update: GradientUpdate) -> str:
    """Why the step cannot simply take the gradient of a scaled loss."""
    generation, kinds, at = generation_of(update), update.kinds, update.step.gradient
    if not generation:
        return "nothing shows whether Keras 2 or 3 runs it, and they share no scaling method"
    if update.first_use and not scalable_clip(update) and (generation == 3 or not update.scaled_by):
        return f"the gradients are used before they are applied ({cite(update.first_use)})"
    if update.scaled_by or update.backend == "torch":
        return ""
    transform = update.grad_transform
    if not (_can_scale_jax(update, transform) if transform else place_under_tape(update)):
        return _OUT_OF_SCOPE
    is_wrapped = kinds == {"wrapped"} or (kinds == {"plain"} and not is_switched(at))
    if generation == 2 and not (is_wrapped or (kinds == {"compiled"} and _is_always_float16(at))):
        return "its optimizer is not always a LossScaleOptimizer"
    return ""


def _can_unscale(update: GradientUpdate) -> bool:
    """Whether `--enable` may unscale a tape's gradients as soon as they are taken."""
    gradient = update.step.gradient
    if not module_of(gradient).project.settings.enable or update.backend != "tensorflow":
        return False
    if update.scaled_by or update.unscaled_by or argument(gradient, 2, "output_gradients"):
        return False
    return generation_of(update) == 2 or all(
        len(arguments(call)) == len(call.args) == (2 if last_name(call.func) == "apply" else 1)
        for call in update.applied_by
    )


def _require_one_optimizer(update: GradientUpdate, group: list[GradientUpdate]) -> None:
    generation = generation_of(update)
    if "foreign" in update.kinds or (generation == 2 and "scale_loss" in methods_used(update)):
        raise EditError("its optimizer may not have this Keras' scaling methods")
    if len({origin(receiver(call)) for call in update.applied_by}) > 1:
        raise EditError("its gradients go to several optimizers, each with a scale of its own")
    if not update.scaled_by and any(map(containers.is_container, origin(update.step.loss))):
        raise EditError("it takes the gradient of several losses at once")
    for other in group:
        if {*other.plain_optimizers} != {*update.plain_optimizers}:
            raise EditError(f"its optimizer also serves another step ({cite(other.step.gradient)})")


def _related_updates(update: GradientUpdate, updates: list[GradientUpdate]) -> list[GradientUpdate]:
    """The updates that share an optimizer that gets wrapped, or that one call applies."""
    shared = {*update.applied_by, *(update.plain_optimizers if is_unwrapped(update) else ())}
    return [u for u in updates if not shared.isdisjoint((*u.applied_by, *u.plain_optimizers))]


def _must_stay_plain(update: GradientUpdate, group: list[GradientUpdate]) -> bool:
    """Whether the program does something with its optimizer that a wrapper would change."""
    for constructor in update.plain_optimizers if is_unwrapped(update) else ():
        has_policy = is_switched(constructor) or policy.float16_policy(constructor)
        if at := _incompatible_use(constructor, group) if has_policy else constructor:
            if any(other.grad_transform or other.scaled_by for other in group):
                raise EditError(f"a wrapped optimizer would not suit `{brief(at)}` ({cite(at)})")
            return True
    return False


def plans(update: GradientUpdate, updates: list[GradientUpdate]) -> list[ScalingPlan]:
    """The plans for an update and those related to it. Raises `EditError` if there are none."""
    group = _related_updates(update, updates)
    _require_one_optimizer(update, group)
    if reason := next(filter(None, map(_scaling_obstacle, (update, *group))), ""):
        if not all(map(_can_unscale, group)):
            raise EditError(reason)
        joint = (u.step.gradient for u in group if {*u.applied_by} & {*update.applied_by})
        if len({text(argument(call, 1, "sources") or call) for call in joint}) > 1:
            raise EditError("one update joins the gradients of different weights")
    wraps_in_step, found = _must_stay_plain(update, group), []
    for step in group:
        needs_access = reason or step.backend == "torch"
        access = _optimizer_access(step) if needs_access else (text(step.optimizer), None)
        found.append(ScalingPlan(step, *access, bool(reason), wraps_in_step))
    return found


def advice(update: GradientUpdate) -> str:
    return _BY_HAND[generation_of(update)]
