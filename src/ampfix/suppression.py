"""`# ampfix: ignore[rule]` and `# ampfix: skip-file`."""

import ast
import contextlib
import io
import re
import tokenize
from functools import lru_cache

from ampfix.analysis.syntax.nodes import statement_of
from ampfix.sources.source import Source

_DIRECTIVE = re.compile(r"#\s*ampfix:\s*(?:(skip-file)|ignore(?:\s*\[([^\]]*)\]|(?![\w\[-])))")
_EVERY_RULE = "*"
_WHOLE_FILE = 0


@lru_cache(maxsize=64)
def _directives(code: bytes) -> dict[int, set[str]]:
    """The rules silenced on each line. A comment on a line of its own covers the next code."""
    silenced: dict[int, set[str]] = {}
    waiting: set[str] = set()
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(code.decode(errors="replace")).readline):
            if token.type == tokenize.COMMENT and (match := _DIRECTIVE.search(token.string)):
                rules = {name.strip() for name in (match[2] or _EVERY_RULE).split(",")}
                if match[1]:
                    silenced[_WHOLE_FILE] = rules
                elif token.line.lstrip().startswith("#"):
                    waiting |= rules
                else:
                    silenced.setdefault(token.start[0], set()).update(rules)
            elif waiting and token.string.strip() and token.type != tokenize.COMMENT:
                silenced.setdefault(token.start[0], set()).update(waiting)
                waiting = set()
    return silenced


def skips_file(source: Source) -> bool:
    return b"skip-file" in source.data and _WHOLE_FILE in _directives(source.code)


def silences(source: Source, at: ast.AST | int, rule: str) -> bool:
    """Whether a comment silences `rule` for the statement of a node, or the line of an offset."""
    if b"ampfix:" not in source.data:
        return False
    if isinstance(at, int):
        first = last = source.code.count(b"\n", 0, at) + 1
    else:
        statement = statement_of(at)
        first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", ())])
        body = getattr(statement, "body", None)
        last = max(statement.lineno, body[0].lineno - 1) if body else statement.end_lineno or first
    directives = _directives(source.code)
    lines = [_WHOLE_FILE, *range(first, last + 1)]
    return any(directives.get(line, set()) & {rule, _EVERY_RULE} for line in lines)
