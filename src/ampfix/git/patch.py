"""Patches that `git apply` accepts, whatever the files' encodings, line ends and names."""

import difflib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ampfix.results import FileChange

_CONTEXT = 3
_LINE = re.compile(rb"[^\n]*\n|[^\n]+")
_NEEDS_QUOTES = re.compile(rb'["\\\x00-\x1f\x7f]')


@dataclass(frozen=True, slots=True)
class Hunk:
    old: range
    new: range
    """The lines that it covers, counted from 0."""

    lines: tuple[tuple[str, bytes], ...]
    """Each line with its sign: `" "`, `"-"` or `"+"`."""

    @property
    def header(self) -> str:
        old, new = (f"{r.start + bool(r)},{len(r)}" for r in (self.old, self.new))
        return f"@@ -{old} +{new} @@"


def lines_of(data: bytes) -> list[bytes]:
    """Lines as git sees them: only `\\n` ends one."""
    return _LINE.findall(data)


def hunks(old: Sequence[bytes], new: Sequence[bytes]) -> Iterator[Hunk]:
    # The equal start and end are set aside: `difflib` is slow on long, repetitive files.
    shortest = min(len(old), len(new))
    head = next((i for i in range(shortest) if old[i] != new[i]), shortest)
    tail = next((i for i in range(shortest - head) if old[~i] != new[~i]), shortest - head)
    if len(old) == len(new) == head:
        return
    lead, trail = min(head, _CONTEXT), min(tail, _CONTEXT)
    head, tail = head - lead, tail - trail
    a, b = old[head : len(old) - tail], new[head : len(new) - tail]
    # The outer context is made unique, so that no change slides past it: git takes a hunk that
    # has no context after it for the end of the file.
    first, second = ([*range(lead), *x[lead : len(x) - trail], *range(-trail, 0)] for x in (a, b))
    for group in difflib.SequenceMatcher(None, first, second).get_grouped_opcodes(_CONTEXT):
        lines: list[tuple[str, bytes]] = []
        for tag, i, j, k, m in group:
            if tag == "equal":
                lines += [(" ", line) for line in a[i:j]]
            else:
                lines += [("-", line) for line in a[i:j]] + [("+", line) for line in b[k:m]]
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = group[0], group[-1]
        yield Hunk(
            range(head + old_start, head + old_end),
            range(head + new_start, head + new_end),
            tuple(lines),
        )


def _name(side: str, path: str) -> bytes:
    name = os.fsencode(f"{side}/{path}")
    quoted = _NEEDS_QUOTES.sub(lambda match: b"\\%03o" % match[0][0], name)
    return name if quoted == name else b'"%s"' % quoted


def patch(files: Mapping[str, FileChange]) -> bytes:
    """One patch for `files`. Inside a repository, git wants their paths from its root."""
    parts = []
    for path, change in files.items():
        old, new = _name("a", path), _name("b", path)
        end = b"\t\n" if b" " in old else b"\n"
        parts += [b"diff --git %s %s\n" % (old, new), b"--- " + old + end, b"+++ " + new + end]
        for hunk in hunks(lines_of(change.before), lines_of(change.after)):
            parts.append(f"{hunk.header}\n".encode())
            for sign, line in hunk.lines:
                missing = b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n"
                parts.append(sign.encode() + line + missing)
    return b"".join(parts)
