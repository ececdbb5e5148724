"""Compute custom losses and metrics in float32.

A hand-written loss gets half predictions and float32 or integer targets. TensorFlow raises when
they meet, and in half precision squares overflow and guards such as `1 - 1e-7` vanish. Casting
the arguments first makes the function right however it is called: by `fit`, under a gradient tape
or directly. In a float32 run the casts do nothing.

Before:
    import tensorflow as tf

    def squared_error(y_true, y_pred):
        return tf.reduce_mean(tf.square(y_true - y_pred))

After:
    import tensorflow as tf

    def squared_error(y_true, y_pred):
        y_true = tf.cast(y_true, tf.float32)
        y_pred = tf.cast(y_pred, tf.float32)
        return tf.reduce_mean(tf.square(y_true - y_pred))

Declines:
    It never casts a container, or a target that serves as an index, a class or a condition. It
    leaves a loss that already casts its prediction, takes a dtype, is called with float64, uses
    NumPy, or hands both arguments to a function that cannot be seen. It reports a loss that also
    uses a half tensor from outside.
"""

import ast
from collections.abc import Iterator

from ampfix import edits
from ampfix.analysis.frameworks.keras.policy import has_fixed_precision
from ampfix.analysis.project import Project, cite
from ampfix.analysis.syntax.definitions import reads
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import brief
from ampfix.analysis.values.calls import method_calls
from ampfix.codemods.keras.cast_loss.added_losses import added_loss_inputs
from ampfix.codemods.keras.cast_loss.loss_inputs import casts_for
from ampfix.codemods.keras.cast_loss.losses import Loss, custom_losses
from ampfix.rule import Fix, Proposal, Rule


def _files(project: Project) -> list[str]:
    return sorted({*project.once(custom_losses), *project.holding(["add_loss"])})


def _fix(loss: Loss, parameters: tuple[ast.arg, ...]) -> Fix:
    function = loss.function
    if isinstance(function, ast.Lambda):
        cast = edits.caster(function.body)
        return Fix.of(*(cast.around(read) for parameter in parameters for read in reads(parameter)))
    cast = edits.caster(function.body[0])
    lines = [f"{parameter.arg} = {cast.text(parameter.arg)}" for parameter in parameters]
    return Fix.of(edits.prepend_to_body(function, lines), cast.imports)


def check(project: Project, module: Module) -> Iterator[Proposal]:
    if has_fixed_precision(module.tree):
        return
    for loss in project.once(custom_losses)[module.path]:
        casts = casts_for(loss)
        name = (
            "The lambda" if isinstance(loss.function, ast.Lambda) else f"`{brief(loss.function)}`"
        )
        where = "" if loss.wired_at is loss.function else f" ({cite(loss.wired_at)})"
        message = f"{name} {loss.how}{where} and would compute in half precision."
        evidence = [(loss.wired_at, f"it {loss.how}")]
        if casts.obstacle:
            at, reason = casts.obstacle
            advice = f"A cast alone would raise, as {reason} ({cite(at)}): cast both to float32."
            yield Proposal(loss.function, f"{message} {advice}", None, [*evidence, (at, reason)])
        elif casts.parameters:
            yield Proposal(loss.function, message, _fix(loss, casts.parameters), evidence)
    for call in method_calls(module, "add_loss"):
        if inputs := added_loss_inputs(call):
            fix = Fix.of(*(edits.caster(node).around(node) for node in inputs))
            message = (
                "`add_loss` is given a half tensor, which Keras 3 cannot add to the float32 loss."
            )
            yield Proposal(
                call, message, fix, [(node, f"`{brief(node)}` is half") for node in inputs]
            )


RULE = Rule("cast-loss", __doc__, check, starts_in=_files, severity="crash")
