"""IPython's additions to Python, masked so that every byte stays where it is."""

import re
from dataclasses import dataclass

from ampfix.errors import UnreadableError
from ampfix.sources import parsing
from ampfix.sources.lexing import Span, blank, end_of_statement

_CELL_MAGIC = re.compile(
    rb"(?:[ \t]*(?:#[^\r\n]*)?(?:\r\n|\r|\n))*+[ \t]*%%(\w+)([^\r\n]*)(?:\r\n|\r|\n|\Z)"
)
_RUNS_ITS_BODY = {b"time", b"timeit", b"capture", b"prun", b"debug", b"memit", b"wandb"}
_WRITES_ITS_BODY = {b"writefile", b"file"}

_REST = rb"(?:\\\n|[^\n])*+"
_COMMANDS = (
    rb"pip3?|conda|mamba|cd|ls|ll|cat|cp|mv|rm|mkdir|env|run|load_ext|matplotlib|tensorboard"
)
_MAGIC = re.compile(
    rb"[ \t]*+(?:[\w.,()\[\]* \t]++=[ \t]*(?P<value>[!%]" + _REST + rb")"
    rb"|(?P<line>[!%?]" + _REST + rb"|[\w.*()\[\]]++\?\??[ \t]*(?=\n)"
    rb"|(?:"
    + _COMMANDS
    + rb")[ \t]+(?!(?:if|in|is|or|and)\b)(?:[\w~\"'$]|-+\w|\.*/|\.\.)"
    + _REST
    + rb"))"
)
_TIMED = re.compile(rb"%(?:time|timeit|prun|memit)(?:[ \t]+-[a-z][ \t]*\d*(?=[ \t]))*[ \t]+(?=\S)")


@dataclass(frozen=True, slots=True)
class Masked:
    code: bytes
    spans: tuple[Span, ...] = ()
    timed: tuple[Span, ...] = ()
    """Statements after `%time`. They are code, but must stay on their line."""


def header_length(cell: bytes) -> int | None:
    """How much of a cell comes before its Python, as `%%time` does. None if it holds no Python."""
    length = 0
    while match := _CELL_MAGIC.match(cell, length):
        if match[1] in _WRITES_ITS_BODY and match[2].rstrip(b" \t'\"").endswith(b".py"):
            raise UnreadableError("it writes a Python file, which is analysed only once saved")
        if match[1] not in _RUNS_ITS_BODY:
            return None
        length = match.end()
    return length


def mask(code: bytes) -> Masked:
    """Hide the magics, `!` commands and `?` queries that stand where a statement may begin."""
    text = bytearray(code)
    spans, timed = [], []
    position = 0
    while position < len(code):
        if not (match := _MAGIC.match(code, position)):
            position = end_of_statement(code, position)
            continue
        position = match.end() + 1
        start, end = match.span("value" if match["value"] else "line")
        prefix = _TIMED.match(code, start, end) if match["line"] else None
        if prefix and _is_simple_statement(code[prefix.end() : end]):
            text[start : prefix.end()] = b"pass;".ljust(prefix.end() - start)
            spans.append(prefix.span())
            timed.append((prefix.end(), end))
            continue
        blank(text, start, end)
        fits = match["line"] and text[start : start + 4] == b"    "
        stand_in = b"pass" if fits else b"_"
        text[start : start + len(stand_in)] = stand_in
        spans.append((start, end))
    return Masked(bytes(text), tuple(spans), tuple(timed))


def _is_simple_statement(code: bytes) -> bool:
    try:
        parsing.parse(b"pass;" + code)
    except UnreadableError:
        return False
    return True
