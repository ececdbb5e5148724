"""Patches that `git apply` accepts, whatever the files' encodings, line ends and names."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ampfix.results import FileChange
from ampfix.sources.comparing import runs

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


def hunks(old: Sequence[bytes], new: Sequence[bytes], context: int = _CONTEXT) -> Iterator[Hunk]:
    groups: list[list[tuple[range, range]]] = []
    for gone, added in runs(old, new, equal=False):
        if not groups or gone.start - groups[-1][-1][0].stop > 2 * context:
            groups.append([])
        groups[-1].append((gone, added))
    for group in groups:
        first_gone, first_added = group[0]
        lead = min(first_gone.start, context)
        position = first_gone.start - lead
        lines: list[tuple[str, bytes]] = []
        for gone, added in group:
            lines += [(" ", line) for line in old[position : gone.start]]
            lines += [("-", old[n]) for n in gone] + [("+", new[n]) for n in added]
            position = gone.stop
        trail = old[position : position + context]
        yield Hunk(
            range(first_gone.start - lead, gone.stop + len(trail)),
            range(first_added.start - lead, added.stop + len(trail)),
            (*lines, *((" ", line) for line in trail)),
        )


def _name(side: str, path: str) -> bytes:
    name = os.fsencode(f"{side}/{path}")
    quoted = _NEEDS_QUOTES.sub(lambda match: b"\\%03o" % match[0][0], name)
    return name if quoted == name else b'"%s"' % quoted


def patch(files: Mapping[str, FileChange], whole: Collection[str] = ()) -> bytes:
    """One patch for `files`. Those in `whole` have all their other lines as context."""
    parts = []
    for path, change in files.items():
        old, new = _name("a", path), _name("b", path)
        end = b"\t\n" if b" " in old else b"\n"
        parts += [b"diff --git %s %s\n" % (old, new), b"--- " + old + end, b"+++ " + new + end]
        before, after = lines_of(change.before), lines_of(change.after)
        for hunk in hunks(before, after, len(before) if path in whole else _CONTEXT):
            parts.append(f"{hunk.header}\n".encode())
            for sign, line in hunk.lines:
                missing = b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n"
                parts.append(sign.encode() + line + missing)
    return b"".join(parts)
