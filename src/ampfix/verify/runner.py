"""Verifies a migration: the program as it is, migrated, and migrated with mixed precision on."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ampfix import engine
from ampfix.results import Finding, Place, Result
from ampfix.rule import Rule
from ampfix.settings import Observations, Precision, Settings
from ampfix.sources.workspace import Workspace
from ampfix.verify import symptoms
from ampfix.verify.causes import causes
from ampfix.verify.matching import matching_finding
from ampfix.verify.program import Program
from ampfix.verify.runs import Run
from ampfix.verify.scope import Scope
from ampfix.verify.verifier import Limits, Reference, Sources, Verdict, Verifier
from ampfix.verify.wording import percent, what_went_wrong

__all__ = ["Limits", "Verification", "verify"]

_ENABLING_RULE = "enable-amp"
_MOST_REFUSALS = 5
_SPOILT = "ampfix's own fixes break the program in float32"


@dataclass(frozen=True, slots=True)
class Verification:
    program: Program
    limits: Limits
    precision: Precision
    original: Run
    migrated: Run
    verdict: Verdict
    reference: Run | None
    """A further float32 run, made only if `migrated` switches mixed precision on by itself."""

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
    """`rules` should include `enable-amp`, which only the mixed run gets.

    The same code is never run twice under two names.
    """
    precision = settings.enable or "bfloat16"

    def migrate(enable: Precision | None) -> Result:
        chosen = [rule for rule in rules if enable or rule.name != _ENABLING_RULE]
        loaded, asked = scope.workspace({}), replace(settings, enable=enable)
        return engine.run(loaded, chosen, asked, progress=progress)

    def with_finding(run: Run, name: str, findings: Iterable[Finding]) -> Run:
        return replace(run, name=name, matching=matching_finding(run, shown(findings, show_path)))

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
        # A fix may let the program go on, and load more.
        while scope.note(reference.run) or reference is unedited:
            plain = migrate(None)
            if texts_of(plain) == reference.plan.served:
                break
            reference = verifier.reference(texts_of(plain))
        enabled = migrate(precision)
        is_apart = bool(reference.run.held)
        name = "float32" if is_apart else "migrated"
        reference = replace(reference, run=replace(reference.run, name=name))
        baseline, open_findings = reference.run, shown(enabled.remaining, show_path)
        is_same = texts_of(enabled) == texts_of(plain)
        migrated = baseline
        if reference.is_broken:
            failed = with_finding(baseline, baseline.name, plain.remaining)
            verdict = broken(failed, verifier.is_spoilt(reference), is_same, open_findings)
        else:
            verdict = verifier.check(texts_of(enabled), reference, open_findings)
            if is_apart:
                migrated = (
                    verdict.run if is_same else verifier.run(texts_of(plain), reference, "migrated")
                )
            if verdict.ok and migrated.status != "ok":
                verdict = replace(
                    verifier.judge(migrated, reference, open_findings), run=verdict.run
                )
        original = migrated
        if plain.files and unedited.run.held:
            original = verifier.run({}, reference, "original")
        elif plain.files:
            original = reference.beside(unedited.whole)
        if timing and verdict.ok:
            verdict = verifier.timed(verdict, texts_of(enabled), reference)
        done = Verification(
            program,
            limits,
            precision,
            with_finding(original, "original", plain.findings),
            with_finding(migrated, "migrated", plain.remaining),
            verdict,
            reference=baseline if is_apart else None,
            notes=(),
            observed=verifier.observed,
            output=verifier.output,
        )
    notes = [
        *run_notes(verifier, verdict, reference),
        *_migration_notes(done, enabled, show_path),
    ]
    return replace(done, notes=tuple(notes))


def broken(baseline: Run, is_spoilt: bool, is_same: bool, findings: Sequence[Finding]) -> Verdict:
    """The verdict on a program that fails in float32. Its mixed run is not made."""
    not_run = Run("mixed", was_run=False, device=baseline.device)
    mixed = replace(baseline, name="mixed") if is_same else not_run
    name = "it" if baseline.name == "float32" else baseline.name
    headline = _SPOILT if is_spoilt else "the program does not work in float32 either"
    problem = f"{headline}: {name} {what_went_wrong(baseline)}"
    return Verdict(mixed, (problem,), causes(baseline, (), findings))


def texts_of(result: Result) -> Sources:
    return {path: change.after for path, change in result.files.items()}


def shown(findings: Iterable[Finding], show_path: Callable[[str], str]) -> list[Finding]:
    """The findings with the paths to report."""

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


def run_notes(verifier: Verifier, verdict: Verdict, reference: Reference) -> Iterator[str]:
    """What a reader should know, though it does not decide the verdict."""
    mixed, baseline, precision = verdict.run, reference.run, verifier.precision
    yield from _refusal_notes(verifier)
    yield from baseline.device.notes()
    if baseline.crash and baseline.crash.may_be_from_the_cut:
        yield (
            "The unedited program did not have this crash, so an edit may be its cause. If the "
            "program fails only because its training was cut short, raise --steps."
        )
    if reference.is_broken:
        return
    if baseline.held:
        yield (
            f"The program switches {' and '.join(baseline.held)} on by itself. float32 is a "
            "further run of the migrated program, held in float32 and with no loss scaler."
        )
    if baseline.half:
        yield (
            f"The program could not be held wholly in float32, so {baseline.name} "
            "is partly in half."
        )
    if mixed.half and precision not in mixed.half:
        yield f"mixed computed in {mixed.half[0]}, the program's choice, not in {precision}."
    if mixed.was_wrapped:
        yield (
            "The program does not train, so for mixed, verify itself called each model under "
            "autocast and gave its result back in float32."
        )
    if verdict.ok and (gathered := symptoms.gathered(mixed)) > symptoms.LAYER_LIMIT:
        yield (
            f"No layer is at fault, but rounding adds up to {percent(gathered)} in this model, "
            "so its losses and gradients may be as far off. Compare a full training too."
        )
    if mixed.skipped and verdict.ok:
        count = len(mixed.skipped)
        yield f"The loss scaler skipped {count} step{'s' * (count > 1)} in mixed, which is normal."
    if reference.whole.crash:
        yield (
            f"With its training cut short, the program {what_went_wrong(reference.whole)} It "
            "does so unedited and in float32 too, so that is not held against mixed precision. "
            "What follows was not run."
        )
    if mixed.was_stopped and mixed.status == "ok":
        yield "A training loop could not be cut short, so what follows it was not run."


def _refusal_notes(verifier: Verifier) -> Iterator[str]:
    printed = list(verifier.refused)[:_MOST_REFUSALS]
    unsaid = [
        f"{command} on {path}"
        for path, command in verifier.failed_commands.items()
        if not any(Path(path).name in line for line in printed)
    ][:_MOST_REFUSALS]
    if printed or unsaid:
        yield "A write that ampfix cannot redirect is refused; --allow-write DIR opens a folder."
    if printed:
        yield f"The program was refused: {'; '.join(printed)}"
    if unsaid:
        yield f"A command failed, perhaps because it may not write the file: {'; '.join(unsaid)}"


def _migration_notes(
    done: Verification, result: Result, show_path: Callable[[str], str]
) -> Iterator[str]:
    original, migrated, mixed = done.runs
    apart = original.deviation or 0
    is_comparable = original.status == migrated.status == "ok" and not done.reference
    if is_comparable and apart > done.limits.tolerance:
        changes = [f for f in result.findings if f.applied and f.changes_float32]
        rules = sorted({f.rule for f in changes if show_path(f.place.path) in migrated.loaded})
        cause = f": {', '.join(rules)} changes what it computes" if rules else ""
        yield f"original and migrated are {percent(apart)} apart{cause}."
    for skipped in result.skipped:
        if (path := show_path(skipped.path)) in mixed.loaded:
            yield f"{path} ran, but was not fully migrated: {skipped.reason}."
