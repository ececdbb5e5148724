"""Asking a rule for its proposals, and holding them to what the analysis could show."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from ampfix.analysis.cut_offs import CutOff
from ampfix.analysis.project import Project, Repository
from ampfix.errors import AmpfixError
from ampfix.results import Evidence, Finding, Place, Skipped
from ampfix.rule import Fix, Proposal, Rule, Site
from ampfix.sources.source import Edit
from ampfix.suppression import silences, skips_file

T = TypeVar("T")
WHOLE = "."
"""Stands for the start of what a survey finds."""
Scope = set[str] | None
"""The files in which a rule starts; None for all."""


@dataclass(frozen=True, slots=True)
class Proposed:
    finding: Finding
    fix: Fix | None


class Asker:
    def __init__(self, repository: Repository, doubted: Mapping[Place, str]) -> None:
        """`doubted` has, by place, the reasons for which fixes are known not to be safe."""
        self.project = repository
        self.workspace = repository.workspace
        self.settings = repository.settings
        self.overlay = repository.overlay
        self.doubted = doubted
        self.refused: Mapping[Place, str] = {}
        """By place, the reasons for which programs are not to be enabled."""
        repository.cited.update(place.path for place in doubted)
        self.starts: dict[tuple[str, Place], str] = {}
        """By rule and place, the file whose check led to a finding."""
        self._faults: list[Skipped] = []
        self._cut_offs: dict[CutOff, str] = {}
        """Each with the first rule that met it."""

    @property
    def gaps(self) -> list[Skipped]:
        """Where rules failed or stopped short."""
        cut_offs = sorted(self._cut_offs, key=CutOff.order)
        return [*self._faults, *(_as_skipped(c, self._cut_offs[c]) for c in cut_offs)]

    def parts(self, scope: Scope) -> list[Project]:
        """Those in scope. One that holds no editable file has no finding that would be kept."""
        paths = self.workspace.editable if scope is None else scope
        return [part for part in self.project.parts if not paths.isdisjoint(part.paths)]

    def ask(
        self, rule: Rule, path: str, work: Callable[[], Iterable[T]]
    ) -> list[tuple[T, CutOff | None]]:
        """Run a rule's code. Each result comes with the cut-off that it rests on."""
        solver = self.project.solver
        try:
            answer = solver.answer(lambda: [(result, solver.cut_off) for result in work()])
            while solver.cut_offs:
                self._cut_offs.setdefault(solver.cut_offs.pop(), rule.name)
            return answer.read()
        except AmpfixError as error:
            self._faults.append(Skipped(path, f"{rule.name}: {error}", rule.name))
        except Exception as error:
            reason = f"{rule.name} failed: {type(error).__name__}: {error}"
            self._faults.append(Skipped(path, reason, rule.name))
        return []

    def proposals(
        self, rule: Rule, scope: Scope, progress: Callable[[float], None]
    ) -> list[Proposed]:
        proposals: list[Proposal] = []
        doubts: dict[Fix | None, str] = {}
        for path, work in self._checks(rule, scope, progress):
            for proposal, cut_off in self.ask(rule, path, work):
                place = self.project.place(proposal.at)
                self.starts.setdefault((rule.name, place), path)
                if rule.account and place in self.refused:
                    proposal = replace(proposal, fix=None, message=self.refused[place])
                proposals.append(proposal)
                if doubt := self._stopped_short(cut_off) if cut_off else self.doubted.get(place):
                    doubts.setdefault(proposal.fix, doubt)
        proposals = [_lowered(proposal, doubts.get(proposal.fix)) for proposal in proposals]
        return [self._proposed(rule, p) for p in self._within_bounds(rule, proposals)]

    def _stopped_short(self, cut_off: CutOff) -> str:
        self.project.cited.add(cut_off.place.path)
        return f"the analysis stopped short at {cut_off.place}: {cut_off.reason}"

    def _checks(
        self, rule: Rule, scope: Scope, progress: Callable[[float], None]
    ) -> Iterator[tuple[str, Callable[[], Iterable[Proposal]]]]:
        def starts(part: Project) -> Iterable[str]:
            return rule.starts_in(part) if rule.starts_in else part.holding(rule.triggers)

        def check(path: str) -> Iterable[Proposal]:
            module = self.project.module(path)
            return rule.check(module.project, module) if module else ()

        progress(0)
        if rule.survey and (scope is None or WHOLE in scope):
            yield WHOLE, partial(rule.survey, self.project)
        found = {
            p for part in self.parts(scope) for p, _ in self.ask(rule, WHOLE, partial(starts, part))
        }
        found = found if rule.crosses_files else found & self.workspace.editable
        paths = sorted(found if scope is None else found & scope)
        for number, path in enumerate(paths):
            progress(number / len(paths))
            yield path, partial(check, path)

    def _within_bounds(self, rule: Rule, proposals: list[Proposal]) -> list[Proposal]:
        """Drop what is silenced or out of bounds, and the fixes that cannot do without it."""
        kept = []
        withheld: dict[Fix | None, str] = {}
        for proposal in proposals:
            site = self.project.site(proposal.at)
            source = self.overlay.sources.get(site.path)
            at = site.offset if isinstance(proposal.at, Site) else proposal.at
            if site.path not in self.workspace.editable or (
                source and silences(source, at, rule.name, self.settings.known_rules)
            ):
                withheld[proposal.fix] = site.path
                continue
            kept.append(proposal)
            edits = proposal.fix.edits if proposal.fix else ()
            if barred := next((edit for edit in edits if self._is_barred(rule, edit)), None):
                withheld[proposal.fix] = barred.path
        self.project.cited.update(withheld.values())
        for number, proposal in enumerate(kept):
            if proposal.fix and (path := withheld.get(proposal.fix, "")):
                note = f"Not fixed: it also needs an edit in {path}, which is ignored or left out."
                kept[number] = replace(proposal, fix=None, message=f"{proposal.message} {note}")
        return kept

    def _is_barred(self, rule: Rule, edit: Edit) -> bool:
        """A new line may go beside one that is ignored, which itself must not change."""
        if edit.path not in self.workspace.editable:
            return True
        source = self.overlay.files[edit.path]
        if edit.start == edit.end and "\n" in edit.text:
            return skips_file(source)
        return silences(source, edit.start, rule.name, self.settings.known_rules)

    def _proposed(self, rule: Rule, proposal: Proposal) -> Proposed:
        fix = proposal.fix if proposal.fix and proposal.fix.edits else None
        evidence = (Evidence(self.project.place(at), note) for at, note in proposal.evidence)
        finding = Finding(
            rule.name,
            self.project.place(proposal.at),
            proposal.message,
            fix.level if fix else None,
            tuple(dict.fromkeys(evidence)),
            changes_float32=bool(fix and fix.changes_float32),
            severity=proposal.severity or rule.severity,
            cited=self.project.cited_in(proposal.message),
        )
        return Proposed(finding, fix)


def _lowered(proposal: Proposal, doubt: str | None) -> Proposal:
    if not (doubt and proposal.fix and proposal.fix.level == "safe"):
        return proposal
    message = f"{proposal.message} The fix is unsafe because {doubt}."
    return replace(proposal, fix=replace(proposal.fix, level="unsafe"), message=message)


def _as_skipped(cut_off: CutOff, rule: str) -> Skipped:
    place = cut_off.place
    where = f"line {place.line}" + (f" of cell {place.cell}" if place.cell else "")
    return Skipped(place.path, f"{rule} stopped short at {where}: {cut_off.reason}", rule)
