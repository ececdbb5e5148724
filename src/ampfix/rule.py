"""What a rule is, and what it hands to the engine."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ampfix.results import Level, Program, Severity
from ampfix.sources.source import Edit

if TYPE_CHECKING:
    from ampfix.analysis.project import Project
    from ampfix.analysis.syntax.module import Module


@dataclass(frozen=True, slots=True)
class Site:
    """An offset into a source's current `code`, for what has no syntax node."""

    path: str
    offset: int


@dataclass(frozen=True, slots=True)
class Fix:
    """Edits that are made together or not at all. Proposals with equal fixes are one decision."""

    edits: tuple[Edit, ...]
    level: Level = "safe"
    changes_float32: bool = False

    @classmethod
    def of(cls, *edits: Iterable[Edit], safe: bool = True, changes_float32: bool = False) -> Fix:
        merged = tuple(dict.fromkeys(edit for group in edits for edit in group))
        return cls(merged, "safe" if safe else "unsafe", changes_float32)


@dataclass(frozen=True, slots=True)
class Proposal:
    """A hazard as a rule sees it. The engine turns it into a `Finding`."""

    at: ast.AST | Site
    message: str
    fix: Fix | None = None
    evidence: Sequence[tuple[ast.AST | Site, str]] = ()
    severity: Severity | None = None
    """Where it differs from the rule's."""


_HEADING = re.compile(r"^(Before|After|Example|Declines):$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Rule:
    """A named check, called once for each module in which it may start.

    `doc` is a one-line summary, then why the rule exists, then any of the indented sections
    `Before:` and `After:` (or `Example:`, for a rule that only reports) and `Declines:`.
    """

    name: str
    doc: str
    check: Callable[[Project, Module], Iterable[Proposal]]
    triggers: Sequence[str] = ()
    """The rule starts only in files that hold one of these names, or an alias of one."""

    starts_in: Callable[[Project], Iterable[str]] | None = None
    """Gives the paths, of one part of the repository, in which the rule starts."""

    survey: Callable[[Project], Iterable[Proposal]] | None = None
    """A further check of the repository as a whole, such as of files that are not Python."""

    crosses_files: bool = False
    """Whether a start in one file can lead to a finding in another."""

    fixes: bool = True
    default: bool = True

    account: Callable[[Project], Iterable[Program]] | None = None
    """Says, for a part of the repository, what the rule's fixes do for each program."""

    severity: Severity = "advisable"
    """A rule whose hazards crash reads its own edits again, to see that they are whole."""

    @property
    def summary(self) -> str:
        return self.doc.strip().partition("\n")[0].rstrip(".")

    @property
    def why(self) -> str:
        return _HEADING.split(self.doc.strip().partition("\n")[2])[0].strip()

    def section(self, heading: str) -> str:
        """The dedented text under a heading of `doc`, or nothing."""
        parts = _HEADING.split(self.doc)
        sections = dict(zip(parts[1::2], parts[2::2], strict=True))
        return textwrap.dedent(sections.get(heading, "")).strip()
