"""The control-flow graph of a scope, and what it says of the order in which code runs."""

import ast
from collections.abc import Iterable, Iterator
from typing import TypeVar

from ampfix.analysis.syntax.module import Scope
from ampfix.analysis.syntax.nodes import (
    Loop,
    ancestors,
    block_of,
    contains,
    enclosing,
    last_name,
    literal,
    parent,
    position,
    scope_of,
    statement_of,
    walk_running,
)

N = TypeVar("N", bound=ast.AST)
_Points = list[ast.AST]


class ControlFlow:
    """A point is a simple statement, the header of a compound one, an `except` or `case` clause,
    or the target of a `for`. The scope's own node is the entry."""

    def __init__(self, scope: Scope) -> None:
        self.entry = scope.node
        self.predecessors: dict[ast.AST, _Points] = {self.entry: []}
        self._loops: list[tuple[_Points, _Points]] = []
        body = getattr(scope.node, "body", None)
        self.exits = self._block(body if isinstance(body, list) else [], [self.entry])
        """The points after which the body runs off its end."""
        self._rank = {point: rank for rank, point in enumerate(self.predecessors)}

    def point_of(self, node: ast.AST) -> ast.AST | None:
        """The point at which `node` runs, or its function is defined; None outside the scope."""
        inner: ast.AST | None = node
        while inner is not None and inner not in self.predecessors:
            inner = parent(inner)
        return inner

    def leads(
        self, start: ast.AST, end: ast.AST, *, loop: bool, avoiding: ast.AST | None = None
    ) -> bool:
        """Whether a path runs from one point to another; with `loop`, also round a loop."""
        pending, seen = [end], set()
        while pending:
            point = pending.pop()
            for before in self.predecessors[point]:
                rank = self._rank[before]
                if not loop and not self._rank[start] <= rank < self._rank[point]:
                    continue
                if before is start:
                    return True
                if before is not avoiding and before not in seen:
                    seen.add(before)
                    pending.append(before)
        return False

    def _point(self, point: ast.AST, before: _Points) -> _Points:
        self.predecessors[point] = list(before)
        return [point] if before else []

    def _block(self, body: list[ast.stmt], before: _Points) -> _Points:
        for statement in body:
            before = self._statement(statement, before)
        return before

    def _statement(self, node: ast.stmt, before: _Points) -> _Points:
        """Add a statement that comes after the points `before`; return those that end it."""
        here = self._point(node, before)
        match node:
            case ast.If():
                return [*self._block(node.body, here), *self._block(node.orelse, here)]
            case ast.With() | ast.AsyncWith():
                return self._block(node.body, here)
            case ast.For() | ast.AsyncFor() | ast.While():
                return self._loop(node, here)
            case ast.Try() | ast.TryStar():
                return self._try(node, here)
            case ast.Match():
                ends = [e for c in node.cases for e in self._block(c.body, self._point(c, here))]
                last = node.cases[-1]
                is_total = isinstance(last.pattern, ast.MatchAs) and not last.pattern.pattern
                return ends if is_total and not last.guard else [*ends, *here]
            case ast.Break() | ast.Continue() if self._loops:
                self._loops[-1][isinstance(node, ast.Continue)].extend(here)
            case ast.Return() | ast.Raise() | ast.Assert(test=ast.Constant(value=False)):
                pass
            case _:
                return here
        return []

    def _loop(self, node: Loop, here: _Points) -> _Points:
        head = node if isinstance(node, ast.While) else node.target
        self._loops.append(([], []))
        end = self._block(node.body, here if head is node else self._point(head, here))
        breaks, continues = self._loops.pop()
        self.predecessors[head] += [*end, *continues]
        if not isinstance(node, ast.While):
            here = [*here, *end, *continues]
        elif isinstance(node.test, ast.Constant) and node.test.value:
            here = []
        else:
            # The way out of the last turn, so that what follows the loop also follows its body.
            binds = any(isinstance(inner, ast.NamedExpr) for inner in ast.walk(node.test))
            here = here if binds else [*here, *end, *continues]
        return [*self._block(node.orelse, here), *breaks]

    def _try(self, node: ast.Try | ast.TryStar, here: _Points) -> _Points:
        raising: _Points = []
        for statement in node.body:
            raising += here
            here = self._statement(statement, here)
        ends = [e for h in node.handlers for e in self._block(h.body, self._point(h, raising))]
        return self._block(node.finalbody, [*self._block(node.orelse, here), *ends])


def control_flow(scope: Scope) -> ControlFlow:
    cache, key = scope.module.cache, (ControlFlow, scope)
    if key not in cache:
        cache[key] = ControlFlow(scope)
    found: ControlFlow = cache[key]
    return found


def _points(*nodes: ast.AST) -> tuple[ControlFlow, _Points] | None:
    """Where nodes stand in the graph of the outermost of their scopes, if that holds them all."""
    for node in nodes:
        graph = control_flow(scope_of(node).running)
        points = [point for other in nodes if (point := graph.point_of(other))]
        if len(points) == len(nodes):
            return graph, points
    return None


def precedes(first: ast.AST, second: ast.AST) -> bool:
    """Whether `first` may run before `second`, in the same turn of the loops round both."""
    if (found := _points(first, second)) is None:
        return False
    graph, (start, end) = found
    if start is end:
        return position(first) < position(second)
    return graph.leads(start, end, loop=False)


def always_precedes(first: ast.AST, second: ast.AST) -> bool:
    """Whether every path to `second` runs `first`."""
    if not precedes(first, second) or (found := _points(first, second)) is None:
        return False
    graph, (start, end) = found
    return start in (end, graph.entry) or not graph.leads(
        graph.entry, end, loop=False, avoiding=start
    )


def may_follow(second: ast.AST, first: ast.AST, unless: ast.AST | None = None) -> bool:
    """Whether `second` may run after `first`, without `unless` being run in between."""
    if scope_of(first).running is not scope_of(second).running:
        return True
    graph = control_flow(scope_of(first).running)
    start, end = graph.point_of(first), graph.point_of(second)
    assert start and end
    if start is end and position(first) < position(second):
        return True
    return graph.leads(start, end, loop=True, avoiding=unless and graph.point_of(unless))


def in_order(nodes: Iterable[N]) -> list[N]:
    """As the source has them."""
    return sorted(nodes, key=position)


def loops_round(node: ast.AST) -> list[Loop]:
    """Within its own function, innermost first."""
    return [above for above in enclosing(node) if isinstance(above, Loop)]


def outermost_loop(node: ast.AST) -> Loop | None:
    return next(reversed(loops_round(node)), None)


def statements_before(node: ast.AST) -> Iterator[ast.stmt]:
    """The statements ahead of `node` in its own block and those round it, nearest first."""
    for above in (statement_of(node), *enclosing(statement_of(node))):
        if isinstance(above, ast.stmt):
            block = block_of(above)
            yield from reversed(block[: block.index(above)])


def statements_after(node: ast.AST) -> Iterator[ast.stmt]:
    for above in (statement_of(node), *enclosing(statement_of(node))):
        if isinstance(above, ast.stmt):
            block = block_of(above)
            yield from block[block.index(above) + 1 :]


def branches_to(node: ast.AST) -> list[tuple[ast.If | ast.IfExp, bool]]:
    """The tests that decide whether `node` runs, outermost first, each with the outcome needed."""
    taken: list[tuple[ast.If | ast.IfExp, bool]] = []
    for outer in ancestors(node):
        if isinstance(outer, ast.If) and node is not outer.test:
            taken.append((outer, node in outer.body))
        elif isinstance(outer, ast.IfExp) and node is not outer.test:
            taken.append((outer, node is outer.body))
        node = outer
    return taken[::-1]


def is_for_type_checkers(test: ast.expr) -> bool:
    return last_name(test) in ("TYPE_CHECKING", "MYPY") or literal(test) is False


def exists_at_run_time(node: ast.AST) -> bool:
    return not any(taken and is_for_type_checkers(test.test) for test, taken in branches_to(node))


def are_exclusive(first: ast.AST, second: ast.AST) -> bool:
    """Whether two nodes lie in different branches of one test."""
    theirs = dict(branches_to(second))
    return any(theirs.get(test, outcome) != outcome for test, outcome in branches_to(first))


def has_jump(statements: list[ast.stmt]) -> bool:
    """Whether control can leave these statements other than at their end."""
    return any(
        isinstance(node, ast.Return)
        or not any(contains(statement, loop) for loop in loops_round(node))
        for statement in statements
        for node in walk_running(statement)
        if isinstance(node, ast.Continue | ast.Break | ast.Return)
    )
