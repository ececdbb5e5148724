"""IPython's additions to Python, masked so that every byte stays where it is."""

import re
from dataclasses import dataclass

from ampfix.errors import EditError, UnreadableError
from ampfix.sources import parsing
from ampfix.sources.lexing import Span, blank, end_of_statement

_NOT_SIMPLE = "the statement after its magic is not a simple one; put it in a %%time cell"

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
RUNS_A_STATEMENT = re.compile(rb"time|timeit|[lm]?prun|memit|python|pyspark")
_TIMED = re.compile(
    rb"%(?:" + RUNS_A_STATEMENT.pattern + rb")"
    rb"(?:[ \t]+(?:-[fmsulDT][ \t]+\S+|-[a-z][ \t]*\d*)(?=[ \t]))*[ \t]+(?=\S)"
)


@dataclass(frozen=True, slots=True)
class Masked:
    code: bytes
    spans: tuple[Span, ...] = ()
    timed: tuple[Span, ...] = ()
    """Statements after `%time`. They are code, but must stay on their line."""

    hidden: tuple[tuple[int, str], ...] = ()
    """Where code had to be masked with its magic, and why."""


def check_edit(masked: Masked, start: int, end: int, text: bytes) -> None:
    """Raises if the text from `start` to `end` cannot be replaced."""
    if any(start < right and left < end for left, right in masked.spans):
        raise EditError("the edit would change a magic or a shell command")
    if b"\n" in text and any(left <= start < right for left, right in masked.timed):
        raise EditError("the statement has to stay on the line of its magic")


def mask(code: bytes) -> Masked:
    """Hide the magics, `!` commands and `?` queries that stand where a statement may begin."""
    text = bytearray(code)
    spans, timed, hidden = [], [], []
    position = 0
    while position < len(code):
        if not (match := _MAGIC.match(code, position)):
            position = end_of_statement(code, position)
            continue
        position = match.end() + 1
        start, end = match.span("value" if match["value"] else "line")
        if prefix := _TIMED.match(code, start, end):
            if _is_simple_statement(code[prefix.end() : end]):
                # `x = %time f()` gives the value of `f()`; the others give their own results.
                gives_value = prefix[0].split()[0] == b"%time"
                stand_in = b"pass;" if match["line"] else b"" if gives_value else b"_;"
                text[start : prefix.end()] = stand_in.ljust(prefix.end() - start)
                spans.append(prefix.span())
                timed.append((prefix.end(), end))
                continue
            hidden.append((start, _NOT_SIMPLE))
        blank(text, start, end)
        fits = match["line"] and text[start : start + 4] == b"    "
        stand_in = b"pass" if fits else b"_"
        text[start : start + len(stand_in)] = stand_in
        spans.append((start, end))
    return Masked(bytes(text), tuple(spans), tuple(timed), tuple(hidden))


def _is_simple_statement(code: bytes) -> bool:
    try:
        parsing.parse(b"pass;" + code)
    except UnreadableError:
        return False
    return True
