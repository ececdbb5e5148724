"""Which bindings of a variable reach which reads, following the control flow of one scope."""

import ast
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from ampfix.analysis.syntax.module import Scope, per_file
from ampfix.analysis.syntax.nodes import (
    Callable,
    Comprehension,
    Def,
    Loop,
    ancestors,
    contains,
    enclosing,
    parent,
    position,
    scope_of,
    statement_of,
    walk_running,
)

_State = frozenset[ast.AST] | None
"""The bindings that may be in force; None where no code runs."""


def definitions(read: ast.Name) -> list[ast.AST]:
    """The bindings that `read` may see."""
    owner = scope_of(read).owner(read.id)
    bindings = owner.bindings.get(read.id, [])
    if len(bindings) < 2 or isinstance(owner.node, Comprehension):
        return bindings
    return _solved(owner, read.id).get(read, bindings)


@per_file
def reads(binding: ast.AST) -> list[ast.Name]:
    """The reads, within the file, that may see `binding`."""
    name = bound_name(binding)
    owner = scope_of(binding).owner(name)
    candidates = reads_in(owner, name)
    if len(owner.bindings.get(name, ())) < 2:
        return candidates
    return [read for read in candidates if binding in definitions(read)]


def final_definitions(scope: Scope, name: str) -> list[ast.AST]:
    """The bindings that may be in force once a module or class body has run."""
    bindings = scope.bindings.get(name, [])
    return bindings if len(bindings) < 2 else _solved(scope, name)[scope.node]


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


def _solved(scope: Scope, name: str) -> dict[ast.AST, list[ast.AST]]:
    cache, key = scope.module.cache, (scope, name)
    if key not in cache:
        cache[key] = _Solver(scope, name).solve()
    solved: dict[ast.AST, list[ast.AST]] = cache[key]
    return solved


def _join(*states: _State) -> _State:
    live = [state for state in states if state is not None]
    return frozenset().union(*live) if live else None


@dataclass(slots=True)
class _Exits:
    breaks: list[_State] = field(default_factory=list)
    continues: list[_State] = field(default_factory=list)


class _Solver:
    def __init__(self, scope: Scope, name: str) -> None:
        self.scope = scope
        self.bindings = scope.bindings[name]
        self.seen: dict[ast.AST, set[ast.AST]] = defaultdict(set)
        self.loops: list[_Exits] = []
        self.reads: dict[ast.AST, list[ast.Name]] = defaultdict(list)
        self.binds: dict[ast.AST, list[ast.AST]] = defaultdict(list)
        self.deferred: dict[ast.Name, ast.AST] = {}
        self.anytime: set[ast.AST] = set()
        self.initial: set[ast.AST] = set()
        for read in reads_in(scope, name):
            anchor = self._anchor(read)
            self.reads[anchor].append(read)
            if scope_of(read).function is not scope.function:
                self.deferred[read] = anchor
        for binding in self.bindings:
            if isinstance(binding, ast.arg):
                self.initial.add(binding)
            elif scope_of(binding).running is not scope or isinstance(scope.node, ast.Lambda):
                self.anytime.add(binding)
            else:
                self.binds[self._anchor(binding)].append(binding)

    def _anchor(self, node: ast.AST) -> ast.AST:
        """The statement of this scope in which `node` stands."""
        for above in (node, *ancestors(node)):
            if isinstance(above, ast.stmt) and scope_of(above) is self.scope:
                return above
        return self.scope.node

    def solve(self) -> dict[ast.AST, list[ast.AST]]:
        body = getattr(self.scope.node, "body", None)
        if not isinstance(body, list):
            return {}
        self.seen[self.scope.node] |= self._block(body, frozenset(self.initial)) or set()
        for read, anchor in self.deferred.items():
            self.seen[read] |= self._while_callable(anchor)
        return {
            node: [b for b in self.bindings if b in seen or b in self.anytime] or self.bindings
            for node, seen in self.seen.items()
        }

    def _while_callable(self, anchor: ast.AST) -> set[ast.AST]:
        """A function can run at any time after its `def`, until a later `def` replaces it."""
        name = anchor.name if isinstance(anchor, Def | ast.ClassDef) else ""
        later = [
            position(other)
            for other in self.scope.bindings.get(name, ())
            if position(other) > position(anchor) and parent(other) is self.scope.node
        ]
        looped = any(isinstance(above, Loop) for above in ancestors(anchor))
        return {
            binding
            for binding in self.bindings
            if (looped or position(binding) >= position(anchor))
            and not (later and position(statement_of(binding)) >= min(later))
        }

    def _block(self, body: Iterable[ast.stmt], state: _State) -> _State:
        for statement in body:
            state = self._statement(statement, state)
        return state

    def _read(self, statement: ast.stmt, state: _State) -> None:
        for read in self.reads.get(statement, ()):
            self.seen[read] |= state or set()
            for binding in self.binds.get(statement, ()):
                walrus = isinstance(parent(binding), ast.NamedExpr)
                if walrus and position(binding) < position(read):
                    self.seen[read].add(binding)

    def _bind(self, statement: ast.stmt, state: _State) -> _State:
        bound = self.binds.get(statement)
        return frozenset(bound) if bound and state is not None else state

    def _statement(self, node: ast.stmt, state: _State) -> _State:
        if isinstance(node, Loop):
            return self._loop(node, state)
        self._read(node, state)
        if isinstance(node, ast.Try | ast.TryStar):
            return self._try(node, state)
        before, state = state, self._bind(node, state)
        if isinstance(node, Callable | ast.ClassDef):
            return state
        match node:
            case ast.If():
                return _join(self._block(node.body, state), self._block(node.orelse, state))
            case ast.With() | ast.AsyncWith():
                return self._block(node.body, state)
            case ast.Match():
                state = _join(before, state)
                last = node.cases[-1]
                total = isinstance(last.pattern, ast.MatchAs) and not last.pattern.pattern
                ends = [self._block(case.body, state) for case in node.cases]
                return _join(*ends, None if total and not last.guard else state)
            case ast.Break() if self.loops:
                self.loops[-1].breaks.append(state)
            case ast.Continue() if self.loops:
                self.loops[-1].continues.append(state)
            case ast.Return() | ast.Raise() | ast.Assert(test=ast.Constant(value=False)):
                pass
            case _:
                return state
        return None

    def _loop(self, node: Loop, state: _State) -> _State:
        exits = _Exits()
        self.loops.append(exits)
        self._read(node, state)
        while True:
            end = self._block(node.body, self._bind(node, state))
            grown = _join(state, end, *exits.continues)
            if grown == state:
                break
            state = grown
        self.loops.pop()
        if isinstance(node, ast.While):
            self._read(node, state)
            if isinstance(node.test, ast.Constant) and node.test.value:
                state = None
        return _join(self._block(node.orelse, state), *exits.breaks)

    def _try(self, node: ast.Try | ast.TryStar, state: _State) -> _State:
        partial = current = state
        for statement in node.body:
            partial = _join(partial, current)
            current = self._statement(statement, current)
        caught = _join(partial, self._bind(node, partial))
        ends = [self._block(handler.body, caught) for handler in node.handlers]
        return self._block(node.finalbody, _join(self._block(node.orelse, current), *ends))


def has_jump(statements: list[ast.stmt]) -> bool:
    """Whether control can leave these statements other than at their end."""
    return any(
        isinstance(node, ast.Return)
        or not any(isinstance(up, Loop) and contains(statement, up) for up in enclosing(node))
        for statement in statements
        for node in walk_running(statement)
        if isinstance(node, ast.Continue | ast.Break | ast.Return)
    )
