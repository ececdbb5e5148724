"""Runs rules in order over an in-memory overlay. It reads no file, writes none, prints nothing."""

from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from ampfix.analysis.cut_offs import CutOff, Limits
from ampfix.analysis.project import Project, Repository
from ampfix.errors import AmpfixError, EditError
from ampfix.overlay import Overlay, by_file, overlaps, span
from ampfix.results import ChangeSet, Evidence, FileChange, Finding, Place, Program, Result, Skipped
from ampfix.rule import Fix, Proposal, Rule, Site
from ampfix.runtime import with_room
from ampfix.settings import Settings
from ampfix.sources.source import Edit, Source
from ampfix.sources.workspace import Workspace
from ampfix.suppression import silences, skips_file

_MAX_PASSES = 5


@dataclass(frozen=True, slots=True)
class Offer:
    """One fix, with every finding that it settles, put to a reviewer."""

    rule: Rule
    findings: tuple[Finding, ...]
    files: Mapping[str, FileChange]
    number: int
    total: int
    """How many fixes the rule has on offer in this pass."""


Reply = Literal["yes", "no", "all", "none", "quit"]
"""`all` and `none` also answer for the rule's later fixes."""
Reviewer = Callable[[Offer], Reply]
Progress = Callable[[str, float], None]
"""Is told what is going on and the share of the run that is done."""


def run(
    workspace: Workspace,
    rules: Sequence[Rule],
    settings: Settings,
    *,
    review: Reviewer | None = None,
    progress: Progress | None = None,
    limits: Limits | None = None,
) -> Result:
    """Apply `rules`, each to the result of those before it.

    Safe fixes are made, and unsafe ones if the settings say so. With `review`, every fix is
    offered instead; after `quit`, the rest are only reported.
    """
    with with_room():
        repository = Repository(Overlay(workspace), settings, limits)
        return _Run(repository, review, progress or (lambda _what, _share: None))(rules)


_Parts = set[Project] | None
"""Where a rule takes its turn; None for everywhere."""


@dataclass(slots=True)
class _Decision:
    fix: Fix
    findings: list[Finding] = field(default_factory=list)


class _Run:
    def __init__(self, repository: Repository, review: Reviewer | None, progress: Progress) -> None:
        self.project = repository
        self.workspace = repository.workspace
        self.settings = repository.settings
        self.overlay = repository.overlay
        self.review = review
        self.progress = progress
        self.faults: list[Skipped] = []
        self.cut_offs: dict[CutOff, str] = {}
        """Each with the first rule that met it."""
        self.doubts: dict[Fix, CutOff] = {}
        """The fixes of the present pass that rest on a cut-off."""
        self.findings: dict[str, list[Finding]] = {}
        self.change_sets: list[ChangeSet] = []
        self.programs: dict[str, Program] = {}
        self.replies: dict[str, Reply] = {}
        """By rule: the reply that holds for the rest of its fixes."""
        self.has_quit = False

    def __call__(self, rules: Sequence[Rule]) -> Result:
        steps = len(rules) + 1
        for number, rule in enumerate(rules):
            self._take_turn(rule, None, number / steps, 1 / steps)
        done = 1 - 1 / steps
        if not self.review:
            self._take_second_turns(rules, done)
        unreadable = self._unreadable(done, 1 / steps)
        gaps = (_as_skipped(c, self.cut_offs[c]) for c in sorted(self.cut_offs, key=CutOff.order))
        skipped = dict.fromkeys([*self.workspace.skipped, *unreadable, *self.faults, *gaps])
        findings = (finding for found in self.findings.values() for finding in found)
        return Result(
            tuple(sorted(findings, key=lambda finding: finding.place.order)),
            tuple(self.change_sets),
            tuple(sorted(skipped, key=lambda entry: entry.path)),
            len(self.workspace.editable & self.workspace.sources.keys()) - len(unreadable),
            tuple(self.programs[path] for path in sorted(self.programs)),
        )

    def _take_turn(self, rule: Rule, parts: _Parts, done: float, share: float) -> set[Project]:
        """Run one rule, and say which parts of the repository it changed."""
        before = dict(self.overlay.files)
        planned = self._account(rule, parts)
        found = self._run_rule(rule, parts, done, share)
        self._note_programs(planned, found)
        earlier = self.findings.get(rule.name, ())
        kept = [f for f in earlier if f.applied or not self._is_within(f.place.path, parts)]
        self.findings[rule.name] = kept + found
        files = {
            path: FileChange(before[path].data, source.data)
            for path, source in self.overlay.files.items()
            if source is not before[path] and source.data != before[path].data
        }
        if files:
            applied = tuple(finding for finding in found if finding.applied)
            self.change_sets.append(ChangeSet(rule.name, rule.summary, rule.why, applied, files))
        return set(filter(None, map(self.project.part_of.get, files)))

    def _account(self, rule: Rule, parts: _Parts) -> list[Program]:
        programs: list[Program] = []

        def ask(part: Project) -> Iterable[Proposal]:
            programs.extend(rule.account(part) if rule.account else ())
            return ()

        for part in self.project.parts if rule.account else ():
            if parts is None or part in parts:
                self._guarded(rule, ".", partial(ask, part))
        return [program for program in programs if program.path in self.workspace.editable]

    def _note_programs(self, planned: list[Program], found: list[Finding]) -> None:
        """A program is enabled only if its fixes were made."""
        findings = {finding.place: finding for finding in found}
        for program in planned:
            if unmade := [p for p in program.fixes if p not in findings or not findings[p].applied]:
                finding = findings.get(unmade[0])
                why = finding.message if finding else "It is ignored or left out."
                message = f"The fix at {unmade[0]} was not made. {why}"
                program = Program(program.path, "refused", message)
            earlier = self.programs.get(program.path)
            if earlier is None or program.fixes or not earlier.fixes:
                self.programs[program.path] = program

    def _is_within(self, path: str, parts: _Parts) -> bool:
        return parts is None or self.project.part_of.get(path) in parts

    def _take_second_turns(self, rules: Sequence[Rule], done: float) -> None:
        """A rule that declined a fix in a file which a later rule has mended gets another turn;
        otherwise a second run would find more to do. So do the rules after it, if it edits."""
        blocked: dict[str, set[Project]] = defaultdict(set)
        mended: set[str] = set()
        for rule in reversed(rules):
            found = self.findings[rule.name]
            for finding in found if rule.fixes else ():
                if finding.fix is None and (paths := mended & _cited(finding)):
                    blocked[rule.name].update(filter(None, map(self.project.part_of.get, paths)))
            mended.update(*(_cited(finding) for finding in found if finding.applied))
        changed: set[Project] = set()
        for rule in rules:
            if parts := changed | blocked[rule.name]:
                changed |= self._take_turn(rule, parts, done, 0)

    def _unreadable(self, done: float, share: float) -> list[Skipped]:
        """Files that no rule needed are parsed too, so that none is passed over in silence."""
        paths = sorted(self.workspace.editable & self.workspace.sources.keys())
        skipped = []
        for number, path in enumerate(paths):
            self.progress("reading", done + share * number / len(paths))
            if reason := self.project.why_unreadable(path):
                skipped.append(Skipped(path, reason))
        return skipped

    def _run_rule(self, rule: Rule, parts: _Parts, done: float, share: float) -> list[Finding]:
        """A fix that overlaps another waits for a further pass over the edited code."""
        settled: dict[Place, Finding] = {}
        waiting: dict[Place, Finding] | None = None
        for _ in range(_MAX_PASSES):
            decisions: dict[Fix, _Decision] = {}
            seen: set[Place] = set()
            for proposal in self._proposals(rule, parts, done, share):
                finding = self._finding(rule, proposal)
                if finding.place in seen:
                    continue
                seen.add(finding.place)
                if waiting is not None and finding.place not in waiting:
                    continue
                if proposal.fix and finding.fix:
                    decision = decisions.setdefault(proposal.fix, _Decision(proposal.fix))
                    decision.findings.append(finding)
                else:
                    settled[finding.place] = finding
            waiting = self._decide(rule, list(decisions.values()), settled)
            if not waiting:
                break
        return sorted((settled | (waiting or {})).values(), key=lambda finding: finding.place.order)

    def _proposals(self, rule: Rule, parts: _Parts, done: float, share: float) -> list[Proposal]:
        repository = self.project
        paths: list[str] = []
        self.doubts.clear()

        def start(part: Project) -> Iterable[Proposal]:
            starts = rule.starts_in(part) if rule.starts_in else part.holding(rule.triggers)
            paths.extend(p for p in starts if rule.crosses_files or p in self.workspace.editable)
            return ()

        def check(path: str) -> Iterable[Proposal]:
            module = repository.module(path)
            return rule.check(module.project, module) if module else ()

        for part in repository.parts:
            if parts is None or part in parts:
                self._guarded(rule, ".", partial(start, part))
        surveyed = self._guarded(rule, ".", partial(rule.survey, repository)) if rule.survey else []
        proposals = [p for p in surveyed if self._is_within(repository.site(p.at).path, parts)]
        paths = sorted(set(paths))
        for number, path in enumerate(paths):
            self.progress(rule.name, done + share * number / len(paths))
            proposals += self._guarded(rule, path, partial(check, path))
        return self._within_bounds(rule, [_lowered(p, self.doubts) for p in proposals])

    def _guarded(
        self, rule: Rule, path: str, work: Callable[[], Iterable[Proposal]]
    ) -> list[Proposal]:
        """Run a rule's code, and note its faults and the cut-offs that it meets."""
        solver = self.project.solver

        def noted(proposal: Proposal) -> Proposal:
            if proposal.fix and solver.cut_off:
                self.doubts.setdefault(proposal.fix, solver.cut_off)
            return proposal

        try:
            answer = solver.answer(lambda: [noted(proposal) for proposal in work()])
            while solver.cut_offs:
                self.cut_offs.setdefault(solver.cut_offs.pop(), rule.name)
            return answer.read()
        except AmpfixError as error:
            self.faults.append(Skipped(path, f"{rule.name}: {error}", rule.name))
        except Exception as error:
            reason = f"{rule.name} failed: {type(error).__name__}: {error}"
            self.faults.append(Skipped(path, reason, rule.name))
        return []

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
            for path in {edit.path for edit in proposal.fix.edits} if proposal.fix else ():
                if path not in self.workspace.editable or skips_file(self.overlay.files[path]):
                    withheld[proposal.fix] = path
        for number, proposal in enumerate(kept):
            if proposal.fix and (path := withheld.get(proposal.fix, "")):
                note = f"Not fixed: it also needs an edit in {path}, which is ignored or left out."
                kept[number] = replace(proposal, fix=None, message=f"{proposal.message} {note}")
        return kept

    def _finding(self, rule: Rule, proposal: Proposal) -> Finding:
        fix = proposal.fix if proposal.fix and proposal.fix.edits else None
        evidence = (Evidence(self.project.place(at), note) for at, note in proposal.evidence)
        return Finding(
            rule.name,
            self.project.place(proposal.at),
            proposal.message,
            fix.level if fix else None,
            tuple(dict.fromkeys(evidence)),
            changes_float32=bool(fix and fix.changes_float32),
        )

    def _decide(
        self, rule: Rule, decisions: list[_Decision], settled: dict[Place, Finding]
    ) -> dict[Place, Finding]:
        """Make the fixes that are wanted and fit together; return the findings that must wait."""
        accepted: list[_Decision] = []
        taken: dict[str, list[Edit]] = defaultdict(list)
        waiting: dict[Place, Finding] = {}
        decisions.sort(key=lambda decision: min(f.place.order for f in decision.findings))
        for number, decision in enumerate(decisions, 1):
            edits = decision.fix.edits
            if any(overlaps(edit, taken[edit.path]) for edit in edits):
                waiting |= {finding.place: finding for finding in decision.findings}
                continue
            if self._wanted(rule, decision, number, len(decisions)):
                accepted.append(decision)
                for edit in edits:
                    insort(taken[edit.path], edit, key=span)
        self._apply(accepted)
        for decision in decisions:
            settled |= {f.place: f for f in decision.findings if f.place not in waiting}
        return waiting

    def _wanted(self, rule: Rule, decision: _Decision, number: int, total: int) -> bool:
        if self.review is None:
            return decision.fix.level == "safe" or self.settings.unsafe
        if rule.name in self.replies:
            return self.replies[rule.name] == "all"
        if self.has_quit or (sources := self._alone(decision)) is None:
            return False
        before = self.overlay.files
        files = {path: FileChange(before[path].data, new.data) for path, new in sources.items()}
        answer = self.review(Offer(rule, tuple(decision.findings), files, number, total))
        self.has_quit = answer == "quit"
        if answer in ("all", "none"):
            self.replies[rule.name] = answer
        return answer in ("yes", "all")

    def _edited(self, decisions: Iterable[_Decision]) -> dict[str, Source]:
        by_path = by_file(_edits(decisions))
        return {path: self.overlay.edited(path, by_path[path]) for path in sorted(by_path)}

    def _alone(self, decision: _Decision, *others: _Decision) -> dict[str, Source] | None:
        """The files after one fix (on top of `others`). One that fails becomes a report."""
        try:
            return self._edited([*others, decision])
        except EditError as error:
            decision.findings = [
                replace(finding, fix=None, message=f"{finding.message} Not fixed: {error}.")
                for finding in decision.findings
            ]
            return None

    def _apply(self, decisions: list[_Decision]) -> None:
        try:
            sources = self._edited(decisions)
        except EditError:
            sound: list[_Decision] = []
            for decision in decisions:
                paths = {edit.path for edit in decision.fix.edits}
                others = [d for d in sound if any(e.path in paths for e in d.fix.edits)]
                if self._alone(decision, *others) is not None:
                    sound.append(decision)
            decisions, sources = sound, self._edited(sound)
        self.overlay.commit(list(_edits(decisions)), sources)
        if sources:
            self.project.refresh(_edits(decisions))
        for decision in decisions:
            decision.findings = [replace(finding, applied=True) for finding in decision.findings]


def _edits(decisions: Iterable[_Decision]) -> Iterator[Edit]:
    return (edit for decision in decisions for edit in decision.fix.edits)


def _cited(finding: Finding) -> set[str]:
    return {finding.place.path, *(item.place.path for item in finding.evidence)}


def _lowered(proposal: Proposal, doubts: Mapping[Fix, CutOff]) -> Proposal:
    """No fix that rests on a cut-off is safe, whichever of its proposals met that."""
    if proposal.fix not in doubts or proposal.fix is None or proposal.fix.level == "unsafe":
        return proposal
    cut_off = doubts[proposal.fix]
    note = f"It is unsafe because the analysis stopped short at {cut_off.place}: {cut_off.reason}."
    fix = replace(proposal.fix, level="unsafe")
    return replace(proposal, fix=fix, message=f"{proposal.message} {note}")


def _as_skipped(cut_off: CutOff, rule: str) -> Skipped:
    place = cut_off.place
    where = f"line {place.line}" + (f" of cell {place.cell}" if place.cell else "")
    return Skipped(place.path, f"{rule} stopped short at {where}: {cut_off.reason}", rule)
