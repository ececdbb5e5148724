"""Records the losses of a torch program, as each backward pass begins."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..journal import ByIdentity
from ..nesting import tensors_in
from ..operands import HALF
from ..patching import Function, around, temporarily
from ..shadows.checks import Checks
from . import graph
from .tensors import TorchTensors


class TorchLosses:
    def __init__(self, tensors: TorchTensors, checks: Checks) -> None:
        self.torch = tensors.torch
        self.tensors = tensors
        self.checks = checks
        self.steps = checks.schedule.steps
        self.journal = self.steps.journal
        self.in_step = self.closure_ran = False
        self.on_manual_update: Callable[[Sequence[Any], Sequence[Any]], None] = lambda _w, _g: None
        """Is called with the weights and gradients, if the program has no optimizer."""
        self.grad_norms = ByIdentity()
        """The norm of each weight's latest unscaled gradient, after its hooks have run."""
        self._scale = self._pass_scale = 1.0
        self._unscaled: tuple[int, Any] | None = None
        self._in_backward = self._uses_backward = False
        self._graphs = 0

    def install(self) -> None:
        around(self.torch.autograd, "backward")(self._backward)
        around(self.torch.autograd, "grad")(self._grad)
        # These see gradients that may still be scaled.
        around(self.torch.Tensor, "register_hook")(self._note_gradient_access)
        for name in ("clip_grad_norm_", "clip_grad_value_"):
            around(self.torch.nn.utils, name)(self._note_gradient_access)

    def _note_gradient_access(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        for at in self.journal.files.stack()[:1]:
            self.journal.once("gradient-access", at=at, function=original.__name__)
        return original(*args, **kwargs)

    def note_scaling(self, loss: Any, scaled: Any, scale: float) -> None:
        self._scale, self._unscaled = scale, (id(scaled), self._detached(loss))

    def _detached(self, losses: Any) -> list[Any]:
        return [loss.detach() for loss in tensors_in(losses, self.torch.Tensor)]

    def _note_loss(self, losses: Any) -> None:
        self._pass_scale = self._scale
        # An optimizer may call its closure many times in a step. The first loss is the step's.
        if self.in_step and self.closure_ran:
            return
        self.closure_ran = self.in_step
        with contextlib.suppress(Exception):
            parts, scale = self._detached(losses), self._scale
            if self._unscaled and self._unscaled[0] == id(losses):
                parts, scale = self._unscaled[1], 1.0
            self._scale, self._unscaled = 1.0, None
            for part in parts:
                self.checks.loss(part)
            with self.checks.schedule.paused():
                value = sum((v if v.numel() == 1 else v.float().mean()).item() for v in parts)
            self.steps.loss(float(value) / scale, self.journal.files.stack)
            self._inspect_graph(tensors_in(losses, self.torch.Tensor))

    def _inspect_graph(self, losses: list[Any]) -> None:
        self._graphs += 1
        if self._graphs <= 2:
            nodes = graph.nodes_of(losses)
            self.journal.write("activation-bytes", bytes=graph.activation_bytes(self.torch, nodes))
            # Functional code has no layer to show its dtype.
            for dtype in graph.dtypes(nodes).intersection(HALF):
                self.journal.once("half", dtype=dtype)

    @contextlib.contextmanager
    def _recording_gradients(self, losses: Any) -> Iterator[None]:
        """Record each gradient as it reaches its weight, before other ranks or a clip change it."""
        is_early = self.checks.schedule.is_early
        nodes = graph.nodes_of(tensors_in(losses, self.torch.Tensor)) if is_early else []

        def record(weight: Any, gradients: Any) -> None:
            self.checks.gradient(weight, gradients[0])
            with self.checks.schedule.measuring():
                self.grad_norms.put(weight, self.tensors.norm(gradients[0]) / self._pass_scale)

        # Inside a checkpoint the inputs are leaves too, but their gradients are not final.
        hooks = [
            node.register_prehook(functools.partial(record, node.variable))
            for node in nodes
            if hasattr(node, "variable")
            and (not self._in_backward or isinstance(node.variable, self.torch.nn.Parameter))
        ]
        try:
            with temporarily(self, "_in_backward", True):
                yield
        finally:
            for hook in hooks:
                hook.remove()

    def _backward(self, original: Function, tensors: Any, *args: Any, **kwargs: Any) -> Any:
        # Checkpointing runs a backward pass inside another.
        is_outermost = not self._in_backward
        if is_outermost:
            self._note_loss(tensors)
            self._uses_backward = True
        with self._recording_gradients(tensors):
            result = original(tensors, *args, **kwargs)
        if is_outermost and not self.steps.has_optimizer:
            nodes = graph.nodes_of(tensors_in(tensors, self.torch.Tensor))
            weights = sorted(graph.leaves(nodes), key=lambda weight: tuple(weight.shape))
            self.on_manual_update(weights, [weight.grad for weight in weights])
        return result

    def _grad(self, original: Function, outputs: Any, inputs: Any, *args: Any, **kw: Any) -> Any:
        """Some programs get their gradients from `autograd.grad`, and never call `backward`."""
        if hasattr(inputs, "__next__"):
            inputs = tuple(inputs)
        is_loss = not (self._uses_backward or kw.get("create_graph"))
        is_loss = is_loss and bool(tensors_in(inputs, self.torch.nn.Parameter))
        if is_loss:
            self._note_loss(outputs)
        result = original(outputs, inputs, *args, **kw)
        weights = [inputs] if isinstance(inputs, self.torch.Tensor) else inputs
        for weight, gradient in zip(weights, result) if is_loss else ():
            self.checks.gradient(weight, gradient)
        if is_loss and not self.steps.has_optimizer:
            self.on_manual_update(weights, result)
        return result
