"""Notebooks saved as `.py` files, as Colab, Kaggle, Databricks and nbconvert save them."""

import re
from collections.abc import Iterator

from ampfix.errors import UnreadableError
from ampfix.sources import cell_magics, magics, parsing
from ampfix.sources.lexing import blank

_CELL_START = re.compile(rb"(?m)^# ?(?:%%|In ?\[|COMMAND -{5})[^\n]*\n")
_DATABRICKS = b"# Databricks notebook source"
_COMMENTED = re.compile(rb"(?m)^# MAGIC ?")
_OTHER_LANGUAGE = re.compile(rb"(?:\s*#.*)*+\s*%(?:md|sql|sh|scala|r|fs|run)\b")
_QUOTED = re.compile(rb"(?m)^[^#\n]*?get_ipython\(\)\.run_(cell|line)_magic\(\s*u?['\"](\w+)")
_TIMERS = (b"time", b"timeit", b"prun", b"memit")


def _cells(code: bytes) -> Iterator[tuple[int, int]]:
    start = 0
    for marker in _CELL_START.finditer(code):
        yield start, marker.start()
        start = marker.end()
    yield start, len(code)


def _line(code: bytes, offset: int) -> int:
    return code.count(b"\n", 0, offset) + 1


def mask(code: bytes) -> magics.Masked:
    """`code` without its magics, and without the cells that are marked as another language."""
    text = bytearray(code)
    spans = []
    # With no markers, there is no telling where a cell ends.
    for start, end in _cells(code) if _CELL_START.search(code) else ():
        try:
            is_python = cell_magics.header_length(code[start:end]) is not None
        except UnreadableError as error:
            raise UnreadableError(f"the cell at line {_line(code, start)}: {error}") from None
        if not is_python:
            blank(text, start, end)
            spans.append((start, end))
    masked = magics.mask(bytes(text))
    if masked.hidden:
        raise UnreadableError(f"line {_line(code, masked.hidden[0])}: {magics.HIDDEN}")
    return magics.Masked(masked.code, (*spans, *masked.spans), masked.timed)


def _may_be_python(cell: bytes) -> bool:
    try:
        if _OTHER_LANGUAGE.match(cell) or (length := cell_magics.header_length(cell)) is None:
            return False
        with parsing.guarded():
            masked = magics.mask(cell[length:])
        return len(parsing.parse(masked.code)[0].body) > len(masked.spans)
    except UnreadableError:
        return True


def unread(code: bytes) -> Iterator[str]:
    """Why each cell whose Python the export put in comments or in a string is not analysed."""
    for start, end in _cells(code) if code.startswith(_DATABRICKS) else ():
        cell = code[start:end]
        if (first := _COMMENTED.search(cell)) and _may_be_python(_COMMENTED.sub(b"", cell)):
            line = _line(code, start + first.start())
            yield f"line {line}: the cell's Python is in MAGIC comments; analyse it as an .ipynb"
    for call in _QUOTED.finditer(code) if b"get_ipython()" in code else ():
        if _may_be_python(b"%%" + call[2] + b"\nx\n") if call[1] == b"cell" else call[2] in _TIMERS:
            line = _line(code, call.start())
            yield f"line {line}: a magic's code is in a string; analyse the notebook itself"
