"""Edits a cell's source inside a notebook's JSON text, leaving every other byte as it is."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from ampfix.sources.lexing import Span

Key = tuple[str | int, ...]
"""The way from the top of a JSON document to a value."""

_SPACE = re.compile(r"[ \t\r\n]*")
_STRING = re.compile(r'"((?:[^"\\]++|\\.)*+)"')
_CHARACTER = re.compile(r"(?i)\\ud[89ab]..\\ud[c-f]..|\\u....|\\.|.", re.DOTALL)
_NEWLINES = ("\\n", "\\u000a", "\\u000A")
_DECODER = json.JSONDecoder()


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def locate(text: str, keys: Sequence[Key]) -> dict[Key, Span]:
    """Where the values at `keys` lie in a valid JSON document."""
    on_the_way = {key[:length] for key in keys for length in range(len(key))}
    wanted, spans = set(keys), {}

    def walk(position: int, key: Key) -> int:
        if key not in on_the_way or text[position] not in "[{":
            end: int = _DECODER.raw_decode(text, position)[1]
            if key in wanted:
                spans[key] = position, end
            return end
        is_object, index = text[position] == "{", 0
        position = _after_space(text, position + 1)
        while text[position] not in "]}":
            name: str | int = index
            if is_object:
                name, position = _DECODER.raw_decode(text, position)
                position = _after_space(text, _after_space(text, position) + 1)
            position = _after_space(text, walk(position, (*key, name)))
            if text[position] == ",":
                position = _after_space(text, position + 1)
            index += 1
        return position + 1

    walk(_after_space(text, 0), ())
    return spans


class _Character(NamedTuple):
    spelling: str
    gap: str = ""
    """What follows it when it ends an item of the list: a quote, a comma, space and a quote."""


_plain = lru_cache(maxsize=1024)(_Character)


def _characters(value: str, items: list[re.Match[str]]) -> Iterator[_Character]:
    for item, following in zip(items, [*items[1:], None], strict=True):
        *inner, last = _CHARACTER.findall(item[1])
        yield from map(_plain, inner)
        yield _Character(last, value[item.end(1) : following.start(1)] if following else "")


def rewrite(value: str, edits: Sequence[tuple[int, int, str]], length: int, escape: bool) -> str:
    """The JSON `value`, a string or a list of them, after `edits` and cut to `length` characters.

    The edits count characters of the joined text, and may reach past its end. A list of lines
    stays one; `escape` writes new characters beyond ASCII as `\\uXXXX`.
    """
    items = [item for item in _STRING.finditer(value) if item[1]]
    is_list = value.startswith("[")
    if not length:
        return "[]" if is_list else '""'
    old = list(_characters(value, items))
    by_lines = is_list and all((c.spelling in _NEWLINES) == bool(c.gap) for c in old[:-1])
    new: list[_Character] = []
    position = 0
    for start, end, text in edits:
        new += old[position:start]
        new += [_Character(json.dumps(c, ensure_ascii=escape)[1:-1]) for c in text]
        position = end
    new = [*new, *old[position:]][:length]
    if by_lines:
        margin = value[1 : value.index('"')]
        gap = next((c.gap for c in old if c.gap and c.gap.count('"') == 2), f'",{margin or " "}"')
        new = [c._replace(gap=gap) if c.spelling in _NEWLINES and not c.gap else c for c in new]
    body = "".join(c.spelling + c.gap for c in new[:-1]) + new[-1].spelling
    return value[: items[0].start(1)] + body + value[items[-1].end(1) :]
