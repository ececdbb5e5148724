"""The code that meets half tensors under a mixed policy: layers' bodies and hand-written steps."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeGuard

from ampfix.analysis import calls, classes
from ampfix.analysis.entry_points import is_test
from ampfix.analysis.keras import graph
from ampfix.analysis.keras.models import keras_files
from ampfix.analysis.keras.policy import has_fixed_precision
from ampfix.analysis.module import Module
from ampfix.analysis.nodes import (
    Callable,
    Loop,
    ancestors,
    argument,
    call_of,
    enclosing,
    function_of,
    last_name,
    module_of,
    parameters,
    parent,
    statement_of,
)
from ampfix.analysis.origins import api, origin
from ampfix.analysis.project import Project
from ampfix.analysis.tables.precision import STEP_METHODS
from ampfix.analysis.values import Frame, Function, Instance, enter

_MAX_RUNS = 6
_MARKS = re.compile(
    rb"def (?:call|train_step|test_step)\(|GradientTape|Lambda\(|Activation\((?!['\"])"
    rb"|activation ?= ?(?!['\"\s]|None)"
)
_WORDS = ("call", "GradientTape", "Lambda", "Activation", "activation", *STEP_METHODS)


@dataclass(slots=True)
class Scenes:
    runs: dict[ast.AST, list[Frame | None]] = field(default_factory=lambda: defaultdict(list))
    """Functions, and tape loops outside any, each with the ways in which it is entered."""
    in_layers: set[ast.AST] = field(default_factory=set)
    """Those of them that run as a part of a layer."""
    half_inputs: set[ast.arg] = field(default_factory=set)
    """The first parameters of `Lambda` and activation functions."""
    batches: set[ast.arg] = field(default_factory=set)
    """The parameters through which a step gets its data."""

    def is_in_layer(self, node: ast.AST) -> bool:
        return any(above in self.in_layers for above in ancestors(node))

    def _visit(self, code: ast.AST, frame: Frame | None, in_layer: bool) -> None:
        known = self.runs[code]
        if frame in known or len(known) >= _MAX_RUNS:
            return
        known.append(frame)
        if in_layer:
            self.in_layers.add(code)
        for call in filter(_may_enter_helper, ast.walk(code)):
            for callee in origin(call.func, frame):
                is_layer = isinstance(callee, Instance) and classes.is_keras(callee.cls)
                if isinstance(callee, Function | Instance) and not is_layer:
                    for inner in calls.frames_into(callee, call, frame):
                        self._visit(inner.function, inner, in_layer)


def _may_enter_helper(node: ast.AST) -> TypeGuard[ast.Call]:
    """A quick test that spares looking up the many calls of sublayers and of tensors' methods."""
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name | ast.Attribute):
        return False
    if isinstance(node.func, ast.Name):
        return True
    module, name = module_of(node), node.func.attr
    stores = filter(classes.is_store, module.attributes[name])
    given = [getattr(parent(store), "value", None) for store in stores]
    if any(isinstance(value, ast.Name | ast.Attribute | ast.Lambda | ast.IfExp) for value in given):
        return True
    return name.encode() in module.project.once(_function_names)


def _function_names(project: Project) -> set[bytes]:
    codes = map(project.code, project.once(keras_files))
    return {name for code in codes for name in re.findall(rb"def (\w+)", code)}


def scenes(project: Project) -> Scenes:
    """Call it through `project.once`."""
    found = Scenes()
    named = project.once(keras_files).intersection(project.holding(_WORDS))
    paths = project.matching(_MARKS, sorted(named))
    modules = project.modules(path for path in paths if not is_test(project, path))
    modules = (module for module in modules if not has_fixed_precision(module.tree))
    steps: list[ast.AST] = []
    for module in modules:
        for cls in filter(classes.is_keras, module.all(ast.ClassDef)):
            for method in classes.methods(cls):
                if method.name == "call":
                    found._visit(method, enter(method, receiver=Instance(cls)), True)
                elif method.name in STEP_METHODS and graph.is_model_class(cls):
                    steps.append(method)
        for frame in _functions_of_layers(module):
            found.half_inputs.update(calls.explicit_parameters(frame)[:1])
            found._visit(frame.function, frame, True)
        steps += (_step_round(t) for t, _ in calls.library_calls(module, "tensorflow.GradientTape"))
    for step in dict.fromkeys(steps):
        if isinstance(step, Callable) and step not in found.in_layers:
            own = (p for p in parameters(step) if p is not classes.self_of(step))
            found.batches.update(p for p in own if calls.default_of(p) is None)
        found._visit(step, None, False)
    return found


def _step_round(tape: ast.Call) -> ast.AST:
    loops = [above for above in enclosing(tape) if isinstance(above, Loop)]
    return function_of(tape) or (loops[-1] if loops else statement_of(tape))


def _functions_of_layers(module: Module) -> Iterator[Frame]:
    """The repository's functions that layers which follow the policy run on their tensors."""
    wrappers = calls.library_calls(module, "keras.layers.Lambda", "keras.layers.Activation")
    given = [(call, argument(call, 0, "function", "activation")) for call, _ in wrappers]
    for keyword in module.all(ast.keyword):
        if keyword.arg in ("activation", "recurrent_activation"):
            call = parent(keyword)
            if isinstance(call, ast.Call) and not isinstance(keyword.value, ast.Constant):
                given.append((call, keyword.value))
    for call, node in given:
        if argument(call, None, "dtype") or not api(call).startswith("keras.layers."):
            continue
        for value in origin(_bare(node)):
            if isinstance(value, Function):
                yield from calls.frames_into(value, None, None)


def _bare(node: ast.expr | None) -> ast.expr | None:
    """`f` for `partial(f, ...)`."""
    if isinstance(node, ast.Call) and last_name(node.func) == "partial" and not call_of(node):
        return argument(node, 0)
    return node
