"""The files that a repair reads, and those that it may edit."""

from collections.abc import Callable, Collection
from dataclasses import replace

from ampfix.repair.code import with_texts
from ampfix.sources.workspace import Workspace
from ampfix.verify.runs import Run
from ampfix.verify.verifier import Sources, Verifier


class Scope:
    """An edit to a file that the program does not load cannot be proven."""

    def __init__(self, verifier: Verifier, on_loaded: Callable[[Collection[str]], None]) -> None:
        self.whole = whole = verifier.workspace
        self.loaded: set[str] = set()
        self._on_loaded = on_loaded
        self._paths = {verifier.show_path(p): p for p in (*whole.sources, *whole.support)}

    def note(self, run: Run) -> None:
        self.loaded.update(self._paths[path] for path in run.loaded if path in self._paths)
        self._on_loaded(self.loaded)

    def workspace(self, texts: Sources) -> Workspace:
        """All files are read: another program may call an edited function."""
        return replace(with_texts(self.whole, texts), editable=self.whole.editable & self.loaded)
