"""Demand-driven abstract interpretation. A `Domain` gives the lattice and transfer functions."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from ampfix.analysis.queries import query
from ampfix.analysis.values import containers
from ampfix.analysis.values.abstract import (
    APPLIED,
    AllocationSite,
    Frame,
    Key,
    Part,
    Value,
    Wildcard,
    whole_of,
)
from ampfix.analysis.values.origins import is_none, origin, returned

T = TypeVar("T")

Operator = ast.BinOp | ast.AugAssign | ast.UnaryOp | ast.Compare


class Domain(ABC, Generic[T]):
    """A lattice, and what the code does to its elements. Each step is `unknown` unless overridden.

    Make one object of a domain: its answers are memoised, and its cycles solved, under its name.
    """

    unknown: T

    def __init__(self, name: str) -> None:
        def memoised(work: Callable[..., T]) -> Callable[..., T]:
            def named(*args: Any) -> T:
                return work(*args)

            named.__name__ = f"{name}.{work.__name__}"
            return query(bottom=self.join(()))(named)

        self._expression, self._step = memoised(self.expression), memoised(self._dispatch)

    def evaluate(self, node: ast.AST | None, frame: Frame | None = None) -> T:
        """What `node` is when it runs in `frame`; by default, in any call."""
        if isinstance(node, ast.Constant):
            return self.of_values((AllocationSite(node, None),))
        return self._expression(node, frame) if node else self.unknown

    def of_values(self, values: Iterable[Value]) -> T:
        return self.join(self.of_value(value) for value in values if not is_none(value))

    def of_value(self, value: Value) -> T:
        match value:
            case AllocationSite(node=node) if type(node) is not ast.Constant:
                return self._step(node, value)
            case Part():
                whole = whole_of(value)
                return (
                    self._step(whole.node, value)
                    if isinstance(whole, AllocationSite)
                    else self.part(value)
                )
        return self.leaf(value)

    def of_results(self, runs: Iterable[Frame], key: Key | None = None) -> T:
        """What functions return in these frames, or the item at `key` of that."""
        values = [value for run in runs for value in returned(run)]
        return self.of_values(values if key is None else containers.items(values, key))

    def _dispatch(self, node: ast.AST, value: AllocationSite | Part) -> T:
        if isinstance(value, Part):
            return self.part(value)
        if containers.is_container(value):
            return self.container(value)
        if isinstance(node, Operator):
            return self.operator(node, value.frame)
        if not isinstance(node, ast.Call):
            return self.leaf(value)
        return self.layer(node, value) if value.api == APPLIED else self.apply(node, value)

    @abstractmethod
    def join(self, options: Iterable[T]) -> T:
        """A value that may be any of `options`. Of none, it is the bottom, where cycles start."""

    def expression(self, node: ast.AST, frame: Frame | None) -> T:
        return self.of_values(origin(node, frame))

    def leaf(self, value: Value) -> T:
        """A constant, a library's name, an object, or a parameter that is out of sight."""
        return self.unknown

    def container(self, made: AllocationSite) -> T:
        """A list, tuple or dict."""
        return self.of_values(containers.item(made, Wildcard.ANY))

    def part(self, part: Part) -> T:
        """An item, slice or attribute of a tensor, or of an object whose insides are hidden."""
        return self.unknown

    def operator(self, node: Operator, frame: Frame | None) -> T:
        return self.unknown

    def apply(self, call: ast.Call, made: AllocationSite) -> T:
        """A call of a library's function or method."""
        return self.unknown

    def layer(self, call: ast.Call, made: AllocationSite) -> T:
        """A call of a layer, a model or another object."""
        return self.unknown


class Alternatives(Domain[tuple[T, ...]]):
    """A domain whose elements list everything that a value may be."""

    def join(self, options: Iterable[tuple[T, ...]]) -> tuple[T, ...]:
        return tuple(dict.fromkeys(found for option in options for found in option))
