"""Memoised queries. Each answer carries the cut-off that it rests on, if any, and its inputs.

Whoever reads an answer takes on its cut-off, so one reaches the engine through any number of
queries and rules without their help. Its inputs, the files that it opened and the words that it
looked up, are passed on likewise, and an edit invalidates only the answers whose inputs it changes.

Queries may depend on each other in cycles. A cycle is solved to a fixed point, always from the same
member, so that the answers do not depend on which was asked first.

There are two modes. What a parameter holds depends on the function's callers, and finding those
means knowing what other calls call, which would tie a whole repository into one cycle. So the call
graph is worked out in local mode, where a parameter is unknown unless a frame says what it was
given. Whole-program mode reads that call graph, to any depth.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, fields, is_dataclass
from functools import cache, wraps
from itertools import takewhile
from operator import attrgetter
from typing import Any, Generic, TypeVar, cast
from zlib import crc32

from ampfix.analysis.cut_offs import CutOff, Limits, first_of
from ampfix.runtime import with_large_stack

F = TypeVar("F", bound=Callable[..., Any])
K = TypeVar("K")
T = TypeVar("T")

_NO_CYCLE = 1 << 30
_QUERIES_PER_STACK = 64
_INPUT_BITS = 2048
_Entry = tuple[Any, CutOff | None, int]
"""An answer, its cut-off and its inputs."""
_Tables = defaultdict[Hashable, dict[Hashable, _Entry]]
"""For each query, its answers by their arguments."""


@cache
def input_bit(name: str) -> int:
    """A set of inputs is a bit mask. Two that share a bit only invalidate more than they need."""
    return 1 << crc32(name.encode(errors="replace")) % _INPUT_BITS


@dataclass(frozen=True, slots=True)
class Answer(Generic[T]):
    """A result that is kept apart, so that its cut-off weighs only on those who read it."""

    _value: T
    _solver: Solver
    cut_off: CutOff | None

    def read(self) -> T:
        self._solver.note(self.cut_off)
        return self._value


class AnswerIndex(Generic[K, T]):
    """What many independent searches found, such as one for each model, filed under keys.

    Reading a key takes on the cut-offs of the searches that found something for it, and no others.
    """

    def __init__(self) -> None:
        self._found: dict[K, list[Answer[T]]] = {}

    def search(self, at: ast.AST, work: Callable[[], Iterable[tuple[K, T]]]) -> None:
        answer = _solver_of(at).answer(lambda: list(work()))
        for key, item in answer._value:
            self._found.setdefault(key, []).append(Answer(item, answer._solver, answer.cut_off))

    def __iter__(self) -> Iterator[K]:
        return iter(self._found)

    def __getitem__(self, key: K) -> list[T]:
        return list(dict.fromkeys(answer.read() for answer in self._found.get(key, ())))


class _Search:
    """The open queries of one mode, as in Tarjan's search for strongly connected components."""

    __slots__ = ("assumed", "low", "open", "provisional", "unstable")

    def __init__(self) -> None:
        self.open: dict[Any, int] = {}
        """Those being worked out, or waiting for their cycle's head, in the order of asking."""
        self.low = _NO_CYCLE
        """The earliest open query that the running one has read."""
        self.provisional: dict[Any, Any] = {}
        self.assumed: set[Any] = set()
        self.unstable: set[Any] = set()

    def close(self, index: int) -> list[Any]:
        return [self.open.popitem()[0] for _ in range(len(self.open) - index)]


class Solver:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.cut_off: CutOff | None = None
        """The cut-off that the running query rests on."""
        self.cut_offs: set[CutOff] = set()
        """Those of all the answers so far."""
        self.is_local = False
        self.depends_on_mode = False
        self.inputs = 0
        """What the running query has read so far."""
        self.settled: _Tables = defaultdict(dict)
        """The answers that hold in both modes."""
        self.settled_by_mode: tuple[_Tables, _Tables] = defaultdict(dict), defaultdict(dict)
        """The others, by `is_local`."""
        self._input_sets: dict[int, int] = {}
        self._searches = _Search(), _Search()
        self._depth = 0

    def invalidate(self, changed: int) -> None:
        """Drop the answers that have read one of the `changed` inputs."""
        for tables in (self.settled, *self.settled_by_mode):
            for table in tables.values():
                for args in [args for args, entry in table.items() if entry[2] & changed]:
                    del table[args]
        self._input_sets.clear()

    def note(self, cut_off: CutOff | None) -> None:
        if cut_off is not None and cut_off is not self.cut_off:
            self.cut_off = first_of(self.cut_off, cut_off)

    def answer(self, work: Callable[[], T]) -> Answer[T]:
        """Do `work` in whole-program mode, apart from whatever is being worked out."""
        outer = self.cut_off, self.is_local, self.depends_on_mode, self._searches
        self.cut_off, self.is_local, self._searches = None, False, (_Search(), _Search())
        try:
            value = work()
            if self.cut_off:
                self.cut_offs.add(self.cut_off)
            return Answer(value, self, self.cut_off)
        finally:
            self.cut_off, self.is_local, self.depends_on_mode, self._searches = outer

    def solve(self, key: Any) -> Any:
        """Compute an answer that is not memoised. `key` is the query and its arguments."""
        search = self._searches[self.is_local]
        index = len(search.open)
        if (earlier := search.open.setdefault(key, index)) < index:
            search.low = min(search.low, earlier)
            search.assumed.add(key)
            return search.provisional.get(key, key[0].bottom)
        cut_off, differs, low = self.cut_off, self.depends_on_mode, search.low
        inputs, self.inputs = self.inputs, key[1][0].scope.module.input_bit
        self.cut_off, self.depends_on_mode = None, False
        try:
            result = self._run(search, key)
            if search.low == _NO_CYCLE:
                search.open.popitem()
                self._settle(key, result)
            else:
                result = self._in_cycle(search, key, result, index)
        except BaseException:
            for member in search.close(index):
                search.provisional.pop(member, None)
            raise
        finally:
            search.low = search.low if search.low < index and search.low < low else low
            self.cut_off = first_of(cut_off, self.cut_off) if cut_off else self.cut_off
            self.depends_on_mode |= differs
            self.inputs |= inputs
        return result

    def _run(self, search: _Search, key: Any) -> Any:
        search.low = _NO_CYCLE
        self._depth += 1
        try:
            if self._depth % _QUERIES_PER_STACK:
                return key[0].__wrapped__(*key[1])
            # A new thread has a new stack, so a chain of any length can be followed.
            from concurrent.futures import ThreadPoolExecutor  # Slow to import, and seldom needed.

            with ThreadPoolExecutor(1) as pool:
                return pool.submit(with_large_stack, key[0].__wrapped__, *key[1]).result()
        finally:
            self._depth -= 1

    def _settle(self, key: Any, result: Any) -> None:
        inputs = self._input_sets.setdefault(self.inputs, self.inputs)
        tables = self.settled_by_mode[self.is_local] if self.depends_on_mode else self.settled
        tables[key[0]][key[1]] = result, self.cut_off, inputs

    def _in_cycle(self, search: _Search, key: Any, result: Any, index: int) -> Any:
        """Leave a provisional answer for the cycle's head or, as the head, iterate until stable."""
        visited: set[Any] = set()
        for round_ in range(self.limits.rounds + 1):
            if key in search.assumed and not _same(
                search.provisional.get(key, key[0].bottom), result
            ):
                search.unstable.add(key)
            search.assumed.discard(key)
            search.provisional[key] = result
            if search.low < index:
                return result
            members = search.close(index)
            visited.update(members)
            first = _first([key, *(member for member in members if member is not key)])
            is_stable = search.unstable.isdisjoint(members)
            search.unstable.difference_update(members)
            search.assumed.difference_update(members)
            if first is not key:
                return self._start_from(search, first, key, visited)
            answers = (search.provisional[member] for member in members)
            is_large = sum(len(a) for a in answers if type(a) is tuple) > self.limits.cycle
            if is_stable or is_large or self.cut_off or round_ == self.limits.rounds:
                break
            search.open[key] = index
            result = self._run(search, key)
        if not is_stable and not self.cut_off:
            cut_off(key[1][0], "what this holds depends on itself, and does not settle")
        for member in members:
            self._settle(member, search.provisional[member])
        for member in visited:
            search.provisional.pop(member, None)
        return result

    def _start_from(self, search: _Search, first: Any, key: Any, old: set[Any]) -> Any:
        for member in old:
            search.provisional.pop(member, None)
        search.low, self.cut_off, self.depends_on_mode = _NO_CYCLE, None, False
        self.solve(first)
        return key[0](*key[1])


def _same(one: Any, other: Any) -> bool:
    return bool(one == other) or (type(one) is tuple is type(other) and set(one) == set(other))


def _first(keys: list[Any]) -> Any:
    """The first of the least by `_order`. The function and the node decide nearly always."""
    for part in (lambda key: key[0].__name__, lambda key: _order(key[1][0]), _order):
        if len(keys) > 1:
            ranks = list(map(part, keys))
            least = min(ranks)
            keys = [key for key, rank in zip(keys, ranks, strict=True) if rank == least]
    return keys[0]


def _order(item: Any) -> tuple[Any, ...]:
    """Puts queries in an order that the source alone decides."""
    if isinstance(item, ast.AST):
        where = (getattr(item, name, 0) for name in ("lineno", "col_offset", "end_col_offset"))
        return 0, item.scope.module.path, *where  # type: ignore[attr-defined]
    if is_dataclass(item):
        item = tuple(getattr(item, field.name) for field in fields(item) if field.compare)
    if isinstance(item, frozenset):
        return 1, *sorted(map(_order, item))
    if isinstance(item, dict):
        item = tuple(item.items())
    if isinstance(item, tuple):
        return 1, *map(_order, item)
    return 2, str(getattr(item, "__name__", None) or getattr(item, "path", item))


_solver_of: Callable[[ast.AST], Solver] = attrgetter("scope.module.solver")


def query(bottom: Any = (), name: str = "") -> Callable[[F], F]:
    """Memoise a function of a syntax node and other hashable, positional arguments.

    `bottom` is the answer from which a cycle starts, and should mean "nothing yet".
    """

    def decorate(function: F) -> F:
        @wraps(function)
        def memoised(*args: Any) -> Any:
            solver: Solver = args[0].scope.module.solver
            entry = solver.settled[memoised].get(args)
            if entry is None:
                entry = solver.settled_by_mode[solver.is_local][memoised].get(args)
                if entry is None:
                    return solver.solve((memoised, args))
                solver.depends_on_mode = True
            result, cut_off, inputs = entry
            if cut_off is not None:
                solver.note(cut_off)
            solver.inputs |= inputs
            return result

        vars(memoised)["bottom"] = bottom
        memoised.__name__ = name or function.__name__
        return cast(F, memoised)

    return decorate


def limits(node: ast.AST) -> Limits:
    return _solver_of(node).limits


def cut_off(node: Any, reason: str) -> None:
    """Say that the running query stops short at `node`. Whoever enforces a limit calls this."""
    _solver_of(node).note(CutOff(node.scope.module.project.place(node), reason))


def locally(node: Any, function: Callable[..., T], *args: Any) -> T:
    """Ask in local mode, which never searches for callers or for later stores."""
    solver: Solver = node.scope.module.solver
    outer = solver.is_local, solver.depends_on_mode
    solver.is_local = True
    try:
        return function(node, *args)
    finally:
        solver.depends_on_mode = outer[1] or (outer[0] and solver.depends_on_mode)
        solver.is_local = outer[0]


def interprocedural(node: Any, function: Callable[..., T], *args: Any) -> T | None:
    """Run a search for callers or stores on behalf of a backward query; None in local mode."""
    solver = _solver_of(node)
    solver.depends_on_mode = True
    return None if solver.is_local else locally(node, function, *args)


def until_cut_off(node: ast.AST, items: Iterable[T]) -> Iterator[T]:
    """`items`, while the running query is complete. Past that, more work proves nothing."""
    solver = _solver_of(node)
    return takewhile(lambda _item: solver.cut_off is None, items)
