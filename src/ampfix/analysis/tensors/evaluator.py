"""Demand-driven abstract interpretation. A `Domain` gives the lattice and transfer functions."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from itertools import chain, filterfalse
from typing import Generic, TypeVar

from ampfix.analysis.queries import query, until_cut_off
from ampfix.analysis.syntax.nodes import module_of
from ampfix.analysis.values import containers, summaries
from ampfix.analysis.values.abstract import (
    APPLIED,
    AllocationSite,
    Frame,
    Key,
    Kind,
    Merged,
    Part,
    Value,
    Wildcard,
    part_of,
    whole_of,
)
from ampfix.analysis.values.local_flow import source
from ampfix.analysis.values.origins import is_none, members, merged_origin, returned

T = TypeVar("T")

Operator = ast.BinOp | ast.AugAssign | ast.UnaryOp | ast.Compare


class Domain(ABC, Generic[T]):
    """A lattice, and what the code does to its elements. Each step is `unknown` unless overridden.

    Make one object of a domain: its answers are memoised, and its cycles solved, under its name.
    """

    unknown: T
    has_summaries = False
    """Whether its elements hold no frames, and say all that its steps need to know of data."""
    stops_at_cut_off = True
    """Whether it gives up on the other values of an expression once one is cut off."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

        bottom = self.join(())
        self._expression = query(bottom, f"{name}.expression")(self.expression)
        self._step = query(bottom, f"{name}.step")(self._dispatch)

    def evaluate(self, node: ast.AST | None, frame: Frame | None = None) -> T:
        """What `node` is when it runs in `frame`; by default, in any call."""
        if node is None:
            return self.unknown
        if isinstance(node, ast.Constant):
            return self.of_values((AllocationSite(node, None),))
        # A call or an operator has one value, whose step is memoised already.
        is_site = not isinstance(node, ast.Name) and source(node).api is not None
        return self.expression(node, frame) if is_site else self._expression(node, frame)

    def of_values(self, values: Iterable[Value]) -> T:
        if type(values) is tuple and len(values) == 1 and not is_none(values[0]):
            return self.of_value(values[0])
        return self.join(map(self.of_value, filterfalse(is_none, values)))

    def of_value(self, value: Value) -> T:
        whole = whole_of(value)
        if type(whole) is AllocationSite and not isinstance(whole.node, ast.Constant):
            return self._step(whole.node, value)
        if type(whole) is not Merged:
            return self.part(value) if isinstance(value, Part) else self.leaf(value)
        if not (whole.is_symbolic and whole.frame and whole.frame.context):
            return self._step(whole.node, value)
        question = _of_argument, self, whole.node, summaries.rebased(value, whole.frame, None)
        return whole.frame.context.ask(question, self.unknown)

    def of_results(self, frames: Iterable[Frame], key: Key | None = None) -> T:
        """What functions return in these frames, or the item at `key` of that."""
        values = [value for frame in frames for value in returned(frame)]
        return self.of_values(values if key is None else containers.items(values, key))

    def _dispatch(self, node: ast.AST, value: Value) -> T:
        if isinstance(value, Part):
            if isinstance(value.whole, Merged) and value.whole.kind is Kind.RESULT:
                return self._of_members(
                    node, [part_of(w, *value[1:]) for w in members(value.whole)]
                )
            return self.part(value)
        assert isinstance(value, (AllocationSite, Merged))
        if self.has_summaries and (found := self._summarised(value)) is not None:
            return found
        if isinstance(value, Merged):
            return self._of_members(node, members(value))
        if containers.is_container(value):
            return self.container(value)
        if isinstance(node, Operator):
            return self.operator(node, value.frame)
        if not isinstance(node, ast.Call):
            return self.leaf(value)
        return self.layer(node, value) if value.api == APPLIED else self.apply(node, value)

    def _of_members(self, node: ast.AST, values: Iterable[Value]) -> T:
        if not self.stops_at_cut_off:
            return self.of_values(values)
        found = self.of_values(until_cut_off(node, values))
        return self.join([found, self.unknown]) if module_of(node).solver.cut_off else found

    def _summarised(self, value: AllocationSite | Merged) -> T | None:
        """What a value is that a call returns; None if no summary applies."""
        if (frame := summaries.summarised_call(value)) is None:
            return None
        template = summaries.blank_summary(frame.function, None)
        goal = self._of_rebased, summaries.rebased(value, frame, template), template
        if (applied := summaries.apply(frame, goal)) is None:
            return None
        found, summary = applied

        def passed(parameter: ast.AST | None) -> T:
            assert summary.context
            asked = (q for q in summary.context.answers if q[:3] == (_of_argument, self, parameter))
            return self.join(self._of_rebased(question[3], None, frame) for question in asked)

        return self.instantiated(found, passed)

    def _of_rebased(self, value: Value, old: Frame | None, new: Frame) -> T:
        return self.of_value(summaries.rebased(value, old, new))

    @abstractmethod
    def join(self, options: Iterable[T]) -> T:
        """A value that may be any of `options`. Of none, it is the bottom, where cycles start."""

    def abstracted(self, element: T, parameter: ast.arg) -> T:
        """An argument's element, less what tells one call from another that is alike."""
        return element

    def instantiated(self, element: T, passed: Callable[[ast.AST | None], T]) -> T:
        """A summary's element with that put back, given what is `passed` for each parameter."""
        return element

    def expression(self, node: ast.AST, frame: Frame | None) -> T:
        return self.of_values(merged_origin(node, frame))

    def leaf(self, value: Value) -> T:
        """A constant, a library's name, an object, or a parameter that is out of sight."""
        return self.unknown

    def container(self, site: AllocationSite) -> T:
        """A list, tuple or dict."""
        return self.of_values(containers.item(site, Wildcard.ANY))

    def part(self, part: Part) -> T:
        """An item, slice or attribute of a tensor, or of an object whose insides are hidden."""
        return self.unknown

    def operator(self, node: Operator, frame: Frame | None) -> T:
        return self.unknown

    def apply(self, call: ast.Call, site: AllocationSite) -> T:
        """A call of a library's function or method."""
        return self.unknown

    def layer(self, call: ast.Call, site: AllocationSite) -> T:
        """A call of a layer, a model or another object."""
        return self.unknown


def _of_argument(domain: Domain[T], parameter: ast.arg, value: Value, frame: Frame) -> T:
    """A summary's question: what is a symbolic argument, or a part of one, in this call?"""
    return domain.abstracted(domain._of_rebased(value, None, frame), parameter)


class Alternatives(Domain[tuple[T, ...]]):
    """A domain whose elements list everything that a value may be."""

    def join(self, options: Iterable[tuple[T, ...]]) -> tuple[T, ...]:
        return tuple(dict.fromkeys(chain.from_iterable(options)))
