"""The optimizer steps of a torch program."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from . import arrays
from .patching import Function, around
from .torch_layers import TorchLayers
from .torch_losses import TorchLosses
from .updates import Update


def grad_scaler(torch: Any) -> Any:
    return getattr(getattr(torch, "amp", None), "GradScaler", torch.cuda.amp.GradScaler)


def _weights(optimizer: Any) -> list[Any]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]


class TorchSteps:
    def __init__(self, layers: TorchLayers, losses: TorchLosses) -> None:
        self.torch = layers.torch
        self.tensors = layers.tensors
        self.layers = layers
        self.losses = losses
        self.updates = layers.updates
        self.steps = losses.steps
        self.journal = losses.journal
        self.watched: set[type] = set()
        self.attempts = 0
        self.scale: float | None = None

    def install(self) -> None:
        torch = self.torch
        self.losses.by_hand = self._step_by_hand

        @around(torch.optim.Optimizer, "__init__")
        def construct(original: Function, optimizer: Any, *args: Any, **kwargs: Any) -> None:
            original(optimizer, *args, **kwargs)
            self.steps.has_optimizer = True
            self.layers.replay.trace_first_step(self.tensors)
            if type(optimizer) not in self.watched:
                self.watched.add(type(optimizer))
                around(type(optimizer), "step")(self._step)

        @around(grad_scaler(torch), "scale")
        def scale(original: Function, scaler: Any, outputs: Any) -> Any:
            scaled = original(scaler, outputs)
            self.scale = scaler.get_scale() if scaler.is_enabled() else None
            self.losses.note_scaling(outputs, scaled, self.scale or 1.0)
            return scaled

        @around(grad_scaler(torch), "step")
        def step(original: Function, scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
            before = self.attempts
            result = original(scaler, optimizer, *args, **kwargs)
            if self.attempts == before:
                # Accelerate and Lightning wrap the optimizer that does the work.
                optimizer = getattr(optimizer, "optimizer", optimizer)
                self._finish(optimizer, self._begin(_weights(optimizer)), skipped=True)
            return result

        def peak_memory() -> int | None:
            return torch.cuda.max_memory_allocated() if torch.cuda.is_initialized() else None

        self.journal.gauges.append(peak_memory)

    def _sketches(self, tensors: Sequence[Any]) -> list[Any]:
        return [None if x is None else arrays.sketch(self.tensors.read(x)) for x in tensors]

    def _begin(self, weights: Sequence[Any]) -> Update:
        return Update((), self._sketches(weights), next(iter(self.journal.files.stack()), None))

    def _name_layers(self, update: Update, weights: Sequence[Any]) -> None:
        update.layers = [
            self.journal.owners.get(id(w), f"weight {n}") for n, w in enumerate(weights)
        ]

    def _step(self, original: Function, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        losses = self.losses
        if losses.in_step:
            return original(optimizer, *args, **kwargs)
        # A fused optimizer is called even after an overflow, and skips the step by itself.
        overflowed = bool(getattr(optimizer, "found_inf", None))
        update = self._begin(_weights(optimizer))
        losses.in_step, losses.closure_ran = True, False
        try:
            result = original(optimizer, *args, **kwargs)
        finally:
            losses.in_step = False
        self._finish(optimizer, update, overflowed)
        return result

    def _finish(self, optimizer: Any, update: Update, skipped: bool) -> None:
        self.attempts += 1
        weights = _weights(optimizer)
        update.after = self._sketches(weights)
        update.gradients = self._sketches([weight.grad for weight in weights])
        update.skipped, update.scale = skipped, self.scale
        update.rate = float(optimizer.param_groups[0].get("lr") or 0)
        state = {("weight", n): weight for n, weight in enumerate(weights)}
        moments = {
            ("moment", n, name): value
            for n, weight in enumerate(weights)
            for name, value in optimizer.state.get(weight, {}).items()
            if isinstance(value, (self.torch.Tensor, int, float))
        }
        theirs = self._exchange(optimizer, update, weights, {**state, **moments})
        for key in theirs:
            # After a skipped first step the optimizer has no state yet, to write over.
            if key[0] == "moment" and not isinstance(moments.get(key), self.torch.Tensor):
                weight, value = weights[key[1]], theirs[key]
                if hasattr(value, "shape"):
                    is_on_host = not value.shape and not optimizer.defaults.get("fused")
                    value = self.torch.tensor(value, device="cpu" if is_on_host else weight.device)
                    value = value.to(weight.dtype) if value.shape == weight.shape else value
                optimizer.state[weight][key[2]] = value
        self.steps.step(skipped)

    def _step_by_hand(self, weights: Sequence[Any], gradients: Sequence[Any]) -> None:
        """The program is given the float32 run's gradients, so that it makes the same update."""
        update = self._begin(weights)
        update.gradients = self._sketches(gradients)
        state = {("weight", n): weight for n, weight in enumerate(weights)}
        state.update({("gradient", n): g for n, g in enumerate(gradients) if g is not None})
        if weights:
            self._exchange(weights[0], update, weights, state)
        self.steps.step()

    def _exchange(
        self, owner: Any, update: Update, weights: Sequence[Any], state: dict[Any, Any]
    ) -> Mapping[Any, Any]:
        torch, tensors = self.torch, self.tensors
        self._name_layers(update, weights)
        sizes = [arrays.norm(gradient) for gradient in update.gradients if gradient is not None]
        self.losses.note_gradients(math.isfinite(sum(sizes)))
        state.update({("statistic", name): b for name, b in self.layers.statistics.items()})
        state["random",] = torch.get_rng_state()
        ours = {
            key: tensors.read(value) if isinstance(value, torch.Tensor) else value
            for key, value in (state.items() if self.journal.recording.writes else ())
        }
        kind = "the update by hand" if isinstance(owner, torch.Tensor) else type(owner).__name__
        optimizer = self.updates.optimizer(owner, kind, [weight.shape for weight in weights])
        theirs = self.updates.take(optimizer, update, ours) or {}
        for key, value in theirs.items():
            if isinstance(state.get(key), torch.Tensor) and not state[key].is_sparse:
                tensors.write(state[key], value)
        torch.set_rng_state(state["random",])
        return theirs
