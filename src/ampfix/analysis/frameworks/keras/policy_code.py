"""The code that meets half tensors under a mixed policy: layers' bodies and hand-written steps."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeGuard

from ampfix.analysis.frameworks.keras.models import keras_files, runs_in_layer
from ampfix.analysis.frameworks.keras.policy import has_fixed_precision
from ampfix.analysis.library.precision import STEP_METHODS
from ampfix.analysis.project import Project
from ampfix.analysis.queries import shallow
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    Callable,
    Loop,
    ancestors,
    argument,
    call_of,
    enclosing,
    end_of,
    function_of,
    last_name,
    module_of,
    parameters,
    parent,
    start_of,
    statement_of,
)
from ampfix.analysis.tensors.keras import graph
from ampfix.analysis.values import calls, classes, members
from ampfix.analysis.values.abstract import Frame, Function, Instance, enter
from ampfix.analysis.values.origins import api, origin

_MAX_RUNS = 6
_LARGE_BYTES = 1_000_000
_BODIES = re.compile(rb"def (?:call|train_step|test_step)\(|GradientTape")
_FUNCTIONS = re.compile(rb"Lambda\(|Activation\((?!['\"])|activation ?= ?(?!['\"\s]|None)")
_FLOAT32 = re.compile(
    rb"float32|floatx|random[._](?:normal|uniform|truncated|stateless)|self\.dtype|\.Variable\("
    rb"|\.(?:constant|zeros|ones|eye|one_hot|linspace|fill|resize)\(|(?:tf|K|ops)\.(?:math\.)?sqrt\("
)


@dataclass(slots=True)
class PolicyCode:
    runs: dict[ast.AST, list[Frame | None]] = field(default_factory=lambda: defaultdict(list))
    """Functions, and tape loops outside any, each with the ways in which it is entered."""
    in_layers: set[ast.AST] = field(default_factory=set)
    """Those of them that run as a part of a layer."""
    half_inputs: set[ast.arg] = field(default_factory=set)
    """The first parameters of `Lambda` and activation functions."""
    batches: set[ast.arg] = field(default_factory=set)
    """The parameters through which a step gets its data."""
    is_local: bool = False
    """In a large repository, only layers that name a float32 source are read, less deeply."""

    def is_in_layer(self, node: ast.AST) -> bool:
        """Whether `node` is no part of a step alone."""
        holders = [above for above in ancestors(node) if above in self.runs]
        return not holders or not self.in_layers.isdisjoint(holders)

    def _visit(self, code: ast.AST, frame: Frame | None, in_layer: bool) -> None:
        known = self.runs[code]
        if frame in known or len(known) >= _MAX_RUNS:
            return
        known.append(frame)
        if in_layer:
            self.in_layers.add(code)
        for call in filter(_may_enter_helper, ast.walk(code)):
            for callee in (
                shallow(call.func, origin, frame) if self.is_local else origin(call.func, frame)
            ):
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
    stores = filter(members.is_store, module.attributes[name])
    given = [getattr(parent(store), "value", None) for store in stores]
    if any(isinstance(value, ast.Name | ast.Attribute | ast.Lambda | ast.IfExp) for value in given):
        return True
    return name.encode() in module.project.once(_function_names)


def _function_names(project: Project) -> set[bytes]:
    codes = map(project.code, project.once(keras_files))
    return {name for code in codes for name in re.findall(rb"def (\w+)", code)}


def _files(project: Project) -> list[str]:
    relevant = project.once(keras_files)
    bodies = relevant.intersection(project.holding(["call", "GradientTape", *STEP_METHODS]))
    builders = relevant.intersection(project.holding(["keras", "tf_keras", "Dense", "Lambda"]))
    paths = {*project.matching(_BODIES, bodies), *project.matching(_FUNCTIONS, builders)}
    return sorted(path for path in paths if not project.is_test(path))


def _classes(module: Module, is_local: bool) -> list[ast.ClassDef]:
    """All of them, or those that name a float32 source or a function that does."""
    if not is_local:
        return module.all(ast.ClassDef)
    code = module.source.code
    spans = {node: code[start_of(node) : end_of(node)] for node in module.tree.body}
    marked = [node for node, span in spans.items() if _FLOAT32.search(span)]
    helpers = [f"{node.name}(".encode() for node in marked if isinstance(node, ast.FunctionDef)]
    return [
        node
        for node, span in spans.items()
        if isinstance(node, ast.ClassDef) and (node in marked or any(h in span for h in helpers))
    ]


def policy_code(project: Project) -> PolicyCode:
    """Call it through `project.once`."""
    found = PolicyCode()
    paths = _files(project)
    found.is_local = sum(len(project.code(path)) for path in paths) > _LARGE_BYTES
    modules = project.modules(paths)
    modules = (module for module in modules if not has_fixed_precision(module.tree))
    steps: list[ast.AST] = []
    for module in modules:
        for cls in filter(classes.is_keras, _classes(module, found.is_local)):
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
        # A tape inside a layer, as in a custom gradient, works on activations and not on data.
        is_in_layer = step in found.in_layers or runs_in_layer(step)
        if isinstance(step, Callable) and not is_in_layer:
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
