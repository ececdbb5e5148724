"""Where a binding is read, in its own file and in those that import it."""

import ast
from collections.abc import Iterator

from ampfix.analysis import names, origins
from ampfix.analysis.imports import stem_of
from ampfix.analysis.memo import query
from ampfix.analysis.module import Module
from ampfix.analysis.nodes import last_name, module_of, scope_of
from ampfix.analysis.reaching import bound_name, final_definitions, reads, reads_in
from ampfix.analysis.values import Library, Package

_MAX_FILES = 60


def readers(binding: ast.AST) -> list[ast.expr]:
    """The expressions that may read a binding."""
    name = bound_name(binding)
    module = module_of(binding)
    found: list[ast.expr] = list(reads(binding))
    is_global = scope_of(binding).owner(name) is module.scope
    if is_global and binding in final_definitions(module.scope, name):
        found += _elsewhere(module.tree, name)
    return found


def _candidates(module: Module, name: str) -> list[str]:
    """The files that may take `name` from a module, or pass it on with `import *`."""
    if (_candidates, name) not in module.cache:
        module.cache[_candidates, name] = _search(module, name)
    found: list[str] = module.cache[_candidates, name]
    return found


def _search(module: Module, name: str) -> list[str]:
    project = module.project
    mentions = set(project.mentioning(name)) - {module.path}
    if not mentions or module.source.is_notebook:
        return []
    own_name = stem_of(module.path).rpartition("/")[2]
    qualified = mentions.intersection(project.mentioning(own_name))
    importers = project.imports.importers.get(module.path, set())
    found = importers & mentions
    if module.path.endswith("__init__.py"):
        # Every module of a package loads it; few of them take names from it.
        found = {path for path in found if path in qualified or b"from ." in project.code(path)}
    if len(qualified) <= _MAX_FILES:
        # `package.module.name` needs no import of the module itself.
        found |= {path for path in qualified if f"{own_name}.{name}".encode() in project.code(path)}
    return sorted(found | importers & project.imports.star_importers)


def is_widespread(binding: ast.AST) -> bool:
    """Whether so many files may read a binding that `readers` does not look at them."""
    module = module_of(binding)
    is_global = scope_of(binding) is module.scope
    return is_global and len(_candidates(module, bound_name(binding))) > _MAX_FILES


@query(forward=True)
def _elsewhere(tree: ast.Module, name: str) -> tuple[ast.expr, ...]:
    module = module_of(tree)
    paths = _candidates(module, name)
    if len(paths) > _MAX_FILES:
        return ()
    others = module.project.modules(paths)
    return tuple(read for other in others for read in _reads_by(other, stem_of(module.path), name))


def _is(value: object, stem: str) -> bool:
    return isinstance(value, Package) and value.stem == stem


def _reads_by(module: Module, stem: str, name: str) -> Iterator[ast.expr]:
    for statement in module.all(ast.ImportFrom):
        wanted = [alias for alias in statement.names if alias.name in (name, "*")]
        if not wanted or not _is(names.import_source(statement), stem):
            continue
        for alias in wanted:
            if alias.name == name:
                yield from readers(alias)
            elif name not in module.scope.bindings:
                yield from reads_in(module.scope, name)
                yield from _elsewhere(module.tree, name)
    for node in module.attributes.get(name, ()):
        if last_name(node.value) and any(_is(v, stem) for v in origins.origin(node.value)):
            yield node


def library_references(module: Module, *apis: str) -> Iterator[tuple[ast.expr, str]]:
    """The expressions in a file that name one of these library objects, each with its name."""
    last_names = dict.fromkeys(name.rpartition(".")[2] for name in apis)
    spellings = dict.fromkeys(s for name in last_names for s in module.project.spellings(name))
    local = [
        binding
        for statement in module.all(ast.Assign)
        if last_name(statement.value) in last_names
        for binding in statement.targets
    ]
    for spelling in dict.fromkeys([*spellings, *map(last_name, local)]):
        for node in (*module.names.get(spelling, ()), *module.attributes.get(spelling, ())):
            for value in origins.origin(node):
                if isinstance(value, Library) and value.name in apis:
                    yield node, value.name
                    break
