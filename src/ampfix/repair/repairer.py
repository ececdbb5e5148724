"""A whole repair: the rules' fixes for the loaded files, then the fixes that runs call for."""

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
from ampfix.verify.notes import run_notes
from ampfix.verify.positions import ExecutedFile, Site
from ampfix.verify.related_findings import FLOAT64_ERROR, FLOAT64_RULES
from ampfix.verify.runner import float32_failure, texts_of, with_shown_paths
from ampfix.verify.runs import Run
from ampfix.verify.scope import Scope
from ampfix.verify.verifier import ENABLING_RULES, Reference, Sources, Verdict, Verifier
from ampfix.verify.wording import agreement, percent, what_went_wrong

_PASSES = 3
"""How often the rules and the search may alternate, until neither has anything to add."""

_PIN_RULE = "pin-output"
_GOOD_HALF_SHARE = 0.8
"""With less of the work in half, the program is also tried without the pins of `_PIN_RULE`."""

_CAST_RULE = "layer-dtype"
_MANY_CASTS = 5
"""With this many fixes from `_CAST_RULE`, the search also tries to find fewer casts itself."""

_EARLY_CAST_PROBLEM = "float64 data loses digits that it needs if it is cast where it enters"
_LOST_DIGITS = 1e-3
_FIRST_STEPS = 3
"""The casts of float64 are harmful if these losses move by more than `_LOST_DIGITS`."""


@dataclass(frozen=True, slots=True)
class Repair:
    result: Result
    """All the edits. Unless `ok`, they are only a partial repair."""

    verdict: Verdict
    """The verdict on the program with those edits."""

    reference: Run
    rounds: tuple[str, ...]
    notes: tuple[str, ...]
    limit: str | None = None
    """The limit that ended the search, if one did."""

    is_refused: bool = False
    """Whether the program fails in float32, for a reason that ampfix cannot fix."""

    @property
    def ok(self) -> bool:
        return self.verdict.ok


def _asking_once(review: Reviewer) -> Reviewer:
    """A reviewer that asks each question once, though the rules may run several times."""
    replies: dict[object, Reply] = {}

    def ask(offer: Offer) -> Reply:
        key = offer.rule.name, *(finding.place for finding in offer.findings)
        if key not in replies:
            replies[key] = "quit" if "quit" in replies.values() else review(offer)
        return replies[key]

    return ask


def _summary(verdict: Verdict) -> str:
    if not verdict.ok:
        return "; ".join(problem.rstrip(".") for problem in verdict.problems)
    share = verdict.gain.half_share
    work = (
        "" if share is None else f"; {percent(share)} of the matmul and convolution work is in half"
    )
    return agreement(verdict.run) + work


def _with_device(result: Result, device: Device) -> Result:
    """Name the device in the message of the last commit, whose tree is the one that ran."""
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
        """`on_loaded` gets the files that are about to be edited, and raises if they may not be."""
        self.verifier = verifier
        self.workspace = verifier.workspace
        self.rules = rules
        self.settings = replace(settings, trusted=ENABLING_RULES)
        self.budget = budget
        self.review = _asking_once(review) if review else None
        self.progress = progress
        self.scope = Scope(verifier, on_loaded)
        self.result = Result((), (), (), 0)
        self._summary_before = ""
        self._casts_late = False
        self._overruled: list[str] = []
        self._dropped_notes: list[str] = []

    def repair(self, timing: bool) -> Repair:
        with deep_recursion_without_gc():
            self.reference = original = self._run_reference({})
            self.verdict = Verdict(Run("mixed", was_run=False), ("mixed precision was not run",))
            limit = None
            try:
                self._migrate()
                self._alternate()
                self._drop_harmful_fixes(original)
                self._try_late_casts(original)
                if self._force_switch_on():
                    self._alternate()
                self._try_without_pins()
                self._try_without_casts()
            except LimitError as error:
                limit = str(error)
        baseline = self.reference.run
        if self.reference.is_broken:
            self.verdict = float32_failure(
                baseline, self.verifier.is_broken_by_edits(self.reference), False, ()
            )
        elif timing and self.verdict.ok:
            self.verdict = self.verifier.timed(self.verdict, texts_of(self.result), self.reference)
        rounds = tuple(self.budget.log)
        is_refused = self.reference.is_broken and limit is None
        # If the reference has the repair's edits, its switch is not the program's own.
        reported = (
            replace(baseline, suppressed_half=()) if self.reference.plan.overrides else baseline
        )
        notes = tuple(run_notes(self.verifier, self.verdict, replace(self.reference, run=reported)))
        notes += tuple(self._notes(original))
        result = _with_device(self.result, baseline.device)
        return Repair(result, self.verdict, baseline, rounds, notes, limit, is_refused)

    def _notes(self, original: Reference) -> Iterator[str]:
        yield from self._dropped_notes
        if self.reference.plan.overrides and not self.reference.is_broken:
            why = "fails without them" if original.is_broken else "computes other numbers with them"
            yield f"The float32 run has the edits too, since the program {why}."
        left = {finding.message for finding in self.result.remaining}
        for refusal in (m for m in self._overruled if self.verdict.ok and m not in left):
            yield (
                f"The static analysis refuses the switch: {refusal.partition(': ')[2]} The run "
                "passes with it, on the branches that it takes."
            )
        if self.verdict.ok and _has_little_half(self.verdict):
            share = percent(self.verdict.gain.half_share or 0)
            yield f"Only {share} of the matmul and convolution work is in half; expect less gain."

    def _alternate(self, what: str = "with the rules' fixes") -> None:
        """Alternate the search and the rules. A passing result is never lost to a failing one."""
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
        """If the run stayed in float32, override the rules' refusals. Return whether that edits."""
        run = self.verdict.run
        declined = [finding for finding in self.result.remaining if finding.rule in ENABLING_RULES]
        if run.status != "ok" or run.half or not declined:
            return False
        self.settings, self._summary_before = replace(self.settings, forces_switch=True), ""
        before = texts_of(self.result)
        self._migrate()
        self._overruled = [f.message for f in declined if "not switched on: " in f.message]
        return texts_of(self.result) != before

    def _drop_harmful_fixes(self, original: Reference) -> None:
        """If the original works in float32, start again without the rules that break it there."""
        crash = self.verdict.run.crash
        is_suspect = self.reference.is_broken or (crash and not crash.is_about_dtypes)
        if original.is_broken or not is_suspect:
            return
        fixing = {f.rule for f in self.result.findings if f.applied}.difference(ENABLING_RULES)
        for rule in [rule for rule in self.rules if rule.name in fixing]:
            alone = engine.run(self.scope.workspace({}), [rule], self.settings, review=self.review)
            if (tried := self._run_reference(texts_of(alone))).is_broken:
                self.rules = [other for other in self.rules if other is not rule]
                self._dropped_notes.append(
                    f"The fixes of {rule.name} were left out, since with them the program "
                    f"{what_went_wrong(tried.run)}"
                )
        if self._dropped_notes:
            self.reference = original
            self._migrate()
            self._alternate()

    def _try_late_casts(self, original: Reference) -> None:
        """Cast float64 where it clashes instead, if casting it at its source loses digits."""
        crash = original.run.crash
        if self.reference.is_broken or not (crash and re.search(FLOAT64_ERROR, crash.summary)):
            return
        late = self._new_search({}).run_instrumented((), True)
        deviation = comparison.deviation(late, self.reference.run, _FIRST_STEPS)
        if (deviation or 0) > _LOST_DIGITS:
            self.rules = [rule for rule in self.rules if rule.name not in FLOAT64_RULES]
            self.reference, self._casts_late = original, True
            self.verdict = replace(self.verdict, problems=(_EARLY_CAST_PROBLEM,))
            self._migrate()
            self._alternate()

    def _try_without_pins(self) -> None:
        """Unpin the output layers if that passes, since they may do much of the work."""
        if self.review or not (_has_little_half(self.verdict) and self._pins_weights()):
            return
        rules, result, pinned, is_better = self.rules, self.result, self.verdict, False
        self.rules = [rule for rule in rules if rule.name != _PIN_RULE]
        with suppress(LimitError):
            self.budget.check()
            self.result = self._run_rules({}, self.settings)
            self._alternate("without the pins of output layers")
            is_better = self.verdict.ok and not (pinned.ok and _has_little_half(self.verdict))
        if not is_better:
            self.rules, self.result, self.verdict = rules, result, pinned

    def _pins_weights(self) -> bool:
        pins = (f.place for f in self.result.findings if f.applied and f.rule == _PIN_RULE)
        lines = {(place.path, place.line) for place in pins}
        sites = (layer.constructed_at for layer in self.verdict.run.layers if layer.has_weights)
        return any((site.path, site.place.line) in lines for site in sites if site)

    def _try_without_casts(self) -> None:
        """Let the search look for one cast at the source, where the rule casts at each use."""
        applied = [finding.rule for finding in self.result.findings if finding.applied]
        if self.review or applied.count(_CAST_RULE) < _MANY_CASTS:
            return
        rules, result, verdict, is_better = self.rules, self.result, self.verdict, False
        with suppress(LimitError):
            self.rules = [rule for rule in rules if rule.name != _CAST_RULE]
            self.result, self.rules = self._run_rules({}, self.settings), rules
            self._alternate(f"without the casts of {_CAST_RULE}")
            is_shorter = sum(finding.applied for finding in self.result.findings) < len(applied)
            is_as_fast = _has_little_half(verdict) or not _has_little_half(self.verdict)
            is_better = self.verdict.ok and (not verdict.ok or (is_shorter and is_as_fast))
        if not is_better:
            self.result, self.verdict = result, verdict

    def _run_reference(self, texts: Sources) -> Reference:
        if self.budget.log:
            self.budget.check()
        reference = self.verifier.reference(texts)
        outcome = what_went_wrong(reference.run) if reference.is_broken else "runs"
        self.budget.spend("in float32", outcome)
        self.scope.add_loaded(reference.run)
        if reference.is_broken and not self._summary_before:
            self._summary_before = f"the program {outcome}"
        return reference

    def _run_rules(self, texts: Sources, settings: Settings) -> Result:
        workspace, review = self.scope.workspace(texts), self.review
        return engine.run(workspace, self.rules, settings, review=review, progress=self.progress)

    def _settings_with_observations(self) -> Settings:
        """The settings, with the facts from the float32 run that the analysis cannot know."""
        run, known = self.reference.run, self.settings.observed
        if self.reference.is_broken:
            observed = self.verifier.observed
            conversions = {**known.conversions, **observed.conversions}
            known = replace(
                known, conversions=conversions, fields={**known.fields, **observed.fields}
            )
            return replace(self.settings, observed=known)
        dtypes = {dtype for layer in run.layers if layer.has_weights for dtype in layer.outputs}
        known = replace(known, is_float32=bool(dtypes) and "float64" not in dtypes)
        known = replace(known, model_calls=_lines(run.model_calls))
        if self.settings.forces_switch:
            known = replace(known, untaken=_lines(run.untaken))
        inference = self.settings.inference or not run.trains
        return replace(self.settings, observed=known, inference=inference)

    def _migrate(self) -> None:
        """Apply the rules' fixes. Repeat while the program crashes, since each run gets further."""
        last_texts: Sources = {}
        while True:
            self.settings = self._settings_with_observations()
            self.result = self._run_rules({}, self.settings)
            texts = texts_of(self.result)
            fixes = [f for f in self.result.findings if f.applied and f.rule not in ENABLING_RULES]
            changes_float32 = any(fix.changes_float32 for fix in fixes)
            may_fix_crash = self.reference.is_broken and fixes
            if texts == last_texts or not (may_fix_crash or (changes_float32 and not last_texts)):
                return
            self.reference, last_texts = self._run_reference(texts), texts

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
        search.findings = with_shown_paths(self.result.remaining, self.verifier.show_path)
        return search

    def _search(self, what: str) -> bool:
        """Add the fixes that runs call for, and return whether there were any."""
        search = self._new_search(base := texts_of(self.result))
        fixes: tuple[RunFix, ...] = ()
        while self.reference.run.crash and (more := search.with_clash_fixes(fixes, True)) != fixes:
            fixes = more
            self.reference = self._run_reference(search.texts(fixes) or base)
        if self.reference.is_broken:
            return False
        search.reference = self.reference
        try:
            search.run(fixes, what)
        finally:
            self._adopt(search, base)
        return bool(search.best and search.best.fixes)

    def _adopt(self, search: Search, base: Sources) -> None:
        """Adopt the best trial of a search."""
        if not (search.best and search.first):
            return
        self.verdict, fixes = search.best.verdict, search.best.fixes
        self._summary_before = self._summary_before or _summary(search.first.verdict)
        if not fixes:
            return
        why = f"Before: {self._summary_before.rstrip('.')}.\n\nAfter: {_summary(self.verdict)}."
        self._add(search.apply(fixes, why, self._reviewer_of(base)), base)
        if (texts := texts_of(self.result)) != search.best.texts:
            self.verdict = self.verifier.check(texts, self.reference)

    def _reviewer_of(self, texts: Sources) -> Reviewer | None:
        """A reviewer for edits of `texts`, which shows them at their places in the user's files."""
        if (review := self.review) is None:
            return None
        return lambda offer: review(replace(offer, findings=self._relocated(offer.findings, texts)))

    def _relocated(self, findings: Iterable[Finding], texts: Sources) -> tuple[Finding, ...]:
        return tuple(replace(f, place=self._on_disk(f.place, texts), evidence=()) for f in findings)

    def _on_disk(self, place: Place, texts: Sources) -> Place:
        """Map a place in `texts` to the one in the user's file."""
        path = place.path
        if path not in texts or path not in self.workspace.sources:
            return place
        return ExecutedFile(self.workspace.sources[path], texts[path]).place_on_disk(place)

    def _add(self, more: Result, texts: Sources) -> None:
        """Append a result whose edits apply to `texts`."""

        def moved(findings: Sequence[Finding]) -> tuple[Finding, ...]:
            return self._relocated((finding for finding in findings if finding.applied), texts)

        change_sets = (replace(each, findings=moved(each.findings)) for each in more.change_sets)
        self.result = replace(
            self.result,
            findings=self.result.findings + moved(more.findings),
            change_sets=(*self.result.change_sets, *change_sets),
        )
