"""One file: its bytes, the code that analysis sees, and the way from one to the other."""

from __future__ import annotations

import ast
import codecs
from array import array
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from ampfix.errors import EditError, UnreadableError
from ampfix.results import Place
from ampfix.sources import exports, kinds, limits, magics, marimo, parsing
from ampfix.sources.lexing import Span
from ampfix.sources.lowering import Lowered, restore_strings
from ampfix.sources.notebook import Notebook, cell_compile_error
from ampfix.sources.passage import Passage, spliced

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


@dataclass(frozen=True, slots=True)
class Edit:
    """Replace `code[start:end]` of the source at `path`. Lines in `text` end in `\\n`."""

    path: str
    start: int
    end: int
    text: str


class Source:
    """A file's bytes. Everything else is worked out when first asked for."""

    def __init__(self, path: str, data: bytes, *, limited: bool = True) -> None:
        """The limits on size hold for what is read, but not for what an edit makes of it."""
        self.path = path
        self.data = data
        self._limited = limited
        self._lowered: Lowered | None = None
        self._masked: magics.Masked | None = None
        self._is_edit_of_plain_code = False

    @property
    def is_notebook(self) -> bool:
        return self.path.lower().endswith(".ipynb")

    @cached_property
    def _content_or_error(self) -> Passage | Notebook | str:
        """What the bytes hold, or why they cannot be read."""
        kind = kinds.kind_of(self.path) or "python"
        text = self.data.removeprefix(codecs.BOM_UTF8)
        if kind == "support":
            return Passage.of_text(text)
        if self._limited and (reason := limits.too_large(kind, len(self.data))):
            return reason
        if text.startswith(_LFS_POINTER):
            return "stored in Git LFS; fetch it, then use --in-place"
        try:
            if kind == "notebook":
                return Notebook(self.data, self._limited)
            passage = Passage.of_python(text)
            if self._limited:
                limits.check_code(passage.code)
            return passage
        except UnreadableError as error:
            return str(error)

    @property
    def _content(self) -> Passage | Notebook:
        if isinstance(self._content_or_error, str):
            raise UnreadableError(self._content_or_error)
        return self._content_or_error

    @cached_property
    def code(self) -> bytes:
        """The Python text as UTF-8, every line ending in `\\n`. Every offset refers to this.

        For a notebook it is the Python cells, joined, with their magics masked.
        """
        return self._content.code

    @property
    def unread_cells(self) -> Sequence[str]:
        """Why each cell that may hold Python is missing from the tree."""
        content = self._content_or_error
        if isinstance(content, str) or kinds.kind_of(self.path) == "support":
            return ()
        if isinstance(content, Notebook):
            return content.unread
        if exports.may_hide_code(content.code):
            with suppress(UnreadableError):  # Then the whole file is listed.
                self._parsed_text()
        return list(exports.unread(content.code, self._masked))

    @property
    def has_broken_cell(self) -> bool:
        content = self._content_or_error
        return isinstance(content, Notebook) and content.has_syntax_error

    @property
    def python(self) -> bytes:
        """`code`, with the magics masked in a script that was exported from a notebook, too."""
        self._lowered_spans()
        return self._masked.code if self._masked else self.code

    @cached_property
    def _line_starts(self) -> Sequence[int]:
        """An array takes a tenth of the memory of a list."""
        return array("I", accumulate(map(len, self.code.splitlines(keepends=True)), initial=0))

    def parse(self) -> ast.Module:
        """A fresh tree whose positions refer to `code`."""
        tree, lowered = self._parse()
        if lowered.strings:
            restore_strings(tree, lowered, self._line_starts)
        if marimo.is_notebook(self.code):
            marimo.flatten(tree)
        return tree

    def check_syntax(self) -> None:
        """Raises what `parse` would. Code that has been parsed or compiled is not read again."""
        if not self._lowered or self._lowered.strings:
            self.parse()

    def _parse(self) -> tuple[ast.Module, Lowered]:
        code = self.code
        try:
            tree, self._lowered = parsing.parse(self._masked.code if self._masked else code)
        except UnreadableError:
            with parsing.guarded():
                masked = exports.mask(code)
            if not masked.spans:
                raise
            tree, self._lowered = parsing.parse(masked.code)
            self._masked = masked
        return tree, self._lowered

    def _parsed_text(self) -> Lowered:
        return self._lowered or self._parse()[1]

    def _lowered_spans(self) -> Sequence[Span]:
        """Where the syntax is newer than this Python. Edits bring none, and no magics either."""
        if self._is_edit_of_plain_code and not self._lowered:
            return ()
        return self._parsed_text().spans

    def offset(self, line: int, column: int) -> int:
        """The offset of an `ast` position."""
        return self._line_starts[line - 1] + column

    def cell_at(self, offset: int) -> int | None:
        """The number of the cell that an offset lies in, counting every cell from 1."""
        content = self._content
        cell = content.cell_at(offset) if isinstance(content, Notebook) else None
        return cell.number if cell else None

    def place(self, offset: int) -> Place:
        line = bisect_right(self._line_starts, offset)
        column = len(self.code[self._line_starts[line - 1] : offset].decode(errors="ignore")) + 1
        content = self._content
        if not isinstance(content, Notebook) or (cell := content.cell_at(offset)) is None:
            return Place(self.path, line, column)
        index, passage = line - bisect_right(self._line_starts, cell.start), cell.passage
        if passage.indent and [*passage.raw.splitlines(), b""][index].startswith(passage.indent):
            column += len(passage.indent)
        return Place(self.path, cell.first_line + index, column, cell.number)

    def line_at(self, place: Place) -> bytes:
        """The text of the line that `place` is in."""
        line, content = place.line, self._content
        if isinstance(content, Notebook) and (cell := content.numbered(place.cell)):
            line += bisect_right(self._line_starts, cell.start) - cell.first_line
        starts = self._line_starts
        return self.code[starts[line - 1] : starts[line]] if 0 < line < len(starts) else b""

    def apply(self, edits: Sequence[Edit]) -> Source:
        """The source after `edits`, which are in order and do not overlap."""
        if not edits:
            return self
        content = self._content
        splices = [(edit.start, edit.end, edit.text.encode()) for edit in edits]
        if kinds.kind_of(self.path) != "support":
            self._check_editable(edits)
        if isinstance(content, Notebook):
            data = content.apply(splices)
        else:
            mark = self.data[: len(self.data) - len(content.raw)]
            data = mark + content.trimmed(spliced(content.padded, content.splices(splices)))
        edited = Source(self.path, data, limited=False)
        is_plain = not self._lowered.spans if self._lowered else self._is_edit_of_plain_code
        edited._is_edit_of_plain_code = is_plain and not self._masked
        expected = spliced(self.code, splices)
        is_unreadable = isinstance(edited._content_or_error, str)
        if is_unreadable or edited.code not in (expected, expected + b"\n"):
            lost = [reason for reason in edited.unread_cells if reason not in self.unread_cells]
            raise EditError(f"it would break {lost[0]}" if lost else "it cannot be saved exactly")
        if marimo.is_notebook(self.code) and self._outline() != edited._outline():
            raise EditError("it would add or remove a statement of a marimo cell")
        return edited

    def _outline(self) -> list[int]:
        return marimo.outline(self._parse()[0])

    def _check_editable(self, edits: Sequence[Edit]) -> None:
        content = self._content
        lost = content.lost if isinstance(content, Passage) else ()
        try:
            lowered = self._lowered_spans()
        except UnreadableError:
            lowered = ()
        for edit in edits:
            if not 0 <= edit.start <= edit.end <= len(self.code):
                raise EditError("the edit lies outside the file")
            if any(edit.start < end and start < edit.end for start, end in lost):
                raise EditError("the edit would change a comment whose encoding is unknown")
            if any(start < at < end for start, end in lowered for at in (edit.start, edit.end)):
                raise EditError("the edit lies inside syntax that is newer than this Python")
            if self._masked:
                magics.check_edit(self._masked, edit.start, edit.end, edit.text.encode())

    def compile_error(self) -> str | None:
        """Why the code does not compile, if it does not. A notebook's cells compile one by one."""
        try:
            if self._first_error(self.code) is None:
                self._lowered = Lowered(self.code)
                return None
            return self._first_error(self._parsed_text().text)
        except UnreadableError as error:
            return str(error)

    def _first_error(self, text: bytes) -> str | None:
        if isinstance(self._content, Passage):
            return parsing.compile_error(text)
        for cell in self._content.cells:
            if reason := cell_compile_error(text[cell.start : cell.end]):
                return f"cell {cell.number}: {reason}"
        return None
