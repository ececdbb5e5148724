"""Maps positions in the edited code that a run executed back to the files on disk."""

import ast
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any

from ampfix.errors import UnreadableError
from ampfix.results import Place
from ampfix.sources.source import Source
from ampfix.sources.workspace import Workspace

Point = tuple[int, int]
"""A line and a column, as `ast` counts them."""

Span = tuple[int, int, int, int]
"""The first line and column, and the last line and end column, as `ast` counts them."""

_TOKEN = re.compile(rb"[\w\x80-\xff]+|\S")


@dataclass(frozen=True, slots=True)
class Site:
    """An expression, statement or function of the user's that a run executed."""

    place: Place
    """Where it is in the file on disk, under the path to report."""

    path: str
    """The file's path in the workspace."""

    span: Span
    """Where it is in the `Source.code` of the executed text, which further edits apply to."""

    last_line: int
    """Its last line on disk, counted as `place.line` is."""

    variable: str | None = None
    """The name that the statement binds, if it binds one."""


def _tokens(lines: list[bytes], indices: Iterable[int]) -> list[tuple[bytes, Point]]:
    return [
        (token[0], (index + 1, token.end()))
        for index in indices
        for token in _TOKEN.finditer(lines[index])
    ]


def _alignment(old: list[bytes], new: list[bytes]) -> dict[Point, Point]:
    """Map the end of each unchanged token in `new` to its end in `old`."""
    source, target = [line.strip() for line in old], [line.strip() for line in new]
    groups: list[tuple[Sequence[int], Sequence[int]]] = []
    changed = []
    opcodes = SequenceMatcher(None, source, target, autojunk=False).get_opcodes()
    for tag, i1, i2, j1, j2 in opcodes:
        if tag == "equal":
            groups += [([i], [j]) for i, j in zip(range(i1, i2), range(j1, j2), strict=True)]
        else:
            changed.append((range(i1, i2), range(j1, j2)))
    removed = {source[i]: i for lines, _ in changed for i in lines}
    moved = {
        j: removed.pop(target[j]) for _, lines in changed for j in lines if target[j] in removed
    }
    groups += [([i], [j]) for j, i in moved.items()]
    groups += [
        (
            [i for i in olds if i not in moved.values()],
            [j for j in news if j not in moved],
        )
        for olds, news in changed
    ]
    ends: dict[Point, Point] = {}
    for olds, news in groups:
        before, after = _tokens(old, olds), _tokens(new, news)
        texts = [text for text, _ in before], [text for text, _ in after]
        for i, j, size in SequenceMatcher(None, *texts, autojunk=False).get_matching_blocks():
            ends |= {after[j + k][1]: before[i + k][1] for k in range(size)}
    return ends


def _calls(tree: ast.AST) -> list[ast.Call]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call)]


def _end(node: ast.expr | ast.stmt) -> Point:
    return node.end_lineno or 0, node.end_col_offset or 0


def _first_line(function: ast.FunctionDef) -> int:
    return min([function.lineno, *(decorator.lineno for decorator in function.decorator_list)])


class ExecutedFile:
    """One file's executed text, paired with its text on disk."""

    def __init__(self, original: Source, override: bytes | None) -> None:
        self.original = original
        self.executed = original if override is None else Source(original.path, override)

    @cached_property
    def _ends(self) -> dict[Point, Point]:
        return _alignment(self.original.code.splitlines(), self.executed.code.splitlines())

    @cached_property
    def _lines(self) -> dict[int, int]:
        return {new[0]: old[0] for new, old in sorted(self._ends.items(), reverse=True)}

    @cached_property
    def _trees(self) -> tuple[ast.AST, ast.AST]:
        try:
            return self.original.parse(), self.executed.parse()
        except UnreadableError:
            return ast.Module([], []), ast.Module([], [])

    def line_on_disk(self, line: int) -> int:
        """A line that the migration added counts as the next one that it kept."""
        if self.executed is not self.original:
            later = (kept for kept in self._lines if kept >= line)
            line = self._lines.get(min(later, default=max(self._lines, default=0)), line)
        return line

    @cached_property
    def _statements(self) -> dict[int, Span]:
        """The innermost statement at each line. A function begins at its first decorator."""
        spans = {}
        for node in ast.walk(self._trees[1]):
            if isinstance(node, ast.stmt):
                first = _first_line(node) if isinstance(node, ast.FunctionDef) else node.lineno
                span = (first, node.col_offset, node.end_lineno or first, node.end_col_offset or 0)
                spans.update(dict.fromkeys(range(first, span[2] + 1), span))
        return spans

    @cached_property
    def _variables(self) -> dict[Span, str]:
        found = {}
        for node in ast.walk(self._trees[1]):
            match node:
                case ast.Assign(targets=[ast.Name(name)]) | ast.AugAssign(target=ast.Name(name)):
                    found[node.lineno, node.col_offset, *_end(node)] = name
        return found

    @property
    def edited_lines(self) -> list[int]:
        """The lines of the executed text that differ in more than their indentation."""
        old, new = (
            [x.strip() for x in each.code.splitlines()] for each in (self.original, self.executed)
        )
        changes = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
        return [n + 1 for tag, _, _, i, j in changes if tag != "equal" for n in range(i, j)]

    def site(self, line: int, *rest: int) -> Site:
        """The site for a line of the executed text, or for a whole span."""
        span = (line, rest[0], rest[1], rest[2]) if rest else self._statements.get(line)
        span = span or (line, 0, line, 0)
        on_disk, column = self.line_on_disk(line), span[1] if span[0] == line else 0
        try:
            executed = self.executed.code.splitlines()[line - 1]
            if executed != self.original.code.splitlines()[on_disk - 1]:
                column = 0
            place = self.original.place(self.original.offset(on_disk, column))
        except (UnreadableError, IndexError):
            place = Place(self.original.path, on_disk)
        length = max(0, self.line_on_disk(span[2]) - on_disk)
        return Site(place, self.original.path, span, place.line + length, self._variables.get(span))

    def place_on_disk(self, place: Place) -> Place:
        """The place on disk for a place in the executed text."""
        lines = range(1, self.executed.code.count(b"\n") + 2)
        places = ((line, self.executed.place(self.executed.offset(line, 0))) for line in lines)
        line = next(n for n, at in places if (at.cell, at.line) == (place.cell, place.line))
        return self.site(line).place

    def call_ending_at(self, end: Point) -> ast.Call | None:
        return next((call for call in _calls(self._trees[1]) if _end(call) == end), None)

    def calls_on(self, line: int, function: str) -> list[ast.Call]:
        """The calls of a function on a line, in the order in which they are executed."""
        tree = self._trees[1]
        aliases = (node for node in ast.walk(tree) if isinstance(node, ast.alias))
        names = {function, *(alias.asname for alias in aliases if alias.name == function)}
        calls = [
            call
            for call in _calls(tree)
            if call.lineno <= line <= _end(call.func)[0]
            and getattr(call.func, "attr", getattr(call.func, "id", "")) in names
        ]
        return sorted(calls, key=_end)

    def call_place(self, call: ast.Call) -> Place | None:
        """Where a call starts on disk. None for a call that the migration added."""
        if self.executed is not self.original:
            end, name = self._ends.get(_end(call.func)), ast.dump(call.func)
            matches = (old for old in _calls(self._trees[0]) if _end(old.func) == end)
            if (same := next(matches, None)) is None or ast.dump(same.func) != name:
                return None
            call = same
        return self.original.place(self.original.offset(call.lineno, call.col_offset))

    def item_method(self, first_line: int) -> tuple[int, bool] | None:
        """A `def __getitem__`'s line on disk, and whether the migration changed the method."""
        before, after = (
            [
                node
                for node in ast.walk(tree)
                if isinstance(node, ast.FunctionDef) and node.name == "__getitem__"
            ]
            for tree in self._trees
        )
        for old, new in zip(before, after, strict=False):
            if _first_line(new) == first_line:
                return old.lineno, ast.dump(old) != ast.dump(new)
        return None


class ExecutedFiles(dict[str, ExecutedFile]):
    """The files of one run, by path."""

    def __init__(
        self,
        workspace: Workspace,
        overrides: Mapping[str, bytes],
        show_path: Callable[[str], str] = str,
    ) -> None:
        self.show_path = show_path
        self._sites: dict[tuple[Any, ...], Site] = {}
        self._workspace = workspace
        self._overrides = overrides

    def site(self, at: Sequence[Any] | None) -> Site | None:
        """The site for a path with a line or a span, as the probe writes them."""
        if at and tuple(at) not in self._sites:
            site = self[at[0]].site(at[1] or 1, *at[2:])
            place = replace(site.place, path=self.show_path(site.path))
            self._sites[tuple(at)] = replace(site, place=place)
        return self._sites[tuple(at)] if at else None

    def __missing__(self, path: str) -> ExecutedFile:
        file = self[path] = ExecutedFile(self._workspace.sources[path], self._overrides.get(path))
        return file
