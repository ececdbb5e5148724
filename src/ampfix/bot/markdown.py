"""Markdown in which a repository's content stays text.

Each forge has its own mentions, references and commands, and backslashes do not stop them all.
None acts inside a code span, so whatever is not a plain word goes into one. No line break gets
through, so nothing can start a line, as GitLab's quick actions and all block markup must.
"""

import os
import re
from itertools import groupby
from urllib.parse import quote

from ampfix.escaping import printable

_WORD = re.compile(r"`[^`\s](?:[^`]*[^`\s])?`\S*|\S+")
_PLAIN = re.compile(
    r"""[("']?(?:[A-Za-z0-9]+(?:['-][A-Za-z]+[0-9]*)*|[0-9]+(?:[.,][0-9]+)?%?)["']?\)?[,.;:?]?"""
)
_QUOTED = re.compile(r"`([^`]+)`")
_ISSUE = re.compile(r"(#|/issues/)(?=\d)")
_WORD_JOINER = "\u2060"


def code(text: str) -> str:
    """A code span. Characters that cannot be seen are spelled out."""
    # "closes #1" is looked for in the raw text, and a squash makes that a commit message.
    text = _ISSUE.sub(rf"\1{_WORD_JOINER}", printable(text))
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    pad = " " if "`" in text or not text else ""
    return f"{fence}{pad}{text}{pad}{fence}"


def prose(text: str, limit: int = 1000) -> str:
    """One line of sentences that may quote code or name files."""
    text = " ".join(text.split())
    if len(text) > limit:
        return f"{prose(text[:limit], limit)} …"
    parts = []
    for plain, group in groupby(_WORD.findall(text), lambda word: bool(_PLAIN.fullmatch(word))):
        run = " ".join(group)
        parts.append(run if plain else _code_in_sentence(run))
    return " ".join(parts)


def _code_in_sentence(run: str) -> str:
    end = run[-1] if len(run) > 1 and run[-1] in ",.;:" else ""
    run = run.removesuffix(end)
    if run[0] == "(" and run[-1] == ")" and run[1:-1] and not {"(", ")"} & set(run[1:-1]):
        return f"({code(_QUOTED.sub(_unquote, run[1:-1]))}){end}"
    return code(_QUOTED.sub(_unquote, run)) + end


def _unquote(match: re.Match[str]) -> str:
    return match[1]


def quote_path(path: str) -> str:
    return quote(os.fsencode(path))


def link(label: str, url: str) -> str:
    """`label` is Markdown already."""
    return f"[{label}]({quote(url, safe='%/:#')})"
