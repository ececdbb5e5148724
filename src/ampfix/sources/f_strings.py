"""Keeps an edit inside an f-string within what Python allowed there before 3.12."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from ampfix.errors import EditError
from ampfix.sources.lexing import Token, tokens
from ampfix.sources.source import Edit

_OPENING = re.compile(rb"""(?i)["'](?:(?<=\W[ft].)|(?<=[ft]r.)|(?<=r[ft].)|(?<=^[ft].))""")
_SWAP = str.maketrans("'\"", "\"'")


def requoted(code: bytes, edits: Sequence[Edit]) -> Iterator[Edit]:
    """The edits, in the other kind of quotes where theirs would end an f-string."""
    strings = _f_strings(code)
    for edit in edits:
        index = bisect_right(strings, edit.start, key=lambda token: token.start)
        quotes = list(_enclosing_quotes(code, strings[index - 1], edit)) if index else []
        yield _avoiding(quotes, edit) if quotes else edit


# Review edits the same code once for each fix.
@lru_cache(maxsize=8)
def _f_strings(code: bytes) -> Sequence[Token]:
    return [token for token in tokens(code) if token.fields] if _OPENING.search(code) else []


def _enclosing_quotes(code: bytes, string: Token, edit: Edit) -> Iterator[str]:
    for start, end in string.fields or ():
        if not start <= edit.start <= edit.end <= end:
            continue
        if code.startswith(b"=", end):
            raise EditError("the f-string prints this code itself")
        opening = code[string.start : start].lstrip(b"fFrRtT").decode()
        yield opening[:3] if opening[:3] == opening[0] * 3 else opening[0]
        for inner in tokens(code[:end], start):
            yield from _enclosing_quotes(code, inner, edit)


def _avoiding(quotes: list[str], edit: Edit) -> Edit:
    banned = [*quotes, "\\", "#", *"\n" * any(len(quote) == 1 for quote in quotes)]
    for text in (edit.text, edit.text.translate(_SWAP)):
        if not any(mark in text for mark in banned):
            return replace(edit, text=text)
    raise EditError("before Python 3.12, the f-string cannot hold the new code")
