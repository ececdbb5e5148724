"""Keeps `# ampfix: ignore`, `# noqa` and `# type: ignore` with the code that they are about."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ampfix.overlay import Shifts
from ampfix.sources.lexing import Span, tokens
from ampfix.sources.logical_lines import Line, comments, logical_lines, words
from ampfix.sources.passage import Splice, spliced
from ampfix.sources.source import Edit, Source
from ampfix.suppression import directive_in

_OF_ONE_LINE = re.compile(
    rb"""(?ix) \#\s* (?: noqa | nosec | (?:type|pyright|ty|pyrefly):\s*ignore
    | (?:pylint|pytype):\s*disable= | pragma:\s*no\ ?(?:cover|branch) )"""
)


def _pragmas(code: bytes) -> Iterator[Span]:
    """The comments for other tools, which hold for one physical line."""
    for start, end in comments(code):
        if found := _OF_ONE_LINE.search(code, start, end):
            yield found.start(), end


def without_pragmas(code: bytes) -> bytes:
    return spliced(code, [(*_with_gap(code, span), b"") for span in _pragmas(code)])


def _with_gap(code: bytes, span: Span) -> Span:
    return len(code[: span[0]].rstrip(b" \t")), span[1]


@dataclass(frozen=True, slots=True)
class _Part:
    """A logical line that has some of an edited statement's code."""

    line: Line
    kept: list[int]
    """Where the words stand that the edits left in place."""
    has_moved_code: bool

    @property
    def is_remnant(self) -> bool:
        """Whether only names of methods are left, as of `f(x).backward()` once `f(x)` is named."""
        names = (at for at in self.kept if not self.line.text.endswith(b".", 0, at))
        return not self.has_moved_code and next(names, None) is None


def carried(before: Source, edits: Sequence[Edit], after: Source) -> list[Edit]:
    """Further edits to `after`, for the parts into which `edits` have split a statement."""
    if not _may_hold_pragma(before.code):
        return []
    shifts, found = Shifts(edits), list[Splice]()
    for start, line in _edited_statements(before.code, edits):
        own, code = shifts.edits_within(line.start, line.end), before.code[start : line.end]
        if own and _may_hold_pragma(code):
            new_lines = logical_lines(after.code)
            first, last = (
                bisect_left(new_lines, shifts.after(offset), key=lambda new: new.start)
                for offset in (start, line.end + 1)
            )
            removed = [before.code[edit.start : edit.end] for edit in own]
            parts = list(_parts(new_lines[first:last], removed, shifts))
            if len(parts) > 1:
                found += _carry(before.code[start : line.start], line, own, parts)
            elif parts and not parts[0].has_moved_code:
                found += _carry_within(line, parts[0].line, shifts)
    return [Edit(before.path, start, end, text.decode()) for start, end, text in sorted(found)]


def _may_hold_pragma(code: bytes) -> bool:
    return bool(_OF_ONE_LINE.search(code)) or b"ampfix" in code.lower()


def _edited_statements(code: bytes, edits: Iterable[Edit]) -> Iterator[tuple[int, Line]]:
    """Each statement at or before an edit, with the offset at which the comments over it begin."""
    lines = logical_lines(code)
    for number in {bisect_right(lines, e.start, key=lambda line: line.start) - 1 for e in edits}:
        if number >= 0 and not lines[number].is_comment:
            above = (lines[n] for n in reversed(range(number)) if not lines[n].is_comment)
            yield next((line.end + 1 for line in above), 0), lines[number]


def _parts(lines: Iterable[Line], removed: Iterable[bytes], shifts: Shifts) -> Iterator[_Part]:
    moved = [found for code in removed if (found := [word[0] for word in words(code)])]
    for line in lines:
        own = list(words(line.text))
        kept = [word.start() for word in own if not shifts.is_new(line.start + word.start())]
        has_moved_code = any(_is_subsequence(code, (word[0] for word in own)) for code in moved)
        if kept or has_moved_code:
            yield _Part(line, kept, has_moved_code)


def _is_subsequence(wanted: Iterable[bytes], remaining: Iterator[bytes]) -> bool:
    return all(word in remaining for word in wanted)


def _directives(code: bytes) -> list[bytes]:
    return [found for start, end in comments(code) if (found := directive_in(code[start:end]))]


def _carry(above: bytes, old: Line, edits: list[Edit], parts: list[_Part]) -> Iterator[Splice]:
    """`above` has the comments over the statement, which stay over the start of its text."""
    pragmas = [
        old.text[start:end]
        for start, end in _pragmas(old.text)
        if any(old.text.rfind(b"\n", 0, start) < edit.end - old.start <= start for edit in edits)
    ]
    first = next((part for part in parts if part.kept), parts[0])
    for part in parts:
        line = part.line
        for span in _pragmas(line.text) if part.is_remnant else ():
            start, end = _with_gap(line.text, span)
            if not directive_in(line.text[start:end]):
                yield line.start + start, line.start + end, b""
        wanted = [
            *(() if part.is_remnant else pragmas),
            *_directives(old.text),
            *(() if part is first else _directives(above)),
        ]
        added = b""
        for comment in wanted:
            added += b"" if comment in line.text + added else b"  " + comment
        if added:
            yield line.end, line.end, added


def _line_ends(code: bytes) -> list[int]:
    """Where a comment can stand: not in a string, nor after a backslash."""
    return [*(token.start for token in tokens(code) if token.kind == "newline"), len(code)]


def _carry_within(old: Line, new: Line, shifts: Shifts) -> Iterator[Splice]:
    """For a physical line that an edit has broken, as by giving an argument a line of its own."""
    if new.text.count(b"\n") <= old.text.count(b"\n"):
        return
    ends = _line_ends(new.text)
    for start, end in _pragmas(old.text):
        pragma, line_start = old.text[start:end], old.text.rfind(b"\n", 0, start)
        about = (w.start() for w in words(old.text) if line_start < w.start() < start)
        places = (shifts.after(old.start + at + 1) - 1 - new.start for at in about)
        wanted = {ends[min(bisect_right(ends, place), len(ends) - 1)] for place in places}
        for at in (at for at in wanted if not new.text.endswith(pragma, 0, at)):
            yield new.start + at, new.start + at, b"  " + pragma
        for span in _pragmas(new.text) if wanted else ():
            is_this = span[0] == shifts.after(old.start + start + 1) - 1 - new.start
            if is_this and span[1] not in wanted:
                yield new.start + _with_gap(new.text, span)[0], new.start + span[1], b""


def spread(raw: bytes, laid_out: bytes, users_words: set[bytes]) -> bytes:
    """`laid_out`, with each pragma of `raw` on the lines that now hold its line's `users_words`."""
    if not (pragmas := list(_pragmas(raw))):
        return laid_out
    bare = without_pragmas(laid_out)
    old, new = list(words(raw)), list(words(bare))
    if len(old) != len(new) or raw.count(b"\n") == laid_out.count(b"\n"):
        return laid_out
    ends = _line_ends(bare)
    added: dict[tuple[int, bytes], None] = {}
    for start, end in pragmas:
        line_start = raw.rfind(b"\n", 0, start)
        places = [
            moved.start()
            for word, moved in zip(old, new, strict=True)
            if line_start < word.start() < start and word[0] in users_words
        ]
        if not places:
            return laid_out
        added |= {(ends[bisect_right(ends, place)], raw[start:end]): None for place in places}
    return spliced(bare, [(end, end, b"  " + pragma) for end, pragma in sorted(added)])
