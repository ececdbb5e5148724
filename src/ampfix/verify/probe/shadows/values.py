"""What every framework's shadows have in common: following an operator's results."""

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
from .provenance import AMPLIFIED, NOTICEABLE, Operation, Provenance, Result
from .readings import Readings

SAMPLE = 512
"""How many values of each operator's result are compared."""

_FEW = 8
_LARGEST = {"float16": 65504.0, "bfloat16": 3.38e38}


class Shadow(NamedTuple):
    values: Any
    """None if they are the tensor's own."""
    provenance: Provenance


class State(NamedTuple):
    """A weight, a buffer or a variable."""

    layer: str
    name: str
    is_trained: bool


class Call(NamedTuple):
    """An operator's call, as it was before it ran."""

    operation: Operation
    role: str
    """`cast`, `sum`, `product`, `comparison`, `selection`, `rounding`, `sign`, or nothing."""
    parents: Sequence[Provenance]
    states: Mapping[State, tuple[int, Any]]
    """Each stored operand that is or becomes half, with its size and a sample."""


class Shadows:
    """Keeps shadows by their tensors' identity, which suits tensors that never change."""

    def __init__(self, tensors: Tensors, readings: Readings) -> None:
        self.tensors = tensors
        self.readings = readings
        self.schedule = readings.schedule
        self.journal = self.schedule.journal
        self.written: dict[State, Any] = {}
        """The new values of stored tensors, until they are judged."""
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
        """Take a Keras layer's variable."""
        raise NotImplementedError

    def widened(self, tensor: Any) -> Any:
        """A half tensor in float32, and any other as it is."""
        raise NotImplementedError

    def unwrapped(self, tensor: Any) -> Any:
        """What the operators see of a tensor that a layer sees."""
        return tensor

    def twin(self, tensor: Any) -> Any:
        """What stands for an operand on the float32 side."""
        shadow = self.find(tensor)
        return self.widened(tensor) if shadow is None or shadow.values is None else shadow.values

    def operation(self, name: str, operands: Sequence[Any]) -> Operation:
        """A gradient's operator stands where the forward values that it reads were made."""
        operation = self.schedule.operation(name)
        if not self.schedule.thread.is_backward:
            return operation
        made = [s.provenance.result.operation for s in map(self.find, operands) if s]
        known = min(made, key=lambda each: each.is_backward, default=operation)
        return known._replace(name=name, is_backward=True)

    def call(self, operation: Operation, role: str, operands: Sequence[Any]) -> Call:
        operation = operation._replace(name="cast") if role == "cast" else operation
        parents = [shadow.provenance for shadow in map(self.find, operands) if shadow]
        states = {
            state: (math.prod(operand.shape), self.tensors.sample(operand, SAMPLE))
            for operand in (operands if role != "product" else ())
            if (state := self.state(operand))
            and (role == "cast" or self.tensors.dtype(operand) in HALF)
        }
        for cast in () if operation.is_backward else parents:
            if any(self.updates[state] > count for state, count in cast.versions.items()):
                # Autocast keeps its casts for as long as the outermost region lasts.
                self.readings.take(("cache", operation.layer, operation.at), 1.0, 1.0, cast)
        return Call(operation, role, parents, states)

    def follow(self, call: Call, real: Any, exact: Any, operand: Any, axis: Any = -1) -> None:
        """Take one result and its shadow. `operand` is the first one's twin."""
        dtype = self.tensors.dtype(real)
        if tuple(real.shape) != tuple(exact.shape) or not math.prod(real.shape):
            return
        if call.operation.at:
            self.journal.once("compared", at=call.operation.at)
        is_weight = call.role == "cast" and any(state.is_trained for state in call.states)
        if "float" not in dtype and "complex" not in dtype:
            if call.parents and not call.operation.is_backward:
                self._judge_integers(call, real, exact, operand, axis)
        elif is_weight and dtype in HALF and self.tensors.is_finite(real):
            # Rounding the weights is no fault: the float32 ones gather the small updates.
            provenance = Provenance(Result(call.operation, dtype, 0.0), 0.0, ())
            provenance.states = dict.fromkeys(call.states)
            provenance.versions = {state: self.updates[state] for state in call.states}
            self.store(real, Shadow(None, provenance))
        else:
            exact = self._with_real_choices(call.role, real, exact, operand)
            provenance = self._provenance(call, real, exact)
            if call.role == "sum" and self._is_noise(provenance, call.parents, real):
                exact, provenance = self.widened(real), Provenance(provenance.result, 0.0, ())
            self.store(real, Shadow(exact, provenance))
            if math.isfinite(provenance.error) and not call.operation.is_backward:
                self._judge_clamp(call, real, exact)

    def _judge_clamp(self, call: Call, real: Any, exact: Any) -> None:
        """A few values that overflowed and were made finite again would slip through a sample."""
        for overflowed in (parent for parent in call.parents if parent.overflows):
            error, expected = self.tensors.distance(real, exact)
            share = error / expected if 0 < expected < math.inf and math.isfinite(error) else 0.0
            # The shadow is clamped alike, also where the limit is the dtype's own.
            limit, largest = (
                _LARGEST[overflowed.result.dtype],
                arrays.largest(self.tensors.read(real)),
            )
            if 0.9 * limit < largest <= limit:
                share = max(share, 1 - largest / overflowed.result.largest)
            key = ("overflow", call.operation.layer, call.operation.at)
            self.readings.take(key, share, share, overflowed)

    def _is_noise(self, grown: Provenance, parents: Sequence[Provenance], real: Any) -> bool:
        """Whether a difference that cancels is no more right in the shadows than in the run."""
        worst = max((parent.error for parent in parents), default=0.0)
        if not max(NOTICEABLE, AMPLIFIED * worst) < grown.error < math.inf:
            return False
        if len({parent.is_partial for parent in parents if parent.error or parent.is_partial}) > 1:
            return True
        last_digits = 1e-5 * max((parent.result.largest for parent in parents), default=0.0)
        size = max(grown.result.largest, arrays.largest(self.tensors.sample(real, SAMPLE)))
        return size < last_digits

    def start(self, real: Any, exact: Any) -> None:
        """Take a constant that was made in half, and the same in float32."""
        self.follow(Call(self.schedule.operation("constant"), "", (), {}), real, exact, None)

    def error(self, real: Any, exact: Any, scale: float, count: int) -> tuple[float, Any]:
        """The relative error, and the shadow's sample."""
        ours, theirs = self.tensors.sample(real, count), self.tensors.sample(exact, count)
        # A mean of signed values may be near zero by chance, and is measured against them.
        floor = 0.05 * min(scale, 20) if theirs.size < _FEW else 0.0
        return arrays.error(ours, theirs, floor), theirs

    def _provenance(self, call: Call, real: Any, exact: Any) -> Provenance:
        tensors, parents = self.tensors, call.parents
        dtype, size = tensors.dtype(real), math.prod(real.shape)
        scale = max((parent.scale for parent in parents), default=0.0)
        error, sample = self.error(real, exact, scale, SAMPLE)
        if size > SAMPLE and not tensors.is_finite(real):
            sample = tensors.read(exact)
            error = math.inf if arrays.has_overflow(tensors.read(real), sample) else error
        largest = arrays.largest(sample)
        if not largest and size > SAMPLE:  # Mostly zeros, as an embedding's gradient is.
            error = max([error, *(parent.error for parent in parents)])
        provenance = Provenance(Result(call.operation, dtype, largest), error, parents)
        provenance.scale = scale if size < _FEW else arrays.typical(sample)
        provenance.overflows = math.isinf(error) and largest > _LARGEST.get(dtype, math.inf)
        provenance.trace(parents, call.role == "product")
        if call.role != "product":
            for parent in parents:
                provenance.states.update(parent.states)
            if dtype in HALF:
                for state, (count, old) in call.states.items():
                    if count == size:
                        provenance.states.setdefault(state, old)
        return provenance

    def _with_real_choices(self, role: str, real: Any, exact: Any, operand: Any) -> Any:
        """Any rounding sends a value near a threshold to its other side, which is no drift."""
        if role == "sign":
            return self.widened(real)
        if role != "rounding":
            return exact
        np, read = arrays.numpy(), self.tensors.read
        ours, theirs = read(self.widened(real)), read(exact)
        is_choice = (np.abs(ours - theirs) <= 1) & (theirs != read(operand))
        return self.tensors.like(exact, np.where(is_choice, ours, theirs))

    def _judge_integers(self, call: Call, real: Any, exact: Any, operand: Any, axis: Any) -> None:
        read, dtype = self.tensors.read, self.tensors.dtype(real)
        if call.role == "selection":
            kind, error = "choice", integers.regret(read(real), read(exact), read(operand), axis)
        elif call.role == "comparison":
            kind, error = "choice", integers.flipped(read(real), read(exact))
        elif call.role == "cast" and dtype != "bool":
            kind, error = "integer", integers.miscounted(read(real), read(operand))
        else:
            return
        largest = max(parent.result.largest for parent in call.parents)
        provenance = Provenance(Result(call.operation, dtype, largest), error, call.parents)
        provenance.trace(call.parents, False)
        operation = call.operation
        key = (kind, operation.layer or operation.name, operation.at, operation.name)
        self.readings.take(key, error, error, provenance)
