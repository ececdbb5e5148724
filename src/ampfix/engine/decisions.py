"""Which of a rule's fixes are wanted and fit together, and making them in the overlay."""

from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal

from ampfix.analysis.project import Repository
from ampfix.engine import pragmas
from ampfix.engine.layout import Layout
from ampfix.errors import EditError
from ampfix.overlay import by_file, overlaps, span
from ampfix.results import FileChange, Finding, Place
from ampfix.rule import Fix, Rule
from ampfix.sources.source import Edit, Source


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


@dataclass(slots=True)
class Decision:
    fix: Fix
    findings: list[Finding] = field(default_factory=list)


class Decider:
    def __init__(self, repository: Repository, layout: Layout, review: Reviewer | None) -> None:
        self.layout = layout
        self.project = repository
        self.overlay = repository.overlay
        self.settings = repository.settings
        self.review = review
        self.replies: dict[str, Reply] = {}
        """By rule: the reply that holds for the rest of its fixes."""
        self.has_quit = False
        self.made: dict[Place, set[Place]] = defaultdict(set)
        """For each place at which a safe fix has put text, or has its finding: that finding's."""

    def decide(
        self, rule: Rule, decisions: list[Decision], settled: dict[Place, Finding]
    ) -> dict[Place, Finding]:
        """Make the fixes that are wanted and fit together; return the findings that must wait."""
        accepted: list[Decision] = []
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

    def _wanted(self, rule: Rule, decision: Decision, number: int, total: int) -> bool:
        if self.review is None:
            is_trusted = self.settings.unsafe or rule.name in self.settings.trusted
            return decision.fix.level == "safe" or is_trusted
        if rule.name in self.replies:
            return self.replies[rule.name] == "all"
        if self.has_quit or (sources := self._alone(decision)) is None:
            return False
        sources, _ = self._with_pragmas([decision], sources)
        files = {
            path: FileChange(self.layout.tidied(self.overlay.files[path]), self.layout.tidied(new))
            for path, new in sources.items()
        }
        answer = self.review(Offer(rule, tuple(decision.findings), files, number, total))
        self.has_quit = answer == "quit"
        if answer in ("all", "none"):
            self.replies[rule.name] = answer
        return answer in ("yes", "all")

    def _edited(self, decisions: Iterable[Decision]) -> dict[str, Source]:
        by_path = by_file(_edits(decisions))
        return {path: self.overlay.edited(path, by_path[path]) for path in sorted(by_path)}

    def _with_pragmas(
        self, decisions: Iterable[Decision], sources: Mapping[str, Source]
    ) -> tuple[dict[str, Source], list[Edit]]:
        """The edited files once comments have followed their code, and the edits that did that."""
        finished, made = dict(sources), []
        for path, edits in by_file(_edits(decisions)).items():
            if before := self.overlay.sources.get(path):
                further = pragmas.carried(before, edits, sources[path])
                with suppress(EditError):  # A line of a notebook's magic takes no comment.
                    finished[path] = sources[path].apply(further)
                    made += further
        return finished, made

    def _alone(self, decision: Decision, *others: Decision) -> dict[str, Source] | None:
        """The files after one fix (on top of `others`). One that fails becomes a report."""
        try:
            return self._edited([*others, decision])
        except EditError as error:
            decision.findings = [
                replace(finding, fix=None, message=f"{finding.message} Not fixed: {error}.")
                for finding in decision.findings
            ]
            return None

    def _apply(self, decisions: list[Decision]) -> None:
        try:
            sources = self._edited(decisions)
        except EditError:
            sound: list[Decision] = []
            for decision in decisions:
                paths = {edit.path for edit in decision.fix.edits}
                others = [d for d in sound if any(e.path in paths for e in d.fix.edits)]
                if self._alone(decision, *others) is not None:
                    sound.append(decision)
            decisions, sources = sound, self._edited(sound)
        for decision in (d for d in decisions if d.fix.level == "safe"):
            found = [finding.place for finding in decision.findings]
            edited = (self.overlay.place(edit.path, edit.start) for edit in decision.fix.edits)
            for place in (*found, *edited):
                self.made[place].update(found)
        sources, comments = self._with_pragmas(decisions, sources)
        self.overlay.commit(list(_edits(decisions)), sources)
        self.overlay.commit(comments, sources)
        if sources:
            self.project.refresh(_edits(decisions))
        for decision in decisions:
            decision.findings = [replace(finding, applied=True) for finding in decision.findings]


def _edits(decisions: Iterable[Decision]) -> Iterator[Edit]:
    return (edit for decision in decisions for edit in decision.fix.edits)
