"""Runs a program as it is, migrated, and migrated with mixed precision on."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ampfix import engine
from ampfix.errors import AmpfixError
from ampfix.results import Finding, Place, Result
from ampfix.rule import Rule
from ampfix.settings import Observations, Precision, Settings
from ampfix.sources.workspace import Workspace
from ampfix.verify import comparison
from ampfix.verify.mending import mend_for
from ampfix.verify.observing import observations
from ampfix.verify.positions import RanFiles
from ampfix.verify.process import Event, Launcher, Plan
from ampfix.verify.program import FRAMEWORKS, Program
from ampfix.verify.runs import Run, read_run

_ENABLING_RULE = "enable-amp"


@dataclass(frozen=True, slots=True)
class Limits:
    steps: int
    tolerance: float
    timeout: float
    """In seconds, for each run."""


@dataclass(frozen=True, slots=True)
class Verification:
    program: Program
    limits: Limits
    precision: Precision
    original: Run
    migrated: Run
    mixed: Run
    reference: Run | None
    """A further float32 run, made only if `migrated` cannot serve as the baseline of `mixed`."""

    problems: tuple[str, ...]
    notes: tuple[str, ...]
    observed: Observations

    @property
    def ok(self) -> bool:
        return not self.problems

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
    show_path: Callable[[str], str] = str,
    progress: engine.Progress | None = None,
    on_output: Callable[[str], None] | None = None,
) -> Verification:
    """`rules` should include `enable-amp`, which only the mixed run gets.

    `show_path` turns a workspace's path into the one to report; the observations keep the former.
    `on_output` is given what the program prints, as it does.
    """
    precision = settings.enable or "bfloat16"
    tell = progress or (lambda _what, _share: None)
    journals: list[tuple[Sequence[Event], RanFiles]] = []

    def migrate(enable: Precision | None) -> Result:
        chosen = [rule for rule in rules if enable or rule.name != _ENABLING_RULE]
        return engine.run(workspace, chosen, replace(settings, enable=enable), progress=progress)

    def shown(findings: Iterable[Finding]) -> list[Finding]:
        return [_shown(finding, show_path) for finding in findings]

    def run(name: str, plan: Plan) -> Run:
        def on_step(steps: int) -> None:
            tell(f"running {name}", min(1, steps / limits.steps))

        on_step(0)
        paths = workspace.sources.keys()
        launcher = Launcher(program, workspace.root, paths, limits.timeout, on_step, on_output)
        outcome, files = launcher.run(plan), RanFiles(workspace, plan.served)
        journals.append((outcome.events, files))
        return read_run(name, outcome, files, show_path)

    plain, enabled = migrate(None), migrate(precision)
    original = run("original", Plan(limits.steps))
    _check_frameworks(original, program)
    plan = Plan(limits.steps, _texts(plain))
    migrated = run("migrated", plan)
    # `enable-amp` wraps training loops. In a torch program that has none, the probe stands in.
    only_infers = bool(migrated.outputs) and not migrated.crash
    autocast = precision if only_infers and not migrated.half else None
    mixed = run("mixed", Plan(limits.steps, _texts(enabled), autocast=autocast))

    masks, reference = migrated.masks, None
    have_finished = not any(done.crash or done.timed_out for done in (migrated, mixed))
    if have_finished and (migrated.half or mixed.skipped):
        reference = run("float32", replace(plan, float32=True, skip=mixed.skipped))
        masks |= reference.masks
        reference = reference.without(masks)

    def judged(run: Run, result: Result, is_migrated: bool) -> Run:
        run = run.without(masks | run.masks)
        mend = mend_for(run, shown(result.remaining if is_migrated else result.findings))
        return comparison.compared(replace(run, mend=mend), migrated, reference)

    original = judged(original, plain, False)
    migrated, mixed = judged(migrated, plain, True), judged(mixed, enabled, True)
    refusals = [
        finding
        for finding in shown(enabled.remaining)
        if finding.rule in (_ENABLING_RULE, "hoist-policy") and finding.place.path in mixed.loaded
    ]
    problems = tuple(comparison.problems(migrated, mixed, limits.tolerance, refusals))
    done = Verification(
        *(program, limits, precision, original, migrated, mixed, reference),
        *(problems, (), observations(journals)),
    )
    return replace(done, notes=tuple(_notes(done, enabled, show_path)))


def _texts(result: Result) -> Mapping[str, bytes]:
    return {path: change.after for path, change in result.files.items()}


def _shown(finding: Finding, show_path: Callable[[str], str]) -> Finding:
    def moved(place: Place) -> Place:
        return replace(place, path=show_path(place.path))

    evidence = tuple(replace(item, place=moved(item.place)) for item in finding.evidence)
    return replace(finding, place=moved(finding.place), evidence=evidence)


def _check_frameworks(run: Run, program: Program) -> None:
    if run.crash and run.crash.missing in FRAMEWORKS:
        raise AmpfixError(
            f"{run.crash.missing} is not installed for {program.python}; "
            "name the program's own interpreter with --python"
        )


def _notes(done: Verification, result: Result, show_path: Callable[[str], str]) -> Iterator[str]:
    """What a reader should know, though it does not decide the verdict."""
    original, migrated, mixed = done.runs
    if migrated.half:
        yield f"The program switches {' and '.join(migrated.half)} on by itself."
    if mixed.half and done.precision not in mixed.half:
        yield f"mixed computed in {mixed.half[0]}, the program's choice, not in {done.precision}."
    if mixed.was_wrapped:
        yield (
            "The program does not train, so for mixed, verify itself called each model under "
            "autocast and gave its result back in float32."
        )
    if mixed.skipped:
        count = len(mixed.skipped)
        yield f"The loss scaler skipped {count} step{'s' * (count > 1)} in mixed, which is normal."
    if done.reference and done.reference.status == "ok":
        same = " It skips the same steps." if mixed.skipped else ""
        yield f"float32 is a further run of the migrated program, held in float32.{same}"
        if done.reference.half:
            yield "The program casts to half by hand, so even that run is partly in half."
    elif done.reference and mixed.status == "ok":
        wrong = comparison.what_went_wrong(done.reference)
        yield f"mixed is compared with migrated, since a further run in float32 {wrong}"
    if original.status == migrated.status == "ok" and original.skipped == migrated.skipped:
        apart = comparison.deviation(original, migrated)
        if apart is not None and apart > done.limits.tolerance:
            changes = [f for f in result.findings if f.applied and f.changes_float32]
            rules = sorted({f.rule for f in changes if show_path(f.place.path) in migrated.loaded})
            cause = f"{', '.join(rules)} changes what it computes, or " if rules else ""
            yield (
                f"original and migrated are {comparison.percent(apart)} apart: {cause}the program "
                "does not repeat itself (a seed from the clock, a checkpoint from the run before)."
            )
    if migrated.status == mixed.status == "ok" and len(migrated.losses) != len(mixed.losses):
        yield f"migrated took {len(migrated.losses)} steps and mixed {len(mixed.losses)}."
    for skipped in result.skipped:
        if (path := show_path(skipped.path)) in mixed.loaded:
            yield f"{path} ran, but was not fully migrated: {skipped.reason}."
