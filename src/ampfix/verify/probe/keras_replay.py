"""A Keras model or loss as it is replayed."""

from __future__ import annotations

from typing import Any

from . import jax_work, tf_work, torch_replay
from .journal import Layer
from .replay import Model
from .tensors import Tensors


class KerasModel(Model):
    tensors: Any
    is_stateless = False
    """Whether it was called with `stateless_call`, which does not cast the inputs."""

    def __init__(
        self,
        layer: Layer,
        is_training: bool,
        tensors: Tensors,
        arguments: Any,
        model: Any,
        backend: str,
    ) -> None:
        super().__init__(layer, is_training, tensors, arguments)
        self.model = model
        self.backend = backend

    def _variables(self) -> list[Any]:
        """In Keras 3 they include the seeds of dropout."""
        return list(getattr(self.model, "variables", ()))

    def state(self) -> dict[Any, Any]:
        return {n: variable.numpy() for n, variable in enumerate(self._variables())}

    def restore(self, state: dict[Any, Any]) -> None:
        variables = self._variables()
        if [tuple(v.shape) for v in variables] != [array.shape for array in state.values()]:
            raise ValueError("it has other weights than in float32")
        for variable, array in zip(variables, state.values()):
            variable.assign(array.astype(self.tensors.dtype(variable)))

    def call(self, args: Any, kwargs: Any) -> Any:
        model = self.model
        if not self.is_stateless:
            return model(*args, **kwargs)
        weights = [variable.value for variable in model.trainable_variables]
        rest = [variable.value for variable in model.non_trainable_variables]
        return model.stateless_call(weights, rest, *args, **kwargs)[0]

    def measure(self, args: Any, kwargs: Any) -> dict[str, Any]:
        if not self.layer.has_weights:
            return {"work": {}}
        if self.backend == "torch":
            return {"work": torch_replay.work(self.tensors, lambda: self.call(args, kwargs))}
        if self.backend == "jax":
            return jax_work.measure(self.tensors, self.model, lambda: self.call(args, kwargs))
        return tf_work.measure(self.tensors, self.model, args, kwargs)
