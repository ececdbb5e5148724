"""The code that meets half tensors under a mixed policy: layers' bodies and hand-written steps."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ampfix.analysis.frameworks.keras.models import runs_in_layer
from ampfix.analysis.frameworks.keras.policy import has_fixed_precision
from ampfix.analysis.graphs import reachable
from ampfix.analysis.library.tensorflow import STEP_METHODS
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.control_flow import loops_round
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    Callable,
    ancestors,
    argument,
    call_of,
    function_of,
    last_name,
    parameters,
    parent,
    statement_of,
)
from ampfix.analysis.tensors.keras import graph
from ampfix.analysis.values import calls, classes
from ampfix.analysis.values.abstract import Frame, Function, Instance, enter
from ampfix.analysis.values.origins import api, origin

_ACTIVATIONS = ("activation", "recurrent_activation")


@dataclass(slots=True)
class PolicyCode:
    runs: dict[ast.AST, dict[Frame | None, None]] = field(default_factory=lambda: defaultdict(dict))
    """Functions, and tape loops outside any, each with the ways in which it is entered."""
    in_layers: set[ast.AST] = field(default_factory=set)
    """Those of them that run as a part of a layer."""
    half_inputs: set[ast.arg] = field(default_factory=set)
    """The first parameters of `Lambda` and activation functions."""
    batches: set[ast.arg] = field(default_factory=set)
    """The parameters through which a step gets its data."""

    def is_in_layer(self, node: ast.AST) -> bool:
        """Whether `node` is no part of a step alone."""
        holders = [above for above in ancestors(node) if above in self.runs]
        return not holders or not self.in_layers.isdisjoint(holders)

    def _visit(self, code: ast.AST, frame: Frame | None, in_layer: bool) -> None:
        for inner, run in reachable([(code, frame)], self._helpers):
            self.runs[inner][run] = None
            if in_layer:
                self.in_layers.add(inner)

    @staticmethod
    def _helpers(run: tuple[ast.AST, Frame | None]) -> Iterator[tuple[ast.AST, Frame | None]]:
        code, frame = run
        for call in (node for node in ast.walk(code) if isinstance(node, ast.Call)):
            for callee in origin(call.func, frame):
                is_layer = isinstance(callee, Instance) and classes.is_keras(callee.cls)
                if isinstance(callee, Function | Instance) and not is_layer:
                    yield from ((f.function, f) for f in calls.frames_into(callee, call, frame))


def _files(project: Project) -> list[str]:
    words = ["call", "GradientTape", *STEP_METHODS, "Lambda", "Activation", *_ACTIVATIONS]
    return [path for path in project.holding(words) if not project.is_test(path)]


def policy_code(project: Project) -> PolicyCode:
    """Call it through `project.once`."""
    found = PolicyCode()
    paths = _files(project)
    modules = project.modules(paths)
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
        # A tape inside a layer, as in a custom gradient, works on activations and not on data.
        is_in_layer = step in found.in_layers or runs_in_layer(step)
        if isinstance(step, Callable) and not is_in_layer:
            own = (p for p in parameters(step) if p is not classes.self_of(step))
            found.batches.update(p for p in own if calls.default_of(p) is None)
        found._visit(step, None, False)
    return found


def _step_round(tape: ast.Call) -> ast.AST:
    loops = loops_round(tape)
    return function_of(tape) or (loops[-1] if loops else statement_of(tape))


def _functions_of_layers(module: Module) -> Iterator[Frame]:
    """The repository's functions that layers which follow the policy run on their tensors."""
    wrappers = calls.library_calls(module, "keras.layers.Lambda", "keras.layers.Activation")
    given = [(call, argument(call, 0, "function", "activation")) for call, _ in wrappers]
    for keyword in module.all(ast.keyword):
        if keyword.arg in _ACTIVATIONS:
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
