"""What the float32 shadows of a run measured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ampfix.analysis.tensors.numbers import FLOAT16_MAX
from ampfix.verify.launcher import Event
from ampfix.verify.positions import ExecutedFiles, Site


@dataclass(frozen=True, slots=True)
class Operation:
    """One call of an operator. In a backward pass, it has the site of the forward call."""

    name: str
    site: Site | None
    dtype: str = ""
    largest: float = 0.0
    """The largest magnitude of its result in float32."""

    layer: str | None = None
    in_library: bool = False
    """Whether it ran in a library's layer, so that `site` is only the call of that layer."""

    is_backward: bool = False


@dataclass(frozen=True, slots=True)
class Amplification:
    """An operation that amplified an error."""

    operation: Operation
    error: float
    roundings: tuple[Operation, ...] = ()
    """The operations that rounded the value before it, the earliest first."""

    @property
    def overflows(self) -> bool:
        """Whether the result is too large for float16, however precise the operands are."""
        return self.operation.dtype == "float16" and self.operation.largest > FLOAT16_MAX


@dataclass(frozen=True, slots=True)
class Measurement:
    """The relative error of one value against its shadow."""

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
    """The layer that returns, passes or stores the value, or else the operator that made it."""

    error: float
    added_error: float
    """The part of the error that no earlier layer had."""

    site: Site | None = None
    series: int = 0
    """An id that all the measurements of one value in the program share."""

    phase: int = 0
    """It increases from before the training to after it."""

    round: int = 0
    step: int = 1
    amplifications: tuple[Amplification, ...] = ()


class Distance(NamedTuple):
    """The norms of a vector's error, and of that vector in float32."""

    error: float
    expected: float


@dataclass(frozen=True, slots=True)
class Gradients:
    """The gradient errors of one optimizer step, by layer."""

    optimizer: str
    key: int
    layers: Mapping[str, Distance]
    amplifications: Mapping[str, tuple[Amplification, ...]] = field(default_factory=dict)
    """Only for the layers that are furthest off."""

    step: int = 1
    is_finite: bool = True


@dataclass(frozen=True, slots=True)
class ShadowResults:
    measurements: tuple[Measurement, ...] = ()
    gradients: tuple[Gradients, ...] = ()
    steps: int = 0
    """The number of steps with shadows that made an update."""

    lines: frozenset[tuple[str, int]] = frozenset()
    """The user's lines at which an operator ran on the shadows too."""

    operators_left_out: tuple[str, ...] = ()
    models_left_out: tuple[str, ...] = ()
    """The models that were called more often than shadows are computed."""

    draws_in_half: bool = False
    """Whether the first step drew random numbers in half, so that float32's are different."""

    work: Mapping[str, int] = field(default_factory=dict)
    """The multiplications of matmuls and convolutions in a typical step, by dtype."""

    ended_early: str | None = None
    """What stopped the extra eager run that was made to get shadows."""


def read_shadow_results(
    events: Mapping[str, Sequence[Event]], files: ExecutedFiles
) -> ShadowResults:
    def operation(e: Event) -> Operation:
        facts = e["dtype"], e["largest"], e["layer"], e["in_library"], e["is_backward"]
        return Operation(e["name"], files.site(e["at"]), *facts)

    def amplifications(found: Sequence[Event]) -> tuple[Amplification, ...]:
        return tuple(
            Amplification(operation(e), e["error"], tuple(map(operation, e["roundings"])))
            for e in found
        )

    def measurement(e: Event) -> Measurement:
        same_names = ("kind", "name", "error", "added_error", "series", "phase", "round", "step")
        site, sources = files.site(e["at"]), amplifications(e["amplifications"])
        return Measurement(site=site, amplifications=sources, **{key: e[key] for key in same_names})

    def gradients(e: Event) -> Gradients:
        layers = {name: Distance(*lengths) for name, lengths in e["layers"].items()}
        blame = {name: amplifications(found) for name, found in e["amplifications"].items()}
        return Gradients(e["optimizer"], e["key"], layers, blame, e["step"], not e["non_finite"])

    def in_float32(work: Mapping[str, int]) -> float:
        return (work.get("float32", 0) + work.get("float64", 0)) / (sum(work.values()) or 1)

    # Take the median, so that a validation pass without `no_grad` does not set the figure.
    work_by_step = sorted((e["work"] for e in events["work"]), key=in_float32)
    return ShadowResults(
        tuple(map(measurement, events["measurement"])),
        tuple(gradients(e) for e in events["update"] if e["layers"]),
        sum(e["made_update"] for e in events["shadowed-step"]),
        frozenset((e["at"][0], e["at"][1]) for e in events["compared"]),
        tuple(e["operator"] for e in events["unshadowed"]),
        tuple(e["layer"] for e in events["unshadowed-call"]),
        any(e["step"] == 1 for e in events["half-draw"]),
        work_by_step[(len(work_by_step) - 1) // 2] if work_by_step else {},
    )
