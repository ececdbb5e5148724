"""Records the optimizer steps of a torch program."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from typing import Any

from ..patching import Function, around
from ..updates import SAMPLE, StepAttempt, Updates
from .losses import TorchLosses
from .tensors import TorchTensors


def grad_scaler(torch: Any) -> Any:
    return getattr(getattr(torch, "amp", None), "GradScaler", torch.cuda.amp.GradScaler)


def _weights(optimizer: Any) -> list[Any]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]


class TorchSteps:
    def __init__(self, tensors: TorchTensors, losses: TorchLosses, updates: Updates) -> None:
        self.torch = tensors.torch
        self.tensors = tensors
        self.losses = losses
        self.checks = losses.checks
        self.updates = updates
        self.steps = losses.steps
        self.journal = losses.journal
        self.watched: set[type] = set()
        self.attempts = 0
        self.scale: float | None = None

    def install(self) -> None:
        torch = self.torch
        self.losses.on_manual_update = self._manual_step

        @around(torch.optim.Optimizer, "__init__")
        def construct(original: Function, optimizer: Any, *args: Any, **kwargs: Any) -> None:
            original(optimizer, *args, **kwargs)
            self.steps.has_optimizer = True
            if type(optimizer) not in self.watched:
                self.watched.add(type(optimizer))
                around(type(optimizer), "step")(self._step)

        self.watch_scaler(grad_scaler(torch))
        around(grad_scaler(torch), "step")(self._scaler_step)

        def peak_memory() -> int | None:
            return torch.cuda.max_memory_allocated() if torch.cuda.is_initialized() else None

        self.journal.gauges.append(peak_memory)

    def watch_scaler(self, kind: type) -> None:
        """Patch a scaler class. FSDP's subclass overrides `scale`, so it is patched separately."""

        @around(kind, "scale")
        def scale(original: Function, scaler: Any, outputs: Any) -> Any:
            scaled = original(scaler, outputs)
            self.scale = scaler.get_scale() if scaler.is_enabled() else None
            self.losses.note_scaling(outputs, scaled, self.scale or 1.0)
            return scaled

    def _scaler_step(
        self, original: Function, scaler: Any, optimizer: Any, *args: Any, **kwargs: Any
    ) -> Any:
        before = self.attempts
        result = original(scaler, optimizer, *args, **kwargs)
        if self.attempts == before:
            # Accelerate and Lightning wrap the optimizer that does the work.
            optimizer = getattr(optimizer, "optimizer", optimizer)
            update = self._begin(_weights(optimizer))
            update.skipped = True
            self._finish(optimizer, update)
        return result

    def _samples(self, weights: Sequence[Any]) -> list[Any]:
        with self.checks.schedule.paused():
            return [self.tensors.sample(weight, SAMPLE) for weight in weights]

    def _begin(self, weights: Sequence[Any]) -> StepAttempt:
        update = StepAttempt((), self.journal.files.line())
        update.before = self._samples(weights)
        return update

    def _step(self, original: Function, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        losses, schedule = self.losses, self.checks.schedule
        if losses.in_step:
            return original(optimizer, *args, **kwargs)
        update = self._begin(_weights(optimizer))
        # A fused optimizer is called even after an overflow, and skips the step by itself.
        update.skipped = bool(getattr(optimizer, "found_inf", None))
        # A closure runs a forward pass. Without one, only half weights need shadows here.
        has_closure = any(map(callable, (*args, *kwargs.values())))
        is_idle = not (has_closure or schedule.is_shadow_step)
        losses.in_step, losses.closure_ran = True, False
        try:
            with schedule.paused() if is_idle else contextlib.nullcontext():
                result = original(optimizer, *args, **kwargs)
        finally:
            losses.in_step = False
        self._finish(optimizer, update)
        return result

    def _finish(self, optimizer: Any, update: StepAttempt) -> None:
        self.attempts += 1
        weights = _weights(optimizer)
        update.after, update.scale = self._samples(weights), self.scale
        update.rate = float(optimizer.param_groups[0].get("lr") or 0)
        self.checks.states()
        shadows = self.checks.shadows
        trained = [weight for weight in weights if weight.grad is not None and not update.skipped]
        shadows.updates.update(filter(None, map(shadows.state, trained)))
        gradients = [weight.grad for weight in weights]
        self._record(optimizer, type(optimizer).__name__, update, weights, gradients)

    def _manual_step(self, weights: Sequence[Any], gradients: Sequence[Any]) -> None:
        if weights:
            self._record(weights[0], "the update by hand", self._begin(weights), weights, gradients)
        else:
            self.steps.step()

    def _record(
        self, owner: Any, kind: str, update: StepAttempt, weights: Sequence[Any], gradients: Any
    ) -> None:
        with self.checks.schedule.paused():
            update.sizes = [0.0 if g is None else self.tensors.norm(g) for g in gradients]
        update.layers = self.updates.layers(weights)  # A closure may make the model's first call.
        update.after_hooks = math.hypot(*(self.losses.grad_norms.pop(id(w), 0.0) for w in weights))
        update.errors = self.checks.gradients(weights)
        self.updates.record(self.updates.optimizer(owner, kind, weights), update)
