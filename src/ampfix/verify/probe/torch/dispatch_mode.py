"""Runs each of torch's operators on the shadows too, in a dispatch mode."""

from __future__ import annotations

import contextlib
import importlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from .. import arrays
from ..patching import Function, around
from ..shadows.checks import Checks
from ..shadows.provenance import Operation, Provenance, Result
from ..shadows.values import Call
from . import operators
from .functions import around_builtin
from .operators import Operator
from .shadows import TorchShadows

_WORKSPACE = "_ampfix_workspace"
_STATISTICS = ("running_mean", "running_var")
"""Batch normalisation changes these in place, though its schema does not say so."""

_LARGEST_COPY = 2**28
"""A larger float32 storage, such as a replay buffer, gets no shadow when it is written to."""


class Shadowing:
    def __init__(self, shadows: TorchShadows) -> None:
        self.torch = shadows.torch
        self.shadows = shadows
        self.schedule = shadows.schedule
        self.journal = shadows.journal
        self.checks = Checks(shadows)
        self._dispatching = importlib.import_module("torch.utils._python_dispatch")
        self._threads = threading.local()
        self._forward: dict[int, Operation] = {}
        """The forward operations, by autograd's sequence number."""
        self._node = -1
        """The number of the latest node of a backward pass."""

    def install(self) -> None:
        torch = self.torch
        self._mode = type(
            "Shadows",
            (self._dispatching.TorchDispatchMode,),
            {
                "__torch_dispatch__": lambda _, *call, **named: self._dispatch(*call, **named),
                "supports_higher_order_operators": True,
                # Otherwise each call goes through `torch._dynamo`, which takes seconds to import.
                "_should_skip_dynamo": classmethod(lambda _: False),
            },
        )
        self._mode().__enter__()
        self._threads.has_mode = True
        self.schedule.steps.after_step.append(lambda _: self._forward.clear())
        # Under inference mode a composite operator would arrive whole, and hide from autocast.
        torch._C._InferenceMode = lambda is_on: torch.set_grad_enabled(not is_on)
        for name in ("tensor", "as_tensor", "asarray"):
            around_builtin(torch, name)(self._constant)
        around(torch.Tensor, "new_tensor")(self._constant)
        for name in ("numpy", "tolist", "__repr__", "__reduce_ex__"):
            around(torch.Tensor, name)(self._on_read)

        @around(torch.autograd, "backward")
        def backward(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            self._node = -1
            try:
                return original(*args, **kwargs)
            except Exception:
                if forward := self._forward.get(self._node):
                    self.journal.write("backward-failed", at=forward.at)
                raise

    def pause_during_export(self, module: Any) -> None:
        """Pause the shadows during an export, which traces with its own dispatch modes."""

        @around(module, "export")
        def export(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            with self._dispatching._disable_current_modes(), self.schedule.paused():
                return original(*args, **kwargs)

    @contextlib.contextmanager
    def in_this_thread(self) -> Iterator[None]:
        """Enter the dispatch mode in this thread too, as `nn.DataParallel`'s threads need."""
        if not self.schedule.is_on or hasattr(self._threads, "has_mode") or self._is_backward():
            yield
            return
        self._threads.has_mode = True
        try:
            with self._mode():
                yield
        finally:
            del self._threads.has_mode

    def _constant(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        """Start the shadow of a Python number here, since no operator rounds it to half."""
        result = original(*args, **kwargs)
        is_new = result.dtype in self.shadows.upcast_to and not self.shadows.has_shadow(result)
        if is_new and all(result is not given for given in args) and self.schedule.is_active():
            with self.schedule.measuring():
                options = {**kwargs, "dtype": self.shadows.upcast_to[result.dtype]}
                given = [a for a in args if not isinstance(a, self.torch.dtype)]
                self.shadows.start(result.detach(), original(*given, **options).detach())
        return result

    def _on_read(self, original: Function, tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Measure a tensor whose values leave torch, for NumPy, a list, a log or a file."""
        if self.shadows.has_shadow(tensor):
            self.checks.result(tensor)
            if original.__name__ == "numpy" and self.schedule.is_active():
                self.shadows.drop(tensor)  # NumPy shares its memory, and may change it unseen.
        return original(tensor, *args, **kwargs)

    def _is_backward(self) -> bool:
        return self.torch._C._current_autograd_node() is not None

    def _operation(self, name: str) -> Operation:
        """The current operation. One that a checkpoint recomputes counts as a forward one."""
        node = self.torch._C._current_autograd_node()
        if node is None or self.schedule.thread.layers:
            return self.schedule.operation(name)
        forward = self._forward.get(node._sequence_nr())
        if forward is None or "backward" in node.name():  # The user's own `autograd.Function`.
            forward = self.schedule.operation(node.name())
        return forward._replace(is_backward=True)

    def _dispatch(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, torch, shadows = kwargs or {}, self.torch, self.shadows
        if not hasattr(op, "overloadpacket"):
            return op(*args, **kwargs)
        operator, node = operators.describe(torch, op), torch._C._current_autograd_node()
        # TorchScript's passes wrap Python numbers in tensors, which arrive here unwrapped.
        for index in operator.needs_tensors:
            if index < len(args) and isinstance(number := args[index], (int, float)):
                tensor = torch.from_numpy(arrays.numpy().array(number))
                args = (*args[:index], tensor, *args[index + 1 :])
        is_plain = all(kind is torch.Tensor or kind is torch.nn.Parameter for kind in types)
        if self.schedule.thread.is_paused or not is_plain:
            return op(*args, **kwargs)
        if is_backward := node is not None:
            self._node = node._sequence_nr()
        is_active = self.schedule.is_active(is_backward)
        if (
            is_active
            and not is_backward
            and self.schedule.is_shadow_step
            and torch.is_grad_enabled()
        ):
            number = torch._C._autograd._get_sequence_nr() - 1
            if number not in self._forward:
                self._forward[number] = self.schedule.operation(operator.name)
        if not operator.has_values or not (is_active or operator.written or operator.is_opaque):
            return op(*args, **kwargs)
        named = {**dict(zip(operator.arguments, args)), **kwargs}
        operands = _tensors(torch, named.values())
        needs_shadow = named.get("dtype") in shadows.upcast_to or any(
            x.dtype in shadows.upcast_to or shadows.has_shadow(x) for x in operands
        )
        if needs_shadow and is_active:
            result = self._run_both(op, operator, named, operands, args, kwargs)
        else:
            result = op(*args, **kwargs)
            for tensor in self._changed(operator, named, operands) if needs_shadow else ():
                shadows.drop(tensor)
        if operator.role == "matmul" and is_active and not is_backward:
            count = operators.multiplications(operator.name, args, _tensors(torch, [result])[0])
            dtype = shadows.tensors.dtype(operands[0])
            self.schedule.count_work(dtype, count, torch.is_grad_enabled())
        return result

    def _changed(self, operator: Operator, named: dict[str, Any], operands: list[Any]) -> list[Any]:
        """The tensors that an operator may change in place. For a collective, all its operands."""
        written = _tensors(self.torch, map(named.get, operator.written))
        return operands if operator.is_opaque and operator.role != "matmul" else written

    def _run_both(
        self,
        op: Any,
        operator: Operator,
        named: dict[str, Any],
        operands: list[Any],
        args: Any,
        kwargs: Any,
    ) -> Any:
        shadows, args32 = self.shadows, None
        changed = self._changed(operator, named, operands)
        if operator.name == "_local_scalar_dense":
            self.checks.result(args[0])
        elif operator.is_random:
            self.journal.once("half-draw", step=self.journal.step)
        elif operator.is_opaque:
            self.journal.once("unshadowed", operator=operator.name)
        if not (operator.is_random or operator.is_opaque) or operator.name == "native_dropout":
            with self._dropping_on_error(operator, changed):
                call = self._call(operator, operands, changed)
                args32 = self._float32_arguments(operator, named, changed, call)
        result = op(*args, **kwargs)
        if args32 is None:
            # The shadows share the random draw.
            for tensor in changed:
                shadows.drop(tensor)
            return result
        with self._dropping_on_error(operator, changed):
            self._run_shadows(op, operator, call, named, args32, result)
        return result

    @contextlib.contextmanager
    def _dropping_on_error(self, operator: Operator, changed: Sequence[Any]) -> Iterator[None]:
        """If an operator fails in float32, drop its results' shadows and list it in the report."""
        try:
            yield
        except Exception:
            self.journal.once("unshadowed", operator=operator.name)
            for tensor in changed:
                self.shadows.drop(tensor)

    def _call(self, operator: Operator, operands: list[Any], changed: list[Any]) -> Call:
        call = self.shadows.call(self._operation(operator.name), operator.role, operands)
        replaced = map(self.shadows.state, changed if operator.overwrites else ())
        return call._replace(states={s: call.states[s] for s in call.states.keys() - set(replaced)})

    def _float32_arguments(
        self, operator: Operator, named: dict[str, Any], changed: list[Any], call: Call
    ) -> dict[str, Any]:
        torch, shadows = self.torch, self.shadows

        def shadow_argument(value: Any) -> Any:
            if isinstance(value, (list, tuple)):
                return [shadow_argument(item) for item in value]
            if not isinstance(value, torch.Tensor):
                return (
                    shadows.upcast_to.get(value, value) if isinstance(value, torch.dtype) else value
                )
            if not any(value is tensor for tensor in changed):
                return shadows.shadow_operand(value)
            is_large = value.untyped_storage().nbytes() > _LARGEST_COPY
            if not (value.is_floating_point() or value.is_complex()) or (
                is_large and not shadows.has_shadow(value) and value.dtype not in shadows.upcast_to
            ):
                return value.clone()
            return shadows.writable(value, Provenance(Result(call.operation, "", 0.0), 0.0, ()))

        args32 = {name: shadow_argument(value) for name, value in named.items()}
        for name in _STATISTICS:
            if args32.get(name) is not None:
                args32[name] = args32[name].clone()
        if gate := operators.GATES.get(operator.name):
            args32[gate] = shadows.upcast(named[gate])
        if "workspace" in named and operator.name in operators.WORKSPACES:
            args32["workspace"] = vars(named["workspace"].untyped_storage())[_WORKSPACE]
        return args32

    def _run_shadows(
        self,
        op: Any,
        operator: Operator,
        call: Call,
        named: dict[str, Any],
        args32: dict[str, Any],
        result: Any,
    ) -> None:
        torch, shadows = self.torch, self.shadows
        first = next(iter(args32.values()), None)
        if operator.name == "native_dropout":
            kept = 1 - named["p"] if named.get("train") is not False else 1
            expected = [first * result[1] / (kept or 1)]
        elif operator.name == "_local_scalar_dense":
            return
        else:
            # Pass `self` by position, and the rest by keyword, even `from`.
            positional = [args32.pop(name) for name in list(args32)[:1] if name == "self"]
            expected = op(*positional, **args32)
            args32.update(zip(["self"], positional))
        pairs = zip(_tensors(torch, [result]), _tensors(torch, [expected]))
        if operator.written and result is None:
            pairs = zip(*(_tensors(torch, map(x.get, operator.written)) for x in (named, args32)))
        axis = named.get("dim", -1 if operator.name in ("topk", "sort", "kthvalue") else None)
        for real, value in pairs:
            if operator.name in operators.WORKSPACES and real.dtype == torch.uint8:
                vars(real.untyped_storage())[_WORKSPACE] = value
            elif operator.written and real.is_floating_point() and not shadows.has_shadow(real):
                continue
            elif real.layout == torch.strided and not real.is_meta:
                shadows.propagate(call, real, value, first, axis)
                if operator.written and (state := shadows.state(real)):
                    shadows.written[state] = real


def _tensors(torch: Any, values: Any) -> list[Any]:
    """The tensors in nested lists. Unlike `tensors_in`, it has no size limit."""
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found += _tensors(torch, value)
    return found
