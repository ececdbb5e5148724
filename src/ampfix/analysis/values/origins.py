"""`origin`: look back from an expression to what made its value, across functions and files."""

import ast
from collections.abc import Iterator

from ampfix.analysis.library.python import ARRAY_METHODS, INJECTED, SAME_OBJECT, SAME_OBJECT_METHODS
from ampfix.analysis.queries import locally, looking_forward, query
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.module import per_file
from ampfix.analysis.syntax.nodes import (
    Def,
    argument,
    call_of,
    enclosing,
    function_of,
    last_name,
    literal,
    parent,
    scope_of,
)
from ampfix.analysis.values import calls, classes, containers, injection, members, names, references
from ampfix.analysis.values.abstract import (
    APPLIED,
    Class,
    Field,
    Frame,
    Function,
    Instance,
    Library,
    Made,
    Package,
    Part,
    Unknown,
    Value,
    Values,
    Wild,
    distinct,
    frame_of,
    unknown,
    whole_of,
)
from ampfix.analysis.values.options import option_default


def origin(node: ast.AST | None, frame: Frame | None = None) -> Values:
    """Every value that `node` may have when it runs in `frame` (by default, in any call)."""
    if node is None:
        return ()
    if type(node) is ast.Constant:
        return (Made(node, None),)
    needs_frame, settled = _at_a_glance(node)
    return settled or _origin(node, frame if needs_frame else None)


@per_file
def _at_a_glance(node: ast.AST) -> tuple[bool, Values]:
    """Whether `node` can depend on a frame, and its value if it is a library's dotted name."""
    if isinstance(node, ast.Attribute):
        needs_frame, settled = _at_a_glance(node.value)
        libraries = (value for value in settled if isinstance(value, Library))
        return needs_frame, tuple(names.library(f"{v.spelled}.{node.attr}") for v in libraries)
    if not isinstance(node, ast.Name):
        return scope_of(node).function is not None, ()
    bindings = definitions(node)
    found = [names.imported_library(b) if isinstance(b, ast.alias) else None for b in bindings]
    settled = tuple(dict.fromkeys(filter(None, found))) if all(found) else ()
    return scope_of(node).owner(node.id).function is not None, settled


def imported_name(node: ast.AST) -> str:
    """The library object that `node` names straight from an import, or nothing."""
    return next((v.name for v in _at_a_glance(node)[1] if isinstance(v, Library)), "")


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
        literal(value.node) if isinstance(value, Made) else ... for value in origin(node, frame)
    ]


def constant(node: ast.AST | None, frame: Frame | None = None) -> object:
    """The one constant that `node` is, or `...`."""
    found = constants(node, frame)
    return found[0] if found and all(other == found[0] for other in found) else ...


def is_switched_off(node: ast.AST, frame: Frame | None) -> bool:
    """Whether `node` lies in a branch that a flag passed to this run of its function turns off."""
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
    return isinstance(value, Made) and literal(value.node) is None


@query()
def _origin(node: ast.AST, frame: Frame | None) -> Values:
    return distinct(_evaluate(node, frame), node)


def _evaluate(node: ast.AST, frame: Frame | None) -> Iterator[Value]:
    match node:
        case ast.Name():
            bindings = definitions(node)
            for binding in bindings:
                yield from bound(binding, frame_of(function_of(binding), frame))
            if not bindings:
                yield from names.unbound(node, node.id)
        case ast.Attribute():
            yield from _attribute_read(node, frame)
        case ast.Subscript():
            key = containers.key_of(node.slice, frame)
            for whole in origin(node.value, frame):
                yield from containers.item(whole, key, node)
        case ast.Call():
            yield from _result(node, frame)
        case ast.IfExp():
            yield from (*origin(node.body, frame), *origin(node.orelse, frame))
        case ast.BoolOp():
            yield from (value for operand in node.values for value in origin(operand, frame))
        case ast.NamedExpr() | ast.Await():
            yield from origin(node.value, frame)
        case ast.Starred():
            yield from containers.items(origin(node.value, frame), Wild.EACH)
        case ast.Lambda():
            yield Function(node, None, frame)
        case _:
            yield Made(node, frame)


@query()
def bound(binding: ast.AST, frame: Frame | None) -> Values:
    """The values that a definition, an import, a parameter or an assignment's target is given."""
    match binding:
        case ast.arg():
            return distinct(calls.received(binding, frame), binding)
        case ast.alias():
            return names.imported(binding)
        case ast.ClassDef():
            return (Class(binding),)
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            return (Function(binding, None, frame),)
    match above := parent(binding):
        case ast.Assign(value=ast.Constant(value=None)) if isinstance(binding, ast.Name):
            # A module's empty global is there to be set, perhaps by those that import it.
            is_global = isinstance(parent(above), ast.Module)
            readers = looking_forward(binding, references.readers) if is_global else None
            given = (
                v for node in readers or () if members.is_store(node) for v in bound(node, None)
            )
            return distinct((*origin(above.value), *given), binding)
        case ast.Assign() | ast.AnnAssign() | ast.NamedExpr():
            return origin(above.value, frame)
        case ast.AugAssign():
            return (Made(above, frame),)
        case ast.For() | ast.AsyncFor() | ast.comprehension():
            return distinct(containers.items(origin(above.iter, frame), Wild.EACH), binding)
        case ast.withitem():
            return origin(above.context_expr, frame)
        case ast.Tuple() | ast.List():
            key = containers.position_in(above, binding)
            return distinct(containers.items(bound(above, frame), key), binding)
        case ast.Starred() if whole := parent(above):
            return distinct(containers.items(bound(whole, frame), Wild.SLICE), binding)
    return unknown(binding)


def _attribute_read(node: ast.Attribute, frame: Frame | None) -> Iterator[Value]:
    if store := members.last_store(node):
        yield from bound(store, frame)
    elif isinstance(node.value, ast.Call) and last_name(node.value.func) == "super":
        yield from members.inherited(node, frame)
    else:
        # Whose `.reshape` it is does not matter, and finding out could take in the whole program.
        is_plain = node.attr in ARRAY_METHODS and call_of(node)
        near = (locally(node.value, origin, frame) or unknown(node.value)) if is_plain else ()
        near = () if injection.may_be_injected(node, near) else near
        for owner in near or origin(node.value, frame):
            yield from attribute(owner, node.attr, node)


def attribute(owner: Value, name: str, node: ast.AST) -> Values:
    match owner:
        case Library() | Package():
            return names.member(owner, name) or unknown(node)
        case Instance() | Class():
            return members.attribute(owner, name) or (Part(owner, Field(name)),)
        case Made() if is_none(owner):
            return ()
        case Made(api=".parse_args"):
            return (*origin(option_default(owner.node, name)), Unknown(node))
    return containers.item(owner, Field(name))


def _result(call: ast.Call, frame: Frame | None) -> Iterator[Value]:
    for callee in origin(call.func, frame):
        if isinstance(callee, Class):
            yield Instance(callee.node, call, frame)
        elif isinstance(callee, Library):
            yield from _library_result(callee.name, call, frame)
        elif isinstance(callee, Instance) and classes.is_keras(callee.cls):
            yield Made(call, frame, APPLIED)
        elif entered := calls.frames_into(callee, call, frame):
            yield from (value for inner in entered for value in calls.returned(inner))
        elif isinstance(callee, Part) and isinstance(callee.key, Field):
            yield from _method_result(callee.whole, callee.key.name, call, frame)
        elif not is_none(callee):
            yield Made(call, frame, APPLIED)


def is_object(value: Value) -> bool:
    """Whether `value` is a network or other object, which `.to()` and `.eval()` hand back."""
    if isinstance(value, Made):
        name = value.api.removeprefix("torch.nn.")
        layer = name[:1].isupper() and name != "Parameter"
        return layer or value.api.startswith("torchvision.models.")
    return isinstance(value, Instance)


def _method_result(owner: Value, name: str, call: ast.Call, frame: Frame | None) -> Values:
    if name in SAME_OBJECT_METHODS and is_object(owner):
        return (owner,)
    if name in ("forward", "call", "__call__"):
        return (Made(call, frame, APPLIED),)
    return containers.taken(owner, name, call, frame) or (Made(call, frame, f".{name}"),)


def _library_result(name: str, call: ast.Call, frame: Frame | None) -> Values:
    first = argument(call, 0)
    if first and name in SAME_OBJECT and not (name == "functools.partial" and call.args[1:]):
        return origin(first, frame)
    if first and name in ("builtins.next", "random.choice"):
        return tuple(containers.items(origin(first, frame), Wild.EACH))
    if name == "builtins.getattr":
        keys = constants(argument(call, 1), frame)
        named = [key for key in keys if isinstance(key, str)]
        found = (
            v
            for key in named
            for owner in origin(first, frame)
            for v in attribute(owner, key, call)
        )
        return (*found, *(unknown(call) if len(named) < len(keys) or not keys else ()))
    return (Made(call, frame, name),)


def injected(made: Made, index: int) -> Values:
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
