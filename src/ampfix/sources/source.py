"""One file: its bytes, the code that analysis sees, and the way from one to the other."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from ampfix.errors import UnreadableError
from ampfix.results import Place


@dataclass(frozen=True, slots=True)
class Edit:
    """Replace `code[start:end]` of the source at `path`. Lines in `text` end in `\\n`."""

    path: str
    start: int
    end: int
    text: str


class Source:
    """A file's bytes. Everything else is worked out when first asked for."""

    def __init__(self, path: str, data: bytes) -> None:
        self.path = path
        self.data = data

    @property
    def is_notebook(self) -> bool:
        return self.path.endswith(".ipynb")

    @cached_property
    def code(self) -> bytes:
        """The Python text as UTF-8, with `\\n` line ends. Every offset refers to this."""
        return self.data

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self.code.split(b"\n"))]

    def parse(self) -> ast.Module:
        """A fresh tree whose positions refer to `code`."""
        try:
            return ast.parse(self.code.decode())
        except (SyntaxError, ValueError) as error:
            raise UnreadableError(str(error)) from None

    def offset(self, line: int, column: int) -> int:
        """The offset of an `ast` position."""
        return self._line_starts[line - 1] + column

    def place(self, offset: int) -> Place:
        line = bisect_right(self._line_starts, offset)
        return Place(
            self.path, line, len(self.code[self._line_starts[line - 1] : offset].decode()) + 1
        )

    def apply(self, edits: Sequence[Edit]) -> Source:
        """The source after `edits`, which are in order and do not overlap."""
        data = self.data
        for edit in reversed(edits):
            data = data[: edit.start] + edit.text.encode() + data[edit.end :]
        return Source(self.path, data)

    def compile_error(self) -> str | None:
        """Why the code does not compile, if it does not."""
        try:
            compile(self.code.decode(), self.path, "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            return str(error)
        return None
