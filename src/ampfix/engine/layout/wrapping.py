"""Line breaks for a statement that was laid out by hand, which keep the rest of it as it is."""

import re
import textwrap
from collections.abc import Iterator

from ampfix.engine.pragmas import without_pragmas
from ampfix.sources.lexing import tokens
from ampfix.sources.logical_lines import indentation

_LENGTH_PRAGMA = re.compile(rb"(?i)#\s*(?:noqa(?!:)|noqa:.*\bE501|pylint:.*line-too-long)")
_LINE_ENDS = re.compile(rb"[ \t]*(?:#|\n)")
_COMMA = re.compile(rb", *(?=[^\s#)\]}])")


def width(text: bytes) -> int:
    return len(text.decode().expandtabs(4))


def long_lines(text: bytes, limit: int) -> int:
    """How many lines a linter would find too long."""
    rows = (
        row for row in text.split(b"\n") if width(row) > limit and not _LENGTH_PRAGMA.search(row)
    )
    return sum(width(without_pragmas(row)) > limit for row in rows)


def _filled(prose: str, lead: str, limit: int) -> bytes:
    wrapper = textwrap.TextWrapper(
        limit, lead, lead, break_long_words=False, break_on_hyphens=False
    )
    return wrapper.fill(" ".join(prose.split())).encode()


def wrapped_comment(text: bytes, limit: int) -> bytes:
    return _filled(
        text.decode().strip().removeprefix("#"), f"{indentation(text).decode()}# ", limit
    )


def wrapped_docstring(text: bytes, limit: int) -> bytes:
    """Only the paragraphs that have a long line are filled again."""
    lead = indentation(text).decode()

    def filled(paragraph: bytes) -> bytes:
        if not long_lines(paragraph, limit):
            return paragraph
        body, closer, _ = paragraph.partition(f'\n{lead}"""'.encode())
        return _filled(body.decode(), lead, limit) + closer

    return b"\n\n".join(map(filled, text.split(b"\n\n")))


def _gaps(text: bytes) -> Iterator[tuple[int, int, int, int]]:
    """The spaces that begin a line or follow a comma, each with its bracket and its depth."""
    opened: list[int] = []
    position = 0
    for token in tokens(text):
        for comma in _COMMA.finditer(text, position, token.start + 1) if opened else ():
            yield comma.start() + 1, comma.end(), opened[-1], len(opened)
        position = token.end
        if token.kind == "open":
            opened.append(token.start)
        elif token.kind == "close" and opened:
            opened.pop()
        elif token.kind == "newline" and opened:
            yield position, position + len(indentation(text[position:])), opened[-1], len(opened)


def _row_start(text: bytes, offset: int) -> int:
    return text.rfind(b"\n", 0, offset) + 1


def _visual_indent(text: bytes, bracket: int) -> bytes | None:
    """What lines text up after a bracket; None if the bracket ends its line."""
    if _LINE_ENDS.match(text, bracket + 1):
        return None
    row = text[_row_start(text, bracket) : bracket + 1]
    return indentation(row) + b" " * len(row.lstrip().decode())


def aligned(text: bytes) -> bytes:
    """Continuation lines under the text that follows their bracket, as PEP 8 has them."""
    done, shift, moves = text, 0, [(0, 0)]
    for start, end, bracket, _ in _gaps(text):
        if text[start - 1 : start] == b"\n" and text[end : end + 1] not in b")]}\n":
            moved = next(by for at, by in reversed(moves) if at <= bracket)
            if (indent := _visual_indent(done, bracket + moved)) is not None:
                done = done[: start + shift] + indent + done[end + shift :]
                shift += len(indent) - (end - start)
                moves.append((end, shift))
    return done


def broken_at_comma(text: bytes, limit: int) -> bytes | None:
    """The statement with one more break in each long line, if that is enough."""
    while count := long_lines(text, limit):
        options = (option for option in _breaks(text, limit) if long_lines(option, limit) < count)
        if (better := next(options, None)) is None:
            return None
        text = better
    return text


def _breaks(text: bytes, limit: int) -> Iterator[bytes]:
    """The outermost commas first, and of those the last."""
    gaps = list(_gaps(text))
    for start, end, bracket, _ in sorted(gaps, key=lambda gap: (gap[3], -gap[0])):
        first = _row_start(text, start)
        row = text[first:].partition(b"\n")[0]
        if first < start <= first + limit and long_lines(row, limit):
            row_end = first + len(row)
            if not any(start < opener < row_end < at for at, _, opener, _ in gaps):
                indent = _visual_indent(text, bracket) or indentation(row)
                yield text[:start] + b"\n" + indent + text[end:]
