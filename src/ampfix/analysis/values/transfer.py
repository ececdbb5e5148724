"""The transfer functions of `origin`: what each kind of expression and binding evaluates to."""

import ast
from collections.abc import Iterable, Iterator

from ampfix.analysis.library.python import (
    ARRAY_METHODS,
    ITEM_TAKERS,
    SAME_OBJECT,
    SAME_OBJECT_METHODS,
)
from ampfix.analysis.queries import interprocedural, locally, query
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.nodes import (
    argument,
    call_of,
    function_of,
    is_store,
    last_name,
    parent,
)
from ampfix.analysis.values import (
    calls,
    classes,
    containers,
    injection,
    members,
    names,
    references,
    summaries,
)
from ampfix.analysis.values.abstract import (
    APPLIED,
    AllocationSite,
    Class,
    Field,
    Frame,
    Function,
    Instance,
    Library,
    Merged,
    Package,
    Part,
    Unknown,
    Value,
    Values,
    Wildcard,
    unknown,
)
from ampfix.analysis.values.flags import is_switched_off
from ampfix.analysis.values.frames import frame_of
from ampfix.analysis.values.merging import kind_of, merged
from ampfix.analysis.values.options import option_default
from ampfix.analysis.values.origins import (
    constants,
    is_none,
    is_object,
    merged_origin,
)


@query()
def evaluate(node: ast.AST, frame: Frame | None) -> Values:
    return merged(_evaluate(node, frame), node, frame, False)


@query()
def members_of(node: ast.AST, group: Merged) -> Values:
    values = (_given if group.is_binding else _evaluate)(node, group.frame)
    return tuple(v for v in dict.fromkeys(values) if v != group and kind_of(v) is group.kind)


def _evaluate(node: ast.AST, frame: Frame | None) -> Iterator[Value]:
    match node:
        case ast.Name():
            bindings = definitions(node)
            for binding in bindings:
                own = frame_of(function_of(binding), frame)
                if not is_switched_off(binding, own):
                    yield from bound(binding, own)
            if not bindings:
                yield from names.unbound(node, node.id)
        case ast.Attribute():
            yield from _attribute_read(node, frame)
        case ast.Subscript():
            key = containers.key_of(node.slice, frame)
            for whole in merged_origin(node.value, frame):
                yield from containers.item(whole, key, node)
        case ast.Call():
            yield from _result(node, frame)
        case ast.IfExp():
            yield from (*merged_origin(node.body, frame), *merged_origin(node.orelse, frame))
        case ast.BoolOp():
            yield from (value for operand in node.values for value in merged_origin(operand, frame))
        case ast.NamedExpr() | ast.Await():
            yield from merged_origin(node.value, frame)
        case ast.Starred():
            yield from containers.items(merged_origin(node.value, frame), Wildcard.EACH)
        case ast.BinOp():
            yield containers.result_of(node, frame)
        case ast.Lambda():
            yield Function(node, None, frame)
        case _:
            yield AllocationSite(node, frame)


def bound(binding: ast.AST, frame: Frame | None) -> Values:
    """Most bindings are plain assignments, which need no answer of their own."""
    above = parent(binding)
    if isinstance(above, ast.Assign) and not isinstance(above.value, ast.Constant):
        return merged_origin(above.value, frame)
    return _bound(binding, frame)


@query()
def _bound(binding: ast.AST, frame: Frame | None) -> Values:
    return merged(_given(binding, frame), binding, frame, True)


def _given(binding: ast.AST, frame: Frame | None) -> Iterable[Value]:
    match binding:
        case ast.arg():
            return calls.parameter_values(binding, frame)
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
            readers = interprocedural(binding, references.readers) if is_global else None
            given = (v for node in readers or () if is_store(node) for v in bound(node, None))
            return (*merged_origin(above.value), *given)
        case ast.Assign() | ast.AnnAssign() | ast.NamedExpr():
            return merged_origin(above.value, frame)
        case ast.AugAssign():
            return (containers.result_of(above, frame),)
        case ast.For() | ast.AsyncFor() | ast.comprehension():
            return containers.items(merged_origin(above.iter, frame), Wildcard.EACH)
        case ast.withitem():
            return merged_origin(above.context_expr, frame)
        case ast.Tuple() | ast.List():
            key = containers.position_in(above, binding)
            return containers.items(bound(above, frame), key)
        case ast.Starred() if whole := parent(above):
            return containers.items(bound(whole, frame), Wildcard.SLICE)
    return unknown(binding)


def _attribute_read(node: ast.Attribute, frame: Frame | None) -> Iterator[Value]:
    if store := members.last_store(node):
        yield from bound(store, frame)
    elif isinstance(node.value, ast.Call) and last_name(node.value.func) == "super":
        yield from members.inherited(node, frame)
    else:
        # Whose `.reshape` it is does not matter, and finding out could take in the whole program.
        is_plain = node.attr in ARRAY_METHODS and call_of(node)
        local = (
            (locally(node.value, merged_origin, frame) or unknown(node.value)) if is_plain else ()
        )
        local = () if injection.may_be_injected(node, local) else local
        for owner in local or merged_origin(node.value, frame):
            yield from attribute(owner, node.attr, node)


def attribute(owner: Value, name: str, node: ast.AST) -> Values:
    match owner:
        case Library() | Package():
            return names.member(owner, name) or unknown(node)
        case Instance() | Class():
            return members.attribute(owner, name) or (Part(owner, Field(name)),)
        case AllocationSite() if is_none(owner):
            return ()
        case AllocationSite(api=".parse_args"):
            return (*merged_origin(option_default(owner.node, name)), Unknown(node))
    return containers.item(owner, Field(name))


def _result(call: ast.Call, frame: Frame | None) -> Iterator[Value]:
    for callee in merged_origin(call.func, frame):
        if isinstance(callee, Class):
            is_plain = not (call.args or call.keywords or classes.library_bases(callee.node))
            yield Instance(callee.node, call, None if is_plain else frame)
        elif isinstance(callee, Library):
            yield from _library_result(callee.name, call, frame)
        elif isinstance(callee, Instance) and classes.is_keras(callee.cls):
            yield AllocationSite(call, frame, APPLIED)
        elif entered := calls.frames_into(callee, call, frame):
            yield from (value for inner in entered for value in summaries.returned(inner))
        elif isinstance(callee, Part) and isinstance(callee.key, Field):
            yield from _method_result(callee.whole, callee.key.name, call, frame)
        elif not is_none(callee):
            yield AllocationSite(call, frame, APPLIED)


def _method_result(owner: Value, name: str, call: ast.Call, frame: Frame | None) -> Values:
    if name in SAME_OBJECT_METHODS and is_object(owner):
        return (owner,)
    if name in ("forward", "call", "__call__"):
        return (AllocationSite(call, frame, APPLIED),)
    return containers.taken(owner, name, call, frame) or (AllocationSite(call, frame, f".{name}"),)


def _library_result(name: str, call: ast.Call, frame: Frame | None) -> Values:
    first = argument(call, 0)
    if first and name in SAME_OBJECT and not (name == "functools.partial" and call.args[1:]):
        return merged_origin(first, frame)
    if first and name in ITEM_TAKERS:
        return tuple(containers.items(merged_origin(first, frame), Wildcard.EACH))
    if name == "builtins.getattr":
        keys = constants(argument(call, 1), frame)
        named = [key for key in keys if isinstance(key, str)]
        found = (
            v
            for key in named
            for owner in merged_origin(first, frame)
            for v in attribute(owner, key, call)
        )
        return (*found, *(unknown(call) if len(named) < len(keys) or not keys else ()))
    return (AllocationSite(call, frame, name),)
