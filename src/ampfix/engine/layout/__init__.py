"""Lays edited statements out as the project's formatter, linter and import sorter want them.

Rules and the analysis never see this: it is applied to the text that leaves the engine, so no
finding depends on it. Only statements that differ from the user's own text can change.
"""

from __future__ import annotations

from contextlib import suppress
from functools import cache, cached_property
from typing import TYPE_CHECKING

from ampfix.analysis.project import Repository
from ampfix.errors import EditError, UnreadableError
from ampfix.sources.source import Edit, Source

# The rest of the package is imported for the first edited file. Many runs have none.
if TYPE_CHECKING:
    from ampfix.engine.layout.files import StyledFile
    from ampfix.engine.layout.tools import Tools


class Layout:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._file = cache(self._read)
        self.tidied = cache(self._tidied)

    @cached_property
    def _tools(self) -> Tools:
        from ampfix.engine.layout.tools import Tools

        return Tools(self._repository.workspace.support)

    def _read(self, path: str) -> StyledFile:
        from ampfix.engine.layout.files import StyledFile
        from ampfix.engine.layout.styles import style_of

        style = style_of(path, self._tools, self._repository.imports.stems)
        return StyledFile(self._repository, self._repository.workspace.sources[path], style)

    def _tidied(self, edited: Source) -> bytes:
        """The bytes of an edited file, laid out."""
        original = self._repository.workspace.sources.get(edited.path, edited)
        if original is edited or not self._repository.settings.lays_out:
            return edited.data
        file = self._file(edited.path)
        for step in (file.drop_imports, file.sort_imports, file.lay_out):
            # What a magic or an odd encoding keeps from being laid out stays as the rule wrote it.
            with suppress(EditError, UnreadableError):
                edits = [Edit(edited.path, a, b, text.decode()) for a, b, text in step(edited)]
                result = edited.apply(edits)
                edited = edited if edits and result.compile_error() else result
        return edited.data
