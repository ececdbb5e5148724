"""The files that `verify` and `repair` migrate: those that the program loads."""

from collections.abc import Callable, Collection
from dataclasses import replace

from ampfix.sources.workspace import Workspace
from ampfix.verify.runs import Run
from ampfix.verify.verifier import Sources, Verifier


class Scope:
    """An edit to a file that the program does not load cannot be proven."""

    def __init__(
        self, verifier: Verifier, on_loaded: Callable[[Collection[str]], None] = lambda _paths: None
    ) -> None:
        self.whole = whole = verifier.workspace
        self.loaded: set[str] = set()
        self._on_loaded = on_loaded
        self._paths = {verifier.show_path(p): p for p in (*whole.sources, *whole.support)}

    def note(self, run: Run) -> bool:
        """Whether the run has loaded a file that no earlier one did."""
        count = len(self.loaded)
        self.loaded.update(self._paths[path] for path in run.loaded if path in self._paths)
        self._on_loaded(self.loaded)
        return len(self.loaded) > count

    def workspace(self, texts: Sources) -> Workspace:
        """All files are read: another program may call an edited function."""
        return replace(self.whole.with_texts(texts), editable=self.whole.editable & self.loaded)
