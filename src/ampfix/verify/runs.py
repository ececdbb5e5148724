"""What one run showed, read from the probe's journal. Every place is one in the files on disk."""

import re
import signal
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median
from typing import Any, Literal

from ampfix.results import Finding, Place
from ampfix.verify.positions import RanFiles
from ampfix.verify.process import Event, Outcome

Status = Literal["ok", "error", "non-finite", "timeout"]
HALF = ("bfloat16", "float16")

_Locate = Callable[[Any], Place | None]
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_FRAMING = re.compile(
    r"Exception encountered when calling|in user code|Graph execution error|Detected at node"
    r"|Caught \w+ in DataLoader|(Original )?Traceback|-- Process \d|File \"|\s|$"
)
_QUOTED_ERROR = re.compile(r"^\s*((?:\w+\.)*\w*(?:Error|Exception)): (.+)", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Layer:
    name: str
    kind: str
    place: Place | None
    """Where it was constructed."""

    has_weights: bool
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    """Each distinct dtype. A layer that raised has no outputs."""


@dataclass(frozen=True, slots=True)
class Crash:
    type: str
    message: str
    trace: tuple[Place, ...] = ()
    """The user's lines that led to it, innermost last."""

    missing: str | None = None
    """The module that could not be imported."""

    @property
    def place(self) -> Place | None:
        return self.trace[-1] if self.trace else None

    @property
    def summary(self) -> str:
        """One line with the cause, which frameworks tend to bury in a quoted traceback."""
        if quoted := _QUOTED_ERROR.findall(self.message):
            return ": ".join(quoted[-1])
        lines = self.message.splitlines()
        cause = next((line for line in lines if not _FRAMING.match(line)), self.message.strip())
        return f"{self.type}: {cause}" if cause else self.type


@dataclass(frozen=True, slots=True)
class NonFinite:
    what: Literal["layer", "loss", "gradients"]
    name: str | None
    place: Place | None
    step: int
    is_low: bool
    """Whether it held -inf and nothing worse, as a mask does."""


@dataclass(frozen=True, slots=True)
class Run:
    name: str
    losses: tuple[float, ...] = ()
    """One for each optimizer step that was taken."""

    skipped: tuple[int, ...] = ()
    """The attempts at a step, counted from 1, that a loss scaler skipped."""

    outputs: tuple[tuple[float, ...], ...] = ()
    """Some values from each of the first model calls of a program that does not train."""

    trains: bool = False
    layers: tuple[Layer, ...] = ()
    half: tuple[str, ...] = ()
    """The half dtypes that it computed in."""

    was_wrapped: bool = False
    """Whether the probe put autocast round its models."""

    crash: Crash | None = None
    timed_out: bool = False
    non_finite: tuple[NonFinite, ...] = ()
    step_seconds: float | None = None
    peak_memory: int | None = None
    loaded: frozenset[str] = frozenset()
    """The user's files that it imported."""

    printed: str = ""
    mend: Finding | None = None
    deviation: float | None = None
    compared_with: str | None = None

    @property
    def status(self) -> Status:
        if self.crash:
            return "error"
        return "timeout" if self.timed_out else "non-finite" if self.non_finite else "ok"

    @property
    def masks(self) -> set[str | None]:
        """The layers that give -inf on purpose: in float32, and with no harm done."""
        if self.half or not all(entry.is_low for entry in self.non_finite):
            return set()
        return {entry.name for entry in self.non_finite}

    def without(self, masks: set[str | None]) -> "Run":
        kept = (entry for entry in self.non_finite if not (entry.is_low and entry.name in masks))
        return replace(self, non_finite=tuple(kept))


def read_run(name: str, outcome: Outcome, files: RanFiles, show_path: Callable[[str], str]) -> Run:
    events: dict[str, list[Event]] = defaultdict(list)
    for event in outcome.events:
        # Stopping one worker may bring the others down.
        if not (event["event"] == "error" and events["stop"]):
            events[event["event"]].append(event)

    def place(line: Any) -> Place | None:
        return Place(show_path(line[0]), files[line[0]].line_on_disk(line[1])) if line else None

    def of_one_process(kind: str) -> list[Event]:
        rivals = events["training"] or events["output"]
        first = min((event["process"] for event in rivals), default=None)
        return [event for event in events[kind] if event["process"] == first]

    trains = bool(events["training"])
    beats = of_one_process("step" if trains else "output")
    gaps = [after["time"] - before["time"] for before, after in pairwise(beats)]
    layers = _layers(events["layer"], place)
    # Dropout in half before a float32 model is not mixed precision.
    working = [layer for layer in layers if layer.has_weights] or layers
    dtypes = {dtype for layer in working for dtype in layer.outputs}
    dtypes |= {event["dtype"] for event in events["half"]}
    return Run(
        name,
        losses=tuple(event["loss"] for event in of_one_process("step")),
        skipped=tuple(event["attempt"] for event in of_one_process("skipped")),
        outputs=() if trains else tuple(tuple(event["values"]) for event in beats),
        trains=trains,
        layers=layers,
        half=tuple(dtype for dtype in HALF if dtype in dtypes),
        was_wrapped=bool(events["autocast"]),
        crash=_crash(outcome, events, place),
        timed_out=outcome.timed_out,
        non_finite=tuple(
            NonFinite(e["what"], e["name"], place(e["at"]), e["step"], e["is_low"])
            for e in events["non-finite"]
        ),
        step_seconds=median(gaps) if gaps else None,
        peak_memory=max((event["peak"] for event in beats if event["peak"]), default=None),
        loaded=frozenset(show_path(event["path"]) for event in events["loaded"]),
        printed=_COLOUR.sub("", outcome.output),
    )


def _layers(events: list[Event], place: _Locate) -> tuple[Layer, ...]:
    layers: dict[str, Layer] = {}
    for event in events:
        built = place(event["built"])
        known = layers.get(event["name"], Layer(event["name"], event["kind"], built, False, (), ()))
        layers[known.name] = replace(
            known,
            has_weights=known.has_weights or event["has_weights"],
            inputs=tuple(dict.fromkeys([*known.inputs, *event["inputs"]])),
            outputs=tuple(dict.fromkeys([*known.outputs, *event["outputs"]])),
        )
    return tuple(layers.values())


def _crash(outcome: Outcome, events: dict[str, list[Event]], place: _Locate) -> Crash | None:
    if events["error"]:
        error = events["error"][0]
        trace = tuple(filter(None, map(place, error["trace"])))
        return Crash(error["type"], _COLOUR.sub("", error["message"]), trace, error["missing"])
    if outcome.status == 0 or outcome.timed_out or events["stop"]:
        return None
    if outcome.status - 128 in set(signal.Signals):
        return Crash("Signal", f"ended by {signal.Signals(outcome.status - 128).name}")
    return Crash("SystemExit", str(outcome.status))
