"""The search: each round applies a fix for every fault that a run shows, until `verify` passes."""

import ast
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ampfix import engine
from ampfix.analysis.syntax.nodes import function_of
from ampfix.engine import Reviewer
from ampfix.repair import comments, faults
from ampfix.repair.clashes import Clashes
from ampfix.repair.code import Code
from ampfix.repair.planning import Fault, FixPlan
from ampfix.repair.run_fixes import RunFix, as_rule, joined
from ampfix.repair.slices import Slice, merged, slice_of
from ampfix.results import Finding, Result
from ampfix.verify import symptoms
from ampfix.verify.causes import Cause, causes
from ampfix.verify.operations import OpTrace, Retry
from ampfix.verify.runner import texts_of
from ampfix.verify.runs import Run
from ampfix.verify.verifier import Reference, Sources, Verdict, Verifier
from ampfix.verify.wording import percent

LEAST_HALF_SHARE = 0.1
"""A fix is rejected if it leaves less of the matmul and convolution work in half."""

_PASSES = 3
"""How often an instrumented run is repeated because it cast the wrong side of a clash."""


class LimitError(Exception):
    """The limit on rounds or on time has been reached."""


@dataclass(slots=True)
class Budget:
    rounds: int
    seconds: float
    report: Callable[[str], None] = lambda _line: None
    log: list[str] = field(default_factory=list)
    """What each round tried, and its outcome."""
    started: float = field(default_factory=time.monotonic)

    def check(self) -> None:
        if len(self.log) >= self.rounds:
            raise LimitError(f"the limit of {self.rounds} rounds was reached")
        if time.monotonic() - self.started > self.seconds:
            raise LimitError(f"the limit of {self.seconds:g} seconds was reached")

    def spend(self, what: str, outcome: str) -> None:
        self.log.append(f"{what}: {outcome}")
        self.report(f"Round {len(self.log)} of at most {self.rounds}, {self.log[-1]}")


@dataclass(frozen=True, slots=True)
class Trial:
    """One set of fixes, the sources with them applied, and the verdict on those."""

    fixes: tuple[RunFix, ...]
    texts: Sources
    verdict: Verdict

    @property
    def progress(self) -> int:
        """From 0 to 3: a crash, inf or NaN, another fault, a pass. Each hides the later ones."""
        run = self.verdict.run
        return 0 if run.crash or run.timed_out else 1 if run.non_finite else 2 + self.verdict.ok

    def keeps_half(self, before: "Trial") -> bool:
        """Whether enough work is still in half. Some backends have little to begin with."""
        run, earlier = self.verdict.run, before.verdict.run.half_share
        least = LEAST_HALF_SHARE if earlier is None else min(LEAST_HALF_SHARE, earlier)
        is_enough = run.half_share is None or run.half_share >= least
        only_casts = all(fix.clash and not fix.float32_operations for fix in self.fixes)
        return only_casts or bool(run.crash) or (bool(run.half) and is_enough)


class Search:
    def __init__(
        self,
        verifier: Verifier,
        code: Code,
        base: Sources,
        budget: Budget,
        name: Callable[[RunFix], str],
    ) -> None:
        """`base` has the texts of `code` that differ from the disk. `name` gives a fix's place."""
        self.verifier = verifier
        self.code = code
        self.base = base
        self.budget = budget
        self.name = name
        self.findings: Sequence[Finding] = ()
        self.loaded: set[str] = set()
        self.casts_late = False
        """Whether float64 is cast where it clashes, and not at its source."""
        self.reference: Reference | None = None
        self.first: Trial | None = None
        self.best: Trial | None = None
        self._bad_downcasts: dict[int, Retry] = {}
        self._traces: dict[int, OpTrace] = {}
        """Each operation's trace from the first run that reached it."""
        self._instrumented_run: Run | None = None
        self._rounds: dict[RunFix, int] = {}
        """The round in which each fix was first applied."""
        self._tried: set[tuple[bytes, ...]] = set()

    @property
    def _paths(self) -> list[str]:
        return sorted(self.loaded.intersection(self.code.workspace.sources))

    def apply(
        self, fixes: Sequence[RunFix], why: str = "", review: Reviewer | None = None
    ) -> Result:
        rule = as_rule(fixes, why)
        return engine.run(self.code.workspace, [rule], self.code.settings, review=review)

    def texts(self, fixes: Sequence[RunFix]) -> Sources | None:
        """The sources with the fixes applied. None if the engine rejects one, as for `ignore`."""
        result = self.apply(fixes) if fixes else Result((), (), (), 0)
        places = {self.code.project.place(fix.at) for fix in fixes}
        is_complete = places <= {finding.place for finding in result.findings if finding.applied}
        return {**self.base, **texts_of(result)} if is_complete else None

    def run_instrumented(self, fixes: Sequence[RunFix], float32: bool) -> Run:
        self.budget.check()
        change = joined(fix.change for fix in fixes)
        texts = {**(self.texts(fixes) or {}), **self.code.numbered(change, self._paths)}
        in_float32 = set(self._bad_downcasts).union(*(fix.float32_operations for fix in fixes))
        run = self.verifier.run_instrumented(texts, in_float32, float32)
        self._traces, self._instrumented_run = {**run.operations, **self._traces}, run
        count = len({retry.number for retry in run.retries})
        self.budget.spend("watching each operation", f"{count} retried with other dtypes")
        return run

    def with_clash_fixes(
        self, fixes: tuple[RunFix, ...], float32: bool = False
    ) -> tuple[RunFix, ...]:
        """`fixes`, plus the casts for all the clashes that one instrumented run can retry."""
        for _ in range(_PASSES):
            clashes = Clashes(self.code, self.run_instrumented(fixes, float32), self.casts_late)
            bad_downcasts = clashes.bad_downcasts()
            if bad_downcasts.keys() <= self._bad_downcasts.keys():
                break
            self._bad_downcasts |= bad_downcasts
        for fix in clashes.fixes(fixes, self._bad_downcasts):
            if self.texts((*fixes, fix)):
                fixes += (fix,)
        return fixes

    def judge(self, fixes: tuple[RunFix, ...], texts: Sources, what: str) -> Trial:
        self.budget.check()
        assert self.reference
        verdict = self.verifier.check(texts, self.reference, self.findings)
        trial = Trial(fixes, texts, verdict)
        for fix in fixes:
            self._rounds.setdefault(fix, len(self.budget.log))
        outcome = "passes" if verdict.ok else verdict.problems[0]
        if (
            verdict.ok
            and (share := verdict.run.half_share) is not None
            and share < LEAST_HALF_SHARE
        ):
            outcome = f"passes, with only {percent(share)} of the work in half"
        self.budget.spend(what, outcome)
        self.first = self.first or trial
        self._tried.add(_without_comments(texts))
        return trial

    def _is_untried(self, fixes: Sequence[RunFix]) -> bool:
        texts = self.texts(fixes)
        return texts is not None and _without_comments(texts) not in self._tried

    def _float32_fixes(
        self, trial: Trial, run: Run, statements: Iterable[ast.stmt]
    ) -> faults.Float32Fixes:
        """Make an instrumented run if none has reached the statements: a fix needs their dtypes."""
        numbers = [number for number, _ in self.code.operations_in(statements)]
        if self._instrumented_run is None or (numbers and self._traces.keys().isdisjoint(numbers)):
            self.run_instrumented(trial.fixes, False)
        return faults.Float32Fixes(self.code, run, trial.texts, self._traces)

    def _fault_without_slice(self, trial: Trial, run: Run, found: Sequence[Cause]) -> Fault:
        """A fault with no slice: of the loss scale, of autocast's cache, or one with no shadows."""
        if any(cause.kind == "loss-scale" for cause in found):
            scaling = faults.loss_scale_fixes(self.code, found, trial.texts)
            return Fault(frozenset(["loss-scale"]), scaling)
        first = next((cause for cause in found if cause.symptom == "cache"), found[0])

        def options() -> Iterator[RunFix]:
            # The cache also breaks checkpointing, and may leave a weight without a gradient.
            in_backward = run.crash and run.crash.forward and not run.crash.is_about_dtypes
            if in_backward or first.symptom in ("cache", "size"):
                yield from faults.cache_fixes(self.code, self._paths, first)
            yield from self._float32_fixes(trial, run, ()).of_causes(found)

        place = self.code.statement_at(first.site, trial.texts)
        return Fault(frozenset([(first.kind, place)]), options())

    def _extend_plan(self, trial: Trial, plan: FixPlan) -> FixPlan:
        """The plan with a fix for each fault that the trial shows."""
        run, found = trial.verdict.run, list(trial.verdict.causes)
        retried = self.with_clash_fixes(trial.fixes)[len(trial.fixes) :] if run.crash else ()
        if retried and self._instrumented_run:
            # The instrumented run got past the crashes, and its shadows show the other faults.
            run, plan = self._instrumented_run, replace(plan, casts=plan.casts + retried)
            found = [
                c for c in causes(run, list(symptoms.wrong_values(run)), ()) if c.amplification
            ]

        def of_slice(each: Slice) -> Fault:
            def options() -> Iterator[RunFix]:
                yield from self._float32_fixes(trial, run, each.statements).of_slice(each)

            return Fault(each.parts or frozenset([each.cause.layer]), options(), each)

        amplified = [cause for cause in found if cause.amplification and cause.symptom != "cache"]
        shown = [
            *map(of_slice, merged(slice_of(self.code, run, c, trial.texts) for c in amplified))
        ]
        if any(c.kind == "loss-scale" or c.symptom == "cache" or not amplified for c in found):
            shown.append(self._fault_without_slice(trial, run, found))
        for fault in shown:
            plan = plan.with_next(fault, of_slice, self._is_untried)
        return plan

    def run(self, casts: tuple[RunFix, ...], what: str) -> Trial:
        """Search until a trial passes. Raises `LimitError` at a limit; `best` is then partial."""
        trial = self.best = self.judge(casts, self.texts(casts) or self.base, what)
        plan, fallback = FixPlan(casts), None
        while not trial.verdict.ok:
            planned = self._extend_plan(trial, plan)
            if self._is_untried(fixes := planned.fixes):
                added = dict.fromkeys(self.name(r) for r in fixes if r not in trial.fixes)
                new = self.judge(
                    fixes, self.texts(fixes) or {}, f"with edits at {', '.join(added)}"
                )
                # A fix may cause a new clash. If no cast resolves that, the fix is taken back.
                if new.progress < trial.progress or not new.keeps_half(self.best):
                    fallback = fallback or (trial, planned.back_to(plan))
                if new.keeps_half(self.best):
                    trial, plan = new, planned
                    if self._is_better(new):
                        self.best, fallback = new, None
                    continue
            if fallback is None:
                break
            (trial, plan), fallback = fallback, None
        with suppress(LimitError):
            self._drop_needless()
        return self.best

    def _is_better(self, new: Trial) -> bool:
        """Whether a trial gets further than the best one, or lacks one of its faults."""
        assert self.best

        def places(trial: Trial) -> set[ast.stmt | None]:
            found = [c for c in trial.verdict.causes if c.amplification] or trial.verdict.causes[:1]
            return {self.code.statement_at(cause.site, trial.texts) for cause in found}

        if new.progress != self.best.progress:
            return new.progress > self.best.progress
        return bool(places(self.best) - places(new))

    def _drop_needless(self) -> None:
        """Remove fixes that a later one made needless, or whose error the program catches."""
        assert self.best
        for fix in self.best.fixes if self.best.verdict.ok else ():
            fixes = self.best.fixes
            later = [other for other in fixes if self._rounds[other] > self._rounds[fix]]
            if not (fix.may_be_caught or any(_may_supersede(other, fix) for other in later)):
                continue
            rest = tuple(other for other in fixes if other != fix)
            if texts := self.texts(rest):
                trial = self.judge(rest, texts, f"without the edit at {self.name(fix)}")
                self.best = trial if trial.verdict.ok else self.best


def _without_comments(texts: Sources) -> tuple[bytes, ...]:
    """The lines without repair's comments, since two causes may lead to the same edit."""
    lines = (line for path in sorted(texts) for line in texts[path].splitlines())
    return tuple(line for line in lines if comments.PREFIX.encode() not in line)


def _may_supersede(later: RunFix, earlier: RunFix) -> bool:
    """Whether `later` may make `earlier` needless. A region only affects its own function."""
    if later.clash is not None:
        return later.clash == earlier.clash
    if earlier.changes_float32:
        return False
    is_same_function = function_of(later.at) is function_of(earlier.at)
    return earlier.clash is None or is_same_function or not later.float32_operations
