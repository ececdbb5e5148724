"""Which of a rule's fixes are wanted and fit together, and making them in the overlay."""

from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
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


@dataclass(slots=True, eq=False)
class Decision:
    fix: Fix
    findings: list[Finding] = field(default_factory=list)

    def report_only(self, error: EditError) -> None:
        self.findings = [
            replace(finding, fix=None, message=f"{finding.message} Not fixed: {error}.")
            for finding in self.findings
        ]


class _Taken:
    """The text that some fixes edit."""

    def __init__(self) -> None:
        self._edits: dict[str, list[Edit]] = defaultdict(list)

    def overlaps(self, fix: Fix) -> bool:
        return any(overlaps(edit, self._edits[edit.path]) for edit in fix.edits)

    def add(self, fix: Fix) -> None:
        for edit in fix.edits:
            insort(self._edits[edit.path], edit, key=span)


class _Preview(Mapping[str, FileChange]):
    """The files of one fix. Each is edited and laid out only if the reviewer looks at it."""

    def __init__(self, paths: Iterable[str], change: Callable[[str], FileChange]) -> None:
        self._paths = sorted(paths)
        self._change = cache(change)

    def __getitem__(self, path: str) -> FileChange:
        return self._change(path)

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)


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
        taken = _Taken()
        waiting: dict[Place, Finding] = {}
        decisions.sort(key=lambda decision: min(f.place.order for f in decision.findings))
        asks = self.review and not self.has_quit and rule.name not in self.replies
        sound = self._known_to_compile(decisions) if asks else set()
        for number, decision in enumerate(decisions, 1):
            if taken.overlaps(decision.fix):
                waiting |= {finding.place: finding for finding in decision.findings}
            elif self._wanted(rule, decision, number, len(decisions), decision in sound):
                accepted.append(decision)
                taken.add(decision.fix)
        self._apply(accepted)
        for decision in decisions:
            settled |= {f.place: f for f in decision.findings if f.place not in waiting}
        return waiting

    def _known_to_compile(self, decisions: list[Decision]) -> set[Decision]:
        """As many as fit together are tried at once, which spares a compilation for each."""
        taken, together = _Taken(), []
        for decision in decisions:
            if not taken.overlaps(decision.fix):
                together.append(decision)
                taken.add(decision.fix)
        return set(together).difference(self._failures(together))

    def _wanted(
        self, rule: Rule, decision: Decision, number: int, total: int, compiles: bool
    ) -> bool:
        if self.review is None:
            is_trusted = self.settings.unsafe or rule.name in self.settings.trusted
            return decision.fix.level == "safe" or is_trusted
        if rule.name in self.replies:
            return self.replies[rule.name] == "all"
        if self.has_quit:
            return False
        if not compiles and (error := self._failures([decision]).get(decision)):
            decision.report_only(error)
            return False
        files = self._preview(decision.fix)
        answer = self.review(Offer(rule, tuple(decision.findings), files, number, total))
        self.has_quit = answer == "quit"
        if answer in ("all", "none"):
            self.replies[rule.name] = answer
        return answer in ("yes", "all")

    def _preview(self, fix: Fix) -> _Preview:
        edits = by_file(fix.edits)
        sources = {path: self.overlay.files[path] for path in edits}

        def change(path: str) -> FileChange:
            before = sources[path]
            after = self.overlay.applied(before, edits[path])
            after, _ = self._with_pragmas(before, edits[path], after)
            return FileChange(self.layout.tidied(before), self.layout.previewed(after))

        return _Preview(edits, change)

    def _edited(self, decisions: Iterable[Decision]) -> dict[str, Source]:
        by_path = by_file(_edits(decisions))
        return {path: self.overlay.edited(path, by_path[path]) for path in sorted(by_path)}

    def _with_pragmas(
        self, before: Source, edits: list[Edit], after: Source
    ) -> tuple[Source, list[Edit]]:
        """An edited file once comments have followed their code, and the edits that did that."""
        if before.path in self.overlay.sources:
            further = pragmas.carried(before, edits, after)
            with suppress(EditError):  # A line of a notebook's magic takes no comment.
                return after.apply(further), further
        return after, []

    def _failures(
        self, decisions: list[Decision], made: Iterable[Decision] = ()
    ) -> dict[Decision, EditError]:
        """The fixes that fail on top of `made` and of the sound ones before them, by bisection."""
        paths = {edit.path for edit in _edits(decisions)}
        made = [d for d in made if any(edit.path in paths for edit in d.fix.edits)]
        try:
            self._edited([*made, *decisions])
        except EditError as error:
            if len(decisions) == 1:
                return {decisions[0]: error}
            first, rest = decisions[: len(decisions) // 2], decisions[len(decisions) // 2 :]
            failed = self._failures(first, made)
            return failed | self._failures(rest, [*made, *(d for d in first if d not in failed)])
        return {}

    def _apply(self, decisions: list[Decision]) -> None:
        try:
            sources = self._edited(decisions)
        except EditError:
            failed = self._failures(decisions)
            for decision, error in failed.items():
                decision.report_only(error)
            decisions = [decision for decision in decisions if decision not in failed]
            sources = self._edited(decisions)
        for decision in (d for d in decisions if d.fix.level == "safe"):
            found = [finding.place for finding in decision.findings]
            edited = (self.overlay.place(edit.path, edit.start) for edit in decision.fix.edits)
            for place in (*found, *edited):
                self.made[place].update(found)
        comments: list[Edit] = []
        for path, edits in by_file(_edits(decisions)).items():
            before = self.overlay.files[path]
            sources[path], further = self._with_pragmas(before, edits, sources[path])
            comments += further
        self.overlay.commit(list(_edits(decisions)), sources)
        self.overlay.commit(comments, sources)
        if sources:
            self.project.refresh(_edits(decisions))
        for decision in decisions:
            decision.findings = [replace(finding, applied=True) for finding in decision.findings]


def _edits(decisions: Iterable[Decision]) -> Iterator[Edit]:
    return (edit for decision in decisions for edit in decision.fix.edits)
