"""The repository as analysis sees it. Files are parsed when a query first needs them."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import lru_cache, reduce
from operator import or_
from typing import Any, TypeVar

from ampfix.analysis.cut_offs import Limits
from ampfix.analysis.queries import Answer, Solver, input_bit
from ampfix.analysis.syntax.imports import Imports
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import module_of, start_of
from ampfix.analysis.syntax.word_index import WordIndex
from ampfix.errors import UnreadableError
from ampfix.overlay import Overlay
from ampfix.results import Place
from ampfix.rule import Site
from ampfix.settings import Settings
from ampfix.sources.source import Edit
from ampfix.sources.workspace import Workspace

T = TypeVar("T")

_TOO_DEEP = "nested too deeply to analyse"
_SURVEYS = input_bit("a survey")
_EVERYTHING = -1


@lru_cache(maxsize=256)
def _input_bits(names: tuple[str, ...]) -> int:
    return reduce(or_, map(input_bit, names), 0)


class Project(WordIndex):
    """Files that imports join. They know nothing of the repository's other files."""

    def __init__(self, repository: Repository, paths: Iterable[str]) -> None:
        super().__init__(repository.overlay, paths)
        self.repository = repository
        self.workspace: Workspace = repository.overlay.workspace
        self.settings: Settings = repository.settings
        self.solver: Solver = repository.solver
        self.imports: Imports = repository.imports
        self.frames: dict[Hashable, Any] = {}
        self._surveys: dict[Hashable, Answer[Any]] = {}
        self._invariants: dict[Hashable, Answer[Any]] = {}

    def mentioning(self, word: str) -> list[str]:
        self.solver.inputs |= input_bit(word)
        return super().mentioning(word)

    def _mentioned(self, names: tuple[str, ...]) -> Iterable[str]:
        self.solver.inputs |= _input_bits(names)
        return super()._mentioned(names)

    def module(self, path: str) -> Module | None:
        """The indexed file, or None if it cannot be read."""
        return self.repository.module(path)

    def once(self, survey: Callable[[Project], T]) -> T:
        """The result of a function of the whole project, kept until the next edit."""
        self.solver.inputs |= _SURVEYS
        if survey not in self._surveys:
            self._surveys[survey] = self.solver.answer(lambda: survey(self))
        result: T = self._surveys[survey].read()
        return result

    def invariant(self, survey: Callable[[Project], T]) -> T:
        """The result of a function of the whole project that holds no node and no edit changes."""
        if survey not in self._invariants:
            inputs = self.solver.inputs
            self._invariants[survey] = self.solver.answer(lambda: survey(self))
            self.solver.inputs = inputs
        result: T = self._invariants[survey].read()
        return result

    def forget_surveys(self) -> None:
        self._surveys.clear()

    def modules(self, paths: Iterable[str]) -> Iterator[Module]:
        return (module for path in paths if (module := self.module(path)))

    def site(self, at: ast.AST | Site) -> Site:
        return at if isinstance(at, Site) else Site(module_of(at).path, start_of(at))

    def place(self, at: ast.AST | Site) -> Place:
        site = self.site(at)
        return self.overlay.place(site.path, site.offset)


class Repository(Project):
    """All the files. Each belongs to one of `parts`, which is its module's `project`."""

    def __init__(self, overlay: Overlay, settings: Settings, limits: Limits | None = None) -> None:
        self.overlay, self.settings = overlay, settings
        self.solver = Solver(limits or Limits())
        self.imports = Imports(overlay.sources, overlay.workspace.root.name, self.code)
        super().__init__(self, overlay.sources)
        self.parts = [Project(self, paths) for paths in self.imports.components()]
        self.part_of = {path: part for part in self.parts for path in part.paths}
        self._modules: dict[str, Module] = {}
        self._unreadable: dict[str, str] = {}
        self.cited: set[str] = set()
        """The paths that messages name."""

    def cited_in(self, message: str) -> tuple[str, ...]:
        return tuple(sorted(path for path in (*self.cited, *self._unreadable) if path in message))

    def mentioning(self, word: str) -> list[str]:
        return sorted(path for part in self.parts for path in part.mentioning(word))

    def _mentioned(self, names: tuple[str, ...]) -> Iterable[str]:
        return names  # Only the parts keep an index.

    def module(self, path: str) -> Module | None:
        self.solver.inputs |= input_bit(path)
        if path not in self._modules and path not in self._unreadable:
            try:
                self._modules[path] = Module(self.part_of[path], self.overlay.sources[path])
            except UnreadableError as error:
                self._unreadable[path] = str(error)
            except RecursionError:
                self._unreadable[path] = _TOO_DEEP
        return self._modules.get(path)

    def why_unreadable(self, path: str) -> str | None:
        if path not in self._modules and path not in self._unreadable:
            try:
                self.overlay.sources[path].check_syntax()
            except UnreadableError as error:
                return str(error)
        return self._unreadable.get(path)

    def release(self) -> None:
        """Let go of every tree."""
        self._invalidate(_EVERYTHING)
        for part in self.parts:
            part.frames.clear()
        while self._modules:
            self._modules.popitem()[1].release()

    def refresh(self, edits: Iterable[Edit]) -> None:
        """Invalidate the answers that `edits`, which have been made, may change."""
        changed = _SURVEYS
        for path, new in dict.fromkeys((edit.path, edit.text) for edit in edits):
            changed |= input_bit(path)
            if stale := self._modules.pop(path, None):
                stale.release()
            for word in self.part_of[path].note_text(path, new) if path in self.part_of else ():
                changed |= input_bit(word)
        self._invalidate(changed)

    def _invalidate(self, changed: int) -> None:
        self.solver.invalidate(changed)
        for project in (self, *self.parts):
            project.forget_surveys()


def cite(node: ast.AST) -> str:
    """`data.py:12`: where `node` stands in the user's own text."""
    module = module_of(node)
    module.project.repository.cited.add(module.path)
    return str(module.project.place(node))


def is_in_test(node: ast.AST | None) -> bool:
    """Tests build parts on their own and feed them made-up data, which says little of real use."""
    return node is not None and module_of(node).project.is_test(module_of(node).path)
