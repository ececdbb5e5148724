"""What the shadows of a run showed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ampfix.analysis.tensors.numbers import FLOAT16_MAX
from ampfix.verify.positions import RanFiles, Site
from ampfix.verify.process import Event


@dataclass(frozen=True, slots=True)
class Operation:
    """One call of an operator. In a backward pass, it has the place of the forward one."""

    name: str
    site: Site | None
    dtype: str = ""
    largest: float = 0.0
    """The largest magnitude of its result in float32."""

    layer: str | None = None
    in_library: bool = False
    """Whether no code of the user's in that layer ran it, so that `site` is the layer's call."""

    is_backward: bool = False


@dataclass(frozen=True, slots=True)
class Growth:
    """An operation that made an error large."""

    operation: Operation
    error: float
    roundings: tuple[Operation, ...] = ()
    """Those that rounded the value on its way there, the first one first."""

    @property
    def overflows(self) -> bool:
        """Whether the result is too large, however precise its operands are."""
        return self.operation.dtype == "float16" and self.operation.largest > FLOAT16_MAX


@dataclass(frozen=True, slots=True)
class Reading:
    """How far one value is from its shadow."""

    kind: Literal[
        "layer",
        "argument",
        "loss",
        "result",
        "spread",
        "overflow",
        "state",
        "choice",
        "integer",
        "cache",
    ]
    name: str | None
    """The layer that returned, passed on or stores it, or else the operator that made it."""

    error: float
    own: float
    """The part of the error that no earlier layer had."""

    site: Site | None = None
    series: int = 0
    """The same for every reading of one value of the program."""

    phase: int = 0
    """It rises from before the training to after it."""

    round: int = 0
    step: int = 1
    growths: tuple[Growth, ...] = ()


class Distance(NamedTuple):
    """The lengths of a vector's error, and of that vector in float32."""

    error: float
    expected: float


@dataclass(frozen=True, slots=True)
class Gradients:
    """Those of one optimizer step, by layer."""

    optimizer: str
    key: int
    layers: Mapping[str, Distance]
    growths: Mapping[str, tuple[Growth, ...]] = field(default_factory=dict)
    """For the layers that are furthest off."""

    step: int = 1
    is_finite: bool = True


@dataclass(frozen=True, slots=True)
class Shadowed:
    readings: tuple[Reading, ...] = ()
    gradients: tuple[Gradients, ...] = ()
    steps: int = 0
    """Those with shadows that made an update."""

    lines: frozenset[tuple[str, int]] = frozenset()
    """The user's lines at which an operator ran on both sides."""

    operators_left_out: tuple[str, ...] = ()
    models_left_out: tuple[str, ...] = ()
    """Those that were called more often than shadows are made."""

    draws_in_half: bool = False
    """Whether the first step drew random numbers that a float32 run would draw otherwise."""

    work: Mapping[str, int] = field(default_factory=dict)
    """The multiplications of matmuls and convolutions in a typical step, by dtype."""

    ended_early: str | None = None
    """What stopped a further run that was made for the shadows' sake."""


def read_shadowed(events: Mapping[str, Sequence[Event]], files: RanFiles) -> Shadowed:
    def operation(e: Event) -> Operation:
        facts = e["dtype"], e["largest"], e["layer"], e["in_library"], e["is_backward"]
        return Operation(e["name"], files.site(e["at"]), *facts)

    def growths(found: Sequence[Event]) -> tuple[Growth, ...]:
        return tuple(
            Growth(operation(e), e["error"], tuple(map(operation, e["roundings"]))) for e in found
        )

    def reading(e: Event) -> Reading:
        place = files.site(e["at"]), e["series"], e["phase"], e["round"], e["step"]
        return Reading(e["kind"], e["name"], e["error"], e["own"], *place, growths(e["growths"]))

    def gradients(e: Event) -> Gradients:
        layers = {name: Distance(*lengths) for name, lengths in e["layers"].items()}
        blame = {name: growths(found) for name, found in e["growths"].items()}
        return Gradients(e["optimizer"], e["key"], layers, blame, e["step"], not e["non_finite"])

    def in_float32(work: Mapping[str, int]) -> float:
        return (work.get("float32", 0) + work.get("float64", 0)) / (sum(work.values()) or 1)

    # A validation pass that nobody put under `no_grad` must not set the figure.
    works = sorted((e["work"] for e in events["work"]), key=in_float32)
    return Shadowed(
        tuple(map(reading, events["reading"])),
        tuple(gradients(e) for e in events["update"] if e["layers"]),
        sum(e["is_sound"] for e in events["shadowed-step"]),
        frozenset((e["at"][0], e["at"][1]) for e in events["compared"]),
        tuple(e["operator"] for e in events["unshadowed"]),
        tuple(e["layer"] for e in events["unshadowed-call"]),
        any(e["step"] == 1 for e in events["half-draw"]),
        works[(len(works) - 1) // 2] if works else {},
    )
