"""Runs rules in order over an in-memory overlay. It reads no file, writes none, prints nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from ampfix.analysis.cut_offs import Limits
from ampfix.analysis.project import Repository
from ampfix.engine.decisions import Decider, Decision, Offer, Reply, Reviewer
from ampfix.engine.layout import Layout
from ampfix.engine.proposals import WHOLE, Asker, Scope
from ampfix.overlay import Overlay
from ampfix.results import ChangeSet, FileChange, Finding, Place, Program, Result, Skipped
from ampfix.rule import Fix, Rule
from ampfix.runtime import deep_recursion_without_gc, with_large_stack
from ampfix.settings import Settings
from ampfix.sources.workspace import Workspace

__all__ = ["Offer", "Progress", "Reply", "Reviewer", "run"]

_MAX_PASSES = 5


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

    Safe fixes are made, and unsafe ones if the settings say so. The edited code is then analysed:
    if a safe fix has left its clash or brought a new one, the run starts over with that fix unsafe.
    It also starts over, and leaves a program in float32, if that would be enabled beside a crash.
    With `review`, every fix is offered instead; after `quit`, the rest are only reported.
    """
    doubted: dict[Place, str] = {}
    refused: dict[Place, str] = {}
    cited: set[str] = set()
    with deep_recursion_without_gc():
        while True:
            repository = Repository(Overlay(workspace), settings, limits)
            attempt = _Run(repository, doubted, review, progress or (lambda _what, _share: None))
            attempt.asker.refused = refused
            repository.cited.update(cited)
            result = with_large_stack(attempt, rules)
            unsound = {} if review else dict(attempt.unsound_fixes(result))
            is_judged_later = review or settings.trusted or settings.forces_switch
            crashing = {} if is_judged_later else dict(_crashing_programs(result))
            unsound = {place: why for place, why in unsound.items() if place not in crashing}
            if unsound.keys() <= doubted.keys():
                if crashing.keys() <= refused.keys():
                    return result
                refused = crashing | refused
                cited |= {*repository.cited, *(f.place.path for f in result.remaining)}
            repository.release()
            doubted = unsound | doubted


def _crashing_programs(result: Result) -> Iterator[tuple[Place, str]]:
    """The fixes that enable a program which runs into a crash that has no fix."""
    crashes = [f for f in result.remaining if f.severity == "crash" and f.fix is None]
    for program in result.programs:
        if crash := next((f for f in crashes if any(map(program.runs, _places(f)))), None):
            reason = f"It would crash at {crash.place} ({crash.rule}): {crash.message}"
            yield from ((place, reason) for place in program.fixes)


class _Run:
    def __init__(
        self,
        repository: Repository,
        doubted: Mapping[Place, str],
        review: Reviewer | None,
        progress: Progress,
    ) -> None:
        self.project = repository
        self.workspace = repository.workspace
        self.overlay = repository.overlay
        self.progress = progress
        self.asker = Asker(repository, doubted)
        self.layout = Layout(repository)
        self.decider = Decider(repository, self.layout, review)
        self.findings: dict[str, list[Finding]] = {}
        self.change_sets: list[ChangeSet] = []
        self.programs: dict[str, Program] = {}

    def __call__(self, rules: Sequence[Rule]) -> Result:
        steps = len(rules) + 1
        for number, rule in enumerate(rules):
            self._take_turn(rule, None, number / steps, 1 / steps)
        done = 1 - 1 / steps
        if not self.decider.review:
            self._read_again(rules, done)
        unreadable = self._unreadable(done, 1 / steps)
        skipped = dict.fromkeys([*self.workspace.skipped, *unreadable, *self.asker.gaps])
        findings = (finding for found in self.findings.values() for finding in found)
        return Result(
            tuple(sorted(findings, key=lambda finding: finding.place.order)),
            tuple(self.change_sets),
            tuple(sorted(skipped, key=lambda entry: entry.path)),
            len(self.workspace.editable & self.workspace.sources.keys()) - len(unreadable),
            tuple(self.programs[path] for path in sorted(self.programs)),
        )

    def unsound_fixes(self, result: Result) -> Iterator[tuple[Place, str]]:
        """The safe fixes after which a clash remains, at their own place or with their own text."""
        for finding in result.remaining:
            for place in _places(finding) if finding.severity == "crash" else ():
                reason = f"{finding.rule} still finds a clash at {finding.place} once it is made"
                yield from ((fixed, reason) for fixed in self.decider.made.get(place, ()))

    def _take_turn(self, rule: Rule, scope: Scope, done: float, share: float) -> set[str]:
        """Run one rule, and say which files it changed."""
        before = dict(self.overlay.files)
        planned = self._account(rule, scope)
        found = self._run_rule(
            rule, scope, lambda part: self.progress(rule.name, done + share * part)
        )
        if scope is not None:  # A later turn has news only of the programs that it has freed.
            made = {finding.place for finding in found if finding.applied}
            planned = [program for program in planned if made.intersection(program.fixes)]
        self._note_programs(planned, found)
        earlier = self.findings.get(rule.name, ())
        kept = [f for f in earlier if f.applied or self._start_of(f) not in (scope or ())]
        known = {(finding.place, finding.applied) for finding in kept}
        self.findings[rule.name] = kept + [f for f in found if (f.place, f.applied) not in known]
        files = {
            path: FileChange(self.layout.tidied(before[path]), self.layout.tidied(source))
            for path, source in self.overlay.files.items()
            if source is not before[path] and source.data != before[path].data
        }
        if files:
            applied = tuple(finding for finding in found if finding.applied)
            self.change_sets.append(ChangeSet(rule.name, rule.summary, rule.why, applied, files))
        return set(files)

    def _start_of(self, finding: Finding) -> str:
        return self.asker.starts[finding.rule, finding.place]

    def _account(self, rule: Rule, scope: Scope) -> list[Program]:
        if rule.account is None:
            return []
        parts = (p for p in self.asker.parts(None) if scope is None or set(p.paths) & set(scope))
        asked = (self.asker.ask(rule, WHOLE, partial(rule.account, p)) for p in parts)
        return [p for found in asked for p, _ in found if p.path in self.workspace.editable]

    def _note_programs(self, planned: list[Program], found: list[Finding]) -> None:
        """A program is enabled only if its fixes were made."""
        findings = {finding.place: finding for finding in found}
        for program in planned:
            if unmade := [p for p in program.fixes if p not in findings or not findings[p].applied]:
                self.project.cited.add(unmade[0].path)
                finding = findings.get(unmade[0])
                why = finding.message if finding else "It is ignored or left out."
                message = f"The fix at {unmade[0]} was not made. {why}"
                program = Program(program.path, "refused", message)
            self.programs[program.path] = replace(
                program, cited=self.project.cited_in(program.message)
            )

    def _read_again(self, rules: Sequence[Rule], done: float) -> None:
        """Give rules further turns on the edited code, so that a second run finds nothing more.

        A rule returns to where it fixed a clash, to complete the fix, and to where it declined in
        a file that a later rule has fixed. If it edits, the rules after it return there too.
        """
        pending: dict[str, set[str]] = defaultdict(set)
        fixed: set[str] = set()
        for rule in reversed(rules):
            found = self.findings[rule.name]
            for finding in found if rule.fixes else ():
                is_freed = finding.fix is None and any(p.path in fixed for p in _places(finding))
                if is_freed or (finding.applied and rule.severity == "crash"):
                    pending[rule.name].add(self._start_of(finding))
            fixed.update(place.path for f in found if f.applied for place in _places(f))
        changed: set[str] = set()
        for rule in rules:
            scope = pending[rule.name] | changed
            for _ in range(_MAX_PASSES if rule.severity == "crash" else 1):
                if not scope or not (edited := self._take_turn(rule, scope, done, 0)):
                    break
                changed |= edited.union(
                    *(self.project.imports.importers.get(p, ()) for p in edited)
                )

    def _unreadable(self, done: float, share: float) -> list[Skipped]:
        """Files that no rule needed are parsed too, so that none is passed over in silence."""
        paths = sorted(self.workspace.editable & self.workspace.sources.keys())
        skipped = []
        for number, path in enumerate(paths):
            self.progress("reading", done + share * number / len(paths))
            if reason := self.project.why_unreadable(path):
                skipped.append(Skipped(path, reason))
        return skipped

    def _run_rule(
        self, rule: Rule, scope: Scope, progress: Callable[[float], None]
    ) -> list[Finding]:
        """A fix that overlaps another waits for a further pass over the edited code."""
        settled: dict[Place, Finding] = {}
        waiting: dict[Place, Finding] | None = None
        for _ in range(_MAX_PASSES):
            decisions: dict[Fix, Decision] = {}
            seen: set[Place] = set()
            for proposed in self.asker.proposals(rule, scope, progress):
                finding = proposed.finding
                if finding.place in seen or (waiting is not None and finding.place not in waiting):
                    continue
                seen.add(finding.place)
                if fix := proposed.fix:
                    decisions.setdefault(fix, Decision(fix)).findings.append(finding)
                else:
                    settled[finding.place] = finding
            waiting = self.decider.decide(rule, list(decisions.values()), settled)
            if not waiting:
                break
            scope = set(map(self._start_of, waiting.values()))
        return sorted((settled | (waiting or {})).values(), key=lambda finding: finding.place.order)


def _places(finding: Finding) -> list[Place]:
    return [finding.place, *(item.place for item in finding.evidence)]
