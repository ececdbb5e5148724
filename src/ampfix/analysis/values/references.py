"""Where a binding is read, in its own file and in those that import it."""

import ast
from collections import defaultdict
from collections.abc import Iterator

from ampfix.analysis.queries import locally, query
from ampfix.analysis.syntax.definitions import (
    bound_name,
    definitions,
    final_definitions,
    reads,
    reads_in,
)
from ampfix.analysis.syntax.imports import stem_of
from ampfix.analysis.syntax.module import Module, per_file
from ampfix.analysis.syntax.nodes import (
    Def,
    ancestors,
    call_of,
    last_name,
    module_of,
    parent,
    scope_of,
)
from ampfix.analysis.values import names, origins
from ampfix.analysis.values.abstract import Package


def readers(binding: ast.AST) -> list[ast.expr]:
    """The expressions that may read a binding."""
    own, is_exported = _local_readers(binding)
    return [*own, *_elsewhere(module_of(binding).tree, bound_name(binding))] if is_exported else own


@per_file
def _local_readers(binding: ast.AST) -> tuple[list[ast.expr], bool]:
    """Those in its own file, and whether other files can import it."""
    name, scope = bound_name(binding), module_of(binding).scope
    is_global = scope_of(binding).owner(name) is scope
    return list(reads(binding)), is_global and binding in final_definitions(scope, name)


@query()
def _candidates(tree: ast.Module, name: str) -> list[str]:
    """The files that may take `name` from a module."""
    module = module_of(tree)
    project, stem = module.project, stem_of(module.path)
    mentions = set(project.mentioning(name)) - {module.path}
    if not mentions or module.source.is_notebook:
        return []
    name_importers = project.imports.name_importers
    # A star import can hand on the module itself, as in `utils.helper` after `from pkg import *`.
    holders = mentions & (project.imports.holders(stem) | project.imports.star_importers)
    found = {*name_importers.get((stem, name), ()), *name_importers.get((stem, "*"), ())}
    return sorted(found.union(holders) - {module.path})


def _unreadable_reader(binding: ast.AST) -> str | None:
    """A file that may read a binding and cannot be parsed, so that its uses stay unseen."""
    module = module_of(binding)
    paths = (
        _candidates(module.tree, bound_name(binding)) if scope_of(binding) is module.scope else []
    )
    return next((path for path in paths if module.project.module(path) is None), None)


@query()
def _elsewhere(tree: ast.Module, name: str) -> tuple[ast.expr, ...]:
    module = module_of(tree)
    others = module.project.modules(_candidates(tree, name))
    return tuple(read for other in others for read in _reads_by(other, stem_of(module.path), name))


def _is(value: object, stem: str) -> bool:
    return isinstance(value, Package) and value.stem == stem


def unreadable_user(node: ast.AST) -> str | None:
    """A file that cannot be parsed and imports the function, class or variable holding `node`."""
    top = next(a for a in (node, *ancestors(node)) if isinstance(parent(a), ast.Module))
    named = top.targets if isinstance(top, ast.Assign) else [top]
    bindings = (n for n in named if isinstance(n, ast.Name | Def | ast.ClassDef))
    return next(filter(None, map(_unreadable_reader, bindings)), None)


def _may_be_module(node: ast.expr) -> bool:
    while isinstance(node, ast.Attribute):
        node = node.value
    return isinstance(node, ast.Name) and not any(isinstance(b, ast.arg) for b in definitions(node))


@per_file
def _imported_names(tree: ast.Module) -> dict[tuple[str, str], list[ast.alias]]:
    """What a file imports from the repository's modules, by their stem and the name."""
    found = defaultdict(list)
    for statement in module_of(tree).all(ast.ImportFrom):
        if isinstance(source := names.import_source(statement), Package):
            for alias in statement.names:
                found[source.stem, alias.name].append(alias)
    return found


def _reads_by(module: Module, stem: str, name: str) -> Iterator[ast.expr]:
    taken = _imported_names(module.tree)
    for alias in taken.get((stem, name), ()):
        yield from readers(alias)
    if (stem, "*") in taken and name not in module.scope.bindings:
        yield from reads_in(module.scope, name)
        yield from _elsewhere(module.tree, name)
    for node in module.attributes.get(name, ()):
        if _may_be_module(node.value) and any(
            _is(v, stem) for v in locally(node.value, origins.merged_origin)
        ):
            yield node


@per_file
def _assigned_names(tree: ast.Module) -> dict[str, list[str]]:
    """For each `alias = a.name` of a file, the alias under the name."""
    found: dict[str, list[str]] = defaultdict(list)
    for statement in module_of(tree).all(ast.Assign):
        if name := last_name(statement.value):
            found[name] += map(last_name, statement.targets)
    return found


def library_references(
    module: Module, *apis: str, called_only: bool = False
) -> Iterator[tuple[ast.expr, str]]:
    """The expressions in a file that name one of these library objects, each with its name."""
    last_names = dict.fromkeys(name.rpartition(".")[2] for name in apis)
    spellings = dict.fromkeys(s for name in last_names for s in module.project.spellings(name))
    local = (alias for name in last_names for alias in _assigned_names(module.tree).get(name, ()))
    for spelling in dict.fromkeys([*spellings, *local]):
        for node in (*module.names.get(spelling, ()), *module.attributes.get(spelling, ())):
            if called_only and not call_of(node):
                continue
            if name := next((n for n in origins.library_names(node) if n in apis), None):
                yield node, name
