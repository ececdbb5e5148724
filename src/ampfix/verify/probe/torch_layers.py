"""Each torch module's dtypes, and whether what it returns is finite."""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
import time
from typing import Any

from . import arrays
from .journal import SAMPLE, ByIdentity, Layer
from .nesting import map_tensors, tensors_in
from .patching import Function, around
from .replay import Replay
from .tensors import dtype_name
from .torch_replay import TorchModel, autocast_regions, statistics
from .torch_tensors import TorchTensors
from .updates import Updates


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
    def __init__(
        self, tensors: TorchTensors, updates: Updates, replay: Replay, autocast: str | None
    ) -> None:
        """With `autocast`, every model is called under autocast to that dtype."""
        self.torch = tensors.torch
        self.tensors = tensors
        self.updates = updates
        self.replay = replay
        self.journal = updates.journal
        self.autocast = getattr(self.torch, autocast) if autocast else None
        self.statistics: dict[str, Any] = {}
        """The running statistics of every model so far."""
        self.built = ByIdentity()
        self.layers = ByIdentity()
        self.by_name: dict[str, Layer] = {}
        self.roots: dict[str, list[Any]] = {}
        self.call = _Call()

    def install(self) -> None:
        @around(self.torch.nn.Module, "__init__")
        def construct(original: Function, module: Any, /, *args: Any, **kwargs: Any) -> None:
            original(module, *args, **kwargs)
            self.built.put(module, self.journal.files.builder(module))

        around(self.torch.nn.Module, "__call__")(self._call)

    def _name(self, root: Any) -> Layer:
        """Name a model and its layers. A loss that is made anew at each step keeps its name."""
        kind = type(root).__name__
        origin = object() if _has_weights(root) else self.built.get(id(root), ())
        origins = self.roots.setdefault(kind, [])
        if origin not in origins:
            origins.append(origin)
        number = origins.index(origin) + 1
        prefix = kind if number == 1 else f"{kind}#{number}"
        for name, module in root.named_modules(prefix=prefix):
            if id(module) not in self.layers and not _is_keras(module):
                built = self.built.get(id(module), ())
                body = self.journal.files.definition(
                    inspect.getattr_static(type(module), "forward")
                )
                layer = Layer(name, type(module).__name__, built, _has_weights(module), body)
                self.layers.put(module, self.by_name.setdefault(name, layer))
                for weight in module.parameters(recurse=False):
                    self.journal.owners.put(weight, name)
        self.statistics.update((f"{prefix}.{name}", b) for name, b in statistics(root))
        named: Layer = self.layers[id(root)]
        return named

    def _call(self, original: Function, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if _is_keras(module) or not self.tensors.will_run():
            return original(module, *args, **kwargs)
        layer = self.layers.get(id(module)) or self._name(module)
        if self.replay.is_running:
            return self.replay.visit(layer, functools.partial(original, module), args, kwargs)
        call = self.call
        if call.is_open:
            return self._watch(layer, original, module, args, kwargs)
        call.is_open = True
        try:
            if self.autocast and layer.has_weights and not autocast_regions(self.torch):
                self.journal.once("autocast")
                with self.torch.autocast(next(module.parameters()).device.type, self.autocast):
                    return self._widened(self._model(layer, original, module, args, kwargs))
            return self._model(layer, original, module, args, kwargs)
        finally:
            totals, call.totals, call.floats, call.is_open = call.totals, [], [], False
            # Read only now, so that a GPU is waited for once a model and not once a layer.
            with contextlib.suppress(Exception):
                for inner, total in totals:
                    self.journal.total(inner, total.item())

    def _model(self, layer: Layer, original: Function, module: Any, args: Any, kwargs: Any) -> Any:
        self.replay.trace_first_step(self.tensors)
        # Meta, nested and batched tensors have no values to read.
        with contextlib.suppress(Exception):
            inputs = list(map(self.tensors.read, tensors_in((args, kwargs), self.torch.Tensor)))
            if layer.has_weights:
                self.updates.batch(layer.name, inputs)
            if self.replay.wants(layer.name, module.training):
                self.replay.add(TorchModel(layer, module, self.tensors, (args, kwargs)), inputs)
        result = self._watch(layer, original, module, args, kwargs)
        if layer.has_weights and self.call.floats and self.journal.wants_output:
            with contextlib.suppress(Exception):
                parts = [arrays.sample(self.tensors.read(y), SAMPLE) for y in self.call.floats]
                self.journal.output([v for p in parts for v in p.tolist()], time.perf_counter())
        return result

    def _watch(self, layer: Layer, original: Function, module: Any, args: Any, kwargs: Any) -> Any:
        torch, outputs = self.torch, []
        try:
            result = original(module, *args, **kwargs)
            outputs = tensors_in(result, torch.Tensor)
        finally:
            inputs = tensors_in([*args, *kwargs.values()], torch.Tensor)
            signature = tuple([x.dtype for x in inputs]), tuple([y.dtype for y in outputs])
            if signature not in layer.signatures and not any(x.is_meta for x in inputs):
                layer.signatures.add(signature)
                self.journal.layer(layer, *([dtype_name(d) for d in side] for side in signature))
        with contextlib.suppress(Exception):
            floats = [output.detach() for output in outputs if output.is_floating_point()]
            for output in floats:
                wide = torch.float32 if output.dtype == torch.float16 else None
                self.call.totals.append((layer, output.sum(dtype=wide)))
            self.call.floats = floats or self.call.floats
        return result

    def _widened(self, result: Any) -> Any:
        """A model's result in float32 again, as the code after the call expects it."""
        return map_tensors(
            result, self.torch.Tensor, lambda y: y.float() if y.dtype == self.autocast else y
        )
