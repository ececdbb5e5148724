"""Each torch module's dtypes, and whether what it returns is finite."""

from __future__ import annotations

import contextlib
import threading
from typing import Any

from .journal import SAMPLE, ByIdentity, Journal, Layer, tensors_in
from .patching import Function, around
from .torch_data import dtype_name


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
    def __init__(self, torch: Any, journal: Journal, autocast: str | None) -> None:
        """With `autocast`, every model is called under autocast to that dtype."""
        self.torch = torch
        self.journal = journal
        self.autocast = getattr(torch, autocast) if autocast else None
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
        for path, module in root.named_modules(prefix=kind if number == 1 else f"{kind}#{number}"):
            if id(module) not in self.layers:
                name = module.name if _is_keras(module) else path
                built = self.built.get(id(module), ())
                layer = Layer(name, type(module).__name__, built, _has_weights(module))
                self.layers.put(module, self.by_name.setdefault(name, layer))
        named: Layer = self.layers[id(root)]
        return named

    def _stands_in(self, module: Any) -> bool:
        """Whether to supply the autocast region that this model's call lacks."""
        if not self.autocast or _is_keras(module) or not _has_weights(module):
            return False
        try:
            return not any(map(self.torch.is_autocast_enabled, ("cpu", "cuda")))
        except TypeError:  # Before torch 2.4.
            return not (self.torch.is_autocast_enabled() or self.torch.is_autocast_cpu_enabled())

    def _call(self, original: Function, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self.torch._C._get_tracing_state():
            return original(module, *args, **kwargs)
        layer = self.layers.get(id(module)) or self._name(module)
        call = self.call
        if call.is_open:
            return self._watch(layer, original, module, args, kwargs)
        call.is_open = True
        try:
            if self._stands_in(module):
                self.journal.once("autocast")
                with self.torch.autocast(next(module.parameters()).device.type, self.autocast):
                    result = self._widened(self._watch(layer, original, module, args, kwargs))
            else:
                result = self._watch(layer, original, module, args, kwargs)
            if layer.has_weights and call.floats and self.journal.wants_output:
                self._sample(call.floats)
            return result
        finally:
            totals, call.totals, call.floats, call.is_open = call.totals, [], [], False
            # Read only now, so that a GPU is waited for once a model and not once a layer.
            with contextlib.suppress(Exception):
                for inner, total in totals:
                    self.journal.total(inner, total.item())

    def _watch(self, layer: Layer, original: Function, module: Any, args: Any, kwargs: Any) -> Any:
        torch, outputs = self.torch, []
        try:
            result = original(module, *args, **kwargs)
            outputs = tensors_in(result, torch.Tensor)
        finally:
            inputs = tensors_in([*args, *kwargs.values()], torch.Tensor)
            signature = tuple([x.dtype for x in inputs]), tuple([y.dtype for y in outputs])
            # Keras works out shapes with meta tensors, which compute nothing.
            if signature not in layer.signatures and not any(x.is_meta for x in inputs):
                layer.signatures.add(signature)
                self.journal.layer(layer, *([dtype_name(d) for d in side] for side in signature))
        # Meta, nested and batched tensors have no sum to read.
        with contextlib.suppress(Exception):
            floats = [output.detach() for output in outputs if output.is_floating_point()]
            for output in floats:
                wide = torch.float32 if output.dtype == torch.float16 else None
                self.call.totals.append((layer, output.sum(dtype=wide)))
            self.call.floats = floats or self.call.floats
        return result

    def _sample(self, outputs: list[Any]) -> None:
        with contextlib.suppress(Exception):
            flat = [output.reshape(-1) for output in outputs]
            parts = [part[:: len(part) // SAMPLE + 1].tolist() for part in flat]
            self.journal.output([value for part in parts for value in part])

    def _widened(self, result: Any) -> Any:
        """A model's result in float32 again, as the code after the call expects it."""
        if isinstance(result, self.torch.Tensor):
            return result.float() if result.dtype == self.autocast else result
        if isinstance(result, dict):
            for key, value in list(result.items()):
                result[key] = self._widened(value)
        elif type(result) in (tuple, list):
            return type(result)(map(self._widened, result))
        elif isinstance(result, tuple) and hasattr(result, "_make"):
            return result._make(map(self._widened, result))
        return result


def hold_torch_in_float32(torch: Any) -> None:
    @around(torch.autocast, "__init__")
    def construct(original: Function, region: Any, *args: Any, **kwargs: Any) -> None:
        original(region, *args, **kwargs)
        region._enabled = False
