"""Judges edited sources against a float32 run that is made once.

    with Verifier(program, workspace, limits, "bfloat16") as verifier:
        reference = verifier.reference(sources)
        verdict = verifier.check(edited, reference)

Sources map a workspace's paths to the bytes that run in place of those files. A reference serves
for any edit that leaves the float32 program as it is.
"""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from ampfix.errors import AmpfixError
from ampfix.results import Finding
from ampfix.settings import Observations, Precision
from ampfix.sources.workspace import Workspace
from ampfix.verify import comparison, symptoms
from ampfix.verify.causes import Cause, causes
from ampfix.verify.coverage import Coverage
from ampfix.verify.device import DeviceChoice, Request
from ampfix.verify.gain import WARM_UP, Gain, StepTime
from ampfix.verify.journal_reader import read_run
from ampfix.verify.launcher import Event, Launcher, RunPlan
from ampfix.verify.observed_dtypes import observations
from ampfix.verify.positions import ExecutedFiles
from ampfix.verify.probe.launch import FRAMEWORKS
from ampfix.verify.probe.shadows.schedule import STEPS
from ampfix.verify.program import Program
from ampfix.verify.related_findings import find_related
from ampfix.verify.runs import Crash, Run
from ampfix.verify.symptoms import Symptom
from ampfix.verify.wording import what_went_wrong

Sources = Mapping[str, bytes]

ENABLING_RULES = ("enable-amp", "hoist-policy")


@dataclass(frozen=True, slots=True)
class Limits:
    steps: int = 20
    tolerance: float = 0.05
    timeout: float = 600
    """In seconds, for each run."""

    device: Request = "auto"


@dataclass(frozen=True, slots=True)
class Reference:
    """The float32 run."""

    run: Run
    """The run without its harmless faults."""

    unfiltered: Run
    """The run with all its faults."""
    plan: RunPlan

    @property
    def is_broken(self) -> bool:
        """Whether the program fails for a reason other than mixed precision."""
        return self.run.status != "ok"

    def compare(self, run: Run) -> Run:
        """Compare a run that has no shadows with this one, and set its `deviation`."""
        run = run.without_faults_of(self.unfiltered)
        return _with_deviation(run, comparison.deviation(run, self.run), self)


@dataclass(frozen=True, slots=True)
class Verdict:
    run: Run
    problems: tuple[str, ...] = ()
    causes: tuple[Cause, ...] = ()
    gain: Gain = field(default_factory=Gain)
    coverage: Coverage = field(default_factory=Coverage)

    @property
    def ok(self) -> bool:
        return not self.problems


class Verifier:
    def __init__(
        self,
        program: Program,
        workspace: Workspace,
        limits: Limits,
        precision: Precision,
        *,
        show_path: Callable[[str], str] = str,
        progress: Callable[[str, float], None] | None = None,
        on_output: Callable[[str], None] | None = None,
        is_repairing: bool = False,
    ) -> None:
        """`show_path` turns a workspace's path into the one to report.

        `on_output` gets the program's output as it is printed. With `is_repairing`, a run ends at
        the first loss that is inf or NaN, and a torch program that does not train must switch
        autocast on by itself.
        """
        self.program = program
        self.workspace = workspace
        self.limits = limits
        self.precision = precision
        self.is_repairing = is_repairing
        self.choice = DeviceChoice(limits.device)
        self.refused: dict[str, None] = {}
        """What the runs printed about writes that the sandbox refused."""
        self.failed_commands: dict[str, str] = {}
        """For each of the user's files, a command that named it, could not write it, and failed."""
        self.show_path = show_path
        self._progress = progress or (lambda _what, _share: None)
        self._on_output = on_output
        self._is_traced = False
        self._unedited: dict[bool, Run] = {}
        self._journals: dict[str, tuple[Sequence[Event], ExecutedFiles]] = {}

    def __enter__(self) -> Self:
        self._scratch = tempfile.TemporaryDirectory(prefix="ampfix-verify-")
        self._output = Path(tempfile.mkdtemp(prefix="ampfix-output-"))
        scratch, timeout = Path(self._scratch.name), self.limits.timeout
        launcher = Launcher(self.program, self.workspace, scratch, timeout, self._on_output)
        self._launcher = launcher.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        with self._scratch:
            self._launcher.__exit__()
        with contextlib.suppress(OSError):
            self._output.rmdir()

    @property
    def output(self) -> Path | None:
        """The folder with what the latest run of each name wrote, if anything. It is kept."""
        return self._output if any(self._output.glob("*")) else None

    @property
    def observed(self) -> Observations:
        """The dtypes that the runs saw."""
        names = sorted(self._journals, key=lambda name: name != "original")
        return observations([self._journals[name] for name in names])

    def reference(self, sources: Sources, name: str = "float32") -> Reference:
        """Run the sources in float32, even if they switch mixed precision on."""
        plan = RunPlan(self.limits.steps, sources, float32=True)
        forced = self._run_reference(name, plan)
        if forced.is_broken and forced.run.suppressed_half and not forced.run.timed_out:
            # The program may depend on a half dtype. It is then its own reference.
            unforced = self._run_reference(name, replace(plan, float32=False))
            return forced if unforced.is_broken else unforced
        return forced

    def _run_reference(self, name: str, plan: RunPlan) -> Reference:
        run = self._run(name, plan)
        if run.crash and run.crash.missing in FRAMEWORKS:
            raise AmpfixError(
                f"{run.crash.missing} is not installed for {self.program.python}; "
                "name the program's own interpreter with --python"
            )
        if self.choice.learn(
            self._journals[name][0], bool(run.steps) or not (run.crash or run.timed_out)
        ):
            return self._run_reference(name, plan)
        run = self._on_device(run)
        self._is_traced |= run.is_traced
        known_faults = replace(run, crash=self._unedited_crash(run, plan))
        return Reference(run.without_faults_of(known_faults), run, plan)

    def is_broken_by_edits(self, reference: Reference) -> bool:
        """Whether the float32 run fails with the edits, and not without them."""
        unedited = self._unedited.get(reference.plan.float32)
        if unedited is None or not (reference.is_broken and reference.plan.overrides):
            return False
        return unedited.without_faults_of(unedited).status == "ok"

    def _unedited_crash(self, run: Run, plan: RunPlan) -> Crash | None:
        """The unedited program's crash, if `run` has one that the short training may explain."""
        if not plan.overrides:
            self._unedited[plan.float32] = run
        if not (run.crash and run.crash.may_be_from_early_stop):
            return None
        if plan.float32 not in self._unedited:
            self._unedited[plan.float32] = self._run("unedited", replace(plan, overrides={}))
        return self._unedited[plan.float32].crash

    def run(self, sources: Sources, reference: Reference, name: str) -> Run:
        return reference.compare(self._run(name, RunPlan(self.limits.steps, sources)))

    def run_instrumented(
        self, sources: Sources, float32_operations: Collection[int], float32: bool
    ) -> Run:
        """Run text with numbered operations (see `probe/retrying.py`), and compare nothing."""
        shadows = not (float32 or self._is_traced)
        plan = RunPlan(
            self.limits.steps, sources, float32, shadows, retrying=tuple(float32_operations)
        )
        return self._run("retrying", plan)

    def check(
        self,
        sources: Sources,
        reference: Reference,
        findings: Sequence[Finding] = (),
        name: str = "mixed",
    ) -> Verdict:
        """Run sources that switch mixed precision on, and judge them.

        `findings` are those that were not fixed, with their paths as reported.
        """
        baseline = reference.run
        # `enable-amp` wraps training loops. If a torch program has none, the probe adds autocast.
        has_own_amp = baseline.suppressed_half or baseline.half
        only_infers = baseline.outputs and not (has_own_amp or self.is_repairing)
        autocast = self.precision if only_infers else None
        plan = RunPlan(
            self.limits.steps, sources, shadows=not baseline.is_traced, autocast=autocast
        )
        run = self._run(name, plan).without_faults_of(reference.unfiltered)
        if baseline.is_traced and run.half and not (run.crash or run.timed_out):
            run = self._with_shadows(run, plan, reference)
        errors = [worst.error] if (worst := comparison.loss_error(run)) else []
        is_alike = comparison.have_same_start(run, baseline) or not run.trains
        if is_alike and not run.shadows.draws_in_half:
            first = comparison.deviation(run, baseline)
            errors += [] if first is None else [first]
        return self.judge(
            _with_deviation(run, max(errors, default=None), reference), reference, findings
        )

    def _with_shadows(self, run: Run, plan: RunPlan, reference: Reference) -> Run:
        """Add the shadows of an eager run. `run` keeps its graphs, which some crashes need."""
        eager = self._run(
            f"{run.name} with shadows", replace(plan, steps=min(plan.steps, STEPS), shadows=True)
        ).without_faults_of(reference.unfiltered)
        ended = what_went_wrong(eager) if eager.crash or eager.timed_out else None
        unused = tuple(place for place in run.edits_not_run if place in eager.edits_not_run)
        return replace(run, shadows=replace(eager.shadows, ended_early=ended), edits_not_run=unused)

    def judge(self, run: Run, reference: Reference, findings: Sequence[Finding] = ()) -> Verdict:
        run, baseline = replace(run, related_finding=find_related(run, findings)), reference.run
        found: list[Symptom] = []
        if run.status != "ok":
            # Wrong values from before a crash are listed among its causes too.
            found = list(symptoms.wrong_values(run))
            problems = [f"{run.name} {what_went_wrong(run)}"]
        elif reason := _why_no_half(run, findings):
            problems = [f"mixed precision never took effect: {reason}"]
        else:
            found += symptoms.missing_updates(run, baseline)
            found += symptoms.drift(run, baseline, self.limits.tolerance)
            problems = [symptom.text for symptom in found] or _nothing_compared(run)
        gain = Gain(run.half_share, baseline.activation_bytes, run.activation_bytes)
        coverage = Coverage.of(run, baseline)
        return Verdict(run, tuple(problems), causes(run, found, findings), gain, coverage)

    def timed(self, verdict: Verdict, sources: Sources, reference: Reference) -> Verdict:
        """Add the step times of two more runs, which have their compilers on and no shadows."""
        if not reference.run.has_optimizer or self.choice.device.is_stand_in:
            return verdict
        steps = max(self.limits.steps, 10)
        plan = RunPlan(
            steps + WARM_UP, reference.plan.overrides, reference.plan.float32, times=True
        )
        baseline = self._run("timing float32", plan)
        mixed = self._run("timing mixed", replace(plan, overrides=sources, float32=False))
        if mixed.crash and not baseline.crash:
            problem = f"with its compiler on, mixed {what_went_wrong(mixed)}"
            return replace(verdict, problems=(problem,), causes=causes(mixed, (), ()))
        times = StepTime.of(baseline.step_times), StepTime.of(mixed.step_times)
        return replace(
            verdict, gain=replace(verdict.gain, float32_time=times[0], mixed_time=times[1])
        )

    def _run(self, name: str, plan: RunPlan) -> Run:
        plan = replace(plan, stops_at_nan=self.is_repairing and not plan.float32)

        def on_step(steps: int) -> None:
            self._progress(name if plan.times else f"running {name}", min(1, steps / plan.steps))

        on_step(0)
        is_saved = not (plan.times or name.endswith("with shadows") or plan.retrying is not None)
        output = self._output / name if is_saved else None
        if output:
            shutil.rmtree(output, ignore_errors=True)
        outcome = self._launcher.run(replace(plan, gpu=self.choice.gpu), output, on_step)
        self.refused |= dict.fromkeys(outcome.refused)
        failed = (event for event in outcome.events if event["event"] == "command-failed")
        self.failed_commands |= {event["path"]: event["command"] for event in failed}
        files = ExecutedFiles(self.workspace, plan.overrides, self.show_path)
        if is_saved:
            self._journals[name] = outcome.events, files
        return self._on_device(read_run(name, outcome, files, plan.steps))

    def _on_device(self, run: Run) -> Run:
        device = self.choice.device
        return replace(run, device=device, step_times=() if device.is_stand_in else run.step_times)


def _with_deviation(run: Run, deviation: float | None, reference: Reference) -> Run:
    compared_with = None if deviation is None else reference.run.name
    return replace(run, deviation=deviation, compared_with=compared_with)


def _nothing_compared(run: Run) -> list[str]:
    """The problem to report if nothing was compared, since that is no pass."""
    shadows = run.shadows
    why = f": the run with shadows {shadows.ended_early}" if shadows.ended_early else ""
    if not (shadows.measurements or shadows.gradients):
        return [f"no value that had been through half precision was compared{why}"]
    if run.updates and not shadows.steps:
        return [f"no training step was compared{why}"]
    return []


def _why_no_half(run: Run, findings: Sequence[Finding]) -> str | None:
    if not (run.trains or run.layers):
        return "no torch or Keras model ran in the program's process, its workers or its ranks"
    if run.half:
        return None
    refusals = [f for f in findings if f.rule in ENABLING_RULES and f.place.path in run.loaded]
    reasons = " ".join(f"{finding.place}: {finding.message}" for finding in refusals)
    return run.why_ignored or reasons or "no layer with weights computed in half precision"
