"""What a run with numbered operations saw of each, and which ones it had to retry."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ampfix.verify.process import Event


@dataclass(frozen=True, slots=True)
class Operand:
    slot: int | str
    """A position, a keyword, or `variants.RECEIVER`."""

    index: int | None
    """Its place in the list that the slot holds, if that is one, or `retrying.DEEPER`."""

    dtype: str
    library: str
    makers: Sequence[int] = field(default=(), compare=False)
    """The operations that led to it in this dtype, the earliest first."""


@dataclass(slots=True)
class Seen:
    """All the runs of one operation."""

    operands: list[Operand] = field(default_factory=list)
    """The floats."""

    gave: set[str] = field(default_factory=set)
    library: str = ""
    """Of its result, if that is one array."""

    layers: set[str] = field(default_factory=set)
    """The layers that it called. One that has no name yet counts as `""`."""

    built: set[str] = field(default_factory=set)
    """The classes of the layers that it returned."""

    device: str | None = None
    under_autocast: bool = False
    is_scalar: bool = False
    """Whether it gave a torch tensor with no axes."""


@dataclass(frozen=True, slots=True)
class Retry:
    number: int
    kind: Literal["cast", "fence", "axis"]
    to: str | int
    """The dtype, or the axis that was added."""

    operands: tuple[Operand, ...]
    """Those that were changed, as they were before."""

    type: str
    message: str
    largest: float | None = None
    """Of the operands that were cast to half."""


def seen(events: Mapping[str, Sequence[Event]]) -> dict[int, Seen]:
    found: dict[int, Seen] = defaultdict(Seen)
    for event in events["operation"]:
        one = found[event["number"]]
        operands = (Operand(*operand) for operand in event["operands"])
        one.operands = list(dict.fromkeys([*one.operands, *operands]))
        one.gave.update(event["gave"])
        one.library = one.library or event["library"]
        one.layers.update([] if event["layer"] is None else [event["layer"]])
        one.built.update(filter(None, [event["built"]]))
        one.device = one.device or event["device"]
        one.is_scalar |= event["is_scalar"]
        one.under_autocast |= event["under_autocast"]
    return dict(found)


def retries(events: Mapping[str, Sequence[Event]]) -> tuple[Retry, ...]:
    def largest(number: int) -> float | None:
        sizes = (event["largest"] for event in events["narrowed"] if event["number"] == number)
        return max(sizes, default=None)

    return tuple(
        Retry(
            *(e["number"], e["kind"], e["to"], tuple(Operand(*each) for each in e["operands"])),
            *(e["type"], e["message"], largest(e["number"])),
        )
        for e in events["retried"]
    )
