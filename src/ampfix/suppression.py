"""`# ampfix: ignore[rule]` and `# ampfix: skip-file`."""

import ast
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache

from ampfix.analysis.syntax.nodes import statement_of
from ampfix.errors import UnreadableError
from ampfix.results import Place
from ampfix.sources.lexing import tokens
from ampfix.sources.logical_lines import logical_lines
from ampfix.sources.source import Source
from ampfix.sources.workspace import Workspace

_DIRECTIVE = re.compile(
    r"""(?ix) \#\s*ampfix\ ?:\s* (?: (?P<file>(?:skip|ignore)[-_\ ]?file)
    | (?:ignore|noqa|disable|skip) (?: \s*[\[=] (?P<rules>[^\]\#]*) | (?![\w-]) )
    | (?P<unknown>[\w-]+) \s* (?:[\[\#]|$) )"""
)
_CODE = re.compile(rb"(?:\s++|#[^\n]*+)*+")
_EVERY_RULE = "*"
_WHOLE_FILE = 0


def _rules(directive: re.Match[str]) -> list[str] | None:
    """The rules that a directive names, before any `-- reason`. None if it is not understood."""
    listed = (directive["rules"] or "").partition(" -- ")[0]
    return None if directive["unknown"] else re.findall(r"""[^\s,;'"]+""", listed)


def _comments(code: bytes) -> Iterator[tuple[int, int, list[str] | None]]:
    """Each directive's offset, that of the code that it is about (-1 for the file), and its rules.

    A comment on a line of its own is about the next code.
    """
    with suppress(RecursionError):
        for kind, start, end, _ in tokens(code) if b"ampfix" in code.lower() else ():
            if kind == "comment" and (match := _DIRECTIVE.search(code[start:end].decode())):
                rules = _rules(match)
                is_alone = not code[code.rfind(b"\n", 0, start) + 1 : start].strip()
                following = _CODE.match(code, end) if is_alone else None
                yield start, -1 if match["file"] else following.end() if following else start, rules


@lru_cache(maxsize=64)
def _directives(code: bytes) -> dict[int, set[str]]:
    """The rules silenced on each line."""
    silenced = defaultdict(set)
    line, position = 1, 0
    for _, about, rules in _comments(code):
        if about >= 0:
            line, position = line + code.count(b"\n", position, about), about
        silenced[line if about >= 0 else _WHOLE_FILE].update(rules or [_EVERY_RULE])
    return silenced


def directive_in(comment: bytes) -> bytes:
    """The part of a comment that silences rules for a statement, if any."""
    text = comment.decode()
    match = _DIRECTIVE.search(text)
    if not match or match["file"]:
        return b""
    return (match[0].rstrip("# ") + "]" * text.startswith("]", match.end())).encode()


def skips_file(source: Source) -> bool:
    return _WHOLE_FILE in _directives(source.code)


def _logical_line(code: bytes, offset: int) -> tuple[int, int]:
    """The numbers of the first and last physical line of the statement or header at `offset`."""
    lines = logical_lines(code)
    line = lines[max(bisect_right(lines, offset, key=lambda line: line.start) - 1, 0)]
    start, end = (line.start, line.end) if line.start <= offset <= line.end else (offset, offset)
    first = code.count(b"\n", 0, start) + 1
    return first, first + code.count(b"\n", start, end)


def silences(source: Source, at: ast.AST | int, rule: str, known: Collection[str] = ()) -> bool:
    """Whether a comment silences `rule` for the statement of a node or of an offset.

    A name that is not among the `known` rules may be meant for any, and so silences all.
    """
    if not (directives := _directives(source.code)):
        return False
    if isinstance(at, int):
        first, last = _logical_line(source.code, at)
    else:
        statement = statement_of(at)
        first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", ())])
        body = getattr(statement, "body", None)
        last = max(statement.lineno, body[0].lineno - 1) if body else statement.end_lineno or first
    lines = [_WHOLE_FILE, *range(first, last + 1)]
    names = {name for line in lines for name in directives.get(line, ())}
    return any(name in (rule, _EVERY_RULE) or (known and name not in known) for name in names)


def unknown_names(
    workspace: Workspace, known: Collection[str]
) -> Iterator[tuple[Place, str | None]]:
    """Each name in a comment that is no `known` rule; None for an unknown directive."""
    for path, source in workspace.sources.items():
        with suppress(UnreadableError):
            for offset, _, rules in _comments(source.code) if path in workspace.editable else ():
                if rules is None:
                    yield source.place(offset), None
                for name in rules or ():
                    if name != _EVERY_RULE and name not in known:
                        yield source.place(offset), name
