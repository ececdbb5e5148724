"""Scale the loss in hand-written gradient steps under `mixed_float16`.

Small float16 gradients round to zero, so the loss is multiplied by a large number first and the
gradients are divided by it afterwards. `fit` does that, but a custom `train_step` or tape loop
must do it itself. On Keras 3, `compile` wraps the optimizer, which divides whether or not the loss
was multiplied: every step is 32768 times too small, and the model silently stops learning. The
loss that the program prints or returns stays unscaled.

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
    It leaves bfloat16 and float32 programs, and gradients that no optimizer applies. It reports a
    step when nothing shows which Keras runs it (say so with `--target keras=3` or `keras=2`), when
    the gradients are clipped, summed or read before they are applied, and when the optimizer
    cannot be wrapped.
"""

import ast
from collections.abc import Iterator

from ampfix import edits
from ampfix.analysis.frameworks.keras.generations import keras_generation
from ampfix.analysis.frameworks.keras.policy import float16_policy
from ampfix.analysis.frameworks.keras.precision import precision
from ampfix.analysis.project import Project, cite
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import brief, last_name, module_of, text
from ampfix.codemods.keras.loss_scale import scaling
from ampfix.codemods.keras.loss_scale.scaling import Update
from ampfix.rule import Fix, Proposal, Rule, Site
from ampfix.sources.source import Edit

_WRAPPER = "keras.mixed_precision.LossScaleOptimizer"
_UNDERFLOW = "The loss is not scaled, so small float16 gradients become 0."
_TOO_SMALL = "The optimizer unscales a loss that was never scaled: steps are 32768 times too small."
_BY_HAND = {
    3: "Take the gradient of `optimizer.scale_loss(loss)` with a LossScaleOptimizer, and clip with "
    "the optimizer's own `clipnorm` or `global_clipnorm`.",
    2: "With a LossScaleOptimizer, take the gradient of `get_scaled_loss(loss)` and call "
    "`get_unscaled_gradients` before anything reads it, or use `minimize(loss, ..., tape=tape)`.",
    0: "Name it with `--target keras=3` or `keras=2`, or use mixed_bfloat16, which needs none.",
}


def _methods(update: Update) -> set[str]:
    return {last_name(call.func) for call in (*update.scaled_by, *update.unscaled_by)}


def _generation(update: Update) -> int:
    """The repository's Keras or, failing that, the one whose methods the step already calls."""
    used = _methods(update)
    return keras_generation(update.step.gradient).number or (
        3 if "scale_loss" in used else 2 if used else 0
    )


def _is_unwrapped(update: Update) -> bool:
    return update.kinds == {"plain"}


def _fault(update: Update) -> str:
    used, generation = _methods(update), _generation(update)
    if {"scale_loss", "get_scaled_loss"} <= used:
        return ""
    if generation == 3 and used - {"scale_loss"}:
        return "Keras 3 has no `get_scaled_loss` or `get_unscaled_gradients`."
    if generation == 2 and "scale_loss" in used:
        return "Keras 2 has no `scale_loss`."
    if generation == 2 and update.scaled_by and not update.unscaled_by:
        return "The gradients are never unscaled: steps are 32768 times too large."
    if generation != 3 and scaling.is_left_to_choice(update):
        return ""
    if not update.scaled_by:
        divides = generation == 3 and not update.kinds.isdisjoint({"wrapped", "compiled"})
        return _TOO_SMALL if divides or update.unscaled_by else _UNDERFLOW
    if _is_unwrapped(update):
        return "The optimizer is no LossScaleOptimizer, so the loss is not really scaled."
    if generation == 3 and "clip" in brief(update.touched_at or update.optimizer):
        return "The gradients are clipped while still scaled, so steps are far too small."
    return ""


def _obstacle(update: Update) -> str:
    generation, kinds = _generation(update), update.kinds
    if not generation:
        return "nothing shows whether Keras 2 or 3 runs it, and they share no scaling method"
    if update.touched_at and (generation == 3 or not update.scaled_by):
        return f"the gradients are used before they are applied ({cite(update.touched_at)})"
    if "foreign" in kinds or (generation == 2 and "scale_loss" in _methods(update)):
        return "its optimizer may not have this Keras' scaling methods"
    if not update.scaled_by and not scaling.scaling_place(update):
        return "the loss and its one optimizer are not both at hand under the tape"
    is_wrapped = kinds in ({"wrapped"}, {"plain"}) or (
        kinds == {"compiled"} and scaling.is_always_float16(update.step.gradient)
    )
    if generation == 2 and not update.scaled_by and not is_wrapped:
        return "its optimizer is not always a LossScaleOptimizer"
    return ""


def _scale(update: Update, others: list[Update]) -> list[Edit]:
    loss, optimizer = update.step.loss, update.optimizer
    place = scaling.scaling_place(update)
    assert place
    shared = [other for other in others if other.step.tape is update.step.tape]
    suffix = f"_{shared.index(update) + 1}" if len(shared) > 1 else ""
    name = edits.fresh_name(loss, f"scaled_loss{suffix}")
    method = "scale_loss" if _generation(update) == 3 else "get_scaled_loss"
    cast = edits.caster(loss) if precision(loss, None).half else None
    line = f"{name} = {text(optimizer)}.{method}({cast.text(text(loss)) if cast else text(loss)})"
    insert = edits.insert_after if place[1] else edits.insert_before
    return [*insert(place[0], [line]), *edits.replace(loss, name), *(cast.imports if cast else ())]


def _edits(update: Update, others: list[Update]) -> Iterator[list[Edit]]:
    if not update.scaled_by:
        yield _scale(update, others)
    if _generation(update) == 3:
        for call in update.scaled_by:
            if last_name(call.func) == "get_scaled_loss":
                yield edits.rename(call.func, {"get_scaled_loss": "scale_loss"})
        yield from (edits.unwrap(call, call.args[0]) for call in update.unscaled_by if call.args)
    elif not update.unscaled_by:
        scaler = update.scaled_by[0].func if update.scaled_by else None
        optimizer = scaler.value if isinstance(scaler, ast.Attribute) else update.optimizer
        yield edits.wrap(update.step.gradient, f"{text(optimizer)}.get_unscaled_gradients(", ")")
    for constructor in update.plain_optimizers if _is_unwrapped(update) else ():
        wrapper = edits.spell(constructor, _WRAPPER)
        yield [*edits.wrap(constructor, f"{wrapper.text}(", ")"), *wrapper.edits]


def _remedy(update: Update, updates: list[Update]) -> Fix | str:
    """A fix, or why there is none. Steps that share an optimizer that gets wrapped go together."""
    wrapped = update.plain_optimizers if _is_unwrapped(update) else []
    group = [u for u in updates if u is update or set(wrapped) & set(u.plain_optimizers)]
    if reason := _obstacle(update):
        return reason
    for other in group:
        if _obstacle(other) or set(other.plain_optimizers) != set(update.plain_optimizers):
            return f"its optimizer also serves a step that cannot be ({cite(other.step.gradient)})"
    for constructor in wrapped:
        if at := scaling.wrapping_obstacle(constructor, group):
            return f"a wrapped optimizer would not suit `{brief(at)}` ({cite(at)})"
    changes = update.kinds == {"wrapped"} and "32768" in _fault(update)
    return Fix.of(*(e for u in group for e in _edits(u, updates)), changes_float32=changes)


def _proposal(update: Update, fault: str, updates: list[Update]) -> Proposal:
    gradient = update.step.gradient
    evidence: list[tuple[ast.AST | Site, str]] = [(update.applied_by[0], "they are applied here")]
    if setter := float16_policy(gradient):
        evidence.append((setter, "the policy is mixed_float16"))
    if shown_by := (generation := keras_generation(gradient)).shown_by:
        evidence.append((shown_by, f"this shows Keras {generation.number}"))
    remedy = _remedy(update, updates)
    if isinstance(remedy, str):
        message = f"{fault} It is not rewritten, as {remedy}. {_BY_HAND[_generation(update)]}"
        return Proposal(gradient, message, None, evidence)
    if _is_unwrapped(update):
        fault += " The optimizer gets wrapped, so its saved state changes layout."
    elif "unknown" in update.kinds:
        fault += " Scaling takes effect when the optimizer is a LossScaleOptimizer."
    return Proposal(gradient, fault, remedy, evidence)


def check(project: Project, module: Module) -> Iterator[Proposal]:
    if not (setter := float16_policy(module.tree)):
        return
    updates = project.once(scaling.all_updates)
    for update in updates:
        if module_of(update.step.gradient) is module and (fault := _fault(update)):
            yield _proposal(update, fault, updates)
    for call in scaling.steps_without_tape(module):
        message = f"{_TOO_SMALL} Differentiate `self.optimizer.scale_loss(loss)` instead."
        yield Proposal(call, message, None, [(setter, "the policy is mixed_float16")])


def _files(project: Project) -> list[str]:
    return (
        project.holding(["GradientTape", "train_step"])
        if project.mentioning("mixed_float16")
        else []
    )


RULE = Rule("loss-scale", __doc__, check, starts_in=_files, severity="wrong-numbers")
