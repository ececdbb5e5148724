"""Just enough of a tokenizer to tell code from strings and comments, in any Python 3.

`tokenize` will not do: it stops at a magic, and knows only its own version's f-strings.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple, cast

Span = tuple[int, int]
Kind = Literal["comment", "string", "open", "close", "newline", "mark"]


class Token(NamedTuple):
    kind: Kind
    start: int
    end: int
    fields: tuple[Span, ...] | None = None
    """For an f-string or t-string, where its expressions are."""


_TOKEN = re.compile(
    rb"""(?x) [^\#"'()\[\]{}\n\\=!<>:]*+ (?:
      (?P<comment>\#[^\n]*) | (?P<string>\"\"\"|'''|"|')
    | (?P<open>[(\[{]) | (?P<close>[)\]}]) | (?P<newline>\n)
    | \\\n? | [=!<>]= | [<>] | (?P<mark>[!:=]) )"""
)
_PREFIX = re.compile(rb"(?<![\w\x80-\xff])(?i:[bft]r|r[bft]|[rbuft])\Z")
_IN_STRING = re.compile(rb"""\\N\{[\w -]+\}|\\[^{]|\{\{?|\"\"\"|'''|["'\n]""")
_BRACE = re.compile(rb"[{}]")


def tokens(code: bytes, position: int = 0) -> Iterator[Token]:
    """The comments, strings, brackets, line ends and `!`, `:` and `=` from `position` on."""
    while match := _TOKEN.match(code, position):
        position, kind = match.end(), match.lastgroup
        if kind == "string":
            token = _string(code, match)
            position = token.end
            yield token
        elif kind:
            yield Token(cast(Kind, kind), match.start(kind), position)


def _string(code: bytes, opening: re.Match[bytes]) -> Token:
    quote, start = opening["string"], opening.start("string")
    letters = _PREFIX.search(code, max(opening.start(), start - 2), start)
    prefix = letters[0].lower() if letters else b""
    has_fields = b"f" in prefix or b"t" in prefix
    fields: list[Span] = []
    position, end = opening.end(), len(code)
    while match := _IN_STRING.search(code, position):
        position = match.end()
        if match[0].startswith(quote):
            end = match.start() + len(quote)
            break
        if match[0] == b"\n" and len(quote) == 1:
            end = match.start()
            break
        if match[0] == b"{" and has_fields:
            position = _field(code, position, fields)
    return Token("string", start - len(prefix), end, tuple(fields) if has_fields else None)


def _field(code: bytes, start: int, fields: list[Span]) -> int:
    """Note the expressions of the replacement field at `start`, and return its end."""
    depth = 0
    for token in tokens(code, start):
        if depth == 0 and token.kind in ("close", "mark"):
            fields.append((start, token.start))
            position = token.start
            while (brace := _BRACE.search(code, position)) and brace[0] == b"{":
                position = _field(code, brace.end(), fields)
            return brace.end() if brace else len(code)
        depth += (token.kind == "open") - (token.kind == "close")
    return len(code)


def end_of_statement(code: bytes, start: int) -> int:
    """The offset after the logical line that begins at `start`."""
    depth = 0
    for token in tokens(code, start):
        if token.kind == "newline" and depth <= 0:
            return token.end
        depth += (token.kind == "open") - (token.kind == "close")
    return len(code)


_BLANKS = bytes(byte if byte == ord("\n") else ord(" ") for byte in range(256))


def blank(text: bytearray, start: int, end: int) -> None:
    """Turn a span into spaces, so that every line and column stays where it is."""
    text[start:end] = text[start:end].translate(_BLANKS)
