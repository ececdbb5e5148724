"""Compares each optimizer step with the float32 run's, and then takes over that run's state.

So every step starts from the same weights, and rounding has no time to send the runs apart.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from . import arrays
from .files import Line
from .journal import ByIdentity
from .steps import Steps

_DISK = 4 * 2**30
"""Once the saved states fill this, every further step starts again from the last of them."""

_OTHER_BATCH = 0.05
_CALLS = 2048
_EPISODE = 8


class Optimizer:
    """An optimizer by a name that it has in every run."""

    def __init__(self, key: Any, kind: str, number: int) -> None:
        self.key = key
        self.kind = kind
        self.number = number
        self.attempts = 0
        self.saved = 0


class Update:
    """One attempt at a step. Gradients and weights are sketches; a missing gradient is None."""

    def __init__(self, layers: Sequence[str], before: Sequence[Any], at: Line | None) -> None:
        self.layers = layers
        self.before = before
        self.at = at
        self.after: Sequence[Any] = before
        self.gradients: Sequence[Any] = ()
        self.skipped = False
        self.scale: float | None = None
        self.left_out: Sequence[int] = ()
        """The weights that are not compared."""
        self.rate = 1.0
        """The learning rate, where skipped steps may have held its schedule back."""


class Updates:
    def __init__(self, plan: Mapping[str, Any], steps: Steps) -> None:
        self.steps = steps
        self.journal = steps.journal
        self.recording = steps.journal.recording
        self._rounding: tuple[str, int] | None = plan["rounding"]
        self._optimizers = ByIdentity()
        self._twins: Counter[Any] = Counter()
        self._bytes = 0
        self._batches: list[tuple[str, list[Any]]] = []
        self._first_shapes: list[Any] | None = None
        self._agreed: dict[Any, bool] = {}
        self._plays = False

    def optimizer(self, owner: object, kind: str, shapes: Sequence[Sequence[int]]) -> Optimizer:
        if id(owner) not in self._optimizers:
            layout = tuple(tuple(map(int, shape)) for shape in shapes)
            self._twins[layout] += 1
            number = sum(self._twins.values())
            self._optimizers.put(owner, Optimizer((layout, self._twins[layout]), kind, number))
        known: Optimizer = self._optimizers[id(owner)]
        return known

    def batch(self, model: str, inputs: Sequence[Any]) -> None:
        """Take what a model was called with, to tell whether both runs had the same batch."""
        if self._first_shapes is None:
            self._first_shapes = [array.shape for array in filter(arrays.is_numeric, inputs)]
            if self.recording.writes:
                self.recording.put("first shapes", self._first_shapes)
            elif self.recording.get("first shapes") not in (None, self._first_shapes):
                self.journal.once("reshaped")
        if len(self._batches) < _CALLS:
            numbers = filter(arrays.is_numeric, inputs)
            self._batches.append((model, [arrays.sample(array, 48) for array in numbers]))

    def take(
        self, optimizer: Optimizer, update: Update, state: Mapping[Any, Any]
    ) -> Mapping[Any, Any] | None:
        """Returns the state to go on from, if it is another. Weights are at `("weight", n)`."""
        if not optimizer.attempts:
            self.steps.meet_optimizer()
        optimizer.attempts += 1
        key = (optimizer.key, optimizer.attempts)
        batches, self._batches = self._batches, []
        if self.recording.writes:
            self._report(optimizer, update, None, False)
            kept: Mapping[Any, Any] | None = self._keep(optimizer, update, batches, state)
            return kept
        wide = self.recording.get(("update", *key))
        self._report(
            optimizer,
            update,
            wide,
            bool(wide) and self._differ(optimizer, batches, wide["batches"]),
        )
        if not wide:
            return None
        theirs: dict[Any, Any] = self.recording.get(("state", optimizer.key, wide["saved"]))
        if self._rounding and self.journal.step >= self._rounding[1]:
            for name in theirs:
                if name[0] == "weight":
                    theirs[name] = arrays.rounded(theirs[name], self._rounding[0])
        return theirs

    def _keep(self, optimizer: Optimizer, update: Update, batches: Any, state: Any) -> Any:
        has_room = self._bytes < _DISK or not optimizer.saved
        if has_room:
            optimizer.saved = optimizer.attempts
            self._bytes += sum(getattr(value, "nbytes", 0) for value in state.values())
            self.recording.put(("state", optimizer.key, optimizer.saved), state)
        facts = {**vars(update), "batches": batches, "saved": optimizer.saved}
        self.recording.put(("update", optimizer.key, optimizer.attempts), facts)
        return None if has_room else self.recording.get(("state", optimizer.key, optimizer.saved))

    def _differ(self, optimizer: Optimizer, ours: Sequence[Any], theirs: Sequence[Any]) -> bool:
        """Whether the model's own results led to other data, as in reinforcement learning.

        A call whose inputs differ from the first step on has no such excuse, unless it is one of
        a long series, as the moves of an episode are.
        """
        self._plays |= max(Counter(model for model, _ in ours).values(), default=0) > _EPISODE
        differs = len(ours) != len(theirs)
        for turn, ((model, inputs), (_, expected)) in enumerate(zip(ours, theirs)):
            is_same = all(
                a.shape == b.shape and arrays.error(a, b, 1e-3) < _OTHER_BATCH
                for a, b in zip(inputs, expected)
            )
            call = model if self._plays else (optimizer.number, turn)
            differs |= self._agreed.setdefault(call, is_same) and not is_same
        return differs

    def _report(self, optimizer: Optimizer, update: Update, wide: Any, other_batch: bool) -> None:
        sizes = [0.0 if g is None else arrays.norm(g) for g in update.gradients]
        self.journal.write(
            "update",
            optimizer=f"{optimizer.kind} {optimizer.number}",
            key=hash(optimizer.key),
            step=self.journal.step,
            at=update.at,
            skipped=update.skipped,
            scale=update.scale,
            non_finite=[n for n, size in zip(update.layers, sizes) if not math.isfinite(size)],
            other_batch=other_batch,
            layers=_distances(update, wide) if wide and not update.skipped else {},
        )


def _distances(update: Update, wide: Mapping[str, Any]) -> dict[str, list[float]]:
    """For each layer: how far its gradient is off, its size in float32 and its size here.

    The same three follow for the change in its weights.
    """
    squares: dict[str, list[float]] = {}
    with arrays.numpy().errstate(all="ignore"):
        for n, layer in enumerate(update.layers):
            if n in update.left_out:
                continue
            change = wide["after"][n] - wide["before"][n]
            ours = update.after[n] - update.before[n]
            ours = ours * wide["rate"] / update.rate if update.rate else change
            gradients = (0 * change if g is None else g for g in _pair(update, wide, n))
            sums = squares.setdefault(layer, [0.0] * 6)
            for start, (own, expected) in ((0, gradients), (3, (ours, change))):
                for offset, part in enumerate((own - expected, expected, own)):
                    sums[start + offset] += float(part @ part)
    return {layer: [math.sqrt(total) for total in sums] for layer, sums in squares.items()}


def _pair(update: Update, wide: Mapping[str, Any], index: int) -> tuple[Any, Any]:
    return update.gradients[index], wide["gradients"][index]
