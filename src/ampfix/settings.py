"""What the user asked of a run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Precision = Literal["bfloat16", "float16"]
FieldKey = tuple[int | str, ...]

Line = tuple[str, int | None, int]
"""A path, a notebook's cell, and a line."""


@dataclass(frozen=True, slots=True)
class Observations:
    """Dtypes seen at run time, by name (`float64`, `int64`, `bool`, `str`, ...).

    Paths are relative to the workspace root; lines and columns start at 1, as in a `Place`.
    """

    conversions: Mapping[tuple[str, int, int], frozenset[str]] = field(default_factory=dict)
    """By the path, line and column at which a `from_numpy`, `tensor`, ... call starts."""

    fields: Mapping[tuple[str, int, FieldKey], frozenset[str]] = field(default_factory=dict)
    """By the path and line of a `def __getitem__`, and the way to the field within its item."""

    is_float32: bool = False
    """Whether a run of the program showed that none of its layers computes in float64."""

    model_calls: frozenset[Line] = frozenset()
    """The lines at which that run called a model."""

    untaken: frozenset[Line] = frozenset()
    """The first line of each branch of an `if` that the run did not take."""


@dataclass(frozen=True, slots=True)
class Settings:
    select: tuple[str, ...] = ()
    """The rules to run. Empty means the default set."""

    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    unsafe: bool = False
    enable: Precision | None = None
    target: Mapping[str, str] = field(default_factory=dict)
    """Framework versions that override the repository's own, such as `{"keras": "3"}`."""

    observed: Observations = field(default_factory=Observations)
    known_rules: frozenset[str] = field(default=frozenset(), compare=False)
    """Every rule that a comment may name, whether it runs or not."""

    inference: bool = False
    """Whether `enable` also covers code that only evaluates or predicts."""

    lays_out: bool = True
    """Whether edited code is laid out in the project's style. No finding depends on it."""

    trusted: tuple[str, ...] = ()
    """The rules whose unsafe fixes are made even without `unsafe`, since a run will judge them."""

    forces_switch: bool = False
    """Whether `enable` also turns a program's own switch on, and takes the risks that a run can
    judge. `repair` sets it once a run has shown that the program stays in float32.
    """
