"""The part of a file that its edits have touched, so that laying it out costs no more than that."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from ampfix.overlay import Shifts
from ampfix.sources.comparing import runs
from ampfix.sources.logical_lines import Line
from ampfix.sources.passage import spliced
from ampfix.sources.source import Edit

_CONTINUES = re.compile(rb"\s|(?:else|elif|except|finally)\b")
_FORMATTER_SWITCH = re.compile(rb"#\s*(?:fmt|yapf):")


class Excerpt(NamedTuple):
    """A file's edited top-level statements and their neighbours, which are a module together."""

    before: bytes
    after: bytes
    shifts: Shifts
    """From offsets in the whole edited code to those in `after`."""


class Outline:
    """Where the top-level statements of the user's own code begin."""

    def __init__(self, code: bytes, lines: Sequence[Line]) -> None:
        self._code = code
        self._rows = code.splitlines(keepends=True)
        self._row_starts = [0, *accumulate(map(len, self._rows))]
        # `fmt: off` holds for the statements that follow it, however far away they are.
        self._starts = [] if _FORMATTER_SWITCH.search(code) else [*_top_level(lines), len(code)]

    def excerpt(self, edited: bytes) -> Excerpt:
        rows = edited.splitlines(keepends=True)
        unchanged, omissions = [], []
        row = offset = 0
        for old, new in runs(self._rows, rows, equal=True):
            offset += len(b"".join(rows[row : new.start]))
            start, end = self._row_starts[old.start], self._row_starts[old.stop]
            first = bisect_left(self._starts, start) + 1
            last = bisect_right(self._starts, end) - 2
            if first < last:
                left, right = self._starts[first], self._starts[last]
                unchanged.append((left, right, b""))
                omissions.append(Edit("", left - start + offset, right - start + offset, ""))
            row, offset = new.stop, offset + end - start
        after = spliced(edited, [(edit.start, edit.end, b"") for edit in omissions])
        return Excerpt(spliced(self._code, unchanged), after, Shifts(omissions))


def _top_level(lines: Sequence[Line]) -> Iterator[int]:
    is_decorated = False
    for line in lines:
        if not line.is_comment:
            if not (is_decorated or _CONTINUES.match(line.text)):
                yield line.start
            is_decorated = line.text.startswith(b"@")
