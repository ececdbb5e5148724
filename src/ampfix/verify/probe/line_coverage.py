"""Records which edits and branches are executed, by inserting a call before each of them."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Mapping, Sequence
from typing import Any

from .journal import Journal
from .loops import is_compiled

_NAME = "__ampfix_ran__"
_INERT = (ast.Import, ast.ImportFrom, ast.Global, ast.Nonlocal, ast.Pass)


class Reached:
    def __init__(
        self, edited: Mapping[str, Sequence[int]], branches: bool, journal: Journal
    ) -> None:
        """`edited` has each file's edited lines. With `branches`, every `if` is recorded too."""
        self.edited = edited
        self.branches = branches
        self.journal = journal

    def install(self) -> None:
        setattr(builtins, _NAME, lambda path, line: self.journal.once("reached", at=(path, line)))

    def marked(self, tree: ast.Module, filename: str) -> ast.Module:
        path = self.journal.files.path(filename) or ""
        if self.branches or path in self.edited:
            self._mark(tree, path, set(self.edited.get(path, ())), True)
        return ast.fix_missing_locations(tree)

    def _mark(self, node: ast.AST, path: str, lines: set[int], may_change: bool) -> None:
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            # A compiler that reads a function's bytecode would fail on the call.
            may_change = may_change and not is_compiled(node, but="function")
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                self._mark(child, path, lines, may_change)
        for field in ("body", "orelse", "finalbody"):
            block: list[Any] = getattr(node, field, [])
            watched = {each: "edit" for each in block if _is_edited(each, lines)}
            if self.branches and may_change and isinstance(node, ast.If):
                watched.update(dict.fromkeys(block[:1], "branch"))
            for statement, kind in watched.items():
                self.journal.once(kind, at=(path, statement.lineno))
                where: list[ast.expr] = [ast.Constant(path), ast.Constant(statement.lineno)]
                call = ast.Expr(ast.Call(ast.Name(_NAME, ast.Load()), where, []))
                if may_change:
                    block.insert(block.index(statement), ast.copy_location(call, statement))


def _is_edited(statement: ast.stmt, lines: set[int]) -> bool:
    """Whether a statement is on an edited line. For a compound one, only the header counts."""
    if isinstance(statement, _INERT) or isinstance(getattr(statement, "value", None), ast.Constant):
        return False
    parts = [part for part in ast.iter_child_nodes(statement) if isinstance(part, ast.expr)]
    last = max([statement.lineno, *(part.end_lineno or 0 for part in parts)])
    return not lines.isdisjoint(range(statement.lineno, last + 1))
