"""Runs each of TensorFlow's eager operations on the shadows too, in a callback."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Sequence
from typing import Any

from ..journal import ByIdentity
from ..patching import Function, around
from ..shadows.checks import Checks
from ..shadows.measurements import Measurements
from ..shadows.values import Call, Shadows, State, roles_by_operator
from .graphs import Graphs

_ROLE = roles_by_operator(
    cast="Cast",
    sum="AddV2 Sub SquaredDifference",
    comparison="Equal NotEqual Less LessEqual Greater GreaterEqual",
    selection="ArgMax ArgMin TopKV2",
    rounding="Floor Ceil Round Rint",
    sign="Sign",
    matmul="MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3 Einsum Conv Conv2D Conv3D "
    "DepthwiseConv2dNative Conv2DBackpropInput Conv3DBackpropInputV2",
)
_GATES = {
    **dict.fromkeys(("ReluGrad", "Relu6Grad", "LeakyReluGrad"), (1,)),
    **dict.fromkeys(("MaxPoolGrad", "MaxPoolGradV2", "MaxPool3DGrad"), (0, 1)),
}
"""The inputs that only select a gradient's branch. They keep their real values."""

_UNMEASURED = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "VarHandleOp", "VarIsInitializedOp")


def _module(name: str) -> Any:
    return importlib.import_module(f"tensorflow.python.{name}")


class TensorFlowShadows(Shadows):
    tensors: Graphs

    def __init__(self, graphs: Graphs, measurements: Measurements) -> None:
        super().__init__(graphs, measurements)
        tf = self.tf = graphs.tf
        self.checks = Checks(self)
        self._halves = (tf.float16, tf.bfloat16)
        self._variables = ByIdentity()
        """The tracked variables, by their handles."""

    def install(self) -> None:
        self.tf.config.run_functions_eagerly(True)
        self._record, self._execute = _module("eager.record"), _module("eager.execute")
        self._context, self._ops = _module("eager.context"), _module("framework.op_def_registry")
        _module("framework.op_callbacks").add_op_callback(self._after_operation)
        around(_module("framework.constant_op"), "convert_to_eager_tensor")(self._constant)
        around(self.tf.GradientTape, "gradient")(self._differentiate)

        @around(_module("framework.ops")._EagerTensorBase, "_numpy")
        def on_read(original: Function, tensor: Any) -> Any:
            if self.find(tensor):
                self.checks.result(tensor)
            return original(tensor)

    def track_variable(self, variable: Any, state: State) -> None:
        variable = getattr(variable, "_variable", getattr(variable, "_value", variable))
        for copy in getattr(variable, "values", [variable]):  # One for each replica.
            self._variables.put(copy.handle, state)

    def upcast(self, tensor: Any) -> Any:
        if tensor.dtype not in self._halves:
            return tensor
        with self._record.stop_recording():
            return self.tf.cast(tensor, self.tf.float32)

    def _differentiate(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        with self.schedule.backward():
            return original(*args, **kwargs)

    def _constant(self, original: Function, value: Any, context: Any, dtype: Any = None) -> Any:
        """Start the shadow of a Python number here, since no operation rounds it to half."""
        result = original(value, context, dtype)
        if result is not value and result.dtype in self._halves and self.schedule.is_active():
            with self.schedule.measuring():
                self.start(result, original(value, context, self.tf.float32))
        return result

    def _after_operation(
        self,
        kind: Any,
        inputs: Any,
        attrs: Any,
        outputs: Any,
        op_name: Any = None,
        graph: Any = None,
    ) -> None:
        if graph is not None or not self.schedule.is_active():
            return
        name = self.tf.compat.as_str(kind)
        if name in _UNMEASURED:
            return
        with self.schedule.paused():
            try:
                self._operation(name, list(inputs), dict(zip(attrs[::2], attrs[1::2])), outputs)
            except Exception:
                self.journal.once("unshadowed", operator=name)

    def _operation(self, name: str, inputs: list[Any], attrs: dict[str, Any], outputs: Any) -> None:
        tf, schedule = self.tf, self.schedule
        if name == "ReadVariableOp" or (name == "Identity" and self.state(inputs[0])):
            if state := self._variables.get(id(inputs[0])) or self.state(inputs[0]):
                self.track(outputs[0], state)
            return
        if name == "AssignVariableOp":
            if state := self._variables.get(id(inputs[0])):
                self.checks.state(state, inputs[1])
            return
        role, outputs = _ROLE.get(name, ""), list(outputs or ())
        if role == "matmul" and not schedule.thread.is_backward:
            count = _multiplications(name, inputs, attrs, outputs[0])
            schedule.count_work(outputs[0].dtype.name, count, self.tensors.is_recording())
        operands = [x for x in inputs if isinstance(x, tf.Tensor)]
        is_half = any(x.dtype in self._halves for x in (*operands, *outputs))
        if not (outputs and (is_half or any(map(self.find, operands)))):
            return
        definition = self._ops.get(name)
        if "Random" in name or "Normal" in name or "Multinomial" in name:
            self.journal.once("half-draw", step=self.journal.step)  # The shadows share the draw.
        elif definition is None or definition.is_stateful or "TensorList" in name:
            self.journal.once("unshadowed", operator=name if definition else "a graph function")
        else:
            call = self.call(self.operation(name, operands), role, operands)
            with self._record.stop_recording():
                self._run_shadows(call, definition, inputs, attrs, outputs)

    def _run_shadows(
        self, call: Call, definition: Any, inputs: list[Any], attrs: dict[str, Any], outputs: Any
    ) -> None:
        tf = self.tf
        types = {attr.name for attr in definition.attr if attr.type == "type"}
        attrs = {key: value for key, value in attrs.items() if value is not None}
        for key in types & attrs.keys():
            dtype = tf.as_dtype(attrs[key])
            attrs[key] = (tf.float32 if dtype in self._halves else dtype).as_datatype_enum
        dtypes = [
            attrs.get(argument.type_attr, argument.type or None)
            for argument in definition.input_arg
            for _ in range(attrs.get(argument.number_attr, 1))
        ]
        gates = _GATES.get(definition.name, ())
        flat = tuple(part for pair in attrs.items() for part in pair)

        def execute(operand: Callable[[int, Any], Any]) -> tuple[list[Any], list[Any]]:
            given = [
                operand(n, x) if isinstance(x, tf.Tensor) else tf.convert_to_tensor(x, dtypes[n])
                for n, x in enumerate(inputs)
            ]
            name, context = definition.name.encode(), self._context.context()
            return given, self._execute.quick_execute(name, len(outputs), given, flat, context)

        args32, expected = execute(
            lambda n, x: self.upcast(x) if n in gates else self.shadow_operand(x)
        )
        real = outputs[0]
        if "Conv" in definition.name and real.dtype in self._halves and self.tensors.sums_in_half():
            # Only the CPU's kernels accumulate in half, so the shadow is given that error too.
            [as_on_gpu] = execute(lambda _, x: self.upcast(x))[1]
            excess = self.upcast(real) - self.upcast(tf.cast(as_on_gpu, real.dtype))
            expected = [expected[0] + tf.where(tf.math.is_finite(excess), excess, 0.0)]
        axis = int(args32[1]) if definition.name in ("ArgMax", "ArgMin") else -1
        for real, value in zip(outputs, expected):
            if real.dtype.is_numeric or real.dtype.is_bool:
                self.propagate(call, real, value, args32[0] if args32 else None, axis)


def _multiplications(kind: str, inputs: Sequence[Any], attrs: dict[str, Any], result: Any) -> int:
    """How many multiplications an operation with the role `matmul` makes."""
    shapes = [tuple(getattr(x, "shape", ())) for x in inputs]
    size = math.prod(result.shape)
    if "MatMul" in kind:
        is_transposed = attrs.get("transpose_a") or attrs.get("adj_x")
        return int(size * shapes[0][-2 if is_transposed else -1])
    if kind == "DepthwiseConv2dNative":
        return int(size * math.prod(shapes[1][:2]))
    if kind != "Einsum":
        size = math.prod(shapes[2]) if "Backprop" in kind else size
        return int(size * math.prod(shapes[1][:-1]))
    equation = attrs["equation"]
    terms = (equation.decode() if isinstance(equation, bytes) else equation).partition("->")[0]
    sizes: dict[Any, int] = {}
    for term, shape in zip(terms.split(","), shapes):
        head, _, tail = term.partition("...")
        unnamed = range(len(head) + len(tail) - len(shape), 0)
        sizes.update(zip([*head, *unnamed, *tail], shape))
    return math.prod(sizes.values()) if shapes[1:] else 0
