"""The results of one run of the program."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from ampfix.results import Finding, Place
from ampfix.verify.device import Device
from ampfix.verify.operations import OpTrace, Retry
from ampfix.verify.positions import Site
from ampfix.verify.probe.operands import HALF as HALF
from ampfix.verify.shadow_results import ShadowResults

Status = Literal["ok", "error", "non-finite", "timeout", "not-run"]

_BOILERPLATE = re.compile(
    r"Exception encountered when calling|in user code|Graph execution error|Detected at node"
    r"|Could not automatically infer the output"
    r"|Caught \w+ in DataLoader|(Original )?Traceback|-- Process \d|File \"|\s|$"
)
_QUOTED_ERROR = re.compile(r"^\s*((?:\w+\.)*\w*(?:Error|Exception)): (.+)", re.MULTILINE)
_ABOUT_DTYPES = re.compile(
    r"(?i:float(16|32|64)|dtype|scalar ?type|autocast)|\b(Half|Double|Float|Long|half\b|double\b)"
)


def place_of(site: Site | None) -> Place | None:
    return site.place if site else None


@dataclass(frozen=True, slots=True)
class Layer:
    name: str
    kind: str
    constructed_at: Site | None = None
    """The line that constructs it."""

    body: Site | None = None
    """The function that computes it, if the user wrote that."""

    has_weights: bool = False
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    """The distinct dtypes. A layer that raised has no outputs."""

    is_keras: bool = False
    is_keras_3: bool = False

    @property
    def place(self) -> Place | None:
        return place_of(self.constructed_at)


class Value(NamedTuple):
    """A float array. `largest` is its largest finite magnitude, where that could be read."""

    name: str
    dtype: str
    largest: float | None


@dataclass(frozen=True, slots=True)
class Crash:
    type: str
    message: str
    sites: tuple[Site, ...] = ()
    """The user's lines that led to it, innermost last."""

    missing: str | None = None
    """The module that could not be imported."""

    values: tuple[Value, ...] = ()
    """The float arrays that the failing expression names."""

    forward: Site | None = None
    """For a crash in a backward pass, the line that was being differentiated."""

    step: int | None = None
    is_after_cut: bool = False
    """Whether the training had been cut short by then."""

    @property
    def trace(self) -> tuple[Place, ...]:
        return tuple(site.place for site in self.sites)

    @property
    def place(self) -> Place | None:
        return self.sites[-1].place if self.sites else None

    @property
    def summary(self) -> str:
        """One line with the cause, which frameworks often bury in a quoted traceback."""
        if quoted := _QUOTED_ERROR.findall(self.message):
            return ": ".join(quoted[-1])
        lines = self.message.splitlines()
        cause = next((line for line in lines if not _BOILERPLATE.match(line)), self.message.strip())
        return f"{self.type}: {cause}" if cause else self.type

    @property
    def is_about_dtypes(self) -> bool:
        return bool(_ABOUT_DTYPES.search(self.summary))

    @property
    def may_be_from_early_stop(self) -> bool:
        """Whether cutting the training short may have caused it. That never changes a dtype."""
        return self.is_after_cut and not self.is_about_dtypes

    def is_like(self, other: "Crash") -> bool:
        """Whether it is the same error on the same line, ignoring the numbers in the message."""

        def key(crash: Crash) -> object:
            at = crash.place
            words = re.sub(r"0x\w+|[\d.+-]+(e[+-]\d+)?", "", crash.summary)
            return crash.type, words, at and (at.path, at.cell, at.line)

        return key(self) == key(other)


@dataclass(frozen=True, slots=True)
class NonFinite:
    what: Literal["layer", "loss", "gradients"]
    name: str | None
    site: Site | None
    step: int
    is_minus_inf: bool = False
    """Whether it held only -inf and no +inf or NaN, as an attention mask does."""

    @property
    def place(self) -> Place | None:
        return place_of(self.site)


class Step(NamedTuple):
    loss: float
    skipped: bool = False
    """Whether a loss scaler skipped it."""

    site: Site | None = None
    """Where the loss is differentiated."""


@dataclass(frozen=True, slots=True)
class OptimizerStep:
    """What one optimizer did in one training step."""

    optimizer: str
    key: int
    """The same for this optimizer in every run."""

    step: int
    site: Site | None = None
    skipped: bool = False
    scale: float | None = None
    non_finite: tuple[str, ...] = ()
    """The layers whose gradients held inf or NaN."""

    gradients: Mapping[str, float] = field(default_factory=dict)
    """The norm of each layer's unscaled gradient."""

    change: float = 0.0
    """How far a sample of the weights moved."""

    after_hooks: float = 0.0
    """In torch's first steps, the norm of the unscaled gradients right after the backward pass."""

    @property
    def gradient(self) -> float:
        return math.hypot(*self.gradients.values())


@dataclass(frozen=True, slots=True)
class Run:
    name: str
    steps: tuple[Step, ...] = ()
    """Every attempt at an optimizer step."""

    losses: tuple[float, ...] = ()
    """One for each step that was not skipped, up to the number that was asked for."""

    updates: tuple[OptimizerStep, ...] = ()
    outputs: tuple[tuple[float, ...], ...] = ()
    """Some values from each of the first model calls of a program that does not train."""

    trains: bool = False
    has_optimizer: bool = False
    layers: tuple[Layer, ...] = ()
    shadows: ShadowResults = field(default_factory=ShadowResults)
    start_samples: tuple[tuple[float, ...], ...] = ()
    """Samples of the data and the weights of the first step."""

    edits_not_run: tuple[Place, ...] = ()
    untaken: tuple[Site, ...] = ()
    """In a float32 run, the first statement of each branch that was not taken."""

    model_calls: tuple[Site, ...] = ()
    gradient_accesses: Mapping[Site, str] = field(default_factory=dict)
    """The calls that clip gradients or register a hook on them."""

    half: tuple[str, ...] = ()
    """The half dtypes that it computed in."""

    suppressed_half: tuple[str, ...] = ()
    """The half dtypes that the program asked for, but that the probe replaced with float32."""

    why_ignored: str | None = None
    """Why a library ignored the precision that it was asked to use."""

    unprobed_scripts: tuple[str, ...] = ()
    """The scripts in commands that the program started without the probe."""

    probe_added_autocast: bool = False
    """Whether the probe put autocast round its models."""

    was_stopped: bool = False
    """Whether it was killed inside a loop that could not be cut short."""

    is_traced: bool = False
    """Whether it ran graphs of TensorFlow or JAX, inside which there are no shadows."""

    was_run: bool = True
    crash: Crash | None = None
    timed_out: bool = False
    non_finite: tuple[NonFinite, ...] = ()
    activation_bytes: int | None = None
    """The size of the activations that a forward pass saves for the backward pass."""

    step_times: tuple[float, ...] = ()
    peak_memory: int | None = None
    loaded: frozenset[str] = frozenset()
    """The user's files that it imported."""

    operations: Mapping[int, OpTrace] = field(default_factory=dict)
    retries: tuple[Retry, ...] = ()
    """This and `operations` are empty unless the run was instrumented."""

    device: Device = field(default_factory=Device)
    printed: str = ""
    related_finding: Finding | None = None
    deviation: float | None = None
    compared_with: str | None = None

    @property
    def status(self) -> Status:
        if not self.was_run:
            return "not-run"
        if self.crash:
            return "error"
        return "timeout" if self.timed_out else "non-finite" if self.non_finite else "ok"

    @property
    def skipped(self) -> tuple[int, ...]:
        """The attempts at a step, counted from 1, that a loss scaler skipped."""
        return tuple(number for number, step in enumerate(self.steps, 1) if step.skipped)

    @property
    def half_share(self) -> float | None:
        """The share of the matmul and convolution work that ran in half."""
        work = self.shadows.work
        total = sum(work.values())
        return sum(work.get(dtype, 0) for dtype in HALF) / total if total else None

    def layer(self, name: str | None) -> Layer | None:
        return next((layer for layer in self.layers if layer.name == name), None)

    def without_faults_of(self, baseline: "Run") -> "Run":
        """This run without the harmless faults that `baseline` has too.

        Those are an inf in a layer's output, as in a mask, and a crash that cutting the training
        short may have caused.
        """
        is_harmless = all(entry.what == "layer" for entry in baseline.non_finite)
        shared = {(e.name, e.is_minus_inf) for e in baseline.non_finite if is_harmless}
        kept = tuple(e for e in self.non_finite if (e.name, e.is_minus_inf) not in shared)
        crash, other = self.crash, baseline.crash
        if crash and other and other.may_be_from_early_stop and crash.is_like(other):
            crash = None
        return replace(self, non_finite=kept, crash=crash)
