"""Checks that a Keras program can take a mixed policy, and raises with the reason if not."""

import ast

from ampfix.analysis.frameworks.keras import loss_scaling, policy, scaling_plans
from ampfix.analysis.library import tensorflow as table
from ampfix.analysis.project import cite
from ampfix.analysis.syntax.control_flow import loops_round
from ampfix.analysis.syntax.imports import closure
from ampfix.analysis.syntax.nodes import function_of, last_name, module_of, parent
from ampfix.analysis.values.calls import receiver
from ampfix.analysis.values.names import imported_names
from ampfix.analysis.values.origins import api
from ampfix.codemods.enable_amp.keras_programs import (
    KerasProgram,
    constructed_layers,
    keras_package_of,
    named_api,
)
from ampfix.codemods.enable_amp.lookups import require_version
from ampfix.codemods.enable_amp.outcomes import will_run
from ampfix.codemods.enable_amp.torch_preconditions import require_first_order
from ampfix.errors import EditError

_OLD_MODULES = ("keras.engine.topology.", "keras.layers.normalization.", "tensorflow.contrib.")
_MODEL_STEPS = ("fit", "fit_generator", "train_on_batch")
_WEIGHTS = ("trainable_variables", "trainable_weights", "variables", "weights")
_GRAPH_MODE = ("tensorflow.Session", "tensorflow.placeholder", "tensorflow.contrib.")


def _uses_standalone(program: KerasProgram) -> bool:
    return any(
        name.partition(".")[0] == "keras" for name, _ in imported_names(module_of(program.creator))
    )


def _plain_variable(program: KerasProgram) -> ast.Call | None:
    """A `tf.Variable` call, if the program creates no layer and reads no model's weights."""
    if any(constructed_layers(program.creator)) or last_name(program.creator.func) in _MODEL_STEPS:
        return None
    modules = {module_of(call) for call in program.calls}
    if any(name in module.attributes for module in modules for name in _WEIGHTS):
        return None
    return next((call for call in program.calls if named_api(call) == "tensorflow.Variable"), None)


def require_policies(program: KerasProgram) -> None:
    """Raise `EditError` with the reason if a policy would break the program or have no effect."""
    project, path = program.module.project, program.module.path
    for call in (*policy.floatx_calls(program.module), *program.calls):
        if named_api(call) in table.FLOATX_SETTERS and set(policy.policy_names(call)) != {
            "float32"
        }:
            raise EditError(f"the program chooses its own float type ({cite(call)}); take that out")
    if api(program.creator) in table.MODEL_LOADERS:
        raise EditError(
            f"the model is loaded ({cite(program.creator)}) and keeps its saved policy. "
            "Build it anew under the policy and load the weights"
        )
    if variable := _plain_variable(program):
        raise EditError(
            f"it trains plain variables ({cite(variable)}), and a policy acts only on Keras "
            "layers. Build the model from layers"
        )
    require_first_order(c for c in program.all_calls if function_of(c) or loops_round(c))
    package_name = keras_package_of(program.creator)
    if package_name == "tensorflow.python.keras":
        raise EditError("the layers come from TensorFlow's private copy of Keras; use `tf.keras`")
    for package in ("tensorflow", "keras") if _uses_standalone(program) else ("tensorflow",):
        require_version(program.module, package, (2, 4), "`set_global_policy`")
    files = sorted(closure([path], project.imports.imported))
    old = [cite(call) for call in program.calls if named_api(call).startswith(_GRAPH_MODE)]
    old += (
        module.path
        for module in project.modules(files)
        for name, statement in imported_names(module)
        if name.startswith(_OLD_MODULES) and parent(statement) is module.tree
    )
    if old and project.settings.target.keys().isdisjoint(("keras", "tensorflow")):
        raise EditError(
            f"{old[0]} is written for a Keras or TensorFlow that has no policies. "
            "Upgrade, or name the version with --target"
        )


def require_scalable(program: KerasProgram) -> None:
    """Raise `EditError` if a hand-written step would go without loss scaling in float16."""
    calls, project = {*program.all_calls}, program.module.project
    every = project.once(loss_scaling.all_updates)
    updates = [update for update in every if update.step.gradient in calls]
    known = {call for update in every for call in update.applied_by}
    if not any(last_name(call.func) in loss_scaling.SCALERS for call in calls):
        modules = list(dict.fromkeys(map(module_of, program.all_calls)))
        known.update(call for module in modules for call in loss_scaling.float32_appliers(module))
        for module in modules:
            appliers = loss_scaling.keras_appliers(module, *loss_scaling.APPLIERS)
            minimizers = loss_scaling.keras_appliers(module, "minimize")
            appliers += (call for call in minimizers if loss_scaling.is_plain(receiver(call)))
            for call in (call for call in appliers if call in calls and call not in known):
                raise EditError(
                    f"the gradients that {cite(call)} applies come from no loss that ampfix can "
                    "scale. Scale it by hand, or use bfloat16"
                )
    for update in filter(loss_scaling.scaling_error, updates):
        try:
            scaling_plans.plans(update, updates)
            if not will_run(project, "loss-scale"):
                raise EditError("loss-scale does not run")
        except EditError as reason:
            raise EditError(
                f"the loss of its own step ({cite(update.step.gradient)}) would not be scaled, as "
                f"{reason}. {scaling_plans.advice(update)}".rstrip(".")
            ) from None
