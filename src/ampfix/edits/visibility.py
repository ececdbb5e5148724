"""What a name would refer to at run time, if an edit wrote it at a given place."""

import ast
import sys
from collections.abc import Iterable, Iterator
from itertools import chain

from ampfix.analysis.graphs import reachable
from ampfix.analysis.library.names import star_exports, words
from ampfix.analysis.syntax.control_flow import (
    exists_at_run_time,
    is_for_type_checkers,
    statements_before,
)
from ampfix.analysis.syntax.imports import closure
from ampfix.analysis.syntax.module import Module, Scope
from ampfix.analysis.syntax.nodes import (
    Def,
    ancestors,
    block_of,
    contains,
    enclosing,
    function_of,
    module_of,
    parent,
    position,
    scope_of,
    statement_of,
    walk_running,
)
from ampfix.analysis.values import names
from ampfix.analysis.values.abstract import Library, Package, Values
from ampfix.analysis.values.origins import bound, is_none
from ampfix.edits.statements import first_in_body

_REDEFINED_BY_LIBRARIES = words("abs all any bool complex float int max min pow range round sum")
"""The built-ins that a star import from NumPy, torch or their like may replace."""


def meaning(at: ast.AST, name: str) -> Values:
    """The values that `name` may have at `at`. Empty if it may be unbound there."""
    # Code for the start of a function is inserted after its imports.
    if isinstance(function := parent(at), Def) and at is function.body[0]:
        at = first_in_body(function) or at
    module, owner = module_of(at), scope_of(at).owner(name)
    bindings = owner.bindings.get(name)
    if not bindings:
        return names.unbound(at, name) if name in module.names else ()
    bindings = [binding for binding in bindings if exists_at_run_time(binding)]
    if owner.function is function_of(at):
        bindings = [binding for binding in bindings if position(binding) < position(at)]
    values = [v for binding in bindings for v in bound(binding, None) if not is_none(v)]
    if not values or not (_is_imported(at, name, owner) or _is_relied_on(at, name)):
        return ()
    stars = (
        s for s in module.stars if owner is module.scope and position(s) > position(bindings[-1])
    )
    return (*values, *_starred(stars, name))


def _is_imported(at: ast.AST, name: str, owner: Scope) -> bool:
    """Whether the name is bound on every path to `at`. Only imports are checked."""
    bindings = [b for b in owner.bindings[name] if exists_at_run_time(b) and not _is_placeholder(b)]
    if not all(isinstance(binding, ast.alias) for binding in bindings):
        return True
    # This is `at` in the owner's own code, or else the definition that contains `at`.
    place = next(n for n in (at, *ancestors(at)) if scope_of(n).running is owner.running)
    holders = {above for binding in bindings for above in ancestors(binding)}
    later = _before_any_use(statement_of(place)) if place is not at else ()
    earlier = filter(holders.__contains__, chain(statements_before(place), later))
    return any(_binds(statement, bindings) for statement in earlier)


def _is_placeholder(binding: ast.AST) -> bool:
    return all(map(is_none, bound(binding, None)))


def _before_any_use(definition: ast.stmt) -> Iterator[ast.stmt]:
    """The statements after a definition, up to the first that may call it."""
    block, defined = block_of(definition), {getattr(definition, "name", "")}
    for statement in block[block.index(definition) + 1 :]:
        if isinstance(statement, Def | ast.ClassDef):
            defined.add(statement.name)
        elif any(getattr(node, "id", None) in defined for node in walk_running(statement)):
            return
        yield statement


def _binds(statement: ast.stmt, bindings: list[ast.AST]) -> bool:
    def all_do(*blocks: list[ast.stmt]) -> bool:
        paths = [block for block in blocks if not (block and isinstance(block[-1], ast.Raise))]
        return bool(paths) and all(any(_binds(s, bindings) for s in block) for block in paths)

    match statement:
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            return any(alias in bindings for alias in aliases)
        case ast.If(test=test, body=body, orelse=orelse):
            return all_do(orelse) if is_for_type_checkers(test) else all_do(body, orelse)
        case ast.With(body=body):
            return all_do(body)
        case ast.Try(body=body, handlers=handlers):
            # If a library's tensors exist, so does the library, unless an earlier import failed.
            return all_do(body[:1]) or all_do(body, *(handler.body for handler in handlers))
    return False


def _is_relied_on(at: ast.AST, name: str) -> bool:
    """Whether the existing code always reads the name when it executes `at`."""
    own = statement_of(at)
    around = {own, *statements_before(at), *enclosing(own)}
    return any(
        statement_of(read) in around
        and scope_of(read).running is scope_of(at).running
        and _is_evaluated(read)
        for read in module_of(at).names.get(name, ())
    )


def _is_evaluated(read: ast.Name) -> bool:
    """Whether a read needs the module at run time: `torch.x` outside an annotation."""
    hints = (
        getattr(a, field, None) for a in ancestors(read) for field in ("annotation", "returns")
    )
    is_hint = any(contains(hint, read) for hint in hints if isinstance(hint, ast.AST))
    return isinstance(parent(read), ast.Attribute) and not is_hint


def _starred(stars: Iterable[ast.ImportFrom], name: str) -> Values:
    sources = map(names.import_source, stars)
    return tuple(v for s in sources if isinstance(s, Package) for v in names.member(s, name))


def is_starred_in(module: Module, name: str) -> bool:
    """Whether a star import may bind the name, also by way of the repository's own modules."""

    def inner(source: Package | Library) -> Iterator[Package | Library]:
        behind = names.module_behind(source) if isinstance(source, Package) else None
        return map(names.import_source, behind.stars if behind else ())

    for source in reachable(map(names.import_source, module.stars), inner):
        if isinstance(source, Package):
            if names.member(source, name):
                return True
        elif source.name.partition(".")[0] not in sys.stdlib_module_names:
            exports = star_exports(source.spelled, name)
            if exports or (exports is None and name in _REDEFINED_BY_LIBRARIES):
                return True
    return False


def is_builtin(at: ast.AST, name: str) -> bool:
    """Whether `name`, written at `at`, would refer to Python's built-in."""
    is_bound = name in scope_of(at).owner(name).bindings
    return not is_bound and not is_starred_in(module_of(at), name)


def overwritten_by_star(module: Module, name: str) -> Iterator[ast.AST]:
    """The bindings in other files that a new global would replace through a star import."""
    project, imports = module.project, module.project.imports
    users = closure([module.path], imports.importers) if imports.star_importers else set()
    for other in project.modules(sorted(users & imports.star_importers - {module.path})):
        last = max(map(position, other.stars), default=(0, 0))
        yield from (b for b in other.scope.bindings.get(name, ()) if position(b) < last)
