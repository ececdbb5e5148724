"""Keeping a plug-in's faults, and what it prints, out of the rest of the run."""

from __future__ import annotations

import ast
import contextlib
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ampfix.errors import AmpfixError
from ampfix.rule import Fix, Proposal, Rule, Site

if TYPE_CHECKING:
    from ampfix.analysis.project import Project


def contained(rule: Rule) -> Rule:
    """`rule`, printing to standard error and unable to end the process.

    Without triggers, it starts in every file.
    """
    starts_in = rule.starts_in or (None if rule.triggers else _every_file)
    return replace(
        rule,
        check=_guard(rule.check, _check_proposal),
        survey=rule.survey and _guard(rule.survey, _check_proposal),
        starts_in=starts_in and _guard(starts_in, _check_path),
    )


def _every_file(project: Project) -> Iterable[str]:
    return project.paths


def _guard(
    work: Callable[..., Iterable[Any]], check: Callable[[Project, Any], None]
) -> Callable[..., list[Any]]:
    def guarded(project: Project, *more: object) -> list[Any]:
        try:
            with contextlib.redirect_stdout(sys.stderr):  # Standard output may be a patch.
                results = list(work(project, *more) or ())
        except SystemExit as stop:
            raise AmpfixError(f"it tried to exit ({stop.code})") from None
        for result in results:
            check(project, result)
        return results

    return guarded


def _check_path(project: Project, path: object) -> None:
    if path not in project.overlay.sources:
        raise AmpfixError(f"it names {path}, which is no Python file of the repository")


def _check_proposal(project: Project, proposal: object) -> None:
    if not isinstance(proposal, Proposal) or not isinstance(proposal.fix, Fix | None):
        raise AmpfixError("it must yield Proposal values, each with a Fix or None")
    for at in (proposal.at, *(at for at, _ in proposal.evidence)):
        if not isinstance(at, ast.AST | Site):
            raise AmpfixError("a Proposal must be at a syntax node or a Site")
        project.place(at)
    for edit in proposal.fix.edits if proposal.fix else ():
        if edit.path not in project.overlay.support:
            _check_path(project, edit.path)
