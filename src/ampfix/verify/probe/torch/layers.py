"""Records each torch module's dtypes, and whether its output is finite."""

from __future__ import annotations

import inspect
import threading
from typing import Any

from ..journal import SAMPLE, ByIdentity, Layer
from ..nesting import map_tensors, tensors_in
from ..patching import Function, around
from ..shadows.values import State
from ..tensors import dtype_name
from ..updates import Updates
from .dispatch_mode import Shadowing
from .tensors import autocast_regions


class _Call(threading.local):
    """The outermost module call of a thread."""

    def __init__(self) -> None:
        self.is_open = False
        self.totals: list[tuple[Layer, Any]] = []
        self.floats: list[Any] = []


def _has_weights(module: Any) -> bool:
    return next(module.parameters(), None) is not None


def _is_keras(module: Any) -> bool:
    return hasattr(type(module), "dtype_policy")


class TorchLayers:
    def __init__(self, shadowing: Shadowing, updates: Updates, autocast: str | None) -> None:
        """With `autocast`, every model is called under autocast to that dtype."""
        self.torch = shadowing.torch
        self.shadowing = shadowing
        self.checks = shadowing.checks
        self.schedule = shadowing.schedule
        self.tensors = shadowing.shadows.tensors
        self.updates = updates
        self.journal = updates.journal
        self.autocast = getattr(self.torch, autocast) if autocast else None
        self.constructed_at = ByIdentity()
        self.layers = ByIdentity()
        self.by_name: dict[str, Layer] = {}
        self.roots: dict[str, list[Any]] = {}
        self.call = _Call()

    def install(self) -> None:
        def construct(original: Function, module: Any, /, *args: Any, **kwargs: Any) -> None:
            original(module, *args, **kwargs)
            self.constructed_at.put(module, self.journal.files.construction_stack(module))

        # A copy, such as each block of `nn.TransformerEncoder`, is made without `__init__`.
        for method in ("__init__", "__setstate__"):
            around(self.torch.nn.Module, method)(construct)
        around(self.torch.nn.Module, "__call__")(self._call)

        @around(self.torch.nn.Module, "_replicate_for_data_parallel")
        def replicate(original: Function, module: Any) -> Any:
            replica = original(module)
            if id(module) in self.layers:
                self.layers.put(replica, self.layers[id(module)])
            return replica

    def _name(self, root: Any) -> Layer:
        """Name a model and its layers. A loss that is constructed at each step keeps one name."""
        kind = type(root).__name__
        origin = object() if _has_weights(root) else self.constructed_at.get(id(root), ())
        origins = self.roots.setdefault(kind, [])
        if origin not in origins:
            origins.append(origin)
        number = origins.index(origin) + 1
        prefix = kind if number == 1 else f"{kind}#{number}"
        for name, module in root.named_modules(prefix=prefix):
            if id(module) not in self.layers and not _is_keras(module):
                stack = self.constructed_at.get(id(module), ())
                body = self.journal.files.definition(
                    inspect.getattr_static(type(module), "forward")
                )
                layer = Layer(name, type(module).__name__, stack, _has_weights(module), body)
                self.layers.put(module, self.by_name.setdefault(name, layer))
                for weight in module.parameters(recurse=False):
                    self.journal.owners.put(weight, name)
        named: Layer = self.layers[id(root)]
        return named

    def _call(self, original: Function, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if _is_keras(module) or not self.tensors.will_run():
            return original(module, *args, **kwargs)
        layer = self.layers.get(id(module)) or self._name(module)
        call = self.call
        if call.is_open:
            return self._layer_call(layer, original, module, args, kwargs)
        call.is_open = True
        try:
            if self.autocast and layer.has_weights and not autocast_regions(self.torch):
                self.journal.once("autocast")
                with self.torch.autocast(next(module.parameters()).device.type, self.autocast):
                    return self._upcast(self._model_call(layer, original, module, args, kwargs))
            return self._model_call(layer, original, module, args, kwargs)
        finally:
            totals, call.totals, call.floats, call.is_open = call.totals, [], [], False
            # Read the sums only now, so that the GPU is synchronised once per model, not per layer.
            with self.schedule.measuring():
                for inner, total in totals:
                    self.journal.check_sum(inner, total.item())

    def _model_call(
        self, layer: Layer, original: Function, module: Any, args: Any, kwargs: Any
    ) -> Any:
        if layer.has_weights:
            self.journal.once("model-call", at=self.journal.files.line())
        if layer.has_weights and self.updates.wants_batch:
            with self.schedule.measuring():
                inputs = tensors_in((args, kwargs), self.torch.Tensor)
                self.updates.batch(list(map(self.tensors.read, inputs)))
        with self.shadowing.in_this_thread():
            self._track_state(module)
            result = self._layer_call(layer, original, module, args, kwargs)
            self._track_state(module)
        if layer.has_weights and self.call.floats and self.journal.wants_output:
            with self.schedule.measuring():
                self.journal.output([self.tensors.sample(y, SAMPLE) for y in self.call.floats])
        return result

    def _track_state(self, model: Any) -> None:
        """Track each weight and buffer. This is repeated, since a module may replace one."""
        shadows = self.shadowing.shadows
        for module in model.modules() if self.schedule.is_shadow_step else ():
            if not (layer := self.layers.get(id(module))):
                continue
            stored = {**vars(module), **module._buffers, **module._parameters}
            for name, tensor in stored.items():
                if isinstance(tensor, self.torch.Tensor) and tensor.is_floating_point():
                    is_trained = tensor.requires_grad and tensor.is_leaf
                    known, state = shadows.state(tensor), State(layer.name, name, is_trained)
                    if known is None or known.is_trained != is_trained:
                        shadows.track(tensor, state)
                        self.checks.state(state, tensor)

    def _layer_call(
        self, layer: Layer, original: Function, module: Any, args: Any, kwargs: Any
    ) -> Any:
        torch, inputs = self.torch, tensors_in([*args, *kwargs.values()], self.torch.Tensor)
        with self.checks.layer(layer.name, inputs) as outputs:
            try:
                result = original(module, *args, **kwargs)
                outputs += tensors_in(result, torch.Tensor)
            finally:
                signature = tuple([x.dtype for x in inputs]), tuple([y.dtype for y in outputs])
                if signature not in layer.signatures and not any(x.is_meta for x in inputs):
                    layer.signatures.add(signature)
                    self.journal.layer(layer, *(list(map(dtype_name, s)) for s in signature))
        with self.schedule.measuring():
            floats = [output.detach() for output in outputs if output.is_floating_point()]
            self.call.totals += [(layer, self.tensors.total(output)) for output in floats]
            self.call.floats = floats or self.call.floats
        return result

    def _upcast(self, result: Any) -> Any:
        """A model's result in float32, as the code after the call expects it."""
        return map_tensors(
            result, self.torch.Tensor, lambda y: y.float() if y.dtype == self.autocast else y
        )
