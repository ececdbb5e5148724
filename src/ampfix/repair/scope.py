"""The files that a repair reads, and those that it may edit."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property

from ampfix.analysis.project import Repository
from ampfix.analysis.syntax.imports import Imports
from ampfix.overlay import Overlay
from ampfix.repair.code import with_texts
from ampfix.results import Result
from ampfix.settings import Settings
from ampfix.sources.workspace import Workspace
from ampfix.verify.runs import Run
from ampfix.verify.verifier import Sources, Verifier

_MOST_FILES = 300
"""In a larger repository, the rules read the loaded files and the importers of edited ones."""


class Scope:
    """An edit to a file that the program does not load cannot be proven."""

    def __init__(self, verifier: Verifier, on_loaded: Callable[[Collection[str]], None]) -> None:
        self.whole = whole = verifier.workspace
        self.loaded: set[str] = set()
        self._on_loaded = on_loaded
        self._paths = {verifier.show_path(p): p for p in (*whole.sources, *whole.support)}
        self._importers: set[str] = set()

    @cached_property
    def _imports(self) -> Imports:
        return Repository(Overlay(self.whole), Settings()).imports

    def note(self, run: Run) -> None:
        self.loaded.update(self._paths[path] for path in run.loaded if path in self._paths)
        self._on_loaded(self.loaded)

    def workspace(self, texts: Sources) -> Workspace:
        whole = with_texts(self.whole, texts)
        sources = whole.sources
        if len(sources) > _MOST_FILES:
            read = self.loaded | self._importers
            sources = {path: source for path, source in sources.items() if path in read}
        return replace(whole, sources=sources, editable=whole.editable & self.loaded)

    def migrated(self, texts: Sources, run_rules: Callable[[Workspace], Result]) -> Result:
        """Another program may call an edited function, and a fix must suit that one too."""
        while True:
            result = run_rules(workspace := self.workspace(texts))
            if len(workspace.sources) == len(self.whole.sources):
                return result
            importers = (self._imports.importers.get(path, ()) for path in result.files)
            if not (unread := set().union(*importers).difference(workspace.sources)):
                return result
            self._importers |= unread
