"""What an instrumented run recorded of each numbered operation, and which ones it retried."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ampfix.verify.launcher import Event


@dataclass(frozen=True, slots=True)
class Operand:
    slot: int | str
    """A position, a keyword, or `variants.RECEIVER`."""

    index: int | None
    """Its index if the slot holds a list, or `retrying.DEEPER` if it is nested further."""

    dtype: str
    library: str
    producers: Sequence[int] = field(default=(), compare=False)
    """The numbers of the operations that produced it in this dtype, the earliest first."""


@dataclass(slots=True)
class OpTrace:
    """A summary of all the executions of one operation."""

    operands: list[Operand] = field(default_factory=list)
    """Only the floating-point ones."""

    result_dtypes: set[str] = field(default_factory=set)
    library: str = ""
    """The library of its result, if that is a single array."""

    layers: set[str] = field(default_factory=set)
    """The layers that it called. One that has no name yet counts as `""`."""

    constructed: set[str] = field(default_factory=set)
    """The class names of the layers that it returned."""

    device: str | None = None
    under_autocast: bool = False
    is_scalar: bool = False
    """Whether it returned a zero-dimensional torch tensor."""


@dataclass(frozen=True, slots=True)
class Retry:
    """An operation that failed, and the change with which it then worked."""

    number: int
    kind: Literal["cast", "autocast-off", "axis"]
    to: str | int
    """The dtype, or the axis that was added."""

    operands: tuple[Operand, ...]
    """The operands that were changed, as they were before."""

    type: str
    message: str
    largest: float | None = None
    """The largest magnitude among the operands that were cast to half."""


def traces(events: Mapping[str, Sequence[Event]]) -> dict[int, OpTrace]:
    found: dict[int, OpTrace] = defaultdict(OpTrace)
    for event in events["operation"]:
        trace = found[event["number"]]
        operands = (Operand(*operand) for operand in event["operands"])
        trace.operands = list(dict.fromkeys([*trace.operands, *operands]))
        trace.result_dtypes.update(event["result_dtypes"])
        trace.library = trace.library or event["library"]
        trace.layers.update([] if event["layer"] is None else [event["layer"]])
        trace.constructed.update(filter(None, [event["constructed"]]))
        trace.device = trace.device or event["device"]
        trace.is_scalar |= event["is_scalar"]
        trace.under_autocast |= event["under_autocast"]
    return dict(found)


def retries(events: Mapping[str, Sequence[Event]]) -> tuple[Retry, ...]:
    def largest(number: int) -> float | None:
        sizes = (event["largest"] for event in events["downcast"] if event["number"] == number)
        return max(sizes, default=None)

    def retry(e: Event) -> Retry:
        number, operands = e["number"], tuple(Operand(*each) for each in e["operands"])
        return Retry(number, e["kind"], e["to"], operands, e["type"], e["message"], largest(number))

    return tuple(map(retry, events["retried"]))
