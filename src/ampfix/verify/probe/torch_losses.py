"""The losses of a torch program, as each backward pass begins."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from . import torch_graph
from .files import Line
from .nesting import tensors_in
from .operands import HALF
from .patching import Function, around
from .steps import Steps

_SEARCHED = (1, 8, 19)
"""After so many non-finite steps in a row, the next is searched. The loss scale falls between."""


class TorchLosses:
    def __init__(self, torch: Any, steps: Steps) -> None:
        self.torch = torch
        self.steps = steps
        self.journal = steps.journal
        self.in_step = self.closure_ran = False
        self.by_hand: Callable[[Sequence[Any], Sequence[Any]], None] = lambda _w, _g: None
        """Takes the weights and gradients of a program that has no optimizer."""
        self._scale = 1.0
        self._unscaled: tuple[int, float] | None = None
        self._in_backward = self._uses_backward = self._is_searching = False
        self._graphs = self._bad_steps = 0

    def install(self) -> None:
        around(self.torch.autograd, "backward")(self._backward)
        around(self.torch.autograd, "grad")(self._grad)
        # These see gradients that may still be scaled.
        around(self.torch.Tensor, "register_hook")(self._touch)
        for name in ("clip_grad_norm_", "clip_grad_value_"):
            around(self.torch.nn.utils, name)(self._touch)

    def _touch(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        for at in self.journal.files.stack()[:1]:
            self.journal.once("touch", at=at, function=original.__name__)
        return original(*args, **kwargs)

    def note_scaling(self, loss: Any, scaled: Any, scale: float) -> None:
        self._scale, self._unscaled = scale, (id(scaled), self._value(loss))

    def note_gradients(self, are_finite: bool) -> None:
        """Anomaly mode is slow, so it is on only for some of the steps that follow a bad one."""
        if are_finite and not self._is_searching:
            return
        self._bad_steps += 1
        self._is_searching = not are_finite and self._bad_steps in _SEARCHED
        self.torch.set_anomaly_enabled(self._is_searching, False)

    def _value(self, losses: Any) -> float:
        values = [loss.detach() for loss in tensors_in(losses, self.torch.Tensor)]
        return float(sum((v if v.numel() == 1 else v.float().mean()).item() for v in values))

    def _note_loss(self, losses: Any) -> None:
        # An optimizer may call its closure many times in a step. The first loss is the step's.
        if self.in_step and self.closure_ran:
            return
        self.closure_ran = self.in_step
        with contextlib.suppress(Exception):
            if self._unscaled and self._unscaled[0] == id(losses):
                value = self._unscaled[1]
            else:
                value = self._value(losses) / self._scale
            self._scale, self._unscaled = 1.0, None
            self.steps.loss(value, self.journal.files.stack)
            self._search_graph(tensors_in(losses, self.torch.Tensor))

    def _search_graph(self, losses: list[Any]) -> None:
        self._graphs += 1
        if self._is_searching:
            nodes = torch_graph.nodes_of(losses)
            torch_graph.watch_gradients(self.torch, nodes, self.journal.files, self._bad_gradient)
        if self._graphs <= 2:
            nodes = torch_graph.nodes_of(losses)
            self.journal.write("kept", bytes=torch_graph.kept_bytes(self.torch, nodes))
            # Functional code has no layer to show its dtype.
            for dtype in torch_graph.dtypes(nodes).intersection(HALF):
                self.journal.once("half", dtype=dtype)

    def _bad_gradient(self, at: Line, operator: str, dtype: str) -> None:
        self.journal.write("bad-gradient", at=at, operator=operator, dtype=dtype)

    def _backward(self, original: Function, tensors: Any, *args: Any, **kwargs: Any) -> Any:
        # Checkpointing runs a backward pass inside another.
        if self._in_backward:
            return original(tensors, *args, **kwargs)
        self._note_loss(tensors)
        self._in_backward = self._uses_backward = True
        try:
            result = original(tensors, *args, **kwargs)
        finally:
            self._in_backward = False
        if not self.steps.has_optimizer:
            nodes = torch_graph.nodes_of(tensors_in(tensors, self.torch.Tensor))
            weights = sorted(torch_graph.leaves(nodes), key=lambda weight: tuple(weight.shape))
            self.by_hand(weights, [weight.grad for weight in weights])
        return result

    def _grad(self, original: Function, outputs: Any, inputs: Any, *args: Any, **kw: Any) -> Any:
        """Some programs take their weights' gradients this way, and never call `backward`."""
        if hasattr(inputs, "__next__"):
            inputs = tuple(inputs)
        is_loss = not (self._uses_backward or kw.get("create_graph"))
        is_loss = is_loss and bool(tensors_in(inputs, self.torch.nn.Parameter))
        if is_loss:
            self._note_loss(outputs)
        result = original(outputs, inputs, *args, **kw)
        if is_loss and not self.steps.has_optimizer:
            self.by_hand([inputs] if isinstance(inputs, self.torch.Tensor) else inputs, result)
        return result
