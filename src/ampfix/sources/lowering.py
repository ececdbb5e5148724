"""Syntax that is newer than the interpreter, respelled so that `ast` reads it.

Every line and byte column stays, so the tree's positions hold for the real text. The work is
lexical and linear: LibCST reads this syntax too, but takes half a minute over a large file and
crashes the process on a deeply nested one.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ampfix.sources.lexing import Span, Token, blank, tokens

_NAME = rb"[\w\x80-\xff]+"
_STATEMENT = rb"(?m)(?:^|[;:])[ \t]*"
_GENERIC = re.compile(rb"\b(?:def|class)[ \t]+" + _NAME + rb"[ \t]*\[")
_ALIAS = re.compile(
    _STATEMENT + rb"type([ \t]+)(?!(?:in|is|if|or|and)\b)" + _NAME + rb"[ \t]*(?:(\[)|=(?!=))"
)
_LAZY = re.compile(_STATEMENT + rb"(lazy[ \t])[ \t]*(?:import|from)\b")
_EXCEPT = re.compile(rb"(?m)^[ \t]*except[ \t*]++([\w. \t]++(?:,[\w. \t]*+)++):")
_PYTHON_2_TARGET = re.compile(rb"[^,]+,\s*[a-z_]\w*\s*")
_PARENTHESIS = re.compile(rb"[ \t]*\(")
_BETWEEN_STRINGS = re.compile(rb"(?:\s|\\\n|#[^\n]*)*+")


@dataclass(frozen=True, slots=True)
class Lowered:
    text: bytes
    spans: tuple[Span, ...] = ()
    """What was respelled. No edit may reach into it."""

    strings: frozenset[int] = frozenset()
    """The offsets of the lists that stand for f-strings and t-strings."""


def lower(code: bytes) -> Lowered:
    """`code` without the syntax of Python 3.12 and later."""
    text = bytearray(code)
    strings = list(_lower_strings(code, text, 0, len(code), depth=0))
    bare = bytearray(code)
    for token in tokens(code):
        if token.kind in ("string", "comment"):
            blank(bare, token.start, token.end)
    spans = [*strings, *_lower_statements(bytes(bare), text)]
    return Lowered(bytes(text), tuple(spans), frozenset(start for start, _ in strings))


def restore_strings(tree: ast.Module, lowered: Lowered, line_starts: Sequence[int]) -> None:
    """Turn the lists that stand for strings into the f-strings that analysis knows."""

    def restored(node: object) -> object:
        if not isinstance(node, ast.List):
            return node
        if line_starts[node.lineno - 1] + node.col_offset not in lowered.strings:
            return node
        values = [ast.copy_location(ast.FormattedValue(e, -1, None), e) for e in node.elts]
        return ast.copy_location(ast.JoinedStr([*values]), node)

    for node in reversed(list(ast.walk(tree))) if lowered.strings else ():
        for name, value in ast.iter_fields(node):
            is_list = isinstance(value, list)
            setattr(node, name, [restored(item) for item in value] if is_list else restored(value))


def _adjacent_strings(code: bytes, start: int, end: int, depth: int) -> Iterator[list[Token]]:
    run: list[Token] = []
    for token in tokens(code, start):
        if token.start >= end:
            break
        depth += (token.kind == "open") - (token.kind == "close")
        if token.kind == "string":
            if run and not _BETWEEN_STRINGS.fullmatch(code, run[-1].end, token.start):
                yield run
                run = []
            run.append(token)
        elif token.kind == "newline" and depth <= 0 and run:
            yield run
            run = []
    if run:
        yield run


def _is_readable(literal: bytes) -> bool:
    try:
        ast.parse(f"({literal.decode()})")
    except (SyntaxError, ValueError):
        return False
    return True


def _lower_strings(
    code: bytes, text: bytearray, start: int, end: int, depth: int
) -> Iterator[Span]:
    """A string that `ast` refuses becomes a list of its expressions."""
    for run in _adjacent_strings(code, start, end, depth):
        first, last = run[0].start, run[-1].end
        if all(token.fields is None for token in run) or _is_readable(code[first:last]):
            continue
        if any(code[token.end - 1] not in b"'\"" for token in run):
            continue  # Not closed: an error in any version.
        blank(text, first, last)
        text[first], text[last - 1] = b"[]"
        yield first, last
        for left, right in (field for token in run for field in token.fields or ()):
            text[left : right + 1] = code[left:right] + b","
            yield from _lower_strings(code, text, left, right, depth=1)


def _closing(bare: bytes, opening: int) -> int | None:
    depth = 0
    for token in tokens(bare, opening):
        depth += (token.kind == "open") - (token.kind == "close")
        if depth == 0:
            return token.start
    return None


def _lower_statements(bare: bytes, text: bytearray) -> Iterator[Span]:
    """`bare` is the code without its strings and comments."""
    for match in _GENERIC.finditer(bare):  # `def f[T](x)` becomes `def f(   x)`.
        opening = match.end() - 1
        if (closing := _closing(bare, opening)) is None:
            return
        parenthesis = _PARENTHESIS.match(bare, closing + 1)
        end = parenthesis.end() if parenthesis else closing + 1
        blank(text, opening, end)
        text[opening] = ord("(")
        if not parenthesis:
            text[closing] = ord(")")
        yield opening, end
    for match in _ALIAS.finditer(bare):  # `type X[T] = y` becomes `type_X[0] = y`.
        text[match.start(1) : match.end(1)] = b"_" * len(match[1])
        end = match.end()
        if match[2]:
            if (closing := _closing(bare, end - 1)) is None:
                return
            blank(text, end, closing)
            if (room := text.find(b" ", end, closing)) >= 0:
                text[room] = ord("0")
            end = closing + 1
        yield match.start(1) - len("type"), end
    for match in _EXCEPT.finditer(bare):  # `except A, B:` becomes `except A| B:`.
        if not _PYTHON_2_TARGET.fullmatch(match[1]):
            names = match[1].rstrip(b", \t").replace(b",", b"|")
            text[match.start(1) : match.end(1)] = names.ljust(len(match[1]))
            yield match.span(1)
    for match in _LAZY.finditer(bare):
        text[match.start(1) : match.end(1)] = b"pass;"
        yield match.span(1)
