"""Finds a Keras program's calls: those that build its layers, train it and set its policy."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from ampfix.analysis.frameworks.keras import policy, rewriters
from ampfix.analysis.frameworks.versions import requirements
from ampfix.analysis.library import tensorflow as table
from ampfix.analysis.library.third_party import KERAS_CONVERTERS, NON_KERAS_FITTERS
from ampfix.analysis.queries import locally
from ampfix.analysis.syntax.control_flow import precedes
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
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

_KERAS_PACKAGES = ("tensorflow.python.keras", "tensorflow", "tf_keras", "keras")
_STEPS = ("apply_gradients", "train_on_batch", "stateless_apply")


@dataclass(frozen=True, slots=True)
class KerasProgram:
    """A script or notebook that builds a Keras model, or loads one and trains it."""

    module: Module
    calls: tuple[ast.Call, ...]
    first: ast.stmt
    """The first statement, at the top level or under the main guard, that leads to new layers."""
    creator: ast.Call
    """The call, in whatever file, that creates or loads those layers."""
    all_calls: tuple[ast.Call, ...]
    """`calls`, and those in the methods that Keras calls back, such as a layer's `call`."""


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
    """Whether a value is just another name, or the `None` that replaces a missing package."""
    return bool(last_name(value)) or literal(value) is None


def named_api(call: ast.Call) -> str:
    """`api(call)`, but empty for a method of some data, which would be costly to resolve."""
    return api(call) if _is_named(call) else ""


def constructed_layers(call: ast.Call) -> Iterator[AllocationSite | Instance]:
    """The layers and models that a call constructs."""
    for callee in locally(call.func, origin) if _is_named(call) else ():
        if isinstance(callee, Library) and graph.is_layer(
            site := AllocationSite(call, None, callee.name)
        ):
            yield site
        elif isinstance(callee, Class) and classes.is_keras(callee.node):
            yield Instance(callee.node, call)


def makes_layers(call: ast.Call) -> bool:
    return any(constructed_layers(call)) or named_api(call) in table.MODEL_LOADERS


def _makes_model(call: ast.Call) -> bool:
    return any(
        graph.is_model_class(value.cls)
        if isinstance(value, Instance)
        else not value.api.startswith("keras.layers.")
        for value in constructed_layers(call)
    )


def _trains(call: ast.Call) -> bool:
    name = last_name(call.func)
    if name in ("fit", "fit_generator"):
        return not _is_other_library(receiver(call))
    if name in ("apply", "minimize"):
        return "opt" in last_name(receiver(call)).lower()
    return name in _STEPS


def _is_other_library(owner: ast.expr | None) -> bool:
    values = locally(owner, origin) if owner else ()
    names = [value.api for value in values if isinstance(value, AllocationSite)]
    return bool(names) and all(name.startswith(NON_KERAS_FITTERS) for name in names)


def trains(program: KerasProgram) -> bool:
    """Whether the program trains. Any step in its own file counts, since a thread may run it."""
    calls = (*program.calls, *program.module.all(ast.Call))
    names = {last_name(call.func) for call in calls}
    return any(map(_trains, calls)) or {"gradient", "assign_sub"} <= names


def exports(program: KerasProgram) -> bool:
    names = {last_name(call.func) for call in program.calls}
    converts = any(named_api(call).startswith(KERAS_CONVERTERS) for call in program.calls)
    return converts or not names.isdisjoint(("export", "save", "save_model"))


def _compiles(call: ast.Call) -> bool:
    return last_name(call.func) == "compile" and any(
        k.arg in ("loss", "optimizer") for k in call.keywords
    )


def program_of(module: Module) -> KerasProgram | None:
    statements = [s for top in module.tree.body for s in (_main_guard_body(top) or [top])]
    calls_by_statement = {statement: running_calls(statement) for statement in statements}
    calls = tuple(dict.fromkeys(call for found in calls_by_statement.values() for call in found))
    is_keras = any(named_api(call).startswith("keras.") or _compiles(call) for call in calls)
    if not (is_keras and any(map(_trains, calls))) and not any(map(_makes_model, calls)):
        return None
    for is_wanted in (
        lambda call: any(constructed_layers(call)),
        lambda call: named_api(call) in table.MODEL_LOADERS,
        _trains,  # The model comes from a registry or a library.
    ):
        for statement, found in calls_by_statement.items():
            if creator := next(filter(is_wanted, found), None):
                early = (s for s, own in calls_by_statement.items() if any(map(makes_layers, own)))
                every = tuple(call for code in running_code(module) for call in own_calls(code))
                return KerasProgram(module, calls, next(early, statement), creator, every)
    return None


def _main_guard_body(statement: ast.stmt) -> list[ast.stmt]:
    return statement.body if isinstance(statement, ast.If) and is_main_guard(statement) else []


def _package_of(spelled: str) -> str:
    name = next((name for name in _KERAS_PACKAGES if f"{spelled}.".startswith(f"{name}.")), "")
    return "tensorflow.keras" if name == "tensorflow" else name


def keras_package_of(call: ast.Call) -> str:
    """The package whose policy applies to a call: `keras`, `tensorflow.keras` or `tf_keras`."""
    named: list[ast.expr] = [call.func]
    for value in constructed_layers(call):
        if isinstance(value, Instance):
            named += (base for cls in classes.lineage(value.cls) for base in cls.bases)
    libraries = (v for node in named for v in origin(node) if isinstance(v, Library))
    found = (
        _package_of(library.spelled) for library in libraries if library.name.startswith("keras.")
    )
    imported = (name.partition(".")[0] for name, _ in imported_names(module_of(call)))
    own = (package for package in imported if package in ("keras", "tf_keras"))
    package_name, module = next(found, next(own, "tensorflow.keras")), module_of(call)
    # Before 2.9 the standalone package shares TensorFlow's policy, and has no setter of its own.
    stated = (
        r for p in ("keras", "tensorflow") for r in requirements(module.project, p, module.path)
    )
    is_early = package_name == "keras" and any(r.is_older_than((2, 9)) for r in stated)
    return "tensorflow.keras" if is_early else package_name


def own_policies(program: KerasProgram) -> list[ast.Call]:
    """The calls with which the program already chooses a policy."""
    reached = (call for call in program.calls if named_api(call) in table.POLICY_SETTERS)
    found = dict.fromkeys([*policy.policy_calls(program.module), *reached])
    return list(filter(policy.policy_names, found))


def graph_rewrite(program: KerasProgram) -> ast.AST | None:
    """Where the program may enable a graph rewriter that inserts its own casts."""
    for module in dict.fromkeys(map(module_of, program.calls)):
        found = [at for at, _ in rewriters.switched_on(module, or_unknown=True)]
        if found:
            return found[0]
    return None


def _keeps_policy(program: KerasProgram) -> bool:
    """Whether the program is known to run on Keras 2, whose `clear_session` leaves the policy."""
    project, path = program.module.project, program.module.path
    if keras_package_of(program.creator) == "tf_keras":
        return True
    stated = [r.is_older_than((3,)) for r in requirements(project, "keras", path)]
    stated = stated or [r.is_older_than((2, 16)) for r in requirements(project, "tensorflow", path)]
    return bool(stated) and all(stated)


def resets(program: KerasProgram) -> list[ast.Call]:
    """The `clear_session()` calls that would undo the policy before a model is built."""
    if _keeps_policy(program):
        return []
    own = [call for call, _ in library_calls(program.module, *table.SESSION_CLEARERS)]
    reached = [call for call in program.calls if named_api(call) in table.SESSION_CLEARERS]
    return [call for call in dict.fromkeys([*own, *reached]) if not _is_last(call, program)]


def _is_last(call: ast.Call, program: KerasProgram) -> bool:
    """Whether a call is top-level code after which nothing is built or trained."""
    statement = statement_of(call)
    above = parent(statement)
    if module_of(call) is not program.module or not above:
        return False
    if not (isinstance(above, ast.Module) or is_main_guard(above)):
        return False
    tops = (s for top in program.module.tree.body for s in (_main_guard_body(top) or [top]))
    later = (s for s in tops if precedes(statement, s))
    return not any(
        any(constructed_layers(c)) or _trains(c) for s in later for c in running_calls(s)
    )
