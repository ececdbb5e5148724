"""Which findings an earlier revision had already, wherever their code has gone since."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache

from ampfix.errors import UnreadableError
from ampfix.results import Finding, Place
from ampfix.sources.comparing import most_similar, runs
from ampfix.sources.logical_lines import logical_lines, words
from ampfix.sources.workspace import Workspace

_SIMILAR = 70
"""In percent: a statement that is this much like one that it replaces is that one, edited."""

Statement = tuple[str, int]
"""A path, and the number of a logical line in it."""


def _normalised(code: bytes) -> bytes:
    """What neither a formatter nor a comment changes."""
    return b" ".join(word[0] for word in words(code))


class _Revision:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.files = {**workspace.sources, **workspace.support}
        self.read = cache(self._read)

    def _read(self, path: str) -> tuple[list[bytes], list[tuple[str, int, int, int]]]:
        """The normalised text of each statement of a file, and where it begins."""
        source = self.files[path]
        try:
            lines = [line for line in logical_lines(source.code) if not line.is_comment]
        except UnreadableError:
            return [], []
        return [_normalised(n.text) for n in lines], [source.place(n.start).order for n in lines]

    def statement(self, place: Place) -> Statement:
        return place.path, bisect_right(self.read(place.path)[1], place.order) - 1

    def normalised(self, place: Place) -> bytes:
        texts, number = self.read(place.path)[0], self.statement(place)[1]
        return texts[number] if number >= 0 else b""

    def line(self, place: Place) -> bytes:
        return _normalised(self.workspace.line_at(place))


def known(
    findings: Sequence[Finding], now: Workspace, earlier: Sequence[Finding], then: Workspace
) -> set[Finding]:
    """Those of `findings` that are among `earlier`. Each earlier one accounts for one at most."""
    old, new = _Revision(then), _Revision(now)
    kept: dict[Statement, Statement] = {}
    edited: dict[Statement, Statement] = {}
    arrivals = sorted({finding.place.path for finding in findings} - old.files.keys())
    for path in {finding.place.path for finding in earlier}:
        if successor := path if path in new.files else _renamed(old, path, new, arrivals):
            before, after = old.read(path)[0], new.read(successor)[0]
            for run in runs(before, after, equal=True):
                kept |= {(path, a): (successor, b) for a, b in zip(*run, strict=True)}
            wanted = {old.statement(f.place)[1] for f in earlier if f.place.path == path}
            edited |= {(path, a): (successor, b) for a, b in _edited(before, after, wanted)}

    def in_place(statements: dict[Statement, Statement]) -> Callable[[Place], Hashable]:
        return lambda place: statements.get(old.statement(place))

    def moved(place: Place) -> Hashable:
        return None if old.statement(place) in kept else old.normalised(place)

    stages = (
        (in_place(kept), new.statement),
        (moved, new.normalised),
        (in_place(edited), new.statement),
    )
    unmatched, unknown = list(earlier), list(findings)
    for old_key, new_key in stages:
        # Of several findings in one statement, those on the same lines are paired first.
        for by_line in (True, False):
            old_keys = [
                (f.rule, old_key(f.place), by_line and old.line(f.place)) for f in unmatched
            ]
            new_keys = [(f.rule, new_key(f.place), by_line and new.line(f.place)) for f in unknown]
            unmatched = _beyond(unmatched, old_keys, new_keys)
            unknown = _beyond(unknown, new_keys, old_keys)
    return set(findings).difference(unknown)


def _beyond(
    findings: list[Finding], keys: Sequence[Hashable], others: Iterable[Hashable]
) -> list[Finding]:
    """The findings that are left once each of `others` has taken one with its key."""
    counts, left = Counter(others), []
    for finding, key in zip(findings, keys, strict=True):
        counts[key] -= 1
        if counts[key] < 0:
            left.append(finding)
    return left


def _renamed(old: _Revision, path: str, new: _Revision, arrivals: list[str]) -> str | None:
    """The new file that has most of the statements of one that is gone."""
    own = set(old.read(path)[0])
    shared = {other: len(own.intersection(new.read(other)[0])) for other in arrivals}
    best = max(shared, key=shared.__getitem__, default=None)
    return best if best and shared[best] * 2 >= len(own) else None


def _edited(before: list[bytes], after: list[bytes], wanted: set[int]) -> Iterable[tuple[int, int]]:
    """Each `wanted` statement that has changed, with the most similar of those in its place."""
    for gone, added in runs(before, after, equal=False):
        choices = after[added.start : added.stop]
        for number in wanted.intersection(gone):
            if (index := most_similar(before[number], choices, _SIMILAR)) is not None:
                yield number, added[index]
