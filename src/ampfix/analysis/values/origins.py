"""`origin`: the allocation sites of an expression's value, across functions and files."""

import ast
from collections.abc import Iterator

from ampfix.analysis.library.python import INJECTED
from ampfix.analysis.queries import locally
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.nodes import (
    Def,
    enclosing,
    function_of,
    inner_scope,
    last_name,
    literal,
)
from ampfix.analysis.values import injection, names
from ampfix.analysis.values.abstract import (
    AllocationSite,
    Frame,
    Generator,
    Instance,
    Library,
    Unknown,
    Value,
    Values,
    whole_of,
)
from ampfix.analysis.values.providers import PROVIDERS


def origin(node: ast.AST | None, frame: Frame | None = None) -> Values:
    """Every value that `node` may have when it runs in `frame` (by default, in any call)."""
    if node is None:
        return ()
    if type(node) is ast.Constant:
        return (AllocationSite(node, None),)
    needs_frame, settled = names.resolved_import(node)
    return settled or PROVIDERS.evaluate(node, frame if needs_frame else None)


def bound(binding: ast.AST, frame: Frame | None) -> Values:
    """The values that a definition, an import, a parameter or an assignment's target is given."""
    return PROVIDERS.bound(binding, frame)


def returned(frame: Frame) -> Iterator[Value]:
    scope = inner_scope(frame.function)
    if scope.yields:
        yield Generator(frame)
    for value in [] if scope.yields else scope.returns:
        yield from origin(value, frame)


def library_names(node: ast.AST | None, frame: Frame | None = None) -> list[str]:
    """The library objects that `node` may name. Without `frame`, a parameter names none."""
    values = locally(node, origin, frame) if node else ()
    if isinstance(node, ast.Attribute) and injection.may_be_injected(node, values):
        values = origin(node, frame)
    return [value.name for value in values if isinstance(value, Library)]


def api(call: ast.AST, frame: Frame | None = None) -> str:
    """The canonical name of the library function that `call` calls, or nothing."""
    found = library_names(call.func, frame) if isinstance(call, ast.Call) else []
    return found[0] if found else ""


def constants(node: ast.AST | None, frame: Frame | None = None) -> list[object]:
    """The constants that `node` may be, with `...` for each value that is not one."""
    return [
        literal(value.node) if isinstance(value, AllocationSite) else ...
        for value in origin(node, frame)
    ]


def constant(node: ast.AST | None, frame: Frame | None = None) -> object:
    """The one constant that `node` is, or `...`."""
    found = constants(node, frame)
    return found[0] if found and all(other == found[0] for other in found) else ...


def is_switched_off(node: ast.AST, frame: Frame | None) -> bool:
    """Whether `node` lies in a branch that a flag passed in `frame` turns off."""
    inner = node
    for above in enclosing(node) if frame and frame.call else ():
        if (
            isinstance(above, ast.If)
            and isinstance(above.test, ast.Name)
            and inner is not above.test
        ):
            is_flag = all(isinstance(binding, ast.arg) for binding in definitions(above.test))
            flag = locally(above.test, constant, frame) if is_flag else ...
            if isinstance(flag, bool) and flag != (inner in above.body):
                return True
        inner = above
    return False


def is_none(value: Value) -> bool:
    return isinstance(value, AllocationSite) and literal(value.node) is None


def is_object(value: Value) -> bool:
    """Whether `value` is a network or other object, which `.to()` and `.eval()` hand back."""
    if isinstance(value, AllocationSite):
        name = value.api.removeprefix("torch.nn.")
        layer = name[:1].isupper() and name != "Parameter"
        return layer or value.api.startswith("torchvision.models.")
    return isinstance(value, Instance)


def injected(made: AllocationSite, index: int) -> Values:
    """The module at `index` of what a helper that hands out Keras' modules returns."""
    modules = INJECTED.get(made.api, ())
    return (names.library(modules[index]),) if 0 <= index < len(modules) else ()


def is_decorated(function: ast.AST, *decorators: str) -> bool:
    applied = function.decorator_list if isinstance(function, Def | ast.ClassDef) else []
    return any(
        last_name(node.func if isinstance(node, ast.Call) else node) in decorators
        for node in applied
    )


def is_opaque(value: Value) -> bool:
    """Whether nothing is known of `value`, or of the whole that it is a part of."""
    return isinstance(whole_of(value), Unknown)


def is_keywords(value: Value) -> bool:
    """Whether `value` is a function's `**` parameter."""
    if not isinstance(value, Unknown) or not isinstance(value.node, ast.arg):
        return False
    function = function_of(value.node)
    return function is not None and value.node is function.args.kwarg
