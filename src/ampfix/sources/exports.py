"""Notebooks saved as `.py` files, as Colab, Kaggle, Databricks and nbconvert save them."""

import re
from collections.abc import Iterator

from ampfix.errors import UnreadableError
from ampfix.sources import cell_magics, magics, parsing
from ampfix.sources.lexing import blank

_CELL_START = re.compile(rb"(?m)^# ?(?:%%|In ?\[|COMMAND -{5})[^\n]*\n")
_DATABRICKS = re.compile(rb"(?:\s*+#.*\n)*?\s*+# Databricks notebook source")
_COMMENTED = re.compile(rb"(?m)^# MAGIC ?")
_QUOTED = re.compile(rb"(?m)^[^#\n]*?get_ipython\(\)\.run_(cell|line)_magic\(\s*u?['\"](\w+)")
_WITH_CODE = re.compile(rb"%(?:%\w|" + magics.RUNS_A_STATEMENT.pattern + rb")")


def _cells(code: bytes) -> Iterator[tuple[int, int]]:
    start = 0
    for marker in _CELL_START.finditer(code):
        yield start, marker.start()
        start = marker.end()
    yield start, len(code)


def mask(code: bytes) -> magics.Masked:
    """`code` without its magics, and without the cells that are no part of its program."""
    text = bytearray(code)
    spans = []
    hidden: list[tuple[int, str]] = []
    # With no markers, there is no telling where a cell ends.
    for start, end in _cells(code) if _CELL_START.search(code) else ():
        try:
            length = cell_magics.header_length(code[start:end])
        except UnreadableError as error:
            length = None
            hidden.append((start, str(error)))
        if length is None:
            blank(text, start, end)
            spans.append((start, end))
        else:
            header = code[start : start + length]
            hidden += [(start, reason) for reason in cell_magics.unread_setup(header)]
    masked = magics.mask(bytes(text))
    hidden = sorted((*hidden, *masked.hidden))
    return magics.Masked(masked.code, (*spans, *masked.spans), masked.timed, tuple(hidden))


def may_hide_code(code: bytes) -> bool:
    """Spares a parse of each ordinary file."""
    return _WITH_CODE.search(code) is not None


def _may_be_python(cell: bytes) -> bool:
    try:
        length = None if cell_magics.is_databricks_text(cell) else cell_magics.header_length(cell)
        if length is None:
            return False
        with parsing.guarded():
            masked = magics.mask(cell[length:])
        statements = parsing.parse(masked.code)[0].body
        return bool(masked.hidden) or len(statements) > len(masked.spans)
    except UnreadableError:
        return True


def _quoted_code(code: bytes) -> Iterator[tuple[int, str]]:
    """The cells whose Python the export put in comments or in a string."""
    for start, end in _cells(code) if _DATABRICKS.match(code) else ():
        cell = code[start:end]
        if (first := _COMMENTED.search(cell)) and _may_be_python(_COMMENTED.sub(b"", cell)):
            reason = "the cell's Python is in MAGIC comments; analyse it as an .ipynb"
            yield start + first.start(), reason
    for call in _QUOTED.finditer(code) if b"get_ipython()" in code else ():
        kind, name = call.groups()
        is_cell_of_python = kind == b"cell" and _may_be_python(b"%%" + name + b"\nx\n")
        if is_cell_of_python or magics.RUNS_A_STATEMENT.fullmatch(name):
            yield call.start(), "a magic's code is in a string; analyse the notebook itself"


def unread(code: bytes, masked: magics.Masked | None) -> Iterator[str]:
    """Why each piece of Python in an export is not analysed."""
    line, position = 1, 0
    for offset, reason in sorted((*_quoted_code(code), *(masked.hidden if masked else ()))):
        line, position = line + code.count(b"\n", position, offset), offset
        yield f"line {line}: {reason}"
