"""A notebook as one Python module: its code cells, joined."""

import ast
import codecs
import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ampfix.errors import EditError, UnreadableError
from ampfix.sources import cell_magics, limits, magics, notebook_json, parsing
from ampfix.sources.notebook_json import Key
from ampfix.sources.passage import Passage, Splice, spliced

_PROSE = ("markdown", "raw", "heading", "html", "plaintext")


@dataclass(frozen=True, slots=True)
class Cell:
    """A cell that holds Python."""

    number: int
    key: Key
    header: bytes
    """What comes before the Python, such as a `%%time` line."""

    passage: Passage
    masked: magics.Masked
    start: int
    """Where the cell begins in the notebook's code."""

    @property
    def end(self) -> int:
        return self.start + len(self.masked.code)

    @property
    def first_line(self) -> int:
        return len(self.header.splitlines()) + 1


# Showing a fix reads the notebook before and after it once more, outputs and all.
@lru_cache(maxsize=4)
def code_cells(data: bytes) -> Sequence[tuple[int, Key, str]]:
    """The number, place and text of each code cell that may hold Python."""
    return tuple(_code_cells(data))


def _code_cells(data: bytes) -> Iterator[tuple[int, Key, str]]:
    if not data.strip():
        raise UnreadableError("not a notebook: the file is empty")
    try:
        with parsing.guarded():
            document = json.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise UnreadableError("not a notebook: it is not UTF-8") from None
    except ValueError as error:
        raise UnreadableError(f"not a notebook: broken JSON ({error})") from None
    try:
        cells = list(_cells(document))
        metadata = document.get("metadata") or {}
        language = (metadata.get("kernelspec") or {}).get("language")
        in_python = _is_python(language or (metadata.get("language_info") or {}).get("name"))
        for number, (key, cell) in enumerate(cells, 1):
            language = ((cell.get("metadata") or {}).get("vscode") or {}).get("languageId")
            if cell["cell_type"] not in _PROSE:
                text = "".join(cell.get(key[-1]) or "")
                is_plain = in_python and _is_python(language)
                if is_plain or cell_magics.names_python(text.encode(errors="replace")):
                    yield number, key, text
    except (AttributeError, KeyError, TypeError):
        raise UnreadableError("not a notebook: its cells are missing or malformed") from None


def _cells(document: Any) -> Iterator[tuple[Key, Any]]:
    if "worksheets" in document and "cells" not in document:  # Format 3.
        for sheet, content in enumerate(document["worksheets"]):
            for index, cell in enumerate(content["cells"]):
                yield ("worksheets", sheet, "cells", index, "input"), cell
    else:
        for index, cell in enumerate(document["cells"]):
            yield ("cells", index, "source"), cell


def _is_python(language: str | None) -> bool:
    return not language or any(name in language.lower() for name in ("python", "pyspark"))


# After each edit a notebook is read again, and most of its cells are as they were.
@lru_cache(maxsize=10_000)
def _is_plain_python(code: bytes) -> bool:
    try:
        parsing.parse(code)
    except UnreadableError:
        return False
    return True


@lru_cache(maxsize=10_000)
def cell_compile_error(code: bytes) -> str | None:
    return parsing.compile_error(code, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)


class Notebook:
    def __init__(self, data: bytes, limited: bool = True) -> None:
        self.data = data
        self.cells: list[Cell] = []
        self.unread: list[str] = []
        """Why each cell that may hold Python was left out."""
        self.has_syntax_error = False

        if limited:
            limits.check_json(data)
        texts = code_cells(data)
        if limited:
            try:
                limits.check_code("\n".join(text for *_, text in texts).encode(errors="replace"))
            except UnreadableError as error:
                raise UnreadableError(f"its code cells are too large: {error}") from None
        newline = b"\r\n" if any("\r\n" in text for _, _, text in texts) else b"\n"
        for number, key, text in texts:
            try:
                self._add(number, key, text, newline)
            except UnreadableError as error:
                self.unread.append(f"cell {number}: {error}")
        self.code = b"".join(cell.masked.code for cell in self.cells)
        self._starts = [cell.start for cell in self.cells]

    def _add(self, number: int, key: Key, text: str, newline: bytes) -> None:
        try:
            raw = text.encode()
        except UnicodeEncodeError:
            raise UnreadableError("it holds broken Unicode") from None
        if (length := cell_magics.header_length(raw)) is None or length == len(raw):
            return
        passage = Passage.of_cell(raw[length:], newline)
        masked = magics.Masked(passage.code)
        if not _is_plain_python(masked.code):
            with parsing.guarded():
                masked = magics.mask(passage.code)
            try:
                parsing.parse(masked.code, len(raw[:length].splitlines()) + 1)
            except UnreadableError:
                if cell_magics.is_databricks_text(raw):
                    return
                self.has_syntax_error = True
                raise
        reasons = [*cell_magics.unread_setup(raw[:length]), *(why for _, why in masked.hidden)]
        self.unread += [f"cell {number}: {reason}" for reason in dict.fromkeys(reasons)]
        start = self.cells[-1].end if self.cells else 0
        self.cells.append(Cell(number, key, raw[:length], passage, masked, start))

    def cell_at(self, offset: int) -> Cell | None:
        return self.cells[bisect_right(self._starts, offset) - 1] if self.cells else None

    def numbered(self, number: int | None) -> Cell | None:
        index = bisect_right(self.cells, number or 0, key=lambda cell: cell.number)
        return self.cells[index - 1] if index else None

    def apply(self, edits: Sequence[Splice]) -> bytes:
        """The file after `edits` of `code`."""
        by_cell: dict[int, list[Splice]] = defaultdict(list)
        for start, end, text in edits:
            if (cell := self.cell_at(start)) is None:
                raise EditError("the notebook has no Python cell")
            if end > cell.end:
                raise EditError("the edit would reach across cells")
            start, end = start - cell.start, end - cell.start
            magics.check_edit(cell.masked, start, end, text)
            by_cell[cell.number].append((start, end, text))
        edited = [cell for cell in self.cells if cell.number in by_cell]
        document = self.data.decode("utf-8-sig")
        spans = notebook_json.locate(document, [cell.key for cell in edited])
        escape = document.isascii()
        parts, position = [], 0
        for cell in edited:
            start, end = spans[cell.key]
            value = _rewritten(cell, document[start:end], by_cell[cell.number], escape)
            parts += [document[position:start], value]
            position = end
        mark = codecs.BOM_UTF8 if self.data.startswith(codecs.BOM_UTF8) else b""
        return mark + "".join([*parts, document[position:]]).encode()


def _rewritten(cell: Cell, value: str, edits: list[Splice], escape: bool) -> str:
    """The JSON value of a cell's source, after `edits` of its code."""
    passage = cell.passage
    splices, padded = passage.splices(edits), passage.padded

    def characters(text: bytes) -> int:
        return len((cell.header + text).decode())

    size = characters(passage.raw)
    changes = [
        (characters(padded[:a]), characters(padded[:b]), new.decode()) for a, b, new in splices
    ]
    if padding := padded[len(passage.raw) :].decode():
        # The padding is not in the JSON: where no edit removes it, it is put in.
        kept = not any(start <= size < end for start, end, _ in changes)
        changes += [(size, size + len(padding), padding)] if kept else []
        changes.sort(key=lambda change: change[:2])
    length = characters(passage.trimmed(spliced(padded, splices)))
    return notebook_json.rewrite(value, changes, length, escape)
