"""Where a Keras program has to set its policy, and what keeps it from doing so."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from ampfix.analysis.frameworks.keras import policy
from ampfix.analysis.frameworks.versions import requirements
from ampfix.analysis.library import tensorflow as table
from ampfix.analysis.project import Project, cite
from ampfix.analysis.syntax.control_flow import precedes
from ampfix.analysis.syntax.imports import closure
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    argument,
    is_main_guard,
    last_name,
    module_of,
    parent,
    statement_of,
)
from ampfix.analysis.tensors.keras import graph
from ampfix.analysis.values import classes
from ampfix.analysis.values.abstract import Instance, Library, Made
from ampfix.analysis.values.calls import library_calls
from ampfix.analysis.values.names import imported_names
from ampfix.analysis.values.origins import api, origin
from ampfix.codemods.enable_amp.entry_points import may_be_run, running_calls
from ampfix.errors import EditError

_HOMES = ("tensorflow.python.keras", "tensorflow", "tf_keras", "keras")
_OLD_MODULES = ("keras.engine.topology.", "keras.layers.normalization.", "tensorflow.contrib.")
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


def entry_files(project: Project) -> list[str]:
    named = {path for word in ("keras", "tf_keras") for path in project.mentioning(word)}
    users = closure(named, project.imports.importers)
    return sorted(path for path in users if may_be_run(project, path))


def _made(call: ast.Call) -> Iterator[Made | Instance]:
    for value in origin(call):
        if isinstance(value, Made | Instance):
            maker = value.node if isinstance(value, Made) else value.call
            if maker is call and graph.is_layer(value):
                yield value


def _makes_model(call: ast.Call) -> bool:
    return any(
        graph.is_model_class(value.cls)
        if isinstance(value, Instance)
        else not value.api.startswith("keras.layers.")
        for value in _made(call)
    )


def _trains(call: ast.Call) -> bool:
    compiles = last_name(call.func) == "compile" and argument(call, None, "loss", "optimizer")
    return bool(compiles) or last_name(call.func) in ("apply_gradients", "train_on_batch")


def program_of(module: Module) -> Program | None:
    statements = [s for top in module.tree.body for s in (_guarded(top) or [top])]
    started = {statement: running_calls(statement) for statement in statements}
    calls = tuple(dict.fromkeys(call for found in started.values() for call in found))
    trains = any(map(_trains, calls))
    if not trains and not any(map(_makes_model, calls)):
        return None
    for is_wanted in (
        lambda call: any(_made(call)),
        lambda call: api(call) in table.MODEL_LOADERS,
        _trains,  # The model comes from a registry or a library, out of sight.
    ):
        for statement, found in started.items():
            if maker := next(filter(is_wanted, found), None):
                return Program(module, calls, statement, maker)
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
    return next(found, next(own, "tensorflow.keras"))


def own_policies(program: Program) -> list[ast.Call]:
    """The calls with which the program already chooses a policy."""
    reached = (call for call in program.calls if api(call) in table.POLICY_SETTERS)
    return list(dict.fromkeys([*policy.policy_calls(program.module), *reached]))


def require_policies(program: Program) -> None:
    """Raise `EditError` with the reason if a policy would break the program, or do nothing."""
    project, path = program.module.project, program.module.path
    for call in (*policy.floatx_calls(program.module), *program.calls):
        if api(call) in table.FLOATX_SETTERS and set(policy.policy_names(call)) != {"float32"}:
            raise EditError(f"the program chooses its own float type ({cite(call)})")
    if api(program.maker) in table.MODEL_LOADERS:
        raise EditError(
            f"the model is loaded ({cite(program.maker)}) and keeps its saved policy. "
            "Build it anew under the policy and load the weights"
        )
    home = keras_home(program.maker)
    if home == "tensorflow.python.keras":
        raise EditError("the layers come from TensorFlow's private copy of Keras; use `tf.keras`")
    for package in ("tensorflow", "keras") if home == "keras" else ("tensorflow",):
        stated = requirements(project, package, path)
        if stated and all(requirement.is_older_than((2, 4)) for requirement in stated):
            raise EditError(
                f"`set_global_policy` needs {package} 2.4, and an older one is required. "
                "Upgrade, or override that with --target"
            )
    files = sorted(closure([path], project.imports.imported))
    old = [cite(call) for call in program.calls if api(call).startswith(_GRAPH_MODE)]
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
    reached = [call for call in program.calls if api(call) in table.SESSION_CLEARERS]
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


def is_set_by_reset(program: Program, reset: ast.Call) -> bool:
    """Whether a `clear_session()` is sure to run just ahead of the first layers."""
    statement = statement_of(reset)
    before = module_of(reset) is program.module and precedes(statement, program.first)
    return before and parent(statement) is parent(program.first)
