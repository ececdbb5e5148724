"""The shadow logic that all frameworks share: storing shadows and propagating errors."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .. import arrays
from ..journal import ByIdentity
from ..operands import HALF
from ..tensors import Tensors
from . import integers
from .measurements import Measurements
from .provenance import AMPLIFIED, NOISE_LEVEL, Operation, Provenance, Result

SAMPLE = 512
"""How many values of each operator's result are compared."""

_FEW_VALUES = 8
_LARGEST = {"float16": 65504.0, "bfloat16": 3.38e38}


def roles_by_operator(**operators: str) -> dict[str, str]:
    """Map operator names to `Call.role`, from each role's space-separated names."""
    return {name: role for role, names in operators.items() for name in names.split()}


class Shadow(NamedTuple):
    values: Any
    """None if they equal the tensor's own values."""
    provenance: Provenance


class State(NamedTuple):
    """A weight, a buffer or a variable."""

    layer: str
    name: str
    is_trained: bool


class Call(NamedTuple):
    """An operator's call, with the state of its operands before it ran."""

    operation: Operation
    role: str
    """`cast`, `sum`, `matmul`, `comparison`, `selection`, `rounding`, `sign`, or empty."""
    parents: Sequence[Provenance]
    states: Mapping[State, tuple[int, Any]]
    """Each stored operand that is or becomes half, with its size and a sample."""


class Shadows:
    """Stores shadows by their tensors' identity, which suits immutable tensors."""

    def __init__(self, tensors: Tensors, measurements: Measurements) -> None:
        self.tensors = tensors
        self.measurements = measurements
        self.schedule = measurements.schedule
        self.journal = self.schedule.journal
        self.written: dict[State, Any] = {}
        """The new values of stored tensors, until they are measured."""
        self.updates: Counter[State] = Counter()
        """How often an optimizer has changed each weight."""
        self._shadows = ByIdentity()
        self._states = ByIdentity()

    def find(self, tensor: Any) -> Shadow | None:
        return self._shadows.get(id(tensor))

    def store(self, tensor: Any, shadow: Shadow) -> None:
        self._shadows.put(tensor, shadow)

    def drop(self, tensor: Any) -> None:
        self._shadows.pop(id(tensor), None)

    def state(self, tensor: Any) -> State | None:
        return self._states.get(id(tensor))

    def track(self, tensor: Any, state: State) -> None:
        self._states.put(tensor, state)

    def track_variable(self, variable: Any, state: State) -> None:
        """Track a Keras layer's variable as stored state."""
        raise NotImplementedError

    def upcast(self, tensor: Any) -> Any:
        """A half tensor cast to float32. Any other is returned unchanged."""
        raise NotImplementedError

    def unwrapped(self, tensor: Any) -> Any:
        """The tensor that the operators see, for one that a layer sees."""
        return tensor

    def shadow_operand(self, tensor: Any) -> Any:
        """The operand to use in the float32 computation: its shadow, or else itself in float32."""
        shadow = self.find(tensor)
        return self.upcast(tensor) if shadow is None or shadow.values is None else shadow.values

    def operation(self, name: str, operands: Sequence[Any]) -> Operation:
        """The current operation. In a backward pass, at the line of the forward value it reads."""
        operation = self.schedule.operation(name)
        if not self.schedule.thread.is_backward:
            return operation
        sources = [s.provenance.result.operation for s in map(self.find, operands) if s]
        known = min(sources, key=lambda each: each.is_backward, default=operation)
        return known._replace(name=name, is_backward=True)

    def call(self, operation: Operation, role: str, operands: Sequence[Any]) -> Call:
        operation = operation._replace(name="cast") if role == "cast" else operation
        parents = [shadow.provenance for shadow in map(self.find, operands) if shadow]
        states = {
            state: (math.prod(operand.shape), self.tensors.sample(operand, SAMPLE))
            for operand in (operands if role != "matmul" else ())
            if (state := self.state(operand))
            and (role == "cast" or self.tensors.dtype(operand) in HALF)
        }
        for cast in () if operation.is_backward else parents:
            if any(self.updates[state] > count for state, count in cast.versions.items()):
                # Autocast keeps its casts for as long as the outermost region lasts.
                self.measurements.record(("cache", operation.layer, operation.at), 1.0, 1.0, cast)
        return Call(operation, role, parents, states)

    def propagate(self, call: Call, real: Any, expected: Any, operand: Any, axis: Any = -1) -> None:
        """Store or check one result and its shadow. `operand` is the first float32 operand."""
        dtype = self.tensors.dtype(real)
        if tuple(real.shape) != tuple(expected.shape) or not math.prod(real.shape):
            return
        if call.operation.at:
            self.journal.once("compared", at=call.operation.at)
        is_weight = call.role == "cast" and any(state.is_trained for state in call.states)
        if "float" not in dtype and "complex" not in dtype:
            if call.parents and not call.operation.is_backward:
                self._check_integers(call, real, expected, operand, axis)
        elif is_weight and dtype in HALF and self.tensors.is_finite(real):
            # Rounding the weights is no fault: the float32 copies accumulate the small updates.
            provenance = Provenance(Result(call.operation, dtype, 0.0), 0.0, ())
            provenance.states = dict.fromkeys(call.states)
            provenance.versions = {state: self.updates[state] for state in call.states}
            self.store(real, Shadow(None, provenance))
        else:
            expected = self._with_real_choices(call.role, real, expected, operand)
            provenance = self._provenance(call, real, expected)
            if call.role == "sum" and self._is_noise(provenance, call.parents, real):
                expected, provenance = self.upcast(real), Provenance(provenance.result, 0.0, ())
            self.store(real, Shadow(expected, provenance))
            if math.isfinite(provenance.error) and not call.operation.is_backward:
                self._check_clamp(call, real, expected)

    def _check_clamp(self, call: Call, real: Any, expected: Any) -> None:
        """Check values that overflowed and were clamped. A sample would miss a few of them."""
        for overflowed in (parent for parent in call.parents if parent.overflows):
            error, norm = self.tensors.distance(real, expected)
            share = error / norm if 0 < norm < math.inf and math.isfinite(error) else 0.0
            # The shadow is clamped in the same way, even if the limit is the half dtype's maximum.
            limit = _LARGEST[overflowed.result.dtype]
            largest = arrays.largest(self.tensors.read(real))
            if 0.9 * limit < largest <= limit:
                share = max(share, 1 - largest / overflowed.result.largest)
            key = ("overflow", call.operation.layer, call.operation.at)
            self.measurements.record(key, share, share, overflowed)

    def _is_noise(self, own: Provenance, parents: Sequence[Provenance], real: Any) -> bool:
        """Whether a difference cancels so far that the shadow is no more accurate than the run."""
        worst = max((parent.error for parent in parents), default=0.0)
        if not max(NOISE_LEVEL, AMPLIFIED * worst) < own.error < math.inf:
            return False
        if len({parent.is_partial for parent in parents if parent.error or parent.is_partial}) > 1:
            return True
        last_digits = 1e-5 * max((parent.result.largest for parent in parents), default=0.0)
        size = max(own.result.largest, arrays.largest(self.tensors.sample(real, SAMPLE)))
        return size < last_digits

    def start(self, real: Any, expected: Any) -> None:
        """Give a constant that was created in half its float32 value as a shadow."""
        self.propagate(Call(self.schedule.operation("constant"), "", (), {}), real, expected, None)

    def error(self, real: Any, expected: Any, scale: float, count: int) -> tuple[float, Any]:
        """The relative error, and the shadow's sample."""
        actual, wanted = self.tensors.sample(real, count), self.tensors.sample(expected, count)
        # A mean of signed values may be near zero by chance, so it is relative to their size.
        floor = 0.05 * min(scale, 20) if wanted.size < _FEW_VALUES else 0.0
        return arrays.error(actual, wanted, floor), wanted

    def _provenance(self, call: Call, real: Any, expected: Any) -> Provenance:
        tensors, parents = self.tensors, call.parents
        dtype, size = tensors.dtype(real), math.prod(real.shape)
        scale = max((parent.scale for parent in parents), default=0.0)
        error, sample = self.error(real, expected, scale, SAMPLE)
        if size > SAMPLE and not tensors.is_finite(real):
            sample = tensors.read(expected)
            error = math.inf if arrays.has_overflow(tensors.read(real), sample) else error
        largest = arrays.largest(sample)
        if not largest and size > SAMPLE:  # Mostly zeros, as an embedding's gradient is.
            error = max([error, *(parent.error for parent in parents)])
        provenance = Provenance(Result(call.operation, dtype, largest), error, parents)
        provenance.scale = scale if size < _FEW_VALUES else arrays.rms(sample)
        provenance.overflows = math.isinf(error) and largest > _LARGEST.get(dtype, math.inf)
        provenance.trace(parents, call.role == "matmul")
        if call.role != "matmul":
            for parent in parents:
                provenance.states.update(parent.states)
            if dtype in HALF:
                for state, (count, old) in call.states.items():
                    if count == size:
                        provenance.states.setdefault(state, old)
        return provenance

    def _with_real_choices(self, role: str, real: Any, expected: Any, operand: Any) -> Any:
        """Copy the real result of `sign` or `floor`, where any rounding can cross a threshold."""
        if role == "sign":
            return self.upcast(real)
        if role != "rounding":
            return expected
        np, read = arrays.numpy(), self.tensors.read
        actual, wanted = read(self.upcast(real)), read(expected)
        is_choice = (np.abs(actual - wanted) <= 1) & (wanted != read(operand))
        return self.tensors.like(expected, np.where(is_choice, actual, wanted))

    def _check_integers(
        self, call: Call, real: Any, expected: Any, operand: Any, axis: Any
    ) -> None:
        read, dtype = self.tensors.read, self.tensors.dtype(real)
        if call.role == "selection":
            kind, error = "choice", integers.regret(read(real), read(expected), read(operand), axis)
        elif call.role == "comparison":
            kind, error = "choice", integers.flipped(read(real), read(expected))
        elif call.role == "cast" and dtype != "bool":
            kind, error = "integer", integers.miscounted(read(real), read(operand))
        else:
            return
        largest = max(parent.result.largest for parent in call.parents)
        provenance = Provenance(Result(call.operation, dtype, largest), error, call.parents)
        provenance.trace(call.parents, False)
        operation = call.operation
        key = (kind, operation.layer or operation.name, operation.at, operation.name)
        self.measurements.record(key, error, error, provenance)
