"""Which code is within a few calls of an autocast region, judged by names alone.

Asking what a value is can cost a tenth of a second in a large repository. This spares asking it of
code that has nothing to do with autocast; it proves nothing.
"""

import ast
import re
from collections.abc import Iterable, Iterator

from ampfix.analysis.frameworks.torch.autocast import enabled_regions
from ampfix.analysis.library import torch as table
from ampfix.analysis.library.autocast import LIGHTNING_STEPS
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.control_flow import definitions
from ampfix.analysis.syntax.nodes import (
    Def,
    ancestors,
    class_of,
    function_of,
    inner_scope,
    last_name,
    module_of,
    statement_of,
)
from ampfix.analysis.values.call_graph import own_calls

_HOPS = 2
_MAX_FILES = 8
"""A name that more files hold says nothing of which function is meant."""
_ENTRIES = ("forward", *LIGHTNING_STEPS)
_NEVER_HALF = table.INDEX_RESULTS | table.BOOL_RESULTS | table.METADATA | table.FLOAT_FACTORIES
_NEVER_HALF |= {
    *table.INTEGER_FACTORIES,
    "arange",
    "full",
    "tensor",
    "float",
    "long",
    "int",
    "bool",
}
_TENSOR_WORDS = _NEVER_HALF | table.VIEWS | table.COPIES | table.LIKES | table.ELEMENTWISE
_TENSOR_WORDS |= {*table.FLOATING, *table.JOINS, *table.ARITHMETIC, "to", "type_as", "where"}


def _holder(node: ast.AST) -> ast.AST:
    """The outermost function round `node`, or else its file."""
    functions = [above for above in (node, *ancestors(node)) if isinstance(above, Def)]
    return functions[-1] if functions else module_of(node).tree


def _users(project: Project, holder: ast.AST) -> Iterator[ast.AST]:
    if not isinstance(holder, Def):
        return
    cls = class_of(holder)
    name = cls.name if cls and holder.name in ("forward", "__call__") else holder.name
    paths, home = project.mentioning(name), module_of(holder).path
    if len(paths) > _MAX_FILES:
        importers = project.imports.importers.get(home, set())
        paths = [home, *sorted(importers.intersection(paths))[:_MAX_FILES]]
    for module in project.modules(paths):
        aliases = (alias.asname for alias in module.all(ast.alias) if alias.name == name)
        for spelling in filter(None, (name, *aliases)):
            reads = (*module.names.get(spelling, ()), *module.attributes.get(spelling, ()))
            yield from map(_holder, reads)


def definitions_named(project: Project, name: str) -> list[Def]:
    paths = project.mentioning(name)
    if not name or len(paths) > 4 * _MAX_FILES:
        return []
    modules = project.modules(project.matching(re.compile(rb"def %s\b" % name.encode()), paths))
    return [f for module in modules for f in module.all(ast.FunctionDef) if f.name == name]


def _helpers(project: Project, holders: Iterable[ast.AST]) -> set[ast.AST]:
    names = {last_name(call.func) for holder in holders for call in own_calls(holder)}
    found = (definitions_named(project, name) for name in sorted(names))
    return {function for named in found if len(named) <= 2 for function in named}


def _near(project: Project) -> set[ast.AST]:
    blocks = [region.node for region in project.once(enabled_regions) if not region.is_option]
    found = {*map(_holder, blocks)}
    classes = filter(None, map(class_of, list(found)))
    siblings = {method for cls in classes for method in cls.body if isinstance(method, Def)}
    inside = _helpers(project, blocks)
    inside |= _helpers(project, inside)
    for _ in range(_HOPS):
        found |= {user for holder in found for user in _users(project, holder)}
    return found | siblings | inside | _helpers(project, found)


def near_files(project: Project) -> set[str]:
    networks = (path for name in _ENTRIES for path in project.mentioning(name))
    return {*networks, *(module_of(holder).path for holder in project.once(_near))}


def _is_in_network(node: ast.AST) -> bool:
    classes = (above for above in ancestors(node) if isinstance(above, ast.ClassDef))
    return any(name in inner_scope(cls).bindings for cls in classes for name in _ENTRIES)


def is_near(node: ast.AST) -> bool:
    """Whether `node` is near a region, in a network, or in a helper of its file's networks."""
    module, holder = module_of(node), _holder(node)
    if _is_in_network(node) or holder in module.project.once(_near):
        return True
    is_free = isinstance(holder, Def) and function_of(holder) is None
    return is_free and any(map(_is_in_network, module.names.get(getattr(holder, "name", ""), ())))


def _local_sources(start: ast.AST) -> Iterator[ast.AST]:
    """The calls, products and parameters in its own function that a value is worked out from."""
    pending, seen = [start], {start}
    for node in pending:
        inner: list[ast.AST] = []
        match node:
            case ast.arg() | ast.BinOp(op=ast.MatMult()):
                yield node
            case ast.Name(ctx=ast.Load()):
                inner = [b for b in definitions(node) if function_of(b) is function_of(start)]
            case ast.Name():
                statement = statement_of(node)
                inner = [getattr(statement, "value", None) or getattr(statement, "iter", node)]
            case ast.Attribute(attr="shape" | "device") | ast.Compare():
                pass
            case ast.Subscript() | ast.Attribute():
                inner = [node.value]
            case ast.Call(func=ast.Attribute(attr=name, value=owner)) if name in _TENSOR_WORDS:
                inner = [] if name in _NEVER_HALF else [owner, *node.args[:3]]
            case ast.Call(func=callee):
                if last_name(callee) not in ("len", "range", "int"):
                    yield node
            case _:
                inner = [
                    child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)
                ]
        pending += (other for other in inner if other not in seen)
        seen.update(inner)


def is_worth_asking(at: ast.AST, *values: ast.AST) -> bool:
    """Whether one of `values` may be half. Within a network it has to show signs of that."""
    holder = _holder(at)
    if holder in module_of(at).project.once(_near):
        return True
    if not is_near(at):
        return False
    sources = (source for value in values for source in _local_sources(value))
    is_helper = not class_of(holder)
    return any(is_helper or not isinstance(source, ast.arg) for source in sources)
