"""What a run produces. Every output (report, patch, commits, pull request) is made from these."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Level = Literal["safe", "unsafe"]
Severity = Literal["crash", "wrong-numbers", "advisable"]
"""What a hazard does once mixed precision is on, worst first."""
State = Literal["enabled", "partly-enabled", "already-on", "flag", "refused", "not-training"]


@dataclass(frozen=True, slots=True)
class Place:
    """A position in a file before any edit.

    `path` is relative to the workspace root, with `/`. `line`, `column` (in characters) and
    `cell` start at 1. In a notebook, `line` counts within `cell`, which counts every cell.
    """

    path: str
    line: int
    column: int = 1
    cell: int | None = None

    def __str__(self) -> str:
        cell = "" if self.cell is None else f":cell {self.cell}"
        return f"{self.path}{cell}:{self.line}"

    @property
    def order(self) -> tuple[str, int, int, int]:
        return self.path, self.cell or 0, self.line, self.column


@dataclass(frozen=True, slots=True)
class Evidence:
    place: Place
    note: str


@dataclass(frozen=True, slots=True)
class Finding:
    """One hazard. `fix` is None when fixing it is left to a person."""

    rule: str
    place: Place
    message: str
    fix: Level | None = None
    evidence: tuple[Evidence, ...] = ()
    applied: bool = False
    changes_float32: bool = False
    """Whether the fix alters the numbers that a working float32 program computes."""
    severity: Severity = "advisable"
    cited: tuple[str, ...] = ()
    """The paths that `message` names, from the workspace root."""


@dataclass(frozen=True, slots=True)
class Skipped:
    """A file that was not analysed: at all, or by `rule` alone."""

    path: str
    reason: str
    rule: str | None = None


@dataclass(frozen=True, slots=True)
class Program:
    """What `--enable` did about one script or notebook."""

    path: str
    state: State
    message: str
    fixes: tuple[Place, ...] = ()
    """The findings whose fixes `state` rests on."""
    cited: tuple[str, ...] = ()
    code: tuple[tuple[Place, Place], ...] = field(default=(), repr=False)
    """Where each statement and function that it may run begins and ends."""

    def runs(self, place: Place) -> bool:
        return any(first.order <= place.order <= last.order for first, last in self.code)


@dataclass(frozen=True, slots=True)
class FileChange:
    before: bytes
    after: bytes


@dataclass(frozen=True, slots=True)
class ChangeSet:
    """What one rule changed, on top of the change sets before it: one commit."""

    rule: str
    summary: str
    why: str
    findings: tuple[Finding, ...]
    files: Mapping[str, FileChange]


@dataclass(frozen=True, slots=True)
class Result:
    findings: tuple[Finding, ...]
    change_sets: tuple[ChangeSet, ...]
    skipped: tuple[Skipped, ...]
    analysed: int
    """How many files could have been edited and were read."""
    programs: tuple[Program, ...] = ()

    @property
    def files(self) -> dict[str, FileChange]:
        """The net change to each file, sorted by path."""
        net: dict[str, FileChange] = {}
        for change_set in self.change_sets:
            for path, change in change_set.files.items():
                net[path] = FileChange(net.get(path, change).before, change.after)
        return {path: net[path] for path in sorted(net) if net[path].before != net[path].after}

    @property
    def remaining(self) -> tuple[Finding, ...]:
        """The hazards that are still there once the change sets are applied."""
        return tuple(finding for finding in self.findings if not finding.applied)
