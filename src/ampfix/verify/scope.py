"""The files that `verify` and `repair` migrate: those that the program loads."""

from collections.abc import Callable, Collection
from dataclasses import replace

from ampfix.sources.workspace import Workspace
from ampfix.verify.runs import Run
from ampfix.verify.verifier import Sources, Verifier


class Scope:
    """Only loaded files may be edited, since a run cannot test an edit to any other."""

    def __init__(
        self, verifier: Verifier, on_loaded: Callable[[Collection[str]], None] = lambda _paths: None
    ) -> None:
        self.complete = complete = verifier.workspace
        self.loaded: set[str] = set()
        self._on_loaded = on_loaded
        self._paths = {verifier.show_path(p): p for p in (*complete.sources, *complete.support)}

    def add_loaded(self, run: Run) -> bool:
        """Add the files that a run loaded, and return whether any of them is new."""
        count = len(self.loaded)
        self.loaded.update(self._paths[path] for path in run.loaded if path in self._paths)
        self._on_loaded(self.loaded)
        return len(self.loaded) > count

    def workspace(self, texts: Sources) -> Workspace:
        """The workspace with `texts`. All files are read, since they may call edited code."""
        return replace(
            self.complete.with_texts(texts), editable=self.complete.editable & self.loaded
        )
