"""Lays edited statements out as the project's formatter, linter and import sorter want them.

Rules and the analysis never see this: it is applied to the text that leaves the engine, so no
finding depends on it. Only statements that differ from the user's own text can change.
"""

from __future__ import annotations

from functools import cache, cached_property
from typing import TYPE_CHECKING

from ampfix.analysis.project import Repository
from ampfix.sources.source import Source

# The rest of the package is imported for the first edited file. Many runs have none.
if TYPE_CHECKING:
    from ampfix.engine.layout.files import StyledFile
    from ampfix.engine.layout.tools import Tools


class Layout:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._file = cache(self._read)
        self._tidied: dict[Source, bytes] = {}

    @cached_property
    def _tools(self) -> Tools:
        from ampfix.engine.layout.tools import Tools

        return Tools(self._repository.workspace.support)

    def _read(self, path: str) -> StyledFile:
        from ampfix.engine.layout.files import StyledFile
        from ampfix.engine.layout.styles import style_of

        style = style_of(path, self._tools, self._repository.imports.stems)
        return StyledFile(self._repository, self._repository.workspace.sources[path], style)

    def tidied(self, edited: Source) -> bytes:
        """The bytes of an edited file, laid out. What a rule has edited is laid out together."""
        if self._is_pending(edited):
            from ampfix.engine.layout.files import format_ahead

            batch = dict.fromkeys([edited, *self._repository.overlay.sources.values()])
            edits = [(self._file(one.path), one) for one in batch if self._is_pending(one)]
            format_ahead(edits)
            self._tidied |= {source: file.tidied(source) for file, source in edits}
        return self._tidied.get(edited, edited.data)

    def previewed(self, edited: Source) -> bytes:
        """As `tidied`, for a fix under review: it is laid out alone, and not kept."""
        return self._file(edited.path).tidied(edited) if self._is_pending(edited) else edited.data

    def _is_pending(self, source: Source) -> bool:
        original = self._repository.workspace.sources.get(source.path, source)
        is_new = source is not original and source not in self._tidied
        return is_new and self._repository.settings.lays_out
