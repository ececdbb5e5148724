"""Makes the edits that a run calls for, all of a round together, until the verdict passes."""

import ast
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ampfix import engine
from ampfix.analysis.syntax.nodes import function_of
from ampfix.engine import Reviewer
from ampfix.repair import casts, faults
from ampfix.repair.clashes import Clashes
from ampfix.repair.code import Code
from ampfix.repair.planning import Fault, Plan
from ampfix.repair.run_fixes import RunFix, as_rule, joined
from ampfix.repair.slices import Slice, merged, slice_of
from ampfix.results import Finding, Result
from ampfix.verify import symptoms
from ampfix.verify.causes import Cause, causes
from ampfix.verify.operations import Retry, Seen
from ampfix.verify.runner import texts_of
from ampfix.verify.runs import Run
from ampfix.verify.verifier import Reference, Sources, Verdict, Verifier
from ampfix.verify.wording import percent

LEAST_HALF_SHARE = 0.1
"""A fix that leaves less of the matmul and convolution work in half is no repair."""

_PASSES = 3
"""How often a instrumented run is repeated because the values chose the other side to cast."""


class LimitError(Exception):
    """The rounds or the time are spent."""


@dataclass(slots=True)
class Budget:
    rounds: int
    seconds: float
    report: Callable[[str], None] = lambda _line: None
    log: list[str] = field(default_factory=list)
    """What each round tried, and what came of it."""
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
    fixes: tuple[RunFix, ...]
    texts: Sources
    verdict: Verdict

    @property
    def progress(self) -> int:
        """A crash hides an overflow, and that hides the rest."""
        run = self.verdict.run
        return 0 if run.crash or run.timed_out else 1 if run.non_finite else 2 + self.verdict.ok

    def keeps_half(self, before: "Trial") -> bool:
        """A backend may have had no half kernels on this device to begin with."""
        run, earlier = self.verdict.run, before.verdict.run.half_share
        least = LEAST_HALF_SHARE if earlier is None else min(LEAST_HALF_SHARE, earlier)
        is_enough = run.half_share is None or run.half_share >= least
        only_casts = all(fix.retries and not fix.float32_operations for fix in self.fixes)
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
        """`base` has the texts of `code` that differ from the disk. `name` places a fix."""
        self.verifier = verifier
        self.code = code
        self.base = base
        self.budget = budget
        self.name = name
        self.findings: Sequence[Finding] = ()
        self.loaded: set[str] = set()
        self.casts_late = False
        """Whether float64 is cast where it clashes, and not where it enters."""
        self.reference: Reference | None = None
        self.first: Trial | None = None
        self.best: Trial | None = None
        self._unfit: dict[int, Retry] = {}
        self._seen: dict[int, Seen] = {}
        """Each operation as it first ran."""
        self._watched: Run | None = None
        self._rounds: dict[RunFix, int] = {}
        """In which each edit was first made."""
        self._tried: set[tuple[bytes, ...]] = set()

    @property
    def _paths(self) -> list[str]:
        return sorted(self.loaded.intersection(self.code.workspace.sources))

    def made(
        self, fixes: Sequence[RunFix], why: str = "", review: Reviewer | None = None
    ) -> Result:
        rule = as_rule(fixes, why)
        return engine.run(self.code.workspace, [rule], self.code.settings, review=review)

    def texts(self, fixes: Sequence[RunFix]) -> Sources | None:
        """None if the engine refuses one of them, as for an ignore comment or a broken edit."""
        result = self.made(fixes) if fixes else Result((), (), (), 0)
        places = {self.code.project.place(fix.at) for fix in fixes}
        is_whole = places <= {finding.place for finding in result.findings if finding.applied}
        return {**self.base, **texts_of(result)} if is_whole else None

    def run_instrumented(self, fixes: Sequence[RunFix], float32: bool) -> Run:
        self.budget.check()
        change = joined(fix.change for fix in fixes)
        texts = {**(self.texts(fixes) or {}), **self.code.numbered(change, self._paths)}
        float32_operations = set(self._unfit).union(*(fix.float32_operations for fix in fixes))
        run = self.verifier.run_instrumented(texts, float32_operations, float32)
        self._seen, self._watched = {**run.operations, **self._seen}, run
        count = len({retry.number for retry in run.retries})
        self.budget.spend("watching each operation", f"{count} retried with other dtypes")
        return run

    def retried(self, fixes: tuple[RunFix, ...], float32: bool = False) -> tuple[RunFix, ...]:
        """With the casts for all the clashes that one run can retry."""
        for _ in range(_PASSES):
            clashes = Clashes(self.code, self.run_instrumented(fixes, float32), self.casts_late)
            unfit = clashes.wrongly_narrowed()
            if unfit.keys() <= self._unfit.keys():
                break
            self._unfit |= unfit
        for fix in clashes.fixes(fixes, self._unfit):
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
        self._tried.add(_without_notes(texts))
        return trial

    def _is_untried(self, fixes: Sequence[RunFix]) -> bool:
        texts = self.texts(fixes)
        return texts is not None and _without_notes(texts) not in self._tried

    def _float32(self, trial: Trial, run: Run, statements: Iterable[ast.stmt]) -> faults.Float32:
        """An edit needs each operand's dtype, so a run watches them if none has reached them."""
        numbers = [number for number, _ in self.code.operations_in(statements)]
        if self._watched is None or (numbers and self._seen.keys().isdisjoint(numbers)):
            self.run_instrumented(trial.fixes, False)
        return faults.Float32(self.code, run, trial.texts, self._seen)

    def _unsliced(self, trial: Trial, run: Run, found: Sequence[Cause]) -> Fault:
        """A fault of the loss scale or of autocast's cache, or one that shadows do not place."""
        if any(cause.kind == "loss-scale" for cause in found):
            scaling = faults.loss_scale_fixes(self.code, found, trial.texts)
            return Fault(frozenset(["loss-scale"]), scaling)
        first = next((cause for cause in found if cause.symptom == "cache"), found[0])

        def options() -> Iterator[RunFix]:
            # The cache also upsets a checkpoint, and may keep a weight from its gradient.
            in_backward = run.crash and run.crash.forward and not run.crash.is_about_dtypes
            if in_backward or first.symptom in ("cache", "size"):
                yield from faults.cache_fixes(self.code, self._paths, first)
            yield from self._float32(trial, run, ()).of_causes(found)

        place = self.code.statement_at(first.site, trial.texts)
        return Fault(frozenset([(first.kind, place)]), options())

    def _planned(self, trial: Trial, plan: Plan) -> Plan:
        """With an edit for each fault that the trial shows."""
        run, found = trial.verdict.run, list(trial.verdict.causes)
        retried = self.retried(trial.fixes)[len(trial.fixes) :] if run.crash else ()
        if retried and self._watched:
            # That run went on past the crashes, and its shadows show what else is wrong.
            run, plan = self._watched, replace(plan, casts=plan.casts + retried)
            found = [c for c in causes(run, list(symptoms.wrong_values(run)), ()) if c.growth]

        def of_slice(each: Slice) -> Fault:
            def options() -> Iterator[RunFix]:
                yield from self._float32(trial, run, each.statements).of_slice(each)

            return Fault(each.parts or frozenset([each.cause.layer]), options(), each)

        grown = [cause for cause in found if cause.growth and cause.symptom != "cache"]
        met = [*map(of_slice, merged(slice_of(self.code, run, c, trial.texts) for c in grown))]
        if any(c.kind == "loss-scale" or c.symptom == "cache" or not grown for c in found):
            met.append(self._unsliced(trial, run, found))
        for fault in met:
            plan = plan.with_next(fault, of_slice, self._is_untried)
        return plan

    def run(self, casts: tuple[RunFix, ...], what: str) -> Trial:
        """Raises `LimitError` if the budget is spent first; `best` is then how far it got."""
        trial = self.best = self.judge(casts, self.texts(casts) or self.base, what)
        plan, retreat = Plan(casts), None
        while not trial.verdict.ok:
            planned = self._planned(trial, plan)
            if self._is_untried(fixes := planned.fixes):
                added = dict.fromkeys(self.name(r) for r in fixes if r not in trial.fixes)
                new = self.judge(
                    fixes, self.texts(fixes) or {}, f"with edits at {', '.join(added)}"
                )
                # An edit may bring a clash of its own. If no cast fixes that, the edit has to go.
                if new.progress < trial.progress or not new.keeps_half(self.best):
                    retreat = retreat or (trial, planned.back_to(plan))
                if new.keeps_half(self.best):
                    trial, plan = new, planned
                    if self._is_better(new):
                        self.best, retreat = new, None
                    continue
            if retreat is None:
                break
            (trial, plan), retreat = retreat, None
        with suppress(LimitError):
            self._drop_needless()
        return self.best

    def _is_better(self, new: Trial) -> bool:
        """Whether it gets further, or one of the faults has gone."""
        assert self.best

        def places(trial: Trial) -> set[ast.stmt | None]:
            found = [c for c in trial.verdict.causes if c.growth] or trial.verdict.causes[:1]
            return {self.code.statement_at(cause.site, trial.texts) for cause in found}

        if new.progress != self.best.progress:
            return new.progress > self.best.progress
        return bool(places(self.best) - places(new))

    def _drop_needless(self) -> None:
        """A fix may have been overtaken by a later one, or the program may catch the error."""
        assert self.best
        for fix in self.best.fixes if self.best.verdict.ok else ():
            fixes = self.best.fixes
            later = [other for other in fixes if self._rounds[other] > self._rounds[fix]]
            if not (fix.may_be_caught or any(_may_overtake(other, fix) for other in later)):
                continue
            rest = tuple(other for other in fixes if other != fix)
            if texts := self.texts(rest):
                trial = self.judge(rest, texts, f"without the edit at {self.name(fix)}")
                self.best = trial if trial.verdict.ok else self.best


def _without_notes(texts: Sources) -> tuple[bytes, ...]:
    """Two causes may lead to one edit, with different comments."""
    lines = (line for path in sorted(texts) for line in texts[path].splitlines())
    return tuple(line for line in lines if casts.NOTE.encode() not in line)


def _may_overtake(later: RunFix, earlier: RunFix) -> bool:
    """A float32 region bears on the casts of its own function; a layer's pin, on any."""
    if later.retries is not None:
        return later.retries == earlier.retries
    if earlier.changes_float32:
        return False
    is_near = function_of(later.at) is function_of(earlier.at)
    return earlier.retries is None or is_near or not later.float32_operations
