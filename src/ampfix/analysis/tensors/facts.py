"""What is known of a number, array or tensor, and how such facts combine in arithmetic."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Literal

Kind = Literal["", "python", "numpy", "pandas", "torch", "tf"]

COMPUTE = "compute"
"""The dtype of a Keras layer that follows the policy: half once mixed precision is on."""

HALVES = frozenset({"float16", "bfloat16", COMPUTE})
FLOATS = HALVES | {"float32", "float64"}
INTEGERS = frozenset({"int64", "int16", "uint8", "bool"})
"""`int64` stands for every integer type of 32 bits or more, `int16` for the smaller signed ones."""

_ORDER = ["bool", "uint8", "int16", "int64", "float16", "bfloat16", COMPUTE, "float32", "float64"]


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
    wide: ast.AST | None = None
    """The source of values, such as epoch times, that float32 cannot tell apart."""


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


def floating(facts: Facts, at: ast.AST) -> Facts:
    """After an operation such as `sqrt` or `/`, which turns integers into floats."""

    def convert(fact: Fact) -> Fact:
        if fact.dtype not in INTEGERS:
            return fact
        return replace(
            fact, dtype="float32" if fact.kind in ("torch", "tf") else "float64", witness=at
        )

    return merged(map(convert, facts))


def promoted(left: Facts, right: Facts, at: ast.AST) -> Facts:
    """The result of arithmetic on two values, under NumPy 2's, torch's or TensorFlow's rules."""
    return merged(_promote(a, b, at) for a, b in product(left, right))


def _is_weak(fact: Fact, other: Fact) -> bool:
    """Whether `fact` gives way to `other` unless it is of a higher category."""
    if other.kind == "tf":
        return fact.kind in ("python", "numpy")
    if other.kind == "torch" and not other.scalar:
        return fact.scalar
    return fact.kind == "python" and not fact.listed and (other.kind != "python" or other.listed)


def _promote(a: Fact, b: Fact, at: ast.AST) -> Fact:
    if _is_weak(a, b):
        a, b = b, a
    kinds: tuple[Kind, ...] = ("tf", "torch", "pandas", "numpy", "", "python")
    kind = next(kind for kind in kinds if kind in (a.kind, b.kind))
    if "" in (a.kind, b.kind) and (a.scalar or b.scalar):
        kind = ""
    base = Fact(kind, "", None, a.scalar and b.scalar, wide=a.wide or b.wide)
    if complex_ := first_of((a, b), "complex"):
        return replace(base, dtype="complex", witness=complex_.witness)
    if _is_weak(b, a):
        if a.dtype in INTEGERS and b.dtype in FLOATS and kind != "tf":
            return replace(base, dtype="float32" if kind == "torch" else "float64", witness=at)
        if a.dtype == "bool" and b.dtype == "int64":
            return replace(base, dtype="int64", witness=at)
        return replace(base, dtype=a.dtype, witness=a.witness)
    if kind == "tf":
        # TensorFlow does not promote: operands of working code agree, in float32.
        known = first_of((a, b), COMPUTE) or (a if a.dtype else b)
        unsure = known.dtype == "float32" and "" in (a.dtype, b.dtype)
        return base if unsure else replace(base, dtype=known.dtype, witness=known.witness)
    if widest := first_of((a, b), "float64"):
        return replace(base, dtype="float64", witness=widest.witness)
    if a.dtype not in _ORDER or b.dtype not in _ORDER:
        return base
    low, high = sorted((a, b), key=lambda fact: _ORDER.index(fact.dtype))
    if kind != "torch" and low.dtype == "int64" and high.dtype in FLOATS:
        return replace(base, dtype="float64", witness=at)
    return replace(base, dtype=high.dtype, witness=high.witness)
