"""Makes the edits that a run calls for, all of a round together, until the verdict passes."""

import ast
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import chain
from operator import or_

from ampfix import engine
from ampfix.analysis.syntax.nodes import function_of
from ampfix.engine import Reviewer
from ampfix.repair import casts, faults
from ampfix.repair.clashes import Clashes
from ampfix.repair.code import Code
from ampfix.repair.remedies import Remedy, as_rule, joined
from ampfix.repair.slices import Slice, merged, slice_of
from ampfix.results import Finding, Result
from ampfix.verify import symptoms
from ampfix.verify.causes import Cause, causes
from ampfix.verify.operations import Heal, Seen
from ampfix.verify.runner import texts_of
from ampfix.verify.runs import Run
from ampfix.verify.verifier import Reference, Sources, Verdict, Verifier
from ampfix.verify.wording import percent

LEAST_HALF_SHARE = 0.1
"""A remedy that leaves less of the matmul and convolution work in half is no repair."""

_HEALINGS = 3
"""How often a healing run is repeated because the values chose the other side to cast."""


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
    remedies: tuple[Remedy, ...]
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
        only_casts = all(remedy.heals and not remedy.keeps_wide for remedy in self.remedies)
        return only_casts or bool(run.crash) or (bool(run.half) and is_enough)


@dataclass(frozen=True, slots=True)
class _Fault:
    """One that has been met, with the edit that is made for it and those that come next."""

    parts: frozenset[Hashable]
    options: Iterator[Remedy]
    found: Slice | None = None
    remedy: Remedy | None = None


class Search:
    def __init__(
        self,
        verifier: Verifier,
        code: Code,
        base: Sources,
        budget: Budget,
        name: Callable[[Remedy], str],
    ) -> None:
        """`base` has the texts of `code` that differ from the disk. `name` places a remedy."""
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
        self._unfit: dict[int, Heal] = {}
        self._seen: dict[int, Seen] = {}
        """Each operation as it first ran."""
        self._watched: Run | None = None
        self._rounds: dict[Remedy, int] = {}
        """In which each edit was first made."""
        self._tried: set[tuple[bytes, ...]] = set()

    def made(
        self, remedies: Sequence[Remedy], why: str = "", review: Reviewer | None = None
    ) -> Result:
        rule = as_rule(remedies, why)
        return engine.run(self.code.workspace, [rule], self.code.settings, review=review)

    def texts(self, remedies: Sequence[Remedy]) -> Sources | None:
        """None if the engine refuses one of them, as for an ignore comment or a broken edit."""
        result = self.made(remedies) if remedies else Result((), (), (), 0)
        places = {self.code.project.place(remedy.at) for remedy in remedies}
        is_whole = places <= {finding.place for finding in result.findings if finding.applied}
        return {**self.base, **texts_of(result)} if is_whole else None

    def heal(self, remedies: Sequence[Remedy], float32: bool) -> Run:
        self.budget.check()
        change = joined(remedy.change for remedy in remedies)
        paths = sorted(self.loaded.intersection(self.code.workspace.sources))
        texts = {**(self.texts(remedies) or {}), **self.code.numbered(change, paths)}
        wide = set(self._unfit).union(*(remedy.keeps_wide for remedy in remedies))
        run = self.verifier.heal(texts, wide, float32)
        self._seen, self._watched = {**run.operations, **self._seen}, run
        count = len({heal.number for heal in run.heals})
        self.budget.spend("watching each operation", f"{count} healed in flight")
        return run

    def healed(self, remedies: tuple[Remedy, ...], float32: bool = False) -> tuple[Remedy, ...]:
        """With the casts for all the clashes that one run can heal."""
        for _ in range(_HEALINGS):
            clashes = Clashes(self.code, self.heal(remedies, float32), self.casts_late)
            unfit = clashes.wrongly_narrowed()
            if unfit.keys() <= self._unfit.keys():
                break
            self._unfit |= unfit
        for remedy in clashes.remedies(remedies, self._unfit):
            if self.texts((*remedies, remedy)):
                remedies += (remedy,)
        return remedies

    def judge(self, remedies: tuple[Remedy, ...], texts: Sources, what: str) -> Trial:
        self.budget.check()
        assert self.reference
        verdict = self.verifier.check(texts, self.reference, self.findings)
        trial = Trial(remedies, texts, verdict)
        for remedy in remedies:
            self._rounds.setdefault(remedy, len(self.budget.log))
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

    def _float32(self, trial: Trial, run: Run, found: Slice | None = None) -> faults.Float32:
        """An edit needs each operand's dtype, so a run watches them if none has reached them."""
        numbers = [n for n, _ in self.code.operations_in(found.statements if found else ())]
        is_unseen = bool(numbers) and self._seen.keys().isdisjoint(numbers)
        if self._watched is None or is_unseen:
            self.heal(trial.remedies, False)
        return faults.Float32(self.code, run, trial.texts, self._seen)

    def _faults(self, trial: Trial, run: Run, found: Sequence[Cause]) -> Iterator[_Fault]:
        def in_float32(each: Slice | None) -> Iterator[Remedy]:
            edits = self._float32(trial, run, each)
            yield from edits.of_slice(each) if each else edits.of_causes(found)

        paths = sorted(self.loaded.intersection(self.code.workspace.sources))
        stale = [cause for cause in found if cause.symptom == "cache"]
        grown = [cause for cause in found if cause.growth and cause not in stale]
        slices = merged(slice_of(self.code, run, cause, trial.texts) for cause in grown)
        for each in slices:
            yield _Fault(each.parts or frozenset([each.cause.layer]), in_float32(each), each)
        scaling = faults.loss_scale_remedies(self.code, found, trial.texts)
        if any(cause.kind == "loss-scale" for cause in found):
            yield _Fault(frozenset(["loss-scale"]), scaling)
        elif found and (stale or not slices):
            first, crash = next(iter(stale), found[0]), run.crash
            # The cache also upsets a checkpoint, and keeps a weight from its gradient.
            is_cache = stale or (crash.forward and not crash.is_about_dtypes if crash else False)
            is_cache = is_cache or any("times as large" in p for p in trial.verdict.problems)
            cache = faults.cache_remedies(self.code, paths, first) if is_cache else ()
            key = first.kind, self.code.statement_at(first.site, trial.texts)
            yield _Fault(frozenset([key]), chain(cache, in_float32(None)))

    def _remedies(self, fixed: Sequence[Remedy], met: Sequence[_Fault]) -> tuple[Remedy, ...]:
        """A cast to half gives way to a float32 region round its operation."""
        own = [fault.remedy for fault in met if fault.remedy]
        wide = frozenset[int]().union(*(remedy.keeps_wide for remedy in own))
        return tuple(dict.fromkeys([*(r for r in fixed if r.narrows not in wide), *own]))

    def _next(
        self, fixed: Sequence[Remedy], met: list[_Fault], new: _Fault, trial: Trial
    ) -> list[_Fault]:
        """With the next edit for a fault: a longer slice if it has one, or else the next option."""
        same = [old for old in met if old.parts & new.parts]
        others = [old for old in met if old not in same]
        known = frozenset[Hashable]().union(*(old.parts for old in same))
        if same and new.parts <= known:
            new = same[0]
            others += same[1:]
        elif same and new.found:
            whole = reduce(or_, filter(None, (old.found for old in same)), new.found)
            options = self._float32(trial, trial.verdict.run, whole).of_slice(whole)
            new = _Fault(whole.parts, options, whole)
        for remedy in new.options:
            with_it = [*others, replace(new, remedy=remedy)]
            texts = self.texts(self._remedies(fixed, with_it))
            if texts and _without_notes(texts) not in self._tried:
                return with_it
        return met

    def run(self, remedies: tuple[Remedy, ...], what: str) -> Trial:
        """Raises `LimitError` if the budget is spent first; `best` is then how far it got."""
        trial = self.best = self.judge(remedies, self.texts(remedies) or self.base, what)
        # The casts for clashes, and the faults that the trial's other edits are for.
        fixed, met = remedies, list[_Fault]()
        fallback: tuple[Trial, tuple[Remedy, ...], list[_Fault]] | None = None
        while not trial.verdict.ok:
            run, found, more, planned = trial.verdict.run, list(trial.verdict.causes), fixed, met
            if run.crash:
                more += self.healed(trial.remedies)[len(trial.remedies) :]
            if more != fixed and self._watched:
                # That run went on past the crashes, and its shadows show what else is wrong.
                run = self._watched
                found = [c for c in causes(run, list(symptoms.wrong_values(run)), ()) if c.growth]
            for fault in self._faults(trial, run, found):
                planned = self._next(more, planned, fault, trial)
            remedies = self._remedies(more, planned)
            texts = self.texts(remedies)
            if texts and _without_notes(texts) not in self._tried:
                added = (self.name(remedy) for remedy in remedies if remedy not in trial.remedies)
                new = self.judge(
                    remedies, texts, f"with edits at {', '.join(dict.fromkeys(added))}"
                )
                # An edit may bring a clash of its own, which the next round heals.
                if new.progress < trial.progress or not new.keeps_half(trial):
                    tried = [replace(f, remedy=_remedy_of(f, met)) for f in planned]
                    fallback = fallback or (trial, fixed, tried)
                if new.keeps_half(self.best):
                    trial, fixed, met = new, more, planned
                    if self._is_better(new):
                        self.best, fallback = new, None
                    continue
            if fallback is None:
                break
            (trial, fixed, met), fallback = fallback, None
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
        """A remedy may have been overtaken by a later one, or the program may catch the error."""
        assert self.best
        for remedy in self.best.remedies if self.best.verdict.ok else ():
            remedies = self.best.remedies
            later = [other for other in remedies if self._rounds[other] > self._rounds[remedy]]
            if not (remedy.may_be_caught or any(_may_overtake(other, remedy) for other in later)):
                continue
            rest = tuple(other for other in remedies if other != remedy)
            if texts := self.texts(rest):
                trial = self.judge(rest, texts, f"without the edit at {self.name(remedy)}")
                self.best = trial if trial.verdict.ok else self.best


def _remedy_of(fault: _Fault, earlier: Sequence[_Fault]) -> Remedy | None:
    return next((old.remedy for old in earlier if old.parts & fault.parts), None)


def _without_notes(texts: Sources) -> tuple[bytes, ...]:
    """Two causes may lead to one edit, with different comments."""
    lines = (line for path in sorted(texts) for line in texts[path].splitlines())
    return tuple(line for line in lines if casts.NOTE.encode() not in line)


def _may_overtake(later: Remedy, earlier: Remedy) -> bool:
    """A float32 region bears on the casts of its own function; a layer's pin, on any."""
    if later.heals is not None:
        return later.heals == earlier.heals
    if earlier.changes_float32:
        return False
    is_near = function_of(later.at) is function_of(earlier.at)
    return earlier.heals is None or is_near or not later.keeps_wide
