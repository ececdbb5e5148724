"""The workspace as edited so far, in memory."""

import re
from bisect import bisect_left, bisect_right
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ampfix.errors import EditError, UnreadableError
from ampfix.results import Place
from ampfix.sources.f_strings import requoted
from ampfix.sources.source import Edit, Source
from ampfix.sources.workspace import Workspace

_IMPORT = re.compile(r"\s*import [\w ]+(?:  #.*)?\n*")


def span(edit: Edit) -> tuple[int, int]:
    return edit.start, edit.end


def overlaps(edit: Edit, others: Sequence[Edit]) -> bool:
    """Whether an edit touches the text of others, which are sorted by `span` and lie apart.

    Equal edits merge, and insertions compose.
    """
    index = bisect_left(others, (edit.end, -1), key=span)
    while index and others[index - 1].end > edit.start:
        index -= 1
        if others[index] != edit:
            return True
    return False


def by_file(edits: Iterable[Edit]) -> dict[str, list[Edit]]:
    found = defaultdict(list)
    for edit in edits:
        found[edit.path].append(edit)
    return found


def _in_order(edits: Iterable[Edit]) -> list[Edit]:
    """Insertions at one offset stay in the order in which they were made, except that an import
    comes before the other new lines, which may need it."""
    distinct = dict.fromkeys(edits)
    imports = {edit for edit in distinct if _IMPORT.fullmatch(edit.text)}
    line_ends = {edit.start for edit in imports if edit.text.startswith("\n")}

    def order(edit: Edit) -> tuple[int, int, bool, bool]:
        return *span(edit), edit.start in line_ends and "\n" in edit.text, edit not in imports

    return sorted(distinct, key=order)


class Shifts:
    """Where text has moved to through one round of edits to a file."""

    def __init__(self, edits: Iterable[Edit]) -> None:
        self._edits = _in_order(edits)
        self._starts: list[int] = []
        shift = 0
        for edit in self._edits:
            self._starts.append(edit.start + shift)
            shift += len(edit.text.encode()) - (edit.end - edit.start)

    def before(self, offset: int) -> int:
        """Where `offset` was before the edits. New text maps to where it was put."""
        index = bisect_right(self._starts, offset) - 1
        if index < 0:
            return offset
        edit = self._edits[index]
        beyond = offset - self._starts[index] - len(edit.text.encode())
        return edit.start if beyond < 0 else edit.end + beyond

    def after(self, offset: int) -> int:
        """Where an offset between edits is now, ahead of any text that is inserted at it."""
        index = bisect_left(self._edits, offset, key=lambda edit: edit.start) - 1
        if index < 0:
            return offset
        edit = self._edits[index]
        return self._starts[index] + len(edit.text.encode()) + max(offset - edit.end, 0)

    def is_new(self, offset: int) -> bool:
        """Whether an edit wrote the byte that is now at `offset`."""
        index = bisect_right(self._starts, offset) - 1
        return index >= 0 and offset - self._starts[index] < len(self._edits[index].text.encode())

    def edits_within(self, start: int, end: int) -> list[Edit]:
        first, last = (bisect_left(self._edits, (at, 0), key=span) for at in (start, end + 1))
        return self._edits[first:last]


class Overlay:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.sources = dict(workspace.sources)
        self.support = dict(workspace.support)
        self.files = ChainMap(self.sources, self.support)
        self._history: dict[str, list[Shifts]] = defaultdict(list)

    def place(self, path: str, offset: int) -> Place:
        """Where an offset into the current code lies in the file as the user has it."""
        for shifts in reversed(self._history.get(path, ())):
            offset = shifts.before(offset)
        return (self.workspace.sources.get(path) or self.workspace.support[path]).place(offset)

    def edited(self, path: str, edits: Iterable[Edit]) -> Source:
        """What a file would be after those of `edits` that are its own. It has to compile."""
        before = self.files[path]
        try:
            after = self.applied(before, edits)
            if path in self.sources and (error := after.compile_error()):
                if before.compile_error() is None:
                    raise EditError(f"the result would not compile: {error}")
                after.parse()
        except UnreadableError as error:
            raise EditError(f"the result would not parse: {error}") from None
        return after

    def applied(self, before: Source, edits: Iterable[Edit]) -> Source:
        """As `edited`, for edits that are known to compile."""
        own = _in_order(edit for edit in edits if edit.path == before.path)
        is_code = before.path in self.sources
        return before.apply(list(requoted(before.code, own)) if is_code else own)

    def commit(self, edits: Sequence[Edit], sources: Mapping[str, Source]) -> None:
        """Take on `sources`, which `edited` made from `edits`."""
        for path, source in sources.items():
            (self.sources if path in self.sources else self.support)[path] = source
        for path, own in by_file(edits).items():
            self._history[path].append(Shifts(own))
