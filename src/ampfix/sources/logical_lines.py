"""Code as logical lines: a simple statement, the header of a compound one, or a lone comment."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from ampfix.sources.lexing import Span, tokens

_WORD = re.compile(rb"[\w\x80-\xff]+")


class Line(NamedTuple):
    start: int
    text: bytes
    """With its indentation and comments, and without its last line end."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_comment(self) -> bool:
        return self.text.lstrip().startswith(b"#")


@lru_cache(maxsize=64)
def logical_lines(code: bytes) -> Sequence[Line]:
    """Blank lines are left out."""
    ends, depth = [], 0
    for kind, start, _, _ in tokens(code):
        depth += (kind == "open") - (kind == "close")
        if kind == "newline" and depth <= 0:
            ends.append(start)
            depth = 0
    starts = [0, *(end + 1 for end in ends)]
    spans = zip(starts, [*ends, len(code)], strict=True)
    return [Line(start, code[start:end]) for start, end in spans if code[start:end].strip()]


def comments(code: bytes) -> list[Span]:
    found = tokens(code) if b"#" in code else ()
    return [(token.start, token.end) for token in found if token.kind == "comment"]


def words(code: bytes) -> Iterator[re.Match[bytes]]:
    """The names, numbers and words of strings. Those of comments are left out."""
    position = 0
    for start, end in [*comments(code), (len(code), len(code))]:
        yield from _WORD.finditer(code, position, start)
        position = end


def indentation(text: bytes) -> bytes:
    return text[: len(text) - len(text.lstrip(b" \t"))]
