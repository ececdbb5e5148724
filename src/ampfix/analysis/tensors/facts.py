"""The dtype lattice: what is known of a number, array or tensor, and how arithmetic promotes it."""

import ast
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from ampfix.analysis.library.ops import GROUPS

Kind = Literal["", "python", "numpy", "pandas", "torch", "tf"]

COMPUTE = "compute"
"""The half dtype that a Keras policy, or torch's autocast, chooses once mixed precision is on."""

HALVES = frozenset({*GROUPS["half"], COMPUTE})
FLOATS = HALVES | {"float32", "float64"}
INTEGERS = frozenset(GROUPS["integer"])
"""`int64` stands for every integer type of 32 bits or more, `int16` for the smaller signed ones."""

_ORDER = [*GROUPS["integer"], *GROUPS["half"], COMPUTE, "float32", "float64"]
_KINDS: tuple[Kind, ...] = ("tf", "torch", "pandas", "numpy", "", "python")


@dataclass(frozen=True, slots=True)
class Fact:
    """One thing that a value may be. An empty `kind` or `dtype` is unknown."""

    kind: Kind = ""
    dtype: str = ""
    witness: ast.AST | None = field(default=None, compare=False)
    """The code that settles the dtype."""
    scalar: bool = False
    listed: bool = False
    """Whether this is a Python list or tuple of such values."""
    large_source: ast.AST | None = None
    """The source of values, such as epoch times, that float32 cannot tell apart."""
    autocast: Hashable = None
    """How autocast made it half, in the domain that follows autocast."""


Facts = tuple[Fact, ...]
UNKNOWN: Facts = (Fact(),)


def merged(facts: Iterable[Fact]) -> Facts:
    return tuple(dict.fromkeys(facts))


def all_are(facts: Facts, *dtypes: str) -> bool:
    return bool(facts) and all(fact.dtype in dtypes for fact in facts)


def first_of(facts: Facts, *dtypes: str) -> Fact | None:
    return next((fact for fact in facts if fact.dtype in dtypes), None)


def as_kind(facts: Facts, kind: Kind) -> Facts:
    return merged(replace(fact, kind=kind, listed=False) for fact in facts)


def converted(fact: Fact, kind: Kind, at: ast.AST) -> Fact:
    """A value as a library makes an array or tensor of it, when nothing names a dtype."""
    if fact.kind == "python":
        narrows = fact.dtype == "float64" and kind in ("torch", "tf")
        return Fact(
            kind,
            "float32" if narrows else fact.dtype,
            at,
            fact.scalar,
            large_source=fact.large_source,
        )
    return replace(fact, kind=kind, listed=False) if fact.kind != kind or fact.listed else fact


def floating(facts: Facts, at: ast.AST) -> Facts:
    """After `/`, which turns integers into floats."""
    return merged(
        replace(fact, dtype="float32" if fact.kind in ("torch", "tf") else "float64", witness=at)
        if fact.dtype in INTEGERS
        else fact
        for fact in facts
    )


def _is_weak(fact: Fact, other: Fact) -> bool:
    """Whether `fact` gives way to `other` unless it is of a higher category."""
    if other.kind == "tf":
        return fact.kind in ("python", "numpy")
    if other.kind == "torch":
        return fact.scalar and (fact.kind != "torch" or not other.scalar)
    return fact.kind == "python" and not fact.listed and (other.kind != "python" or other.listed)


def promote(a: Fact, b: Fact, at: ast.AST, *, is_keras: bool = False) -> Fact:
    """The result of arithmetic under the rules of NumPy 2, torch, TensorFlow or `keras.ops`."""
    if _is_weak(a, b):
        a, b = b, a
    kind = min(a.kind, b.kind, key=_KINDS.index)
    if "" in (a.kind, b.kind) and (a.scalar or b.scalar):
        kind = ""
    if complex_ := first_of((a, b), "complex"):
        result = complex_
    elif _is_weak(b, a):
        result = a
        if a.dtype in INTEGERS and b.dtype in FLOATS and kind != "tf":
            own = b.dtype if b.kind == "torch" else "float32" if kind == "torch" else "float64"
            result = Fact(kind, own, at)
        elif a.dtype == "bool" and b.dtype == "int64":
            result = Fact(kind, "int64", at)
    elif kind == "tf" and not (is_keras and a.dtype and b.dtype):
        # TensorFlow does not promote: operands of working code agree, in float32.
        result = first_of((a, b), COMPUTE) or (a if a.dtype else b)
        if result.dtype == "float32" and "" in (a.dtype, b.dtype):
            result = Fact()
    elif widest := first_of((a, b), "float64"):
        result = widest
    elif a.dtype in _ORDER and b.dtype in _ORDER:
        low, result = sorted((a, b), key=lambda fact: _ORDER.index(fact.dtype))
        if kind not in ("torch", "tf") and low.dtype == "int64" and result.dtype in FLOATS:
            result = Fact(kind, "float64", at)
    else:
        # Beside a value that may be a plain number, it is an array that has the last word.
        array = first_of((a, b), "float32") if "" in (a.kind, b.kind) and kind == "numpy" else None
        result = Fact(witness=array.witness if array else None)
    scalar, large_source = a.scalar and b.scalar, a.large_source or b.large_source
    return Fact(kind, result.dtype, result.witness, scalar, False, large_source, result.autocast)
