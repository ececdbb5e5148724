"""What imported and unbound names mean."""

import ast
import builtins
import posixpath
from collections.abc import Iterator
from functools import cache

from ampfix.analysis.library.names import CONVENTIONAL, canonical, star_exports
from ampfix.analysis.queries import cut_off, query
from ampfix.analysis.syntax.definitions import definitions, final_definitions
from ampfix.analysis.syntax.module import Module, per_file
from ampfix.analysis.syntax.nodes import module_of, parent
from ampfix.analysis.values.abstract import Library, Package, Value, Values, distinct, unknown
from ampfix.analysis.values.providers import PROVIDERS


@cache
def library(spelled: str) -> Library:
    return Library(canonical(spelled), spelled)


def import_source(node: ast.ImportFrom) -> Package | Library:
    """What stands between `from` and `import`."""
    return _imported(module_of(node), node.module or "", node.level)


def _imported(module: Module, dotted: str, level: int = 0) -> Package | Library:
    stem = module.project.imports.find(module.path, dotted, level)
    return library("." * level + dotted) if stem is None else Package(stem, module)


def module_behind(package: Package) -> Module | None:
    project = package.importer.project
    path = project.imports.files.get(package.stem)
    return project.module(path) if path else None


def _candidates(alias: ast.alias) -> list[str]:
    statement, module = parent(alias), module_of(alias)
    if isinstance(statement, ast.ImportFrom):
        return module.project.imports.candidates(
            module.path, statement.module or "", statement.level
        )
    return module.project.imports.candidates(module.path, alias.name)


@per_file
def imported_library(alias: ast.alias) -> Library | None:
    """What an import binds, if that lies outside the repository. No other file is opened."""
    if _candidates(alias):
        return None
    if isinstance(statement := parent(alias), ast.ImportFrom):
        return library(f"{'.' * statement.level}{statement.module or ''}.{alias.name}")
    return library(alias.name if alias.asname else alias.name.partition(".")[0])


def imported(alias: ast.alias) -> Values:
    statement, module = parent(alias), module_of(alias)
    if outside := imported_library(alias):
        return (outside,)
    if len(_candidates(alias)) > 1:
        cut_off(alias, "several files of the repository could be what this imports")
        return unknown(alias)
    if isinstance(statement, ast.ImportFrom):
        return member(import_source(statement), alias.name) or unknown(alias)
    stem = module.project.imports.find(module.path, alias.name) or ""
    unbound_parts = 0 if alias.asname else alias.name.count(".")
    return (Package("/".join(stem.split("/")[: -unbound_parts or None]), module),)


def member(owner: Package | Library, name: str) -> Values:
    if isinstance(owner, Library):
        return (library(f"{owner.spelled}.{name}"),)
    module = module_behind(owner)
    if module and (found := exported(module.tree, name)):
        return found
    inner = posixpath.join(owner.stem, name)
    if inner in owner.importer.project.imports.stems:
        return (Package(inner, owner.importer),)
    return ()


@query()
def exported(tree: ast.Module, name: str) -> Values:
    """What a module's global `name` holds once it has been imported."""
    module = module_of(tree)
    if bindings := final_definitions(module.scope, name):
        return distinct((v for binding in bindings for v in PROVIDERS.bound(binding, None)), tree)
    return tuple(_starred(module, name))


def _starred(module: Module, name: str) -> Iterator[Value]:
    for star in reversed(module.stars):
        source = import_source(star)
        if isinstance(source, Library):
            found = member(source, name) if star_exports(source.spelled, name) else ()
        else:
            found = member(source, name) if not name.startswith("_") else ()
        if found:
            yield from found
            return


def unbound(read: ast.AST, name: str) -> Values:
    """What `name` means in a file that does not bind it."""
    module = module_of(read)
    if found := tuple(_starred(module, name)):
        return found
    if hasattr(builtins, name):
        return (library(f"builtins.{name}"),)
    if name in CONVENTIONAL:
        return (library(CONVENTIONAL[name]),)
    sources = (import_source(star) for star in module.stars)
    open_ended = [
        source
        for source in sources
        if isinstance(source, Library) and star_exports(source.spelled, name) is None
    ]
    return member(open_ended[0], name) if len(open_ended) == 1 else unknown(read)


def imported_names(module: Module) -> list[tuple[str, ast.AST]]:
    """The dotted names that a file imports absolutely, each with its statement."""
    found: list[tuple[str, ast.AST]] = []
    for statement in module.all(ast.Import):
        found += ((alias.name, statement) for alias in statement.names)
    for source in module.all(ast.ImportFrom):
        if not source.level:
            found += ((f"{source.module}.{alias.name}", source) for alias in source.names)
    return found


def imported_values(node: ast.AST) -> Values:
    """The library objects that a dotted name means straight from an import, or as a built-in."""
    if isinstance(node, ast.Attribute):
        owners = imported_values(node.value)
        return tuple(library(f"{v.spelled}.{node.attr}") for v in owners if isinstance(v, Library))
    return _imported_by_name(node) if isinstance(node, ast.Name) else ()


def _imported_by_name(read: ast.Name) -> Values:
    bindings = definitions(read)
    if not bindings and not module_of(read).stars and hasattr(builtins, read.id):
        return (library(f"builtins.{read.id}"),)
    found = [imported_library(b) if isinstance(b, ast.alias) else None for b in bindings]
    return tuple(dict.fromkeys(filter(None, found))) if all(found) else ()


def imported_name(node: ast.AST) -> str:
    """The library object that `node` names straight from an import, or nothing."""
    return next((v.name for v in imported_values(node) if isinstance(v, Library)), "")
