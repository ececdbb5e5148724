"""Scale the loss in hand-written gradient steps under `mixed_float16`.

Small float16 gradients round to zero, so the loss is multiplied by a large number first and the
gradients are divided by it afterwards. `fit` does that, but a custom `train_step` or tape loop
must do it itself. On Keras 3, `compile` wraps the optimizer, which divides whether or not the loss
was multiplied: every step is 32768 times too small, and the model silently stops learning. The
loss that the program prints or returns stays unscaled. Keras 3 steps on the torch and JAX backends
are scaled too.

Before:
    import keras
    import tensorflow as tf

    keras.mixed_precision.set_global_policy("mixed_float16")

    class Regressor(keras.Model):
        def train_step(self, data):
            with tf.GradientTape() as tape:
                loss = self.compute_loss(y=data[1], y_pred=self(data[0]))
            grads = tape.gradient(loss, self.trainable_weights)
            self.optimizer.apply(grads, self.trainable_weights)
            return {"loss": loss}

After:
    import keras
    import tensorflow as tf

    keras.mixed_precision.set_global_policy("mixed_float16")

    class Regressor(keras.Model):
        def train_step(self, data):
            with tf.GradientTape() as tape:
                loss = self.compute_loss(y=data[1], y_pred=self(data[0]))
                scaled_loss = self.optimizer.scale_loss(loss)
            grads = tape.gradient(scaled_loss, self.trainable_weights)
            self.optimizer.apply(grads, self.trainable_weights)
            return {"loss": loss}

Declines:
    It leaves bfloat16 and float32 programs, gradients that no optimizer applies, and models that
    are compiled with `auto_scale_loss=False`. Without `--enable`, it reports a step when nothing
    shows which Keras runs it (say so with `--target keras=3` or `keras=2`), and when the gradients
    are clipped, summed or read before they are applied.
"""

import ast
from collections.abc import Iterator
from contextlib import suppress

from ampfix import edits
from ampfix.analysis.frameworks.half import policy_dtypes, why_half
from ampfix.analysis.frameworks.keras import loss_scaling, scaling_plans
from ampfix.analysis.frameworks.keras.generations import keras_generation
from ampfix.analysis.frameworks.keras.loss_scaling import (
    GradientUpdate,
    generation_of,
    is_unwrapped,
)
from ampfix.analysis.frameworks.keras.policy import float16_policy
from ampfix.analysis.frameworks.keras.scaling_plans import ScalingPlan
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.control_flow import branches_to
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    argument,
    is_main_guard,
    is_simple,
    last_name,
    literal,
    module_of,
    parent,
    scope_of,
    statement_of,
    text,
)
from ampfix.analysis.values.calls import receiver
from ampfix.edits import loss_scales
from ampfix.edits.parameters import add_parameter
from ampfix.edits.spelling import Spelling
from ampfix.edits.statements import indent_step
from ampfix.errors import EditError
from ampfix.results import Severity
from ampfix.rule import Fix, Proposal, Rule, Site
from ampfix.sources.source import Edit


def _scale_stateless(update: GradientUpdate, transform: ast.Call, place: ast.stmt) -> list[Edit]:
    """On JAX the scale is among the variables passed in, and the plain loss becomes `aux`."""
    optimizer, state = text(update.optimizer), text(update.applied_by[0].args[0])
    name, step = edits.fresh_name(transform, "scaled_loss"), indent_step(place)
    scope = edits.spell(transform, "keras.StatelessScope")
    as_list, paired = (edits.spell(transform, f"builtins.{word}") for word in ("list", "zip"))
    has_aux = literal(argument(transform, 2, "has_aux")) is True
    is_global = scaling_plans.has_global_grad_function(update)
    lines = [
        f"def {name}(*args, {f'{state}, ' * is_global}**kwargs):",
        f"{step}result = {text(update.step.loss)}(*args, **kwargs)",
        f"{step}with {scope.text}({as_list.text}({paired.text}({optimizer}.variables, {state}))):",
        f"{step * 2}return {optimizer}.scale_loss(result{'[0]' * has_aux}), result",
        *[""] * (1 + is_global),
    ]
    assert isinstance(update.step.tape, ast.Assign)
    result = getattr(update.step.tape.targets[0], "elts", [])[0]
    return [
        *scope.edits,
        *as_list.edits,
        *paired.edits,
        *edits.insert_before(place, lines),
        *edits.replace(update.step.loss, name),
        *([] if has_aux else edits.set_keyword(transform, "has_aux", "True")),
        *edits.wrap(result, "(_, ", ")"),
        *(edits.set_keyword(update.step.gradient, state, state) if is_global else []),
    ]


def _switch(at: ast.AST) -> Spelling:
    """The code that tests, at `at`, whether the policy is on. Empty if it always is."""
    if not scaling_plans.is_switched(at):
        return Spelling("")
    module, setter = module_of(at), float16_policy(at)
    tests = [(b.test, on) for b, on in branches_to(setter or at) if not is_main_guard(b)]
    match tests:
        case [(ast.Name(id=name) as test, True)] if setter and module_of(setter) is module:
            if scope_of(test).owner(name) is scope_of(at).owner(name) is module.scope:
                return Spelling(name)
    getter = edits.spell(at, "keras.mixed_precision.global_policy")
    return Spelling(f"{getter.text}().name == {edits.quoted(at, 'mixed_float16')}", getter.edits)


def _wrapping(at: ast.AST, is_kept: bool) -> Spelling:
    name = _switch(at).text
    if name and not name.isidentifier():
        name = '{keras}.mixed_precision.global_policy().name == "mixed_float16"'
    return loss_scales.wrapping_function(at, name, is_kept)


def _wrap(constructor: ast.Call) -> list[Edit]:
    wrapper, switch = edits.spell(constructor, loss_scales.WRAPPER), _switch(constructor)
    match statement := parent(constructor):
        case ast.Assign(targets=[target]) if switch.text and is_simple(target):
            line = f"{indent_step(statement)}{text(target)} = {wrapper.text}({text(target)})"
            with suppress(EditError):  # It may share its line.
                added = edits.insert_after(statement, [f"if {switch.text}:", line])
                return [*wrapper.edits, *switch.edits, *added]
    function = _wrapping(constructor, is_kept=False) if switch.text else wrapper
    return [*function.edits, *edits.wrap(constructor, f"{function.text}(", ")")]


def _scale_under_tape(
    update: GradientUpdate, optimizer: str, others: list[GradientUpdate]
) -> list[Edit]:
    loss, place = update.step.loss, scaling_plans.place_under_tape(update)
    assert place
    shared = [other for other in others if other.step.tape is update.step.tape]
    suffix = f"_{shared.index(update) + 1}" if len(shared) > 1 else ""
    name = edits.fresh_name(loss, f"scaled_loss{suffix}")
    method = "scale_loss" if generation_of(update) == 3 else "get_scaled_loss"
    cast = edits.caster(loss) if why_half(policy_dtypes(loss)) else None
    line = f"{name} = {optimizer}.{method}({cast.text(text(loss)) if cast else text(loss)})"
    insert = edits.insert_after if place[1] else edits.insert_before
    return [*insert(place[0], [line]), *edits.replace(loss, name), *(cast.imports if cast else ())]


def _edits(plan: ScalingPlan, others: list[GradientUpdate]) -> Iterator[Edit]:
    update, optimizer, imports = plan.update, plan.optimizer, list[Edit]()
    gradient, generation = update.step.gradient, generation_of(update)

    def scaler(name: str, at: ast.AST) -> str:
        if not plan.wraps_in_step:
            return name
        function = _wrapping(at, is_kept=True)
        imports.extend(function.edits)
        return f"{function.text}({name})"

    if plan.pass_optimizer_to:
        optimizer = edits.fresh_name(gradient, "optimizer")
        yield from add_parameter(plan.pass_optimizer_to, optimizer, plan.optimizer)
    optimizer = scaler(optimizer, gradient)
    if plan.unscales_early:
        yield from loss_scales.scaled_gradient(gradient, optimizer, generation)
    elif not update.scaled_by:
        if transform := update.grad_transform:
            yield from _scale_stateless(update, transform, statement_of(transform))
        elif update.backend == "torch":
            yield from loss_scales.scale_loss(update.step.loss, optimizer)
        else:
            yield from _scale_under_tape(update, optimizer, others)
    if clip := scaling_plans.scalable_clip(update):
        for limit in loss_scales.limits(clip):
            yield from loss_scales.scale_loss(limit, optimizer)
    if generation == 3:
        for call in update.scaled_by:
            if last_name(call.func) == "get_scaled_loss":
                yield from edits.rename(call.func, {"get_scaled_loss": "scale_loss"})
        yield from (e for c in update.unscaled_by if c.args for e in edits.unwrap(c, c.args[0]))
    elif not (update.unscaled_by or plan.unscales_early):
        own = receiver(update.scaled_by[0]) if update.scaled_by else None
        yield from edits.wrap(
            gradient, f"{text(own) if own else optimizer}.get_unscaled_gradients(", ")"
        )
    for call in update.applied_by:
        owner = receiver(call) or call
        if plan.unscales_early and generation != 2:
            yield from loss_scales.apply_unscaled(call, scaler(text(owner), call))
        elif plan.wraps_in_step:
            yield from edits.replace(owner, scaler(text(owner), call))
    if is_unwrapped(update) and not plan.wraps_in_step:
        yield from (edit for constructor in update.plain_optimizers for edit in _wrap(constructor))
    yield from imports


def _fix(update: GradientUpdate, plans: list[ScalingPlan], updates: list[GradientUpdate]) -> Fix:
    changes = update.kinds == {"wrapped"} and "32768" in loss_scaling.scaling_error(update)
    return Fix.of(*(_edits(plan, updates) for plan in plans), changes_float32=changes)


def _proposal(update: GradientUpdate, error: str, updates: list[GradientUpdate]) -> Proposal:
    gradient = update.step.gradient
    evidence: list[tuple[ast.AST | Site, str]] = [(update.applied_by[0], "they are applied here")]
    if setter := float16_policy(gradient):
        evidence.append((setter, "the policy is mixed_float16"))
    if shown_by := (generation := keras_generation(gradient)).shown_by:
        evidence.append((shown_by, f"this shows Keras {generation.number}"))
    severity: Severity | None = "crash" if error in loss_scaling.MISSING_METHODS.values() else None
    try:
        plans = scaling_plans.plans(update, updates)
        fix = _fix(update, plans, updates)
    except EditError as reason:
        message = f"{error} It is not rewritten, as {reason}. {scaling_plans.advice(update)}"
        return Proposal(gradient, message, None, evidence, severity)
    if plans[0].wraps_in_step:
        error += " The step goes through a LossScaleOptimizer; the optimizer stays as it is."
    elif is_unwrapped(update):
        error += " The optimizer gets wrapped in a LossScaleOptimizer."
    elif "unknown" in update.kinds:
        error += " Scaling takes effect when the optimizer is a LossScaleOptimizer."
    return Proposal(gradient, error, fix, evidence, severity)


def check(project: Project, module: Module) -> Iterator[Proposal]:
    if not float16_policy(module.tree):
        return
    updates = [u for u in project.once(loss_scaling.all_updates) if float16_policy(u.step.gradient)]
    for update in updates:
        is_local = module_of(update.step.gradient) is module
        if is_local and (error := loss_scaling.scaling_error(update)):
            yield _proposal(update, error, updates)


def _files(project: Project) -> list[str]:
    return project.holding(loss_scaling.WORDS) if project.mentioning("mixed_float16") else []


RULE = Rule("loss-scale", __doc__, check, starts_in=_files, severity="wrong-numbers")
