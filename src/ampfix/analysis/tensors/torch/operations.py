"""Calls of torch's functions and methods, and the layers that a call applies."""

import ast
from collections.abc import Iterator

from ampfix.analysis.library import ops
from ampfix.analysis.library.ops import Op
from ampfix.analysis.library.torch import MODEL_BUILDERS, MODULE_BASE, READY_MADE_MODEL
from ampfix.analysis.syntax.nodes import Def, arguments, class_of, module_of
from ampfix.analysis.tensors.operations import Operation
from ampfix.analysis.values import calls, classes, containers
from ampfix.analysis.values.abstract import (
    AllocationSite,
    Class,
    Field,
    Frame,
    Instance,
    Library,
    Part,
    Value,
    Wildcard,
)
from ampfix.analysis.values.origins import api, bound, callees_of, expanded, origin
from ampfix.analysis.values.signatures import explicit_parameters


def operation(call: ast.AST | None, frame: Frame | None = None) -> Operation | None:
    """A call of a torch function, or of a method of something that may be a tensor."""
    if not isinstance(call, ast.Call):
        return None
    name = api(call, frame)
    if name.startswith("torch."):
        return Operation(name.removeprefix("torch."), call)
    if isinstance(call.func, ast.Attribute) and not name:
        callees = callees_of(call, frame)
        if all(isinstance(callee, Part) and isinstance(callee.key, Field) for callee in callees):
            return Operation(call.func.attr, call, call.func.value)
    return None


def is_module(value: Value) -> bool:
    """Whether `value` is a network or layer."""
    if isinstance(value, Instance):
        bases = classes.library_bases(value.cls)
        return any(map(MODULE_BASE.match, bases))
    if not isinstance(value, AllocationSite):
        return False
    name = value.api.removeprefix("torch.nn.")
    layer = name[:1].isupper() and name not in ("Parameter", "Buffer")
    return layer or value.api.startswith(MODEL_BUILDERS)


def is_forward(function: ast.AST | None) -> bool:
    """Whether a function is the one that runs when a network or layer is called."""
    cls = class_of(function) if isinstance(function, Def) and function.name == "forward" else None
    return cls is not None and is_module(Instance(cls))


def layer_record(layer: Value) -> Op | None:
    found = ops.find(library_name(layer).removesuffix(".from_pretrained"))
    return found if found and found.constructor is not None else None


def has_weights(layer: Value) -> bool:
    """Whether a library's layer or model raises on an input of another dtype than its weights."""
    if found := layer_record(layer):
        return "weights" in found.traits
    return READY_MADE_MODEL.fullmatch(library_name(layer)) is not None


def sequence(sequential: AllocationSite) -> list[list[Value]]:
    """The layers of an `nn.Sequential`, in order; each with its alternatives."""
    assert isinstance(sequential.node, ast.Call)
    steps: list[list[Value]] = []
    for given in sequential.node.args:
        source = given.value if isinstance(given, ast.Starred) else given
        for value in origin(source, sequential.frame):
            if containers.is_container(value) and isinstance(value, AllocationSite):
                steps += _listed(value)
            elif isinstance(given, ast.Starred):
                steps.append([Part(value, Wildcard.EACH)])
            else:
                steps.append(list(origin(given, sequential.frame)))
                break
    return steps


def _listed(listed: AllocationSite) -> Iterator[list[Value]]:
    node = listed.node
    if isinstance(node, ast.List | ast.Tuple) and node.elts:
        yield from (list(origin(element, listed.frame)) for element in node.elts)
    elif stores := containers.stores(node):
        yield from (list(expanded(store.values())) for store in stores)
    else:
        yield list(expanded(containers.item(listed, Wildcard.ANY)))


def holds_slices(index: ast.expr, frame: Frame | None = None) -> bool:
    """Whether an index is a `slice`, or a list or tuple of them, and so gives a view."""
    values = origin(index, frame)
    items = containers.items(filter(containers.is_container, values), Wildcard.ANY)
    return any(library_name(value) == "builtins.slice" for value in (*values, *items))


def library_name(value: Value) -> str:
    """`torch.nn.Linear`, for the class and for an object of it."""
    if isinstance(value, AllocationSite):
        return value.api
    return value.name if isinstance(value, Library) else ""


def possible_networks(call: ast.Call) -> list[Frame]:
    """The `forward` methods, of the classes that its file can name, that `call` would fit."""
    module = module_of(call)
    imported = (v for alias in module.all(ast.alias) for v in bound(alias, None))
    named = [*module.all(ast.ClassDef), *(v.node for v in imported if isinstance(v, Class))]
    networks = filter(is_module, map(Instance, named))
    frames = (frame for network in networks for frame in calls.frames_into(network, None, None))
    given = len(arguments(call))
    return [
        frame
        for frame in frames
        if 0 <= len(explicit_parameters(frame)) - given <= len(frame.function.args.defaults)
    ]
