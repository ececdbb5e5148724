"""The losses and optimizer steps of a torch program."""

from __future__ import annotations

import contextlib
from typing import Any

from .journal import Journal, tensors_in
from .patching import Function, around
from .torch_data import dtype_name


class TorchSteps:
    def __init__(self, torch: Any, journal: Journal) -> None:
        self.torch = torch
        self.journal = journal
        self.watched: set[type] = set()
        self.scale = 1.0
        self.unscaled: tuple[int, float] | None = None
        self.in_backward = self.in_step = self.closure_ran = self.uses_backward = False
        self.steps = self.graphs_searched = 0

    def install(self) -> None:
        torch, journal = self.torch, self.journal
        around(torch.autograd, "backward")(self._backward)
        around(torch.autograd, "grad")(self._grad)

        @around(torch.optim.Optimizer, "__init__")
        def construct(original: Function, optimizer: Any, *args: Any, **kwargs: Any) -> None:
            original(optimizer, *args, **kwargs)
            journal.has_optimizer = True
            if type(optimizer) not in self.watched:
                self.watched.add(type(optimizer))
                around(type(optimizer), "step")(self._step)

        scaler = getattr(getattr(torch, "amp", None), "GradScaler", torch.cuda.amp.GradScaler)

        @around(scaler, "scale")
        def scale(original: Function, scaler: Any, outputs: Any) -> Any:
            scaled = original(scaler, outputs)
            self.note_scaling(outputs, scaled, scaler.get_scale())
            return scaled

        @around(scaler, "step")
        def step_unless_overflowed(original: Function, *args: Any, **kwargs: Any) -> Any:
            before = self.steps
            result = original(*args, **kwargs)
            if self.steps == before:
                journal.step(skipped=True)
            return result

        def peak_memory() -> int | None:
            return torch.cuda.max_memory_allocated() if torch.cuda.is_initialized() else None

        journal.gauges.append(peak_memory)

    def note_scaling(self, loss: Any, scaled: Any, scale: float) -> None:
        self.scale, self.unscaled = scale, (id(scaled), self._value(loss))

    def _value(self, losses: Any) -> float:
        values = [loss.detach() for loss in tensors_in(losses, self.torch.Tensor)]
        return float(sum((v if v.numel() == 1 else v.float().mean()).item() for v in values))

    def _note_loss(self, losses: Any) -> None:
        # An optimizer may call its closure many times in a step. The first loss is the step's.
        if self.in_step and self.closure_ran:
            return
        self.closure_ran = self.in_step
        with contextlib.suppress(Exception):
            if self.unscaled and self.unscaled[0] == id(losses):
                value = self.unscaled[1]
            else:
                value = self._value(losses) / self.scale
            self.scale, self.unscaled = 1.0, None
            self.journal.loss(value, self.journal.files.stack)
            self._search_graph(losses)

    def _search_graph(self, losses: Any) -> None:
        """Look for half precision in the first graphs: functional code has no layer to show it."""
        self.graphs_searched += 1
        if self.graphs_searched > 2:
            return
        nodes = [loss.grad_fn for loss in tensors_in(losses, self.torch.Tensor)]
        seen = {None}
        while nodes:
            node = nodes.pop()
            if node not in seen:
                seen.add(node)
                for result in node._input_metadata:
                    if result.dtype in (self.torch.float16, self.torch.bfloat16):
                        self.journal.once("half", dtype=dtype_name(result.dtype))
                        return
                nodes += [earlier for earlier, _ in node.next_functions]

    def _backward(self, original: Function, tensors: Any, *args: Any, **kwargs: Any) -> Any:
        # Checkpointing runs a backward pass inside another.
        if self.in_backward:
            return original(tensors, *args, **kwargs)
        self._note_loss(tensors)
        self.in_backward = self.uses_backward = True
        try:
            result = original(tensors, *args, **kwargs)
        finally:
            self.in_backward = False
        if not self.journal.has_optimizer:
            self.journal.step()
        return result

    def _grad(self, original: Function, outputs: Any, inputs: Any, *args: Any, **kw: Any) -> Any:
        """Some programs take their weights' gradients this way, and never call `backward`."""
        if hasattr(inputs, "__next__"):
            inputs = tuple(inputs)
        is_loss = not (self.uses_backward or kw.get("create_graph"))
        is_loss = is_loss and bool(tensors_in(inputs, self.torch.nn.Parameter))
        if is_loss:
            self._note_loss(outputs)
        result = original(outputs, inputs, *args, **kw)
        if is_loss and not self.journal.has_optimizer:
            self.journal.step()
        return result

    def _step(self, original: Function, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        if self.in_step:
            return original(optimizer, *args, **kwargs)
        closure = args[0] if args else kwargs.get("closure")
        # A fused optimizer is called even after an overflow, and skips the step by itself.
        overflowed = bool(getattr(optimizer, "found_inf", None))
        replayed = self.journal.must_skip(callable(closure))
        self.in_step, self.closure_ran = True, False
        try:
            if replayed:
                result = closure() if callable(closure) else None
            else:
                result = original(optimizer, *args, **kwargs)
        finally:
            self.in_step = False
        self.steps += 1
        self.journal.step(skipped=overflowed or replayed)
        return result
