"""Judges edited sources against a float32 run that is made once.

    with Verifier(program, workspace, limits, "bfloat16") as verifier:
        reference = verifier.reference(sources)
        verdict = verifier.check(edited, reference)

Sources map a workspace's paths to the bytes that run in place of those files. A reference serves
for any edit that leaves the float32 program as it is, with the same layers and weights.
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
from ampfix.verify.device import DeviceChoice, Request
from ampfix.verify.gain import WARM_UP, Gain, StepTime
from ampfix.verify.mending import mend_for
from ampfix.verify.observing import observations
from ampfix.verify.positions import RanFiles
from ampfix.verify.process import SPARE_STEPS, Event, Launcher, Plan
from ampfix.verify.program import FRAMEWORKS, Program
from ampfix.verify.reading import read_run
from ampfix.verify.runs import Crash, Reading, Run
from ampfix.verify.symptoms import Noise, Symptom
from ampfix.verify.wording import what_went_wrong

Sources = Mapping[str, bytes]

ENABLING_RULES = ("enable-amp", "hoist-policy")

_EXACT_STEPS = 3
_PLACED = ("crash", "loss-scale", "no-update")
"""Kinds of cause that a look at the statements adds nothing to."""

_UNREPEATABLE = (
    "the program does not repeat itself even in float32, so nothing can be said of the precision; "
    "look for a seed from the clock or the system, or for data that threads deliver out of order"
)


@dataclass(frozen=True, slots=True)
class Limits:
    steps: int = 20
    tolerance: float = 0.05
    timeout: float = 600
    """In seconds, for each run."""

    device: Request = "auto"


@dataclass(frozen=True, slots=True)
class Reference:
    """The float32 run. It can be used until its verifier is closed."""

    run: Run
    """Without the faults that do it no harm."""

    whole: Run
    plan: Plan

    @property
    def is_broken(self) -> bool:
        """Whether the program fails for a reason other than mixed precision."""
        return self.run.status != "ok"


@dataclass(frozen=True, slots=True)
class Verdict:
    run: Run
    problems: tuple[str, ...] = ()
    causes: tuple[Cause, ...] = ()
    gain: Gain = field(default_factory=Gain)
    repeats: bool = True
    """False if float32 does not agree with itself, so that no edit can bring a pass."""

    was_calibrated: bool = False
    """Whether it passes only because rounding the weights moves float32's gradients as far."""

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
        stands_in: bool = True,
    ) -> None:
        """`show_path` turns a workspace's path into the one to report.

        `on_output` is given what the program prints, as it does. With `stands_in`, the probe
        supplies autocast to a torch program that does not train.
        """
        self.program = program
        self.workspace = workspace
        self.limits = limits
        self.precision = precision
        self.stands_in = stands_in
        self.choice = DeviceChoice(limits.device)
        self.refused: dict[str, None] = {}
        """What the runs printed about writes that the sandbox refused."""
        self.show_path = show_path
        self._progress = progress or (lambda _what, _share: None)
        self._on_output = on_output
        self._unedited: dict[bool, Run] = {}
        self._noises: dict[Path | None, Noise] = {}
        self._successors: dict[Path | None, Reference] = {}
        self._eager_plans: dict[Path | None, Plan] = {}
        self._journals: dict[str, tuple[Sequence[Event], RanFiles]] = {}

    def __enter__(self) -> Self:
        self._scratch = tempfile.TemporaryDirectory(prefix="ampfix-verify-")
        self._output = Path(tempfile.mkdtemp(prefix="ampfix-output-"))
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.cleanup()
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
        """Run the sources in float32, whatever they ask for, and keep each step's state."""
        spare = SPARE_STEPS if self.precision == "float16" else 0
        plan = Plan(self.limits.steps, sources, float32=True, spare=spare, is_reference=True)
        held = self._record(name, plan)
        if held.is_broken and held.run.held and not held.run.timed_out:
            # The program may count on a half dtype, and is then its own reference.
            own = self._record(name, replace(plan, float32=False, spare=held.plan.spare))
            return held if own.is_broken else own
        return held

    def _record(self, name: str, plan: Plan) -> Reference:
        plan = replace(plan, recording=Path(tempfile.mkdtemp(dir=self._scratch.name)))
        run = self._run(name, plan)
        if run.crash and run.crash.missing in FRAMEWORKS:
            raise AmpfixError(
                f"{run.crash.missing} is not installed for {self.program.python}; "
                "name the program's own interpreter with --python"
            )
        spare = SPARE_STEPS if "float16" in run.held else plan.spare
        excuse = replace(run, crash=self._unedited_crash(run, plan))
        return Reference(
            run.excused_by(excuse), run, replace(plan, spare=spare, is_reference=False)
        )

    def _unedited_crash(self, run: Run, plan: Plan) -> Crash | None:
        """Only a crash that the program has without any edit can be put down to the cut."""
        if not plan.served:
            self._unedited[plan.float32] = run
        if not (run.crash and run.crash.may_be_from_the_cut):
            return None
        if plan.float32 not in self._unedited:
            alone = replace(plan, served={}, recording=None, is_reference=False)
            self._unedited[plan.float32] = self._run("unedited", alone)
        return self._unedited[plan.float32].crash

    def run(
        self, sources: Sources, reference: Reference, name: str, autocast: Precision | None = None
    ) -> Run:
        """One run that starts each step from the reference's weights."""
        plan = replace(reference.plan, served=sources, float32=False, autocast=autocast)
        run = self._run(name, plan).excused_by(reference.whole)
        deviation = comparison.deviation(run, reference.run)
        compared_with = None if deviation is None else reference.run.name
        return replace(run, deviation=deviation, compared_with=compared_with)

    def heal(self, sources: Sources, wide: Collection[int], float32: bool) -> Run:
        """Run text with numbered operations (see `probe/healing.py`), apart from any reference."""
        spare = SPARE_STEPS if self.precision == "float16" and not float32 else 0
        plan = Plan(self.limits.steps, sources, float32, spare, healing=tuple(wide))
        return self._run("healing", plan)

    def check(
        self,
        sources: Sources,
        reference: Reference,
        findings: Sequence[Finding] = (),
        name: str = "mixed",
    ) -> Verdict:
        """Run sources that switch mixed precision on, and judge them.

        `findings` are those still open, with their paths as reported.
        """
        reference = self._successors.get(reference.plan.recording, reference)
        wide = reference.run
        # `enable-amp` wraps training loops. In a torch program that has none, the probe stands in.
        only_infers = self.stands_in and bool(wide.outputs) and not (wide.held or wide.half)
        run = self.run(sources, reference, name, self.precision if only_infers else None)
        if run.is_reshaped and run.status == "ok" and self._succeed(reference, sources):
            return self.check(sources, reference, findings, name)
        verdict = self.judge(run, reference, findings)
        is_placed = any(cause.error or cause.kind in _PLACED for cause in verdict.causes)
        if run.is_traced and verdict.causes and not is_placed:
            run = replace(run, statements=run.statements + self._statements(sources, reference))
            verdict = self.judge(run, reference, findings)
        return verdict

    def _succeed(self, reference: Reference, sources: Sources) -> bool:
        """A program may pad its batches only in mixed precision, and is then its own reference."""
        key = reference.plan.recording
        if key in self._successors or sources == reference.plan.served:
            return False
        own = self.reference(sources, "float32 with the switch on")
        own = self._successors[key] = reference if own.is_broken else own
        self._successors[own.plan.recording] = own
        return own is not reference

    def _statements(self, sources: Sources, reference: Reference) -> tuple[Reading, ...]:
        """What goes wrong in the first step, from a pair of runs that have no graphs."""
        key = reference.plan.recording
        if key not in self._eager_plans:
            folder = Path(tempfile.mkdtemp(dir=self._scratch.name))
            self._eager_plans[key] = replace(reference.plan, recording=folder, eagerly=True)
            self._run("float32 eagerly", replace(self._eager_plans[key], is_reference=True))
        plan = replace(self._eager_plans[key], served=sources, float32=False)
        return self._run("mixed eagerly", plan).statements

    def judge(self, run: Run, reference: Reference, findings: Sequence[Finding] = ()) -> Verdict:
        run = replace(run, mend=mend_for(run, findings))
        gain = Gain(run.half_share, reference.run.kept_bytes, run.kept_bytes)
        if run.status != "ok":
            # Drift before a crash is worth a place among the causes, though not a further run.
            early = [
                s for s in symptoms.drift(run, self.limits.tolerance, Noise()) if s.kind == "layer"
            ]
            problem = f"{run.name} {what_went_wrong(run)}"
            return Verdict(run, (problem,), causes(run, early, findings), gain)
        if reason := _why_no_half(run, findings):
            return Verdict(run, (f"mixed precision never took effect: {reason}",), gain=gain)
        found: list[Symptom] = list(symptoms.missing_updates(run, reference.run))
        if not found and run.deviation is None and not run.replays:
            problem = "there is nothing to compare: no step or model output was seen in both runs"
            return Verdict(run, (problem,), gain=gain)
        drift = raw = list(symptoms.drift(run, self.limits.tolerance, Noise()))
        if raw and not found:
            noise = self._noise(reference)
            if not noise.repeats:
                return Verdict(run, (_UNREPEATABLE,), gain=gain, repeats=False)
            drift = list(symptoms.drift(run, self.limits.tolerance, noise))
        found += drift
        problems = tuple(symptom.text for symptom in found)
        return Verdict(
            run,
            problems,
            causes(run, found, findings),
            gain,
            was_calibrated=bool(raw and not found),
        )

    def timed(self, verdict: Verdict, sources: Sources, reference: Reference) -> Verdict:
        """With the step times of two further runs, which have their compilers and no probe."""
        if not reference.run.has_optimizer or self.choice.device.is_stand_in:
            return verdict
        steps = max(self.limits.steps, 10)
        plan = Plan(steps, reference.plan.served, reference.plan.float32, WARM_UP, times=True)
        wide = self._run("timing float32", plan)
        mixed = self._run("timing mixed", replace(plan, served=sources, float32=False))
        if mixed.crash and not wide.crash:
            problem = f"with its compiler on, mixed {what_went_wrong(mixed)}"
            return replace(verdict, problems=(problem,), causes=causes(mixed, (), ()))
        times = StepTime.of(wide.step_times), StepTime.of(mixed.step_times)
        return replace(
            verdict, gain=replace(verdict.gain, float32_time=times[0], mixed_time=times[1])
        )

    def _noise(self, reference: Reference) -> Noise:
        if reference.plan.recording not in self._noises:
            exact = max(1, min(_EXACT_STEPS, len(reference.run.steps) // 2))
            control = self._run(
                "control", replace(reference.plan, rounding=(self.precision, exact))
            )
            self._noises[reference.plan.recording] = Noise.of(control, reference.run, exact)
        return self._noises[reference.plan.recording]

    def _run(self, name: str, plan: Plan) -> Run:
        def on_step(steps: int) -> None:
            self._progress(
                name if plan.times else f"running {name}", min(1, steps / (plan.steps + plan.spare))
            )

        on_step(0)
        is_kept = not (plan.times or plan.rounding or plan.eagerly or plan.healing is not None)
        output = self._output / name if is_kept else None
        if output:
            shutil.rmtree(output, ignore_errors=True)
        scratch, timeout = Path(self._scratch.name), self.limits.timeout
        launcher = Launcher(
            self.program, self.workspace, scratch, timeout, on_step, self._on_output
        )
        outcome = launcher.run(replace(plan, gpu=self.choice.gpu), output)
        self.refused |= dict.fromkeys(outcome.refused)
        files = RanFiles(self.workspace, plan.served, self.show_path)
        if is_kept:
            self._journals[name] = outcome.events, files
        run = read_run(name, outcome, files, plan.steps)
        if plan.is_reference and plan.recording:
            has_computed = bool(run.steps) or not (run.crash or run.timed_out)
            if self.choice.learn(outcome.events, has_computed):
                shutil.rmtree(plan.recording)
                plan.recording.mkdir()
                return self._run(name, plan)
        device = self.choice.device
        return replace(run, device=device, step_times=() if device.is_stand_in else run.step_times)


def _why_no_half(run: Run, findings: Sequence[Finding]) -> str | None:
    if not (run.trains or run.layers):
        return "no torch or Keras model ran in the program's process, its workers or its ranks"
    if run.half:
        return None
    refusals = [f for f in findings if f.rule in ENABLING_RULES and f.place.path in run.loaded]
    reasons = " ".join(f"{finding.place}: {finding.message}" for finding in refusals)
    return run.why_ignored or reasons or "no layer with weights computed in half precision"
