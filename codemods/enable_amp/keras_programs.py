"""Where a Keras program has to set its policy, and what keeps it from doing so."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from ampfix.analysis.frameworks.keras import loss_scaling, policy, rewriters, scaling_plans
from ampfix.analysis.frameworks.versions import requirements
from ampfix.analysis.library import tensorflow as table
from ampfix.analysis.project import cite
from ampfix.analysis.queries import locally
from ampfix.analysis.syntax.control_flow import loops_round, precedes
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.imports import closure
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    function_of,
    is_main_guard,
    last_name,
    literal,
    module_of,
    parent,
    statement_of,
)
from ampfix.analysis.tensors.keras import graph
from ampfix.analysis.values import classes
from ampfix.analysis.values.abstract import AllocationSite, Class, Instance, Library
from ampfix.analysis.values.call_graph import own_calls
from ampfix.analysis.values.calls import library_calls, receiver
from ampfix.analysis.values.names import imported_names
from ampfix.analysis.values.origins import api, origin
from ampfix.codemods.enable_amp.entry_points import running_calls, running_code
from ampfix.codemods.enable_amp.obstacles import require_first_order
from ampfix.codemods.enable_amp.outcomes import will_run
from ampfix.codemods.enable_amp.versions import require_version
from ampfix.errors import EditError

_HOMES = ("tensorflow.python.keras", "tensorflow", "tf_keras", "keras")
_OLD_MODULES = ("keras.engine.topology.", "keras.layers.normalization.", "tensorflow.contrib.")
_STEPS = ("apply_gradients", "train_on_batch", "stateless_apply")
_MODEL_STEPS = ("fit", "fit_generator", "train_on_batch")
_WEIGHTS = ("trainable_variables", "trainable_weights", "variables", "weights")
_OTHER_FITTERS = ("sklearn.", "scipy.", "xgboost.", "lightgbm.", "keras.preprocessing.")
CONVERTERS = ("tensorflow.lite.TFLiteConverter", "tf2onnx.", "coremltools.", "tensorflowjs.")
_GRAPH_MODE = ("tensorflow.Session", "tensorflow.placeholder", "tensorflow.contrib.")


@dataclass(frozen=True, slots=True)
class Program:
    """A script or notebook that builds a Keras model, or loads one and trains it."""

    module: Module
    calls: tuple[ast.Call, ...]
    first: ast.stmt
    """The first statement, at the top level or under the main guard, that makes layers."""
    maker: ast.Call
    """The call, wherever it is, that makes or loads them."""
    all_calls: tuple[ast.Call, ...]
    """With those in the methods that Keras calls, as of layers and callbacks."""


def _is_named(call: ast.Call) -> bool:
    """Whether a call is of something imported or defined, and not a method of some data."""
    root = call.func
    while isinstance(root, ast.Attribute):
        root = root.value
    bindings = definitions(root) if isinstance(root, ast.Name) else [root]
    return all(
        isinstance(b, ast.alias | ast.ClassDef)
        or (isinstance(b, ast.Name) and _is_alias(getattr(parent(b), "value", None)))
        for b in bindings
    )


def _is_alias(value: ast.AST | None) -> bool:
    """Another name, or the `None` that stands in for a package that is missing."""
    return bool(last_name(value)) or literal(value) is None


def named_api(call: ast.Call) -> str:
    """`api`, without asking what the data of a method call is."""
    return api(call) if _is_named(call) else ""


def _made(call: ast.Call) -> Iterator[AllocationSite | Instance]:
    """The layers and models that a call constructs."""
    for callee in locally(call.func, origin) if _is_named(call) else ():
        if isinstance(callee, Library) and graph.is_layer(
            made := AllocationSite(call, None, callee.name)
        ):
            yield made
        elif isinstance(callee, Class) and classes.is_keras(callee.node):
            yield Instance(callee.node, call)


def makes_layers(call: ast.Call) -> bool:
    return any(_made(call)) or named_api(call) in table.MODEL_LOADERS


def _makes_model(call: ast.Call) -> bool:
    return any(
        graph.is_model_class(value.cls)
        if isinstance(value, Instance)
        else not value.api.startswith("keras.layers.")
        for value in _made(call)
    )


def _trains(call: ast.Call) -> bool:
    name = last_name(call.func)
    if name in ("fit", "fit_generator"):
        return not _is_other_library(receiver(call))
    if name in ("apply", "minimize"):
        return "opt" in last_name(receiver(call)).lower()
    return name in _STEPS


def _is_other_library(owner: ast.expr | None) -> bool:
    made = (
        [value.api for value in locally(owner, origin) if isinstance(value, AllocationSite)]
        if owner
        else []
    )
    return bool(made) and all(name.startswith(_OTHER_FITTERS) for name in made)


def trains(program: Program) -> bool:
    """A step in its own file counts even if no call is seen to lead there, as in a thread."""
    calls = (*program.calls, *program.module.all(ast.Call))
    names = {last_name(call.func) for call in calls}
    return any(map(_trains, calls)) or {"gradient", "assign_sub"} <= names


def exports(program: Program) -> bool:
    names = {last_name(call.func) for call in program.calls}
    converts = any(named_api(call).startswith(CONVERTERS) for call in program.calls)
    return converts or not names.isdisjoint(("export", "save", "save_model"))


def _compiles(call: ast.Call) -> bool:
    return last_name(call.func) == "compile" and any(
        k.arg in ("loss", "optimizer") for k in call.keywords
    )


def program_of(module: Module) -> Program | None:
    statements = [s for top in module.tree.body for s in (_guarded(top) or [top])]
    started = {statement: running_calls(statement) for statement in statements}
    calls = tuple(dict.fromkeys(call for found in started.values() for call in found))
    is_keras = any(named_api(call).startswith("keras.") or _compiles(call) for call in calls)
    if not (is_keras and any(map(_trains, calls))) and not any(map(_makes_model, calls)):
        return None
    for is_wanted in (
        lambda call: any(_made(call)),
        lambda call: named_api(call) in table.MODEL_LOADERS,
        _trains,  # The model comes from a registry or a library, out of sight.
    ):
        for statement, found in started.items():
            if maker := next(filter(is_wanted, found), None):
                early = (s for s, own in started.items() if any(map(makes_layers, own)))
                every = tuple(call for code in running_code(module) for call in own_calls(code))
                return Program(module, calls, next(early, statement), maker, every)
    return None


def _guarded(statement: ast.stmt) -> list[ast.stmt]:
    return statement.body if isinstance(statement, ast.If) and is_main_guard(statement) else []


def _home(spelled: str) -> str:
    home = next((home for home in _HOMES if f"{spelled}.".startswith(f"{home}.")), "")
    return "tensorflow.keras" if home == "tensorflow" else home


def keras_home(call: ast.Call) -> str:
    """The package whose policy a call heeds: `keras`, `tensorflow.keras` or `tf_keras`."""
    named: list[ast.expr] = [call.func]
    for value in _made(call):
        if isinstance(value, Instance):
            named += (base for cls in classes.lineage(value.cls) for base in cls.bases)
    libraries = (v for node in named for v in origin(node) if isinstance(v, Library))
    found = (_home(library.spelled) for library in libraries if library.name.startswith("keras."))
    imported = (name.partition(".")[0] for name, _ in imported_names(module_of(call)))
    own = (package for package in imported if package in ("keras", "tf_keras"))
    home, module = next(found, next(own, "tensorflow.keras")), module_of(call)
    # Before 2.9 the standalone package shares TensorFlow's policy, and has no setter of its own.
    stated = (
        r for p in ("keras", "tensorflow") for r in requirements(module.project, p, module.path)
    )
    is_early = home == "keras" and any(r.is_older_than((2, 9)) for r in stated)
    return "tensorflow.keras" if is_early else home


def own_policies(program: Program) -> list[ast.Call]:
    """The calls with which the program already chooses a policy."""
    reached = (call for call in program.calls if named_api(call) in table.POLICY_SETTERS)
    found = dict.fromkeys([*policy.policy_calls(program.module), *reached])
    return list(filter(policy.policy_names, found))


def graph_rewrite(program: Program) -> ast.AST | None:
    """Where the program may switch on a rewriter that inserts casts of its own."""
    for module in dict.fromkeys(map(module_of, program.calls)):
        found = [at for at, _ in rewriters.switched_on(module, or_unknown=True)]
        if found:
            return found[0]
    return None


def _uses_standalone(program: Program) -> bool:
    return any(
        name.partition(".")[0] == "keras" for name, _ in imported_names(module_of(program.maker))
    )


def _plain_variable(program: Program) -> ast.Call | None:
    """A `tf.Variable` of a program that neither makes a layer nor asks anything for its weights."""
    if any(_made(program.maker)) or last_name(program.maker.func) in _MODEL_STEPS:
        return None
    modules = {module_of(call) for call in program.calls}
    if any(name in module.attributes for module in modules for name in _WEIGHTS):
        return None
    return next((call for call in program.calls if named_api(call) == "tensorflow.Variable"), None)


def require_policies(program: Program) -> None:
    """Raise `EditError` with the reason if a policy would break the program, or do nothing."""
    project, path = program.module.project, program.module.path
    for call in (*policy.floatx_calls(program.module), *program.calls):
        if named_api(call) in table.FLOATX_SETTERS and set(policy.policy_names(call)) != {
            "float32"
        }:
            raise EditError(f"the program chooses its own float type ({cite(call)}); take that out")
    if api(program.maker) in table.MODEL_LOADERS:
        raise EditError(
            f"the model is loaded ({cite(program.maker)}) and keeps its saved policy. "
            "Build it anew under the policy and load the weights"
        )
    if variable := _plain_variable(program):
        raise EditError(
            f"it trains plain variables ({cite(variable)}), and a policy acts only on Keras "
            "layers. Build the model from layers"
        )
    require_first_order(c for c in program.all_calls if function_of(c) or loops_round(c))
    home = keras_home(program.maker)
    if home == "tensorflow.python.keras":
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


def require_scalable(program: Program) -> None:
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
    for update in filter(loss_scaling.fault, updates):
        try:
            scaling_plans.plans(update, updates)
            if not will_run(project, "loss-scale"):
                raise EditError("loss-scale does not run")
        except EditError as reason:
            raise EditError(
                f"the loss of its own step ({cite(update.step.gradient)}) would not be scaled, as "
                f"{reason}. {scaling_plans.advice(update)}".rstrip(".")
            ) from None


def _keeps_policy(program: Program) -> bool:
    """Whether the program is known to run on Keras 2, whose `clear_session` leaves the policy."""
    project, path = program.module.project, program.module.path
    if keras_home(program.maker) == "tf_keras":
        return True
    stated = [r.is_older_than((3,)) for r in requirements(project, "keras", path)]
    stated = stated or [r.is_older_than((2, 16)) for r in requirements(project, "tensorflow", path)]
    return bool(stated) and all(stated)


def resets(program: Program) -> list[ast.Call]:
    """The `clear_session()` calls that would undo the policy before a model is built."""
    if _keeps_policy(program):
        return []
    own = [call for call, _ in library_calls(program.module, *table.SESSION_CLEARERS)]
    reached = [call for call in program.calls if named_api(call) in table.SESSION_CLEARERS]
    return [call for call in dict.fromkeys([*own, *reached]) if not _is_last(call, program)]


def _is_last(call: ast.Call, program: Program) -> bool:
    statement = statement_of(call)
    above = parent(statement)
    if module_of(call) is not program.module or not above:
        return False
    if not (isinstance(above, ast.Module) or is_main_guard(above)):
        return False
    tops = (s for top in program.module.tree.body for s in (_guarded(top) or [top]))
    later = (s for s in tops if precedes(statement, s))
    return not any(any(_made(c)) or _trains(c) for s in later for c in running_calls(s))
