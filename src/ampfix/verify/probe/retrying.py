"""Traces the user's operations one by one, and retries a dtype clash so that the run goes on.

In the instrumented text, each operation has its number, on the same line:

    f(a, b)     __ampfix_op__(7).call(f)(a, b)
    a * b       __ampfix_op__(8).left(a) * b
    a += b      a = __ampfix_op__(9).update("iadd", a)(b)
    a[:, 1]     __ampfix_op__(10).whole(a)[:, 1]

The text is changed, and not only the syntax tree, because AutoGraph re-reads a function's source.
"""

from __future__ import annotations

import builtins
import contextlib
import inspect
import operator
import sys
from collections.abc import Collection
from typing import Any

from . import arrays, operands
from .journal import ByIdentity, Journal
from .nesting import tensors_in
from .operands import HALF, Array
from .patching import Function
from .tensors import Tensors
from .variants import RECEIVER, Slots, Variant, autocasts, floats_in, variants

NAME = "__ampfix_op__"
_OPERATORS = "add sub mul truediv floordiv mod pow matmul lt le gt ge eq ne setitem".split()  # noqa: SIM905
DEEPER = -1
"""The index for an array that is in a dictionary, or in a list within a list."""

_MOST_MEASUREMENTS = 8
"""How often the values of a retried operand are measured."""


def _unconverted(function: Function) -> Function:
    """Mark a function so that AutoGraph calls it without converting it."""
    function.autograph_info__ = None  # type: ignore[attr-defined]
    return function


class _Left:
    """A proxy for the left operand of an operator."""

    def __init__(self, operation: _Operation, value: Any) -> None:
        self.operation = operation
        self.value = value


def _operator(name: str) -> Function:
    return lambda left, *others: left.operation.update(name, left.value)(*others)


for _name in _OPERATORS:
    setattr(_Left, f"__{_name}__", _operator(_name))


class _Whole:
    """A proxy for an array that is sliced, which gives the slice the same producers."""

    def __init__(self, producers: ByIdentity, array: Any) -> None:
        self.producers = producers
        self.array = array

    def __getitem__(self, index: Any) -> Any:
        part = self.array[index]
        with contextlib.suppress(Exception):
            self.producers.put(part, self.producers[id(self.array)])
        return part


class _Operation:
    def __init__(self, retrier: Retrier, number: int) -> None:
        self.retrier = retrier
        self.number = number

    @_unconverted
    def left(self, value: Any) -> Any:
        return _Left(self, value)

    @_unconverted
    def whole(self, value: Any) -> Any:
        producers = self.retrier.producers
        return _Whole(producers, value) if id(value) in producers else value

    @_unconverted
    def update(self, name: str, left: Any) -> Function:
        def apply(slots: Slots) -> Any:
            return getattr(operator, name)(*slots.values())

        def update(*others: Any) -> Any:
            slots: Slots = {RECEIVER: left, **dict(enumerate(others))}
            return self.retrier.run(self.number, name, None, apply, slots)

        return _unconverted(update)

    @_unconverted
    def method(self, function: Any) -> Any:
        """Wrap only an array's method. Others, given no array, may inspect their caller."""
        is_of_array = operands.library(getattr(function, "__self__", None))
        return self.call(function) if is_of_array else function

    @_unconverted
    def call(self, function: Any) -> Any:
        """Wrap a callee, unless it is the user's: that is traced inside, and AutoGraph needs it."""
        owner = getattr(function, "__self__", None) if inspect.isroutine(function) else None
        if self.retrier.journal.files.definition(function) or _is_builtin(function):
            return function
        name = function.__name__ if inspect.isroutine(function) else ""
        receiver: Slots = {RECEIVER: owner} if operands.library(owner) else {}

        def apply(slots: Slots) -> Any:
            is_own = not receiver or slots[RECEIVER] is owner
            callee = function if is_own else getattr(slots[RECEIVER], name)
            named = {key: v for key, v in slots.items() if type(key) is str and key != RECEIVER}
            return callee(*[value for key, value in slots.items() if type(key) is int], **named)

        def call(*args: Any, **kwargs: Any) -> Any:
            slots: Slots = {**receiver, **dict(enumerate(args)), **kwargs}
            return self.retrier.run(self.number, name, function, apply, slots)

        return _unconverted(call)


def _is_builtin(function: Any) -> bool:
    return inspect.isbuiltin(function) and function.__module__ == "builtins"


def _is_layer(value: Any) -> bool:
    return hasattr(type(value), "named_modules") or hasattr(type(value), "dtype_policy")


class Retrier:
    def __init__(self, journal: Journal, float32_operations: Collection[int]) -> None:
        """The operations numbered in `float32_operations` are never retried with a cast to half."""
        self.journal = journal
        self.frameworks: dict[str, Tensors] = {}
        self.layers: list[ByIdentity] = []
        """The known layers of each framework."""
        self._float32_operations = set(float32_operations)
        self.producers = ByIdentity()
        """For each half or float64 tensor, the operations that produced it in that dtype."""
        self._reported: set[Any] = set()
        self._measured: dict[int, int] = {}

    def install(self) -> None:
        setattr(builtins, NAME, _unconverted(lambda number: _Operation(self, number)))

    def run(self, number: int, name: str, callee: Any, apply: Function, slots: Slots) -> Any:
        try:
            result = apply(slots)
        except Exception as error:
            retried = self._retry(number, name, apply, slots, error)
            if retried is None:
                with contextlib.suppress(Exception):
                    self._trace(number, callee, slots, None)
                raise
            result = retried[0]
        with contextlib.suppress(Exception):
            self._trace(number, callee, slots, result)
        return result

    def _retry(
        self, number: int, name: str, apply: Function, slots: Slots, error: Exception
    ) -> tuple[Any] | None:
        with contextlib.suppress(Exception):
            for variant in variants(name, slots, error, number in self._float32_operations):
                with contextlib.suppress(Exception), contextlib.ExitStack() as stack:
                    for device in autocasts() if variant.kind == "autocast-off" else ():
                        stack.enter_context(sys.modules["torch"].autocast(device, enabled=False))
                    result = apply({**slots, **variant.slots})
                    self._report_retry(number, variant, slots, error)
                    return (result,)
        return None

    def _operands(self, slots: Slots, floats_only: bool = True) -> list[tuple[Any, Any, Any]]:
        """Each array with its slot, and its index if the slot holds a list."""
        found = []
        for slot, value in slots.items():
            items = list(enumerate(value[:16])) if type(value) in (list, tuple) else [(None, value)]
            for index, item in items:
                inner = floats_in(item) if floats_only else tensors_in(item, Array, 1) or [item]
                found += [(slot, index if x is item else DEEPER, x) for x in inner]
        return found

    def _trace(self, number: int, callee: Any, slots: Slots, result: Any) -> None:
        given, results = self._operands(slots), tensors_in(result, Array, 1)
        for output in results:
            dtype = operands.dtype(output)
            if dtype in (*HALF, "float64") and id(output) not in self.producers:
                alike = (x for _, _, x in given if operands.dtype(x) == dtype)
                self.producers.put(output, (*self._producers_of(next(alike, None), number), number))
        dtypes = tuple(dict.fromkeys(map(operands.dtype, results)))
        constructed = type(result).__name__ if _is_layer(result) else None
        if not (given or dtypes or constructed):
            return
        facts = tuple(
            dict.fromkeys((s, i, operands.dtype(x), operands.library(x)) for s, i, x in given)
        )
        names = (known[id(callee)].name for known in self.layers if id(callee) in known)
        layer = next(names, "") if _is_layer(callee) else None
        library = operands.library(result)
        if (key := (number, facts, dtypes, library, layer, constructed)) not in self._reported:
            self._reported.add(key)
            devices = (x.device.type for _, _, x in given if operands.library(x) == "torch")
            self.journal.write(
                "operation",
                number=number,
                operands=facts,
                result_dtypes=dtypes,
                library=library,
                layer=layer,
                constructed=constructed,
                is_scalar=any(not output.shape for output in results if library == "torch"),
                device=next(devices, None),
                under_autocast=bool(autocasts()),
            )

    def _producers_of(self, array: Any, without: int = -1) -> tuple[int, ...]:
        return tuple(number for number in self.producers.get(id(array), ()) if number != without)

    def _report_retry(self, number: int, variant: Variant, slots: Slots, error: Exception) -> None:
        is_cast = variant.kind != "axis"
        found = self._operands({slot: slots[slot] for slot in variant.slots}, is_cast)
        found = [each for each in found if not is_cast or operands.dtype(each[2]) != variant.to]
        facts = tuple(
            (slot, index, operands.dtype(x), operands.library(x), self._producers_of(x))
            if operands.library(x)
            else (slot, None, "int", "", ())
            for slot, index, x in found
        )
        if (key := (number, variant.kind, variant.to, facts)) not in self._reported:
            self._reported.add(key)
            self.journal.write(
                "retried",
                number=number,
                kind=variant.kind,
                to=variant.to,
                operands=facts,
                type=type(error).__name__,
                message=str(error),
            )
        if variant.to in HALF and self._measured.get(number, 0) < _MOST_MEASUREMENTS:
            for _, _, array in found:
                with contextlib.suppress(Exception):
                    self._measure(number, array)

    def _measure(self, number: int, array: Any) -> None:
        """Record the size of a value that was cast to half, to judge whether that was safe."""
        tensors = self.frameworks[operands.library(array)]

        def record(values: Any) -> None:
            count = self._measured[number] = self._measured.get(number, 0) + 1
            if count <= _MOST_MEASUREMENTS:
                self.journal.write("downcast", number=number, largest=arrays.largest(values))

        if tensors.will_run():
            tensors.when_computed(record, [array])
