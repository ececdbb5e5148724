"""The code that gets half tensors under a mixed policy: layers' bodies and hand-written steps."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from ampfix.analysis.frameworks.keras.models import direct_calls, runs_in_layer
from ampfix.analysis.frameworks.keras.policy import has_fixed_precision
from ampfix.analysis.graphs import reachable
from ampfix.analysis.library.tensorflow import STEP_METHODS
from ampfix.analysis.project import Project
from ampfix.analysis.queries import AnswerIndex, query
from ampfix.analysis.syntax.control_flow import loops_round
from ampfix.analysis.syntax.definitions import reads
from ampfix.analysis.syntax.module import Module, per_file
from ampfix.analysis.syntax.nodes import (
    Def,
    ancestors,
    argument,
    call_of,
    class_of,
    function_of,
    last_name,
    module_of,
    parameters,
    parent,
    statement_of,
    walk,
)
from ampfix.analysis.tensors.keras import graph
from ampfix.analysis.tensors.keras.dtypes import sets_own_dtype
from ampfix.analysis.tensors.keras.loops import loop_body
from ampfix.analysis.values import calls, classes
from ampfix.analysis.values.abstract import Frame, Function, Instance
from ampfix.analysis.values.frames import enter
from ampfix.analysis.values.origins import api, callees_of, origin
from ampfix.analysis.values.signatures import default_of, explicit_parameters

CodeInFrame = tuple[ast.AST, Frame | None]
"""A function, or a module-level tape loop, with the frame that it is analysed in."""

_ACTIVATIONS = ("activation", "recurrent_activation")


@dataclass(slots=True)
class PolicyCode:
    entry_points: dict[CodeInFrame, bool] = field(default_factory=dict)
    """The bodies of layers (True) and of training steps (False)."""
    helpers: AnswerIndex[ast.AST, bool] = field(default_factory=AnswerIndex)
    """The entry points and all that they call, each with whether it then runs inside a layer."""
    half_inputs: set[ast.arg] = field(default_factory=set)
    """The first parameters of `Lambda` and activation functions, and a metric's prediction."""
    batches: set[ast.arg] = field(default_factory=set)
    """The parameters through which a step gets its data."""

    def covers(self, node: ast.AST) -> bool:
        return any(self.helpers[above] for above in ancestors(node))

    def is_in_layer(self, node: ast.AST) -> bool:
        """False only if `node` runs in training steps and in no layer."""
        found = [in_layer for above in ancestors(node) for in_layer in self.helpers[above]]
        return not found or any(found)


def helper_frames(caller: CodeInFrame) -> Iterator[Frame]:
    """The frames of the repository's functions, other than layers, that `caller` calls."""
    code, frame = caller
    for call in _calls_in(code):
        for callee in callees_of(call, frame):
            is_layer = isinstance(callee, Instance) and classes.is_keras(callee.cls)
            if isinstance(callee, Function | Instance) and not is_layer:
                yield from calls.frames_into(callee, call, frame)
        for body in origin(loop_body(call, frame), frame):
            yield from calls.frames_into(body, None, None)
    for read in _property_reads(code):
        for owner in origin(read.value, frame):
            if isinstance(owner, Instance):
                yield from classes.method_frames(owner, read.attr)


def _property_reads(code: ast.AST) -> list[ast.Attribute]:
    """Each `self.name` in a method for which `name` is a property."""
    cls, this = class_of(code), classes.self_of(code)
    found = (parent(read) for read in reads(this)) if this else ()
    return [
        read
        for read in found
        if cls and isinstance(read, ast.Attribute)
        if (getter := classes.method(cls, read.attr)) and classes.is_property(getter)
    ]


@per_file
def _calls_in(code: ast.AST) -> list[ast.Call]:
    return [node for node in walk(code) if isinstance(node, ast.Call)]


@query()
def _helpers(code: ast.AST) -> tuple[ast.AST, ...]:
    return tuple(dict.fromkeys(frame.function for frame in helper_frames((code, None))))


def reaches_editable_file(code: ast.AST) -> bool:
    """Whether `code`, or a helper of it, is in a file whose findings are wanted."""
    editable = module_of(code).project.workspace.editable
    return any(module_of(helper).path in editable for helper in reachable([code], _helpers))


def _files(project: Project) -> list[str]:
    words = ["call", "GradientTape", *STEP_METHODS, "Lambda", "Activation", *_ACTIVATIONS]
    words += ["Model", "Sequential", "convolution_op", "update_state"]
    return [path for path in project.holding(words) if not project.is_test(path)]


def policy_code(project: Project) -> PolicyCode:
    """Call it through `project.once`."""
    found = PolicyCode()

    def in_module(module: Module) -> Iterator[tuple[ast.AST, bool]]:
        own = {} if has_fixed_precision(module.tree) else dict(_entry_points(module, found))
        found.entry_points |= own
        for (code, _), in_layer in own.items():
            yield from ((helper, in_layer) for helper in reachable([code], _helpers))

    for module in project.modules(_files(project)):
        found.helpers.search(module.tree, partial(in_module, module))
    return found


def _entry_points(module: Module, found: PolicyCode) -> Iterator[tuple[CodeInFrame, bool]]:
    steps = [_step_around(t) for t, _ in calls.library_calls(module, "tensorflow.GradientTape")]
    for cls in filter(classes.is_keras, module.all(ast.ClassDef)):
        for method in classes.methods(cls):
            if method.name == "call":
                yield (method, enter(method, receiver=Instance(cls))), True
            elif method.name == "convolution_op" and not sets_own_dtype(cls):
                found.half_inputs.update(parameters(method)[1:2])
                yield (method, enter(method, receiver=Instance(cls))), True
            elif method.name in STEP_METHODS and graph.is_model_class(cls):
                steps.append(method)
    for cls in filter(classes.is_metric, module.all(ast.ClassDef)):
        for method in classes.methods(cls):
            if method.name == "update_state":
                required = [p for p in parameters(method)[1:3] if default_of(p) is None]
                found.half_inputs.update(required[-1:])
            if method.name in ("update_state", "result"):
                yield (method, enter(method, receiver=Instance(cls))), False
    for _, frame in functions_of_layers(module):
        found.half_inputs.update(explicit_parameters(frame)[:1])
        yield (frame.function, frame), True
    for step in steps:
        # A tape inside a layer, as in a custom gradient, works on activations and not on data.
        if isinstance(step, Def) and not runs_in_layer(step.body[0]):
            own = (p for p in parameters(step) if p is not classes.self_of(step))
            found.batches.update(p for p in own if default_of(p) is None)
        yield (step, None), False
    for call in direct_calls(module):
        yield (function_of(call) or statement_of(call), None), False


def _step_around(tape: ast.Call) -> ast.AST:
    loops = loops_round(tape)
    return function_of(tape) or (loops[-1] if loops else statement_of(tape))


def functions_of_layers(module: Module) -> Iterator[tuple[ast.Call, Frame]]:
    """The repository's `Lambda` and activation functions, each with its unpinned layer."""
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
        for value in origin(_without_partial(node)):
            if isinstance(value, Function):
                yield from ((call, frame) for frame in calls.frames_into(value, None, None))


def _without_partial(node: ast.expr | None) -> ast.expr | None:
    """`f` for `partial(f, ...)`."""
    if isinstance(node, ast.Call) and last_name(node.func) == "partial" and not call_of(node):
        return argument(node, 0)
    return node
