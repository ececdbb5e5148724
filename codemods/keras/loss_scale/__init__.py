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
    are compiled with `auto_scale_loss=False`. It reports a step
    when nothing shows which Keras runs it (say so with `--target keras=3` or `keras=2`), when
    the gradients are clipped, summed or read before they are applied, and when the optimizer
    cannot be wrapped.
"""

import ast
from collections.abc import Iterator

from ampfix import edits
from ampfix.analysis.frameworks.keras import loss_scaling
from ampfix.analysis.frameworks.keras.generations import keras_generation
from ampfix.analysis.frameworks.keras.loss_scaling import (
    Update,
    generation_of,
    is_unwrapped,
    scaling_place,
)
from ampfix.analysis.frameworks.keras.policy import float16_policy
from ampfix.analysis.frameworks.keras.precision import precision
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import argument, last_name, literal, module_of, text
from ampfix.edits.statements import indent_step
from ampfix.results import Severity
from ampfix.rule import Fix, Proposal, Rule, Site
from ampfix.sources.source import Edit

_WRAPPER = "keras.mixed_precision.LossScaleOptimizer"


def _scale_stateless(update: Update, maker: ast.Call, place: ast.stmt) -> list[Edit]:
    """On JAX the scale is among the variables passed in, and the plain loss becomes an aside."""
    optimizer, slots = text(update.optimizer), text(update.applied_by[0].args[0])
    name, step = edits.fresh_name(maker, "scaled_loss"), indent_step(place)
    scope = edits.spell(maker, "keras.StatelessScope")
    has_aux = literal(argument(maker, 2, "has_aux")) is True
    is_apart = loss_scaling.is_made_apart(update)
    lines = [
        f"def {name}(*args, {f'{slots}, ' * is_apart}**kwargs):",
        f"{step}result = {text(update.step.loss)}(*args, **kwargs)",
        f"{step}with {scope.text}(list(zip({optimizer}.variables, {slots}))):",
        f"{step * 2}return {optimizer}.scale_loss(result{'[0]' * has_aux}), result",
        *[""] * (1 + is_apart),
    ]
    assert isinstance(update.step.tape, ast.Assign)
    result = getattr(update.step.tape.targets[0], "elts", [])[0]
    return [
        *scope.edits,
        *edits.insert_before(place, lines),
        *edits.replace(update.step.loss, name),
        *([] if has_aux else edits.set_keyword(maker, "has_aux", "True")),
        *edits.wrap(result, "(_, ", ")"),
        *(edits.set_keyword(update.step.gradient, slots, slots) if is_apart else []),
    ]


def _scale(update: Update, others: list[Update]) -> list[Edit]:
    loss, optimizer = update.step.loss, update.optimizer
    place = scaling_place(update)
    assert place
    if update.maker:
        return _scale_stateless(update, update.maker, place[0])
    if update.backend == "torch":
        return edits.wrap(loss, f"{text(optimizer)}.scale_loss(", ")")
    shared = [other for other in others if other.step.tape is update.step.tape]
    suffix = f"_{shared.index(update) + 1}" if len(shared) > 1 else ""
    name = edits.fresh_name(loss, f"scaled_loss{suffix}")
    method = "scale_loss" if generation_of(update) == 3 else "get_scaled_loss"
    cast = edits.caster(loss) if precision(loss, None).half else None
    line = f"{name} = {text(optimizer)}.{method}({cast.text(text(loss)) if cast else text(loss)})"
    insert = edits.insert_after if place[1] else edits.insert_before
    return [*insert(place[0], [line]), *edits.replace(loss, name), *(cast.imports if cast else ())]


def _edits(update: Update, others: list[Update]) -> Iterator[list[Edit]]:
    if not update.scaled_by:
        yield _scale(update, others)
    if generation_of(update) == 3:
        for call in update.scaled_by:
            if last_name(call.func) == "get_scaled_loss":
                yield edits.rename(call.func, {"get_scaled_loss": "scale_loss"})
        yield from (edits.unwrap(call, call.args[0]) for call in update.unscaled_by if call.args)
    elif not update.unscaled_by:
        scaler = update.scaled_by[0].func if update.scaled_by else None
        optimizer = scaler.value if isinstance(scaler, ast.Attribute) else update.optimizer
        yield edits.wrap(update.step.gradient, f"{text(optimizer)}.get_unscaled_gradients(", ")")
    for constructor in update.plain_optimizers if is_unwrapped(update) else ():
        wrapper = edits.spell(constructor, _WRAPPER)
        yield [*edits.wrap(constructor, f"{wrapper.text}(", ")"), *wrapper.edits]


def _remedy(update: Update, updates: list[Update]) -> Fix | str:
    """A fix, or why there is none."""
    if reason := loss_scaling.obstacle(update, updates):
        return reason
    group = loss_scaling.sharing(update, updates)
    changes = update.kinds == {"wrapped"} and "32768" in loss_scaling.fault(update)
    return Fix.of(*(e for u in group for e in _edits(u, updates)), changes_float32=changes)


def _proposal(update: Update, fault: str, updates: list[Update]) -> Proposal:
    gradient = update.step.gradient
    evidence: list[tuple[ast.AST | Site, str]] = [(update.applied_by[0], "they are applied here")]
    if setter := float16_policy(gradient):
        evidence.append((setter, "the policy is mixed_float16"))
    if shown_by := (generation := keras_generation(gradient)).shown_by:
        evidence.append((shown_by, f"this shows Keras {generation.number}"))
    severity: Severity | None = "crash" if fault in loss_scaling.MISSING_METHODS.values() else None
    remedy = _remedy(update, updates)
    if isinstance(remedy, str):
        message = f"{fault} It is not rewritten, as {remedy}. {loss_scaling.advice(update)}"
        return Proposal(gradient, message, None, evidence, severity)
    if is_unwrapped(update):
        fault += " The optimizer gets wrapped, so its saved state changes layout."
    elif "unknown" in update.kinds:
        fault += " Scaling takes effect when the optimizer is a LossScaleOptimizer."
    return Proposal(gradient, fault, remedy, evidence, severity)


def check(project: Project, module: Module) -> Iterator[Proposal]:
    if not float16_policy(module.tree):
        return
    updates = [u for u in project.once(loss_scaling.all_updates) if float16_policy(u.step.gradient)]
    for update in updates:
        if module_of(update.step.gradient) is module and (fault := loss_scaling.fault(update)):
            yield _proposal(update, fault, updates)


def _files(project: Project) -> list[str]:
    return project.holding(loss_scaling.WORDS) if project.mentioning("mixed_float16") else []


RULE = Rule("loss-scale", __doc__, check, starts_in=_files, severity="wrong-numbers")
