"""One view of `torch.f(x, ...)` and `x.f(...)`, and of the layers that a call applies."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from ampfix.analysis.library.torch import CASTS
from ampfix.analysis.syntax.nodes import argument, arguments, last_name, module_of
from ampfix.analysis.tensors import dtypes
from ampfix.analysis.values import calls, classes, containers
from ampfix.analysis.values.abstract import (
    Class,
    Field,
    Frame,
    Instance,
    Library,
    Made,
    Part,
    Value,
    Wild,
)
from ampfix.analysis.values.origins import api, bound, origin


@dataclass(frozen=True, slots=True)
class Operation:
    """`name` is the function's, less `torch.`. A method's receiver is its argument 0."""

    name: str
    call: ast.Call
    receiver: ast.expr | None = None

    def argument(self, index: int | None, *names: str) -> ast.expr | None:
        if self.receiver is None or index is None:
            return argument(self.call, index, *names)
        return self.receiver if index == 0 else argument(self.call, index - 1, *names)

    @property
    def operands(self) -> list[ast.expr]:
        return [*([self.receiver] if self.receiver else []), *self.call.args]


def operation(call: ast.AST | None, frame: Frame | None = None) -> Operation | None:
    """A call of a torch function, or of a method of something that may be a tensor."""
    if not isinstance(call, ast.Call):
        return None
    name = api(call, frame)
    if name.startswith("torch."):
        return Operation(name.removeprefix("torch."), call)
    if isinstance(call.func, ast.Attribute) and not name:
        callees = origin(call.func, frame)
        if all(isinstance(callee, Part) and isinstance(callee.key, Field) for callee in callees):
            return Operation(call.func.attr, call, call.func.value)
    return None


def cast_to(method: Operation, frame: Frame | None) -> list[str] | None:
    """The dtypes that a method casts to (`""` if unknown); None if it is no cast."""
    if method.receiver is None:
        return None
    if method.name in CASTS:
        return [CASTS[method.name]]
    first = method.argument(1, "other", "tensor")
    if method.name == "type_as":
        return [fact.dtype for fact in dtypes.dtype_of(first, frame)]
    if method.name == "type" and (first := method.argument(1, "dtype")):
        return dtypes.named_dtypes(first, frame) or [""]
    if method.name != "to":
        return None
    if told := method.argument(2, "dtype"):
        return dtypes.named_dtypes(told, frame) or [""]
    if first is None:
        return None
    if "device" in last_name(first).lower():
        return None
    named = [name for name in dtypes.named_dtypes(first, frame) if name]
    if named or "dtype" in last_name(first).lower():
        return named or [""]
    like = [fact.dtype for fact in dtypes.dtype_of(first, frame) if fact.kind == "torch"]
    return like or None


def is_module(value: Value) -> bool:
    """Whether `value` is a network or layer."""
    if isinstance(value, Instance):
        bases = classes.library_bases(value.cls)
        return any(base.startswith("torch.nn.") or "Lightning" in base for base in bases)
    if not isinstance(value, Made):
        return False
    name = value.api.removeprefix("torch.nn.")
    layer = name[:1].isupper() and name not in ("Parameter", "Buffer")
    return layer or value.api.startswith(("torchvision.models.", "timm.create_model"))


def sequence(sequential: Made) -> list[list[Value]]:
    """The layers of an `nn.Sequential`, in order; each with its alternatives."""
    assert isinstance(sequential.node, ast.Call)
    steps: list[list[Value]] = []
    for given in sequential.node.args:
        source = given.value if isinstance(given, ast.Starred) else given
        for value in origin(source, sequential.frame):
            if containers.is_container(value) and isinstance(value, Made):
                steps += _listed(value)
            elif isinstance(given, ast.Starred):
                steps.append([Part(value, Wild.EACH)])
            else:
                steps.append(list(origin(given, sequential.frame)))
                break
    return steps


def _listed(listed: Made) -> Iterator[list[Value]]:
    node = listed.node
    if isinstance(node, ast.List | ast.Tuple) and node.elts:
        yield from (list(origin(element, listed.frame)) for element in node.elts)
    elif stores := containers.stores(node):
        yield from (list(store.values()) for store in stores)
    else:
        yield list(containers.item(listed, Wild.ANY))


def library_name(value: Value) -> str:
    """`torch.nn.Linear`, for the class and for an object of it."""
    if isinstance(value, Made):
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
        if 0 <= len(calls.explicit_parameters(frame)) - given <= len(frame.function.args.defaults)
    ]
