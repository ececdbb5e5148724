"""Verifies a migration by running the original, the migrated and the mixed-precision program."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ampfix import engine
from ampfix.results import Finding, Place, Result
from ampfix.rule import Rule
from ampfix.settings import Observations, Precision, Settings
from ampfix.sources.workspace import Workspace
from ampfix.verify.causes import causes
from ampfix.verify.notes import run_notes
from ampfix.verify.program import Program
from ampfix.verify.related_findings import find_related
from ampfix.verify.runs import Run
from ampfix.verify.scope import Scope
from ampfix.verify.verifier import Limits, Sources, Verdict, Verifier
from ampfix.verify.wording import percent, what_went_wrong

_ENABLING_RULE = "enable-amp"
_BROKEN_BY_FIXES = "ampfix's own fixes break the program in float32"


@dataclass(frozen=True, slots=True)
class Verification:
    program: Program
    limits: Limits
    precision: Precision
    original: Run
    migrated: Run
    verdict: Verdict
    reference: Run | None
    """An extra float32 run, made only if `migrated` switches mixed precision on by itself."""

    notes: tuple[str, ...]
    observed: Observations
    output: Path | None
    """The folder with what the program wrote."""

    @property
    def ok(self) -> bool:
        return self.verdict.ok

    @property
    def problems(self) -> tuple[str, ...]:
        return self.verdict.problems

    @property
    def mixed(self) -> Run:
        return self.verdict.run

    @property
    def runs(self) -> tuple[Run, Run, Run]:
        return self.original, self.migrated, self.mixed

    @property
    def every_run(self) -> tuple[Run, ...]:
        return (*self.runs, self.reference) if self.reference else self.runs


def verify(
    program: Program,
    workspace: Workspace,
    rules: Sequence[Rule],
    settings: Settings,
    limits: Limits,
    *,
    timing: bool = True,
    show_path: Callable[[str], str] = str,
    progress: engine.Progress | None = None,
    on_output: Callable[[str], None] | None = None,
) -> Verification:
    """Make the runs and judge them. The same code is never run twice under two names.

    `rules` should include `enable-amp`, which only the mixed run gets.
    """
    precision = settings.enable or "bfloat16"

    def migrate(enable: Precision | None) -> Result:
        chosen = [rule for rule in rules if enable or rule.name != _ENABLING_RULE]
        loaded, chosen_settings = scope.workspace({}), replace(settings, enable=enable)
        return engine.run(loaded, chosen, chosen_settings, progress=progress)

    def with_finding(run: Run, name: str, findings: Iterable[Finding]) -> Run:
        related = find_related(run, with_shown_paths(findings, show_path))
        return replace(run, name=name, related_finding=related)

    with Verifier(
        program,
        workspace,
        limits,
        precision,
        show_path=show_path,
        progress=progress,
        on_output=on_output,
    ) as verifier:
        scope = Scope(verifier)
        reference = unedited = verifier.reference({}, "original")
        # A fix may let the program get further, and load more files.
        while scope.add_loaded(reference.run) or reference is unedited:
            ready = migrate(None)
            if texts_of(ready) == reference.plan.overrides:
                break
            reference = verifier.reference(texts_of(ready))
        enabled = migrate(precision)
        has_own_amp = bool(reference.run.suppressed_half)
        name = "float32" if has_own_amp else "migrated"
        reference = replace(reference, run=replace(reference.run, name=name))
        baseline, open_findings = reference.run, with_shown_paths(enabled.remaining, show_path)
        is_same = texts_of(enabled) == texts_of(ready)
        migrated = baseline
        if reference.is_broken:
            failed = with_finding(baseline, baseline.name, ready.remaining)
            by_edits = verifier.is_broken_by_edits(reference)
            verdict = float32_failure(failed, by_edits, is_same, open_findings)
        else:
            verdict = verifier.check(texts_of(enabled), reference, open_findings)
            if has_own_amp and is_same:
                migrated = verdict.run
            elif has_own_amp:
                migrated = verifier.run(texts_of(ready), reference, "migrated")
            if verdict.ok and migrated.status != "ok":
                verdict = replace(
                    verifier.judge(migrated, reference, open_findings), run=verdict.run
                )
        original = migrated
        if ready.files and unedited.run.suppressed_half:
            original = verifier.run({}, reference, "original")
        elif ready.files:
            original = reference.compare(unedited.unfiltered)
        if timing and verdict.ok:
            verdict = verifier.timed(verdict, texts_of(enabled), reference)
        done = Verification(
            program,
            limits,
            precision,
            with_finding(original, "original", ready.findings),
            with_finding(migrated, "migrated", ready.remaining),
            verdict,
            reference=baseline if has_own_amp else None,
            notes=(),
            observed=verifier.observed,
            output=verifier.output,
        )
    notes = [*run_notes(verifier, verdict, reference), *_migration_notes(done, enabled, show_path)]
    return replace(done, notes=tuple(notes))


def float32_failure(
    baseline: Run, by_edits: bool, is_same: bool, findings: Sequence[Finding]
) -> Verdict:
    """The verdict on a program that fails in float32. It gets no mixed run."""
    not_run = Run("mixed", was_run=False, device=baseline.device)
    mixed = replace(baseline, name="mixed") if is_same else not_run
    name = "it" if baseline.name == "float32" else baseline.name
    headline = _BROKEN_BY_FIXES if by_edits else "the program does not work in float32 either"
    problem = f"{headline}: {name} {what_went_wrong(baseline)}"
    return Verdict(mixed, (problem,), causes(baseline, (), findings))


def texts_of(result: Result) -> Sources:
    return {path: change.after for path, change in result.files.items()}


def with_shown_paths(findings: Iterable[Finding], show_path: Callable[[str], str]) -> list[Finding]:
    """The findings, with their paths as the report shows them."""

    def moved(place: Place) -> Place:
        return replace(place, path=show_path(place.path))

    return [
        replace(
            finding,
            place=moved(finding.place),
            evidence=tuple(replace(item, place=moved(item.place)) for item in finding.evidence),
        )
        for finding in findings
    ]


def _migration_notes(
    done: Verification, result: Result, show_path: Callable[[str], str]
) -> Iterator[str]:
    original, migrated, mixed = done.runs
    deviation = original.deviation or 0
    is_comparable = original.status == migrated.status == "ok" and not done.reference
    if is_comparable and deviation > done.limits.tolerance:
        changes = [f for f in result.findings if f.applied and f.changes_float32]
        rules = sorted({f.rule for f in changes if show_path(f.place.path) in migrated.loaded})
        cause = f": {', '.join(rules)} changes what it computes" if rules else ""
        yield f"original and migrated are {percent(deviation)} apart{cause}."
    for skipped in result.skipped:
        if (path := show_path(skipped.path)) in mixed.loaded:
            yield f"{path} ran, but was not fully migrated: {skipped.reason}."
