"""Compute custom losses and metrics in float32.

A hand-written loss gets half predictions and float32 or integer targets. TensorFlow raises when
they meet, and in half precision squares overflow and guards such as `1 - 1e-7` vanish. Casting
the arguments first makes the function right however it is called: by `fit`, under a gradient tape
or directly. What meets its result in a caller is cast with it. In a float32 run the casts do
nothing. A library's loss, and one that tests run in float64, gets a cast that leaves float64 as it
is.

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
    NumPy, or hands both arguments to a function that cannot be seen. It leaves a helper whose
    callers all cast. It reports a loss that also uses a half tensor from outside.
"""

import ast
from collections.abc import Iterator

from ampfix import edits
from ampfix.analysis.frameworks.keras.policy import has_fixed_precision
from ampfix.analysis.project import Project, cite
from ampfix.analysis.syntax.control_flow import always_precedes
from ampfix.analysis.syntax.definitions import reads
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import brief, parent, statement_of
from ampfix.analysis.tensors.keras.operations import dtype_argument, operation_name
from ampfix.analysis.values.calls import method_calls
from ampfix.codemods.keras.cast_loss.added_losses import added_loss_inputs, may_overflow_before_cast
from ampfix.codemods.keras.cast_loss.callers import (
    dependent_casts,
    is_cast_by_callers,
    must_keep_float64,
)
from ampfix.codemods.keras.cast_loss.loss_inputs import Casts, casts_for
from ampfix.codemods.keras.cast_loss.losses import Loss, custom_losses
from ampfix.edits.casts import wide_dtype
from ampfix.edits.spelling import Spelling
from ampfix.results import Severity
from ampfix.rule import Fix, Proposal, Rule
from ampfix.sources.source import Edit


def _files(project: Project) -> list[str]:
    return sorted({*project.once(custom_losses), *project.holding(["add_loss"])})


def _edits(loss: Loss, casts: Casts) -> list[Edit]:
    function, keeps_float64 = loss.function, must_keep_float64(loss, casts)
    if isinstance(function, ast.Lambda):
        cast = edits.caster(function.body)
        nodes = [*(read for p in casts.parameters for read in reads(p)), *casts.parts]
        upcast = (
            wide_dtype(function.body, loss.predictions[0].arg) if keeps_float64 else Spelling("")
        )
        return [*(edit for node in nodes for edit in cast.around(node, upcast.text)), *upcast.edits]
    cast = edits.caster(function.body[0])
    if not keeps_float64:
        lines = [f"{p.arg} = {cast.text(p.arg)}" for p in casts.parameters]
        parts = (edit for part in casts.parts for edit in cast.around(part))
        return [*edits.prepend_to_body(function, lines), *parts, *cast.imports]
    first = loss.predictions[0]
    upcast = wide_dtype(function.body[0], first.arg)
    imports = *cast.imports, *upcast.edits
    lines = [f"{first.arg} = {cast.text(first.arg, upcast.text)}"]
    dtype = f"{first.arg}.dtype"
    lines += (f"{p.arg} = {cast.text(p.arg, dtype)}" for p in casts.parameters if p is not first)
    parts = (edit for part in casts.parts for edit in cast.around(part, dtype))
    # A list has no dtype until the loss has made it a tensor.
    if converted := _conversion(first, casts):
        return [*edits.insert_after(converted, lines), *parts, *imports]
    return [*edits.prepend_to_body(function, lines), *parts, *imports]


def _upcast(node: ast.expr) -> list[Edit]:
    cast = edits.caster(node)
    if operation_name(node) == "cast" and (dtype := dtype_argument(node)):
        return [*edits.replace(dtype, cast.float32), *cast.imports]
    return cast.around(node)


def _conversion(prediction: ast.arg, casts: Casts) -> ast.stmt | None:
    """The `y = convert_to_tensor(y)` that comes before all other uses of a loss's arguments."""
    for read in reads(prediction):
        match statement := statement_of(read):
            case ast.Assign([ast.Name(id=prediction.arg)], value):
                is_first = all(
                    always_precedes(statement, r) or "convert" in operation_name(parent(r))
                    for parameter in casts.parameters
                    for r in reads(parameter)
                )
                if operation_name(value) == "convert_to_tensor" and is_first:
                    return statement
    return None


def check(project: Project, module: Module) -> Iterator[Proposal]:
    if has_fixed_precision(module.tree):
        return
    for loss in project.once(custom_losses)[module.path]:
        casts = casts_for(loss)
        name = (
            "The lambda" if isinstance(loss.function, ast.Lambda) else f"`{brief(loss.function)}`"
        )
        where = "" if loss.registered_at is loss.function else f" ({cite(loss.registered_at)})"
        effect = "makes it raise" if casts.raises else "costs it range and digits"
        message = f"{name} {loss.how}{where}. A half prediction {effect}."
        evidence = [(loss.registered_at, f"it {loss.how}")]
        if not casts.obstacle and (not casts.parameters or is_cast_by_callers(loss, casts)):
            continue
        outer_losses, operands = dependent_casts(loss)
        obstacle = casts.obstacle
        if operands and must_keep_float64(loss, casts):
            obstacle = operands[0], "a caller has other tensors in the prediction's dtype"
        if obstacle:
            at, reason = obstacle
            advice = f"A cast alone would raise, as {reason} ({cite(at)}): cast both to float32."
            yield Proposal(loss.function, f"{message} {advice}", None, [*evidence, (at, reason)])
        else:
            fix = Fix.of(
                *(_edits(*member) for member in [(loss, casts), *outer_losses]),
                *map(_upcast, operands),
            )
            severity: Severity = "crash" if casts.raises else "wrong-numbers"
            yield Proposal(loss.function, message, fix, evidence, severity)
    for call in method_calls(module, "add_loss"):
        if inputs := added_loss_inputs(call):
            half_loss = next(filter(may_overflow_before_cast, inputs), None)
            fix = Fix.of(*(edits.caster(node).around(node) for node in inputs), safe=not half_loss)
            message = (
                "`add_loss` is given a half tensor, which Keras 3 cannot add to the float32 loss."
            )
            if half_loss:
                message += f" `{brief(half_loss)}` may overflow before this cast: widen its inputs."
            yield Proposal(
                call, message, fix, [(node, f"`{brief(node)}` is half") for node in inputs]
            )


RULE = Rule("cast-loss", __doc__, check, starts_in=_files, severity="crash")
