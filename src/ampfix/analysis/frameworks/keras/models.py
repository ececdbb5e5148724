"""The models of a repository, and which are final: used on their own, not only inside another."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ampfix.analysis.library import tensorflow as table
from ampfix.analysis.project import Project, is_in_test
from ampfix.analysis.queries import query
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    Callable,
    call_of,
    class_of,
    contains,
    function_of,
    last_name,
    module_of,
    parent,
    passed_to,
)
from ampfix.analysis.tensors.keras import graph
from ampfix.analysis.tensors.keras.graph import Model
from ampfix.analysis.tensors.keras.operations import ForwardSlice, direct_consumer, operation_on
from ampfix.analysis.values import calls, classes, members
from ampfix.analysis.values.abstract import APPLIED, AllocationSite, Frame, Value
from ampfix.analysis.values.call_graph import own_calls
from ampfix.analysis.values.flow import Flow, Use, follow, uses
from ampfix.analysis.values.frames import enter
from ampfix.analysis.values.origins import api, callees_of, library_names


def model_files(project: Project) -> list[str]:
    paths = project.holding(["Model", "Sequential", "call", "applications"])
    return [path for path in paths if not project.is_test(path)]


def models_in(module: Module) -> list[Model]:
    """The models that a file defines, with the subclasses, wherever they are, of its classes."""
    found: list[Model] = [call for call, _ in calls.library_calls(module, *graph.MODELS)]
    for cls in classes.with_subclasses(filter(graph.is_model_class, module.all(ast.ClassDef))):
        constructions = (use.node for use in members.constructions(cls))
        instances = [node for node in constructions if isinstance(node, ast.Call)]
        found += instances if graph.is_functional_subclass(cls) else [cls]
    if module.path in module.project.mentioning("applications"):
        prebuilt = (c for c in module.all(ast.Call) if api(c).startswith("keras.applications."))
        found += (call for call in prebuilt if any(usage.trained for usage in model_uses(call)))
    return [model for model in found if not is_in_test(model)]


@dataclass(slots=True)
class ModelUse:
    """How one instance of a model is used."""

    site: ast.AST
    trained: bool = False
    predicts: bool = False
    nested: bool = False
    applications: list[Use] = field(default_factory=list)
    """The calls of the instance on tensors."""

    @property
    def is_final(self) -> bool:
        return self.trained or self.predicts or not self.nested


@query()
def model_uses(model: Model) -> tuple[ModelUse, ...]:
    """One for each call of the model's class, or of the function that builds it."""
    if isinstance(model, ast.ClassDef):
        constructions = [use for use in members.constructions(model) if not is_in_test(use.node)]
        if not constructions:
            return () if classes.subclasses(model) else (ModelUse(model),)
        return tuple(_model_use(use.node, use) for use in constructions)
    builder = function_of(model)
    frames = [f for f in calls.callers(builder) if not is_in_test(f.call)] if builder else []
    found = (_model_use(frame.call or model, Use(model, (), frame)) for frame in frames)
    return tuple(found) or (_model_use(model, Use(model)),)


def _model_use(site: ast.AST, start: Use) -> ModelUse:
    usage = ModelUse(site)
    for use in follow([start]):
        above = parent(use.node)
        if passed := passed_to(use.node):
            usage.nested |= _nests(passed[0], use)
        elif use.path:
            continue
        elif call := call_of(use.node):
            usage.applications.append(use.at(call))
            usage.nested |= runs_in_layer(call) or _is_symbolic(call, use.frame)
        elif isinstance(above, ast.Attribute):
            usage.trained |= above.attr in table.MODEL_RUNS
            usage.predicts |= above.attr in table.MODEL_PREDICTS
            if above.attr in ("output", "outputs"):
                usage.nested |= _is_symbolic(above, use.frame)
    if not usage.applications and any(map(_is_in_layer, (site, start.node))):
        # A model that a layer builds is nested in it, even if no call of it is found.
        usage.nested = True
    return usage


def direct_calls(module: Module) -> Iterator[ast.AST]:
    """The eager calls, outside any layer, of a file's models and of layers looked up in models."""
    found = [
        use
        for model in models_in(module)
        for usage in model_uses(model)
        for use in usage.applications
    ]
    lookups = (node for name in ("layers", "get_layer") for node in module.attributes.get(name, ()))
    functions = dict.fromkeys(
        function_of(node) or module.tree for node in lookups if not library_names(node)
    )
    found += (
        Use(call)
        for function in functions
        for call in own_calls(function)
        if graph.callees(call, None) != list(callees_of(call))
    )
    outside = (use for use in found if not (is_in_test(use.node) or runs_in_layer(use.node)))
    return (use.node for use in outside if not _is_symbolic(use.node, use.frame))


def _nests(call: ast.Call, use: Use) -> bool:
    name = api(call, use.frame)
    wraps = name.removeprefix("keras.layers.") in table.WRAPPERS
    return wraps or name == "keras.Sequential" or last_name(call.func) in ("add", "__init__")


def _is_in_layer(node: ast.AST) -> bool:
    cls = class_of(function_of(node))
    return bool(cls and classes.is_keras(cls) and classes.method(cls, "call"))


def runs_in_layer(node: ast.AST) -> bool:
    """Whether `node` runs as a part of some layer's or model's `call`."""
    function = function_of(node)
    return function is not None and _runs_in_layer(function)


@query(bottom=False)
def _runs_in_layer(function: Callable) -> bool:
    cls = class_of(function)
    if (
        cls
        and classes.is_keras(cls)
        and function is classes.method(cls, calls.call_method_name(cls))
    ):
        return True
    if cls is None and function_of(function) and runs_in_layer(function):
        return True
    return any(frame.call and runs_in_layer(frame.call) for frame in calls.callers(function))


@query(bottom=False)
def _is_symbolic(tensor: ast.AST, frame: Frame | None) -> bool:
    """Whether a tensor goes on into the graph of a functional model."""
    walk = ForwardSlice(Use(tensor, (), frame))
    for use in walk:
        consumer = direct_consumer(use.node)
        if isinstance(consumer, ast.Call):
            name = api(consumer, use.frame)
            if name == "keras.Model" or last_name(consumer.func) == "__init__":
                return True
            if graph.applies_layer(consumer, use.frame) or name.startswith(("keras", "tensorflow")):
                walk.push(use.at(consumer, ()))
        elif isinstance(consumer, ast.BinOp | ast.UnaryOp | ast.AugAssign):
            walk.push(use.at(consumer, ()))
    return False


def applications(constructor: ast.Call) -> list[Use]:
    """The calls that apply the layer which `constructor` creates. A merge function such as `add`
    both creates and applies one."""
    if api(constructor) in table.MERGE_FUNCTIONS:
        return [Use(constructor)]
    found = (
        use.at(call) for use in uses(constructor) if not use.path and (call := call_of(use.node))
    )
    return list(dict.fromkeys(found))


def layers_fed(starts: Iterable[Use]) -> Iterator[ast.Call]:
    """The layer calls that tensors reach, directly or through raw operations."""
    return (call for start in starts for call in _layers_fed(start.node, start.frame))


@query()
def _layers_fed(tensor: ast.AST, frame: Frame | None) -> tuple[ast.Call, ...]:
    walk, found = ForwardSlice(Use(tensor, (), frame)), []
    for use in walk:
        passed = passed_to(use.node)
        if passed and graph.applies_layer(passed[0], use.frame):
            found.append(passed[0])
        elif operation := operation_on(use.node, use.frame):
            walk.push(use.at(operation[0], ()))
    return tuple(dict.fromkeys(found))


def may_be_block(model: Model) -> ast.Call | None:
    """If no use of a model is found: a call of an unknown inner block, which it might be."""
    if any(usage.trained or usage.predicts or usage.applications for usage in model_uses(model)):
        return None
    block = module_of(model).project.once(_unknown_block)
    return None if block is None or contains(model, block) else block


def _unknown_block(project: Project) -> ast.Call | None:
    """A block, chosen at run time, whose result a layer uses in raw arithmetic."""
    paths = project.mentioning("call")
    for cls in (c for m in project.modules(paths) for c in m.all(ast.ClassDef)):
        method = classes.method(cls, "call") if classes.is_keras(cls) else None
        for call in own_calls(method) if method else ():
            func = call.func
            is_member = isinstance(func, ast.Attribute) and isinstance(func.value, ast.Name)
            if is_member and any(map(_is_chosen_at_run_time, callees_of(call))):
                results = Flow([call], tensor=True, within=enter(method) if method else None)
                if any(isinstance(parent(use.node), ast.BinOp | ast.AugAssign) for use in results):
                    return call
    return None


def _is_chosen_at_run_time(value: Value) -> bool:
    """Whether `value` comes from calling what a registry, `getattr` or `import_module` gave."""
    return isinstance(value, AllocationSite) and (value.api == APPLIED or value.api.startswith("."))
