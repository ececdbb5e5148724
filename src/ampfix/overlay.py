"""The workspace as edited so far, in memory."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ampfix.errors import EditError, UnreadableError
from ampfix.results import Place
from ampfix.sources.source import Edit, Source
from ampfix.sources.workspace import Workspace


def overlap(first: Edit, second: Edit) -> bool:
    """Whether two edits touch the same text. Equal edits merge, and insertions compose."""
    return (
        first.path == second.path
        and first != second
        and first.start < second.end
        and second.start < first.end
    )


def _in_order(edits: Iterable[Edit]) -> list[Edit]:
    # The sort is stable: insertions at one offset stay in the order in which they were made.
    return sorted(dict.fromkeys(edits), key=lambda edit: (edit.start, edit.end))


def _offset_before(edits: Sequence[Edit], offset: int) -> int:
    """Where `offset` was before `edits`. New text maps to where it was put."""
    shift = 0
    for edit in edits:
        if offset < edit.start + shift:
            break
        length = len(edit.text.encode())
        if offset < edit.start + shift + length:
            return edit.start
        shift += length - (edit.end - edit.start)
    return offset - shift


class Overlay:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.sources = dict(workspace.sources)
        self._history: dict[str, list[list[Edit]]] = defaultdict(list)

    def place(self, path: str, offset: int) -> Place:
        """Where an offset into the current code lies in the file as the user has it."""
        for edits in reversed(self._history.get(path, ())):
            offset = _offset_before(edits, offset)
        return (self.workspace.sources.get(path) or self.workspace.support[path]).place(offset)

    def edited(self, path: str, edits: Iterable[Edit]) -> Source:
        """What a file would be after those of `edits` that are its own. It has to compile."""
        before = self.sources[path]
        try:
            after = before.apply(_in_order(edit for edit in edits if edit.path == path))
            if error := after.compile_error():
                if before.compile_error() is None:
                    raise EditError(f"the result would not compile: {error}")
                after.parse()
        except UnreadableError as error:
            raise EditError(f"the result would not parse: {error}") from None
        return after

    def commit(self, edits: Sequence[Edit], sources: Mapping[str, Source]) -> None:
        """Take on `sources`, which `edited` made from `edits`."""
        for path, source in sources.items():
            self.sources[path] = source
            self._history[path].append(_in_order(edit for edit in edits if edit.path == path))
