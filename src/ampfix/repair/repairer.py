"""A whole repair: the rules' fixes for the files that the program loads, then the run's own."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from ampfix import engine
from ampfix.engine import Offer, Reply, Reviewer
from ampfix.repair.code import Code
from ampfix.repair.run_fixes import RunFix
from ampfix.repair.search import Budget, LimitError, Search
from ampfix.results import Finding, Place, Result
from ampfix.rule import Rule
from ampfix.runtime import deep_recursion_without_gc
from ampfix.settings import Line, Settings
from ampfix.verify import comparison
from ampfix.verify.device import Device
from ampfix.verify.matching import FLOAT64_ERROR, FLOAT64_RULES
from ampfix.verify.positions import RanFile, Site
from ampfix.verify.runner import broken, run_notes, shown, texts_of
from ampfix.verify.runs import Run
from ampfix.verify.scope import Scope
from ampfix.verify.verifier import ENABLING_RULES, Reference, Sources, Verdict, Verifier
from ampfix.verify.wording import agreement, percent, what_went_wrong

_PASSES = 3
"""How often the rules and the runs take turns, until neither has anything to add."""

_PINS = "pin-output"
_GOOD_HALF_SHARE = 0.8
"""With less of the work in half, the program is also tried without that rule's pins."""

_CASTS = "layer-dtype"
_MANY_CASTS = 5
"""With so many fixes from that rule, the runs are also left to find the casts."""

_SPOILT = "float64 data loses digits that it needs if it is cast where it enters"
_LOST_DIGITS = 1e-3
_FIRST_STEPS = 3
"""If casts of float64 move the first losses by more than that share, they have spoilt data."""


@dataclass(frozen=True, slots=True)
class Repair:
    result: Result
    """All the edits. Unless `ok`, they are as far as the repair got."""

    verdict: Verdict
    """On the program with those edits."""

    reference: Run
    rounds: tuple[str, ...]
    notes: tuple[str, ...]
    limit: str | None = None
    """The limit that ended the search, if one did."""

    is_refused: bool = False
    """Whether the program fails in float32, for a reason that no edit here fixes."""

    @property
    def ok(self) -> bool:
        return self.verdict.ok


def _remembering(review: Reviewer) -> Reviewer:
    """The rules may run again when a run has shown more, but no question is put twice."""
    replies: dict[object, Reply] = {}

    def ask(offer: Offer) -> Reply:
        key = offer.rule.name, *(finding.place for finding in offer.findings)
        if key not in replies:
            replies[key] = "quit" if "quit" in replies.values() else review(offer)
        return replies[key]

    return ask


def _figures(verdict: Verdict) -> str:
    if not verdict.ok:
        return "; ".join(problem.rstrip(".") for problem in verdict.problems)
    share = verdict.gain.half_share
    work = (
        "" if share is None else f"; {percent(share)} of the matmul and convolution work is in half"
    )
    return agreement(verdict.run) + work


def _with_device(result: Result, device: Device) -> Result:
    """The last commit, whose tree is the one that ran, says by whose rules it was judged."""
    if not result.change_sets:
        return result
    *earlier, last = result.change_sets
    why = f"{last.why}\n\nThe program was run, and judged by {device.rules}."
    return replace(result, change_sets=(*earlier, replace(last, why=why)))


def _lines(sites: Iterable[Site]) -> frozenset[Line]:
    return frozenset((site.path, site.place.cell, site.place.line) for site in sites)


def _has_little_half(verdict: Verdict) -> bool:
    share = verdict.gain.half_share
    return share is not None and share < _GOOD_HALF_SHARE


class Repairer:
    def __init__(
        self,
        verifier: Verifier,
        rules: Sequence[Rule],
        settings: Settings,
        budget: Budget,
        *,
        review: Reviewer | None = None,
        progress: engine.Progress | None = None,
        on_loaded: Callable[[Collection[str]], None] = lambda _paths: None,
    ) -> None:
        """`on_loaded` is told the files that may be edited, and raises if they may not."""
        self.verifier = verifier
        self.workspace = verifier.workspace
        self.rules = rules
        self.settings = replace(settings, trusted=ENABLING_RULES)
        self.budget = budget
        self.review = _remembering(review) if review else None
        self.progress = progress
        self.scope = Scope(verifier, on_loaded)
        self.result = Result((), (), (), 0)
        self._before = ""
        self._casts_late = False
        self._overruled: list[str] = []
        self._dropped: list[str] = []

    def repair(self, timing: bool) -> Repair:
        with deep_recursion_without_gc():
            self.reference = original = self._record({})
            self.verdict = Verdict(Run("mixed", was_run=False), ("mixed precision was not run",))
            limit = None
            try:
                self._migrate()
                self._take_turns()
                self._drop_harmful_fixes(original)
                self._try_late_casts(original)
                if self._force_switch_on():
                    self._take_turns()
                self._try_without_pins()
                self._try_without_casts()
            except LimitError as error:
                limit = str(error)
        baseline = self.reference.run
        if self.reference.is_broken:
            self.verdict = broken(baseline, self.verifier.is_spoilt(self.reference), False, ())
        elif timing and self.verdict.ok:
            self.verdict = self.verifier.timed(self.verdict, texts_of(self.result), self.reference)
        rounds = tuple(self.budget.log)
        is_refused = self.reference.is_broken and limit is None
        # Where the reference has the repair's edits, the switch in it is not the program's own.
        told = replace(baseline, held=()) if self.reference.plan.served else baseline
        notes = tuple(run_notes(self.verifier, self.verdict, replace(self.reference, run=told)))
        notes += tuple(self._notes(original))
        result = _with_device(self.result, baseline.device)
        return Repair(result, self.verdict, baseline, rounds, notes, limit, is_refused)

    def _notes(self, original: Reference) -> Iterator[str]:
        yield from self._dropped
        if self.reference.plan.served and not self.reference.is_broken:
            why = "fails without them" if original.is_broken else "computes otherwise with them"
            yield f"The float32 run has the edits too, since the program {why}."
        left = {finding.message for finding in self.result.remaining}
        for refusal in (m for m in self._overruled if self.verdict.ok and m not in left):
            yield (
                f"Reading alone refuses the switch: {refusal.partition(': ')[2]} The run passes "
                "with it, on the branches that it takes."
            )
        if self.verdict.ok and _has_little_half(self.verdict):
            share = percent(self.verdict.gain.half_share or 0)
            yield f"Only {share} of the matmul and convolution work is in half; expect less gain."

    def _take_turns(self, what: str = "with the rules' fixes") -> None:
        """A result that passes is never given up for one that does not."""
        passed: tuple[Result, Verdict] | None = None
        try:
            for _ in range(_PASSES):
                if not (self._search(what) and self.verdict.ok):
                    break
                passed = self.result, self.verdict
                if not self._migrate_again():
                    break
        finally:
            if passed and not self.verdict.ok:
                self.result, self.verdict = passed

    def _force_switch_on(self) -> bool:
        """Whether the rules can do more for a program that a run showed to stay in float32."""
        run = self.verdict.run
        declined = [finding for finding in self.result.remaining if finding.rule in ENABLING_RULES]
        if run.status != "ok" or run.half or not declined:
            return False
        self.settings, self._before = replace(self.settings, forces_switch=True), ""
        before = texts_of(self.result)
        self._migrate()
        self._overruled = [f.message for f in declined if "not switched on: " in f.message]
        return texts_of(self.result) != before

    def _drop_harmful_fixes(self, original: Reference) -> None:
        """A program that works in float32 is repaired without the rules that break it there."""
        crash = self.verdict.run.crash
        is_suspect = self.reference.is_broken or (crash and not crash.is_about_dtypes)
        if original.is_broken or not is_suspect:
            return
        fixing = {f.rule for f in self.result.findings if f.applied}.difference(ENABLING_RULES)
        for rule in [rule for rule in self.rules if rule.name in fixing]:
            alone = engine.run(self.scope.workspace({}), [rule], self.settings, review=self.review)
            if (tried := self._record(texts_of(alone))).is_broken:
                self.rules = [other for other in self.rules if other is not rule]
                self._dropped.append(
                    f"The fixes of {rule.name} were left out, since with them the program "
                    f"{what_went_wrong(tried.run)}"
                )
        if self._dropped:
            self.reference = original
            self._migrate()
            self._take_turns()

    def _try_late_casts(self, original: Reference) -> None:
        """float64 that is cast where it enters may lose digits that its normalisation needs."""
        crash = original.run.crash
        if self.reference.is_broken or not (crash and re.search(FLOAT64_ERROR, crash.summary)):
            return
        late = self._new_search({}).run_instrumented((), True)
        apart = comparison.deviation(late, self.reference.run, _FIRST_STEPS)
        if (apart or 0) > _LOST_DIGITS:
            self.rules = [rule for rule in self.rules if rule.name not in FLOAT64_RULES]
            self.reference, self._casts_late = original, True
            self.verdict = replace(self.verdict, problems=(_SPOILT,))
            self._migrate()
            self._take_turns()

    def _try_without_pins(self) -> None:
        """A model's output layer may do much of its work, or all, and pass without its pin."""
        if self.review or not (_has_little_half(self.verdict) and self._pins_weights()):
            return
        rules, result, pinned, is_better = self.rules, self.result, self.verdict, False
        self.rules = [rule for rule in rules if rule.name != _PINS]
        with suppress(LimitError):
            self.budget.check()
            self.result = self._run_rules({}, self.settings)
            self._take_turns("without the pins of output layers")
            is_better = self.verdict.ok and not (pinned.ok and _has_little_half(self.verdict))
        if not is_better:
            self.rules, self.result, self.verdict = rules, result, pinned

    def _pins_weights(self) -> bool:
        pins = (f.place for f in self.result.findings if f.applied and f.rule == _PINS)
        lines = {(place.path, place.line) for place in pins}
        sites = (layer.built for layer in self.verdict.run.layers if layer.has_weights)
        return any((site.path, site.place.line) in lines for site in sites if site)

    def _try_without_casts(self) -> None:
        """Where reading casts a value at each use, a run may find the one source to cast."""
        applied = [finding.rule for finding in self.result.findings if finding.applied]
        if self.review or applied.count(_CASTS) < _MANY_CASTS:
            return
        rules, result, verdict, is_better = self.rules, self.result, self.verdict, False
        with suppress(LimitError):
            self.rules = [rule for rule in rules if rule.name != _CASTS]
            self.result, self.rules = self._run_rules({}, self.settings), rules
            self._take_turns(f"without the casts of {_CASTS}")
            is_shorter = sum(finding.applied for finding in self.result.findings) < len(applied)
            is_as_fast = _has_little_half(verdict) or not _has_little_half(self.verdict)
            is_better = self.verdict.ok and (not verdict.ok or (is_shorter and is_as_fast))
        if not is_better:
            self.result, self.verdict = result, verdict

    def _record(self, texts: Sources) -> Reference:
        if self.budget.log:
            self.budget.check()
        reference = self.verifier.reference(texts)
        outcome = what_went_wrong(reference.run) if reference.is_broken else "runs"
        self.budget.spend("in float32", outcome)
        self.scope.note(reference.run)
        if reference.is_broken and not self._before:
            self._before = f"the program {outcome}"
        return reference

    def _run_rules(self, texts: Sources, settings: Settings) -> Result:
        workspace, review = self.scope.workspace(texts), self.review
        return engine.run(workspace, self.rules, settings, review=review, progress=self.progress)

    def _informed(self) -> Settings:
        """The settings, with what the float32 run has settled that reading cannot."""
        run, known = self.reference.run, self.settings.observed
        if self.reference.is_broken:
            seen = self.verifier.observed
            conversions = {**known.conversions, **seen.conversions}
            known = replace(known, conversions=conversions, fields={**known.fields, **seen.fields})
            return replace(self.settings, observed=known)
        dtypes = {dtype for layer in run.layers if layer.has_weights for dtype in layer.outputs}
        known = replace(known, is_float32=bool(dtypes) and "float64" not in dtypes)
        known = replace(known, model_calls=_lines(run.model_calls))
        if self.settings.forces_switch:
            known = replace(known, untaken=_lines(run.untaken))
        inference = self.settings.inference or not run.trains
        return replace(self.settings, observed=known, inference=inference)

    def _migrate(self) -> None:
        """The rules' fixes. While the program crashes, each run shows them more of it."""
        ran: Sources = {}
        while True:
            self.settings = self._informed()
            self.result = self._run_rules({}, self.settings)
            texts = texts_of(self.result)
            fixes = [f for f in self.result.findings if f.applied and f.rule not in ENABLING_RULES]
            alters = any(fix.changes_float32 for fix in fixes)
            may_mend = self.reference.is_broken and fixes
            if texts == ran or not (may_mend or (alters and not ran)):
                return
            self.reference, ran = self._record(texts), texts

    def _migrate_again(self) -> bool:
        """Whether the rules find more to fix in the repaired code, as a second repair would."""
        texts = texts_of(self.result)
        more = self._run_rules(texts, self.settings) if not self.review else None
        if more is None or not more.change_sets:
            return False
        self._add(more, texts)
        self.verdict = replace(self.verdict, problems=("the last fixes were not verified",))
        return True

    def _new_search(self, base: Sources) -> Search:
        code = Code(self.scope.workspace(base), self.settings)

        def name(fix: RunFix) -> str:
            place = self._on_disk(code.project.place(fix.at), base)
            return str(replace(place, path=self.verifier.show_path(place.path)))

        search = Search(self.verifier, code, base, self.budget, name)
        search.loaded, search.casts_late = self.scope.loaded, self._casts_late
        search.findings = shown(self.result.remaining, self.verifier.show_path)
        return search

    def _search(self, what: str) -> bool:
        """Add what the runs call for, and say whether there was anything."""
        search = self._new_search(base := texts_of(self.result))
        fixes: tuple[RunFix, ...] = ()
        while self.reference.run.crash and (more := search.retried(fixes, True)) != fixes:
            fixes = more
            self.reference = self._record(search.texts(fixes) or base)
        if self.reference.is_broken:
            return False
        search.reference = self.reference
        try:
            search.run(fixes, what)
        finally:
            self._take(search, base)
        return bool(search.best and search.best.fixes)

    def _take(self, search: Search, base: Sources) -> None:
        if not (search.best and search.first):
            return
        self.verdict, fixes = search.best.verdict, search.best.fixes
        self._before = self._before or _figures(search.first.verdict)
        if not fixes:
            return
        why = f"Before: {self._before.rstrip('.')}.\n\nAfter: {_figures(self.verdict)}."
        self._add(search.made(fixes, why, self._reviewer_of(base)), base)
        if (texts := texts_of(self.result)) != search.best.texts:
            self.verdict = self.verifier.check(texts, self.reference)

    def _reviewer_of(self, texts: Sources) -> Reviewer | None:
        """For edits on top of `texts`, which are offered at their places in the user's files."""
        if (review := self.review) is None:
            return None
        return lambda offer: review(replace(offer, findings=self._moved(offer.findings, texts)))

    def _moved(self, findings: Iterable[Finding], texts: Sources) -> tuple[Finding, ...]:
        return tuple(replace(f, place=self._on_disk(f.place, texts), evidence=()) for f in findings)

    def _on_disk(self, place: Place, texts: Sources) -> Place:
        """From a place in `texts` to the one in the user's file."""
        path = place.path
        if path not in texts or path not in self.workspace.sources:
            return place
        return RanFile(self.workspace.sources[path], texts[path]).place_on_disk(place)

    def _add(self, more: Result, texts: Sources) -> None:
        """Put the edits that were made on top of `texts` after the others."""

        def moved(findings: Sequence[Finding]) -> tuple[Finding, ...]:
            return self._moved((finding for finding in findings if finding.applied), texts)

        change_sets = (replace(each, findings=moved(each.findings)) for each in more.change_sets)
        self.result = replace(
            self.result,
            findings=self.result.findings + moved(more.findings),
            change_sets=(*self.result.change_sets, *change_sets),
        )
