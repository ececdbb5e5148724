"""Runs each of JAX's primitives on the shadows too. `jax.jit` is off, so they come one by one."""

from __future__ import annotations

import contextlib
import importlib
import math
from collections.abc import Sequence
from typing import Any

from .. import arrays
from ..operands import HALF
from ..patching import Function, around
from ..shadows.checks import Checks
from ..shadows.measurements import Measurements
from ..shadows.values import Shadows, State, roles_by_operator
from ..tensors import dtype_name
from .graphs import JaxGraphs

_ROLE = roles_by_operator(
    cast="convert_element_type",
    sum="add sub",
    comparison="eq ne lt le gt ge",
    selection="argmax argmin top_k",
    rounding="floor ceil round",
    sign="sign",
    matmul="dot_general conv_general_dilated",
)
_GATES = {"select_and_scatter_add": 1, "select_and_gather_add": 1}
"""The operand that picks the maximum in max pooling's gradient. It keeps its real value."""


def _module(name: str) -> Any:
    return importlib.import_module(f"jax._src.{name}")


def _is_half(value: Any) -> bool:
    return dtype_name(getattr(value, "dtype", "")) in HALF


class JaxShadows(Shadows):
    tensors: JaxGraphs

    def __init__(self, graphs: JaxGraphs, measurements: Measurements) -> None:
        super().__init__(graphs, measurements)
        self.jax = graphs.jax
        self.checks = Checks(self)
        self._variables: dict[int, State] = {}

    def install(self, keras: Any) -> None:
        self.jax.config.update("jax_disable_jit", True)
        self._sources = _module("source_info_util")
        around(_module("core").EvalTrace, "process_primitive")(self._primitive)
        around(_module("lax.lax"), "_convert_element_type")(self._constant)
        for name in ("__array__", "__float__", "__format__", "item", "tolist"):
            around(_module("array").ArrayImpl, name)(self._on_read)

        # A variable has a new array in each step, so it is tracked where it is read and assigned.
        @around(keras.Variable, "_maybe_autocast")
        def read(original: Function, variable: Any, value: Any) -> Any:
            if state := self._variables.get(id(variable)):
                with contextlib.suppress(Exception):
                    self.track(self.unwrapped(value), state)
            return original(variable, value)

        @around(keras.Variable, "assign")
        def write(original: Function, variable: Any, value: Any) -> Any:
            if state := self._variables.get(id(variable)):
                value = variable._convert_to_tensor(value, dtype=variable._dtype)
                self.checks.state(state, value)
            return original(variable, value)

    def track_variable(self, variable: Any, state: State) -> None:
        self._variables[id(variable)] = state

    def upcast(self, tensor: Any) -> Any:
        with self.jax.core.eval_context():
            return tensor.astype("float32") if _is_half(tensor) else tensor

    def unwrapped(self, tensor: Any) -> Any:
        return self.tensors.concrete(tensor)

    def _on_read(self, original: Function, array: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self.find(array):
            self.checks.result(array)
        return original(array, *args, **kwargs)

    def _constant(self, original: Function, operand: Any, *args: Any, **kwargs: Any) -> Any:
        """Convert a Python number to half through float32, so that a primitive rounds it."""
        dtype = args[0] if args else kwargs.get("new_dtype")
        if dtype_name(dtype) in HALF and not isinstance(operand, self.jax.Array):
            operand = original(operand, arrays.numpy().dtype("float32"))
        return original(operand, *args, **kwargs)

    def _primitive(
        self, original: Function, trace: Any, primitive: Any, args: Any, params: Any
    ) -> Any:
        schedule = self.schedule
        # A primitive with its own jaxpr, as for `jax.checkpoint`, comes back here for each part.
        if schedule.thread.is_paused or any(hasattr(value, "eqns") for value in params.values()):
            return original(trace, primitive, args, params)
        with schedule.paused():
            result = original(trace, primitive, args, params)
        is_backward = "transpose(" in str(self._sources.current_name_stack())
        with schedule.backward(is_backward):
            if schedule.is_active():
                with schedule.paused():
                    try:
                        self._run_shadows(primitive, list(args), params, result)
                    except Exception:
                        self.journal.once("unshadowed", operator=primitive.name)
        return result

    def _run_shadows(
        self, primitive: Any, args: list[Any], params: dict[str, Any], result: Any
    ) -> None:
        name, schedule = primitive.name, self.schedule
        role, outputs = _ROLE.get(name, ""), result if primitive.multiple_results else [result]
        if role == "matmul" and not schedule.thread.is_backward:
            count = _multiplications(name, args, params, result)
            schedule.count_work(args[0].dtype.name, count, self.tensors.is_recording())
        operands = [x for x in args if hasattr(x, "dtype") and hasattr(x, "reshape")]
        if not (any(map(_is_half, (*operands, *outputs))) or any(map(self.find, operands))):
            return
        if name == "bitcast_convert_type":  # It makes random floats, which the shadows share.
            self.journal.once("half-draw", step=self.journal.step)
            return
        if primitive.name.endswith("callback") or any(x is y for x in outputs for y in args):
            return
        call = self.call(self.operation(name, operands), role, operands)
        args32 = [
            self.upcast(x) if index == _GATES.get(name) else self.shadow_operand(x)
            for index, x in enumerate(args)
        ]
        dtype = arrays.numpy().dtype
        halves = [k for k, v in params.items() if isinstance(v, dtype) and v.name in HALF]
        expected = primitive.impl(*args32, **{**params, **dict.fromkeys(halves, dtype("float32"))})
        axis = params["axes"][0] if name in ("argmax", "argmin") else params.get("axis", -1)
        for real, value in zip(outputs, expected if primitive.multiple_results else [expected]):
            self.propagate(call, real, value, args32[0] if args32 else None, axis)


def _multiplications(name: str, args: Sequence[Any], params: dict[str, Any], result: Any) -> int:
    """How many multiplications a primitive with the role `matmul` makes."""
    (left, right), numbers = args, params["dimension_numbers"]
    if name == "dot_general":
        return int(result.size * math.prod(left.shape[axis] for axis in numbers[0][0]))
    return int(result.size * right.size // right.shape[numbers.rhs_spec[0]])
