"""Which bindings of a variable reach which reads, following the control flow of one scope."""

import ast
from collections import defaultdict
from functools import cached_property

from ampfix.analysis.syntax.control_flow import control_flow, in_order, loops_round, precedes
from ampfix.analysis.syntax.module import Scope
from ampfix.analysis.syntax.nodes import (
    Comprehension,
    Def,
    parent,
    position,
    scope_of,
    statement_of,
)


def definitions(read: ast.Name) -> list[ast.AST]:
    """The bindings that `read` may see."""
    owner = scope_of(read).owner(read.id)
    bindings = owner.bindings.get(read.id, [])
    if len(bindings) < 2 or isinstance(owner.node, Comprehension | ast.Lambda):
        return bindings
    return _variable(owner, read.id).definitions.get(read, bindings)


def reads(binding: ast.AST) -> list[ast.Name]:
    """The reads, within the file, that may see `binding`."""
    name = bound_name(binding)
    owner = scope_of(binding).owner(name)
    if len(owner.bindings.get(name, ())) < 2 or isinstance(owner.node, Comprehension | ast.Lambda):
        return reads_in(owner, name)
    return _variable(owner, name).reads[binding]


def final_definitions(scope: Scope, name: str) -> list[ast.AST]:
    """The bindings that may be in force once a module or class body has run."""
    bindings = scope.bindings.get(name, [])
    return bindings if len(bindings) < 2 else _variable(scope, name).final


def bound_name(binding: ast.AST) -> str:
    match binding:
        case ast.Name(id=name) | ast.arg(arg=name):
            return name
        case ast.alias(name=name, asname=asname):
            return asname or name.partition(".")[0]
    return str(getattr(binding, "name", None) or getattr(binding, "rest", ""))


def reads_in(scope: Scope, name: str) -> list[ast.Name]:
    """Every read of the variable `name` of `scope`."""
    cache, key = scope.module.cache, ("reads", name)
    if key not in cache:
        cache[key] = defaultdict(list)
        for read in scope.module.names.get(name, ()):
            cache[key][scope_of(read).owner(name)].append(read)
    found: list[ast.Name] = cache[key][scope]
    return found


def _variable(scope: Scope, name: str) -> "_Variable":
    cache, key = scope.module.cache, (scope, name)
    if key not in cache:
        cache[key] = _Variable(scope, name)
    found: _Variable = cache[key]
    return found


class _Variable:
    """The reaching definitions of one variable that is bound more than once."""

    def __init__(self, scope: Scope, name: str) -> None:
        self._scope, self._graph = scope, control_flow(scope)
        self._bindings = scope.bindings[name]
        self._bound_at: dict[ast.AST | None, list[ast.AST]] = defaultdict(list)
        """Under None, those that another function makes, at any time."""
        self._on_entry: dict[ast.AST, set[ast.AST]] = {}
        for binding in self._bindings:
            is_own = scope_of(binding).running is scope
            self._bound_at[self._graph.point_of(binding) if is_own else None].append(binding)
        self.definitions = {
            read: self._listed(self._seen_by(read)) for read in reads_in(scope, name)
        }
        self.reads: dict[ast.AST, list[ast.Name]] = defaultdict(list)
        for read, bindings in self.definitions.items():
            for binding in bindings:
                self.reads[binding].append(read)

    @cached_property
    def final(self) -> list[ast.AST]:
        return self._listed(self._after(self._graph.exits))

    def _listed(self, found: set[ast.AST]) -> list[ast.AST]:
        return in_order(found.union(self._bound_at.get(None, ()))) or self._bindings

    def _after(self, points: list[ast.AST]) -> set[ast.AST]:
        """The bindings that may be in force once one of `points` has run."""
        found: set[ast.AST] = set()
        pending, seen = list(points), set(points)
        while pending:
            point = pending.pop()
            if known := self._bound_at.get(point) or self._on_entry.get(point):
                found.update(known)
            else:
                pending += (
                    before for before in self._graph.predecessors[point] if before not in seen
                )
                seen.update(self._graph.predecessors[point])
        return found

    def _seen_by(self, read: ast.Name) -> set[ast.AST]:
        point = self._graph.point_of(read)
        assert point
        if point not in self._on_entry:
            self._on_entry[point] = self._after(self._graph.predecessors[point])
        found = self._on_entry[point]
        if scope_of(read).function is not self._scope.function:
            found = found | self._while_callable(point)
        named = (b for b in self._bound_at.get(point, ()) if isinstance(parent(b), ast.NamedExpr))
        return found.union(binding for binding in named if precedes(binding, read))

    def _while_callable(self, point: ast.AST) -> set[ast.AST]:
        """A function can run at any time after its `def`, until a later `def` replaces it."""
        name = point.name if isinstance(point, Def | ast.ClassDef) else ""
        later = [
            position(other)
            for other in self._scope.bindings.get(name, ())
            if position(other) > position(point) and parent(other) is self._scope.node
        ]
        is_looped = bool(loops_round(point))
        return {
            binding
            for binding in self._bindings
            if (is_looped or position(binding) >= position(point))
            and not (later and position(statement_of(binding)) >= min(later))
        }
