"""The statements in which an edited file differs from the user's, and their new layout.

Offsets refer to the excerpt.
"""

from collections.abc import Container, Iterable, Iterator, Sequence

from ampfix.engine import pragmas
from ampfix.engine.layout import black, ruff, wrapping
from ampfix.engine.layout.excerpts import Excerpt
from ampfix.engine.layout.tools import Table
from ampfix.sources.comparing import most_similar, runs
from ampfix.sources.logical_lines import Line, indentation, logical_lines, words
from ampfix.sources.passage import Splice, spliced
from ampfix.sources.source import Source
from ampfix.suppression import directive_in

_MAX_ROUNDS = 4
_MIN_SIMILARITY = 60
"""In percent: a line that is less like the one that it replaces is a new one."""


def _matching_lines(lines: Sequence[Line], formatted: Sequence[Line]) -> dict[int, int]:
    """Which formatted line each line has become. One that the formatter splits has none."""
    if lines == formatted:
        return {number: number for number in range(len(lines))}

    def normalised(line: Line) -> bytes:
        parts = line.text.split() if line.is_comment else (word[0] for word in words(line.text))
        return b"".join(parts).lower()

    equal = runs([*map(normalised, lines)], [*map(normalised, formatted)], equal=True)
    return {old: new for run in equal for old, new in zip(*run, strict=True)}


class Draft:
    def __init__(self, excerpt: Excerpt, edited: Source, limit: int, was_flat: bool) -> None:
        self.source, self.code, self.limit = edited, excerpt.after, limit
        original = logical_lines(excerpt.before)
        self.lines = logical_lines(self.code)
        texts = [line.text for line in self.lines]
        self.changes = list(runs([line.text for line in original], texts, equal=False))
        self.was_flat = was_flat
        """Whether every indented line is new, so that the formatter may choose the step."""
        self.replaced: dict[int, bytes] = {}
        """For each line that is new or edited, the user's most similar line that stood there."""
        self.new: set[int] = set()
        for gone, added in self.changes:
            old = [original[number].text for number in gone]
            for number in added:
                line = self.lines[number]
                start = excerpt.shifts.before(line.start)
                if edited.code.startswith(line.text, start):  # Or else it is a magic.
                    index = most_similar(line.text, old)
                    self.replaced[number] = b"" if index is None else old[index]
                    if most_similar(line.text, [self.replaced[number]], _MIN_SIMILARITY) is None:
                        self.new.add(number)

    def _spread(self, number: int, laid_out: bytes) -> bytes:
        users_words = {word[0] for word in words(self.replaced[number])}
        return pragmas.spread(self.lines[number].text, laid_out, users_words)

    def _is_prose(self, number: int) -> bool:
        """A comment, or the docstring of a new function."""
        line = self.lines[number]
        is_docstring = line.text.lstrip().startswith(b'"""') and line.text.endswith(b'"""')
        return line.is_comment or (is_docstring and number in self.new)

    def _prose(self, number: int, text: bytes) -> bytes:
        if not self.lines[number].is_comment:
            return wrapping.wrapped_docstring(text, self.limit)
        is_plain = not directive_in(text) and pragmas.without_pragmas(text) == text
        if is_plain and not self._is_short_enough(number, text):
            return wrapping.wrapped_comment(text, self.limit)
        return text

    def _is_short_enough(self, number: int, text: bytes) -> bool:
        """A line that the user left too long may stay so."""
        old = b"" if number in self.new else self.replaced[number]
        return wrapping.long_lines(text, self.limit) <= wrapping.long_lines(old, self.limit)

    def _with(self, texts: dict[int, bytes]) -> list[Splice]:
        return [(self.lines[n].start, self.lines[n].end, texts[n]) for n in sorted(texts)]

    def edits_of(self, statements: Container[bytes]) -> set[int]:
        return {n for n, old in self.replaced.items() if old in statements and n not in self.new}

    def formatted(self, options: Table, excluded: set[int], as_black: bool) -> Iterator[Splice]:
        statements = self.replaced.keys() - excluded
        texts: dict[int, bytes] = {}
        # Parentheses, or a pragma put back on its line, can make the formatter break it anew.
        for _ in range(_MAX_ROUNDS):
            code = ruff.formatted(spliced(self.code, self._with(texts)), options) or b""
            lines = logical_lines(code)
            paired = _matching_lines(self.lines, lines)
            laid_out = {n: lines[paired[n]].text for n in statements if n in paired}
            texts = {
                number: self._spread(number, black.parenthesised(text) if as_black else text)
                for number, text in laid_out.items()
                if self.was_flat or indentation(text) == indentation(self.lines[number].text)
            }
            if texts.items() <= laid_out.items():
                break
        texts |= {n: self._prose(n, text) for n, text in texts.items() if self._is_prose(n)}
        yield from self._with(texts)
        for number in () if self.source.is_notebook else self._new_neighbours():
            if number in paired and paired.get(number - 1) == paired[number] - 1:
                gap = code[lines[paired[number] - 1].end : lines[paired[number]].start]
                yield self.lines[number - 1].end, self.lines[number].start, gap

    def _new_neighbours(self) -> set[int]:
        """The lines at and after an insertion or a removal, whose blank lines may change."""
        changed = (added for gone, added in self.changes if len(gone) != len(added))
        return {number for added in changed for number in range(added.start, added.stop + 1)}

    def wrapped(self, options: Table, numbers: Iterable[int]) -> Iterator[Splice]:
        """Of statements that no formatter keeps, only a line that has grown too long is broken."""
        texts: dict[int, bytes] = {}
        too_long = []
        for number in numbers:
            old, text = self.replaced[number], self.lines[number].text
            if self._is_prose(number):
                texts[number] = self._prose(number, text)
                continue
            if wrapping.aligned(old) == old:
                text = texts[number] = wrapping.aligned(text)
            if self._is_short_enough(number, text):
                continue
            if broken := wrapping.broken_at_comma(text, self.limit):
                texts[number] = self._spread(number, broken)
            else:
                too_long.append(number)
        lines = logical_lines(ruff.formatted(self.code, options) or b"") if too_long else []
        paired = _matching_lines(self.lines, lines) if too_long else {}
        for number in filter(paired.__contains__, too_long):
            text = lines[paired[number]].text
            fits = indentation(text) == indentation(self.lines[number].text)
            if fits and self._is_short_enough(number, text):
                texts[number] = self._spread(number, text)
        yield from self._with(texts)
