"""The search for the fewest remedies with which a program passes."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

from ampfix import engine
from ampfix.analysis.syntax.nodes import function_of
from ampfix.engine import Reviewer
from ampfix.repair import casts, faults
from ampfix.repair.clashes import Clashes
from ampfix.repair.code import Code
from ampfix.repair.remedies import Remedy, as_rule, joined
from ampfix.results import Finding, Result
from ampfix.verify import comparison
from ampfix.verify.operations import Heal, Seen
from ampfix.verify.runner import texts_of
from ampfix.verify.runs import Run
from ampfix.verify.symptoms import LAYER_LIMIT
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
    def badness(self) -> tuple[bool, bool, int, int]:
        run = self.verdict.run
        errors = comparison.layer_errors(run).values()
        wrong = sum(error > LAYER_LIMIT for error in errors) if not self.verdict.ok else 0
        return (
            bool(run.crash or run.timed_out),
            bool(run.non_finite),
            wrong,
            len(self.verdict.problems),
        )

    def keeps_half(self, before: "Trial") -> bool:
        """A backend may have had no half kernels on this device to begin with."""
        run, earlier = self.verdict.run, before.verdict.run.half_share
        least = LEAST_HALF_SHARE if earlier is None else min(LEAST_HALF_SHARE, earlier)
        is_enough = run.half_share is None or run.half_share >= least
        return bool(run.crash) or (bool(run.half) and is_enough)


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
        self._seen: dict[tuple[Remedy, ...], Mapping[int, Seen]] = {}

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
        self._seen[tuple(remedies)] = run.operations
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
        outcome = "passes" if verdict.ok else verdict.problems[0]
        if (
            verdict.ok
            and (share := verdict.run.half_share) is not None
            and share < LEAST_HALF_SHARE
        ):
            outcome = f"passes, with only {percent(share)} of the work in half"
        self.budget.spend(what, outcome)
        self.first = self.first or trial
        return trial

    def _attempt(self, remedies: tuple[Remedy, ...], texts: Sources, what: str) -> Trial:
        """Judge remedies, with the casts that they turn out to need."""
        trial = self.judge(remedies, texts, what)
        self.best = self.best or trial
        while trial.verdict.run.crash and (more := self.healed(trial.remedies)) != trial.remedies:
            added = more[len(trial.remedies) :]
            places = ", ".join(dict.fromkeys(map(self.name, added)))
            new = self.judge(more, self.texts(more) or texts, f"with casts at {places}")
            if any(remedy.keeps_wide for remedy in added) and not new.keeps_half(trial):
                break
            trial = new
        return trial

    def _candidates(self, trial: Trial) -> Iterator[Remedy]:
        def float32_remedies() -> Iterator[Remedy]:
            if trial.remedies not in self._seen:
                self.heal(trial.remedies, False)
            seen = self._seen[trial.remedies]
            yield from faults.float32_remedies(self.code, trial.verdict, trial.texts, seen)

        scaling = faults.loss_scale_remedies(self.code, trial.verdict, trial.texts)
        return chain(scaling, float32_remedies())

    def _fault(self, trial: Trial) -> object:
        cause = next(iter(trial.verdict.causes), None)
        return cause and (cause.kind, self.code.statement_at(cause.site, trial.texts))

    def _improved(self, trial: Trial, met: set[object]) -> Trial | None:
        """The first remedy after which less is wrong, or the fault lies at a new place."""
        tried = {_without_notes(trial.texts)}
        for remedy in self._candidates(trial):
            kept = (r for r in trial.remedies if r.narrows not in remedy.keeps_wide)
            remedies = (*kept, remedy)
            texts = None if remedy in trial.remedies else self.texts(remedies)
            if not texts or _without_notes(texts) in tried:
                continue
            tried.add(_without_notes(texts))
            new = self._attempt(remedies, texts, f"with a remedy at {self.name(remedy)}")
            has_moved = new.badness == trial.badness and self._fault(new) not in met
            if new.keeps_half(trial) and (new.badness < trial.badness or has_moved):
                return new
        return None

    def run(self, remedies: tuple[Remedy, ...], what: str) -> Trial:
        """Raises `LimitError` if the budget is spent first; `best` is then how far it got."""
        texts = self.texts(remedies) or self.base
        trial = self.best = self._attempt(remedies, texts, what)
        met: set[object] = set()
        while not trial.verdict.ok and trial.verdict.causes:
            met.add(self._fault(trial))
            if (better := self._improved(trial, met)) is None:
                break
            trial = self.best = better
        with suppress(LimitError):
            self._drop_needless()
        return self.best

    def _drop_needless(self) -> None:
        """A remedy may have been overtaken by a later one, or the program may catch the error."""
        assert self.best
        for remedy in self.best.remedies if self.best.verdict.ok else ():
            remedies = self.best.remedies
            later = remedies[remedies.index(remedy) + 1 :]
            if not (remedy.may_be_caught or any(_may_overtake(other, remedy) for other in later)):
                continue
            rest = tuple(other for other in remedies if other != remedy)
            if texts := self.texts(rest):
                trial = self.judge(rest, texts, f"without the edit at {self.name(remedy)}")
                self.best = trial if trial.verdict.ok else self.best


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
