"""Makes autocast treat CPU tensors as it treats CUDA's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..torch.functions import around_builtin
from . import autocast_rules
from .dispatch import (
    HALF,
    Tensor,
    by_name,
    cast,
    operators_at,
    overloads,
    register,
    torch,
    unobserved,
    without_autocast,
)

_RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu")


def _signature(value: Any) -> Any:
    """The part of an argument that autocast's choice depends on."""
    if isinstance(value, Tensor):
        return value.dtype
    if isinstance(value, (list, tuple)):
        return tuple(map(_signature, value))
    return value if isinstance(value, torch.dtype) else value is None


def _caches_without_gradients() -> bool:
    """Whether a weight that was first cast under `no_grad` gets no gradient later in the region."""
    was_on, was_caching = torch.is_autocast_enabled("cpu"), torch.is_autocast_cache_enabled()
    with unobserved():
        weight = torch.ones(1, 1, dtype=torch.float32, requires_grad=True)
        torch.set_autocast_enabled("cpu", True)
        torch.set_autocast_cache_enabled(True)
        with torch.no_grad():
            weight.mm(weight)
        is_lost = not weight.mm(weight).requires_grad
    torch.set_autocast_enabled("cpu", was_on)
    torch.set_autocast_cache_enabled(was_caching)
    return is_lost


class _Kernels:
    def __init__(self) -> None:
        self.rules: dict[Any, autocast_rules.Rule] = {}
        self.weights: dict[Any, tuple[Any, Any]] = {}
        """As in torch, a weight is cast once per region. It is kept so that its `id` is too."""
        self.always_caches = _caches_without_gradients()

    def listed(self, op: Any, *args: Any, **kwargs: Any) -> Any:
        given = by_name(op, args, kwargs)
        key = op, torch.get_autocast_dtype("cuda"), *given, *map(_signature, given.values())
        if key not in self.rules:
            self.rules[key] = autocast_rules.ask(op, given)
        target, dtypes, added = self.rules[key]
        with without_autocast():
            casts = {name: self._cast(given[name], dtype) for name, dtype in dtypes.items()}
            return target(**{**given, **casts, **added})

    def _cast(self, value: Any, dtype: Any) -> Any:
        if isinstance(dtype, list):
            return list(map(self._cast, value, dtype))
        if dtype is None or value.dtype == dtype:
            return value
        is_weight = value.is_leaf and value.requires_grad and not value._is_view()
        may_cache = self.always_caches or torch.is_grad_enabled()
        if not (is_weight and dtype in HALF and may_cache and torch.is_autocast_cache_enabled()):
            return cast(value, dtype)
        if (key := (id(value), dtype)) not in self.weights:
            self.weights[key] = value, cast(value, dtype)
        return self.weights[key][1]

    def clear(self, original: Any) -> None:
        self.weights.clear()
        original()


def _recurrent(op: Any, *args: Any) -> Any:
    """Apply cuDNN's rule, which a CPU build lacks: float16, whatever the region's dtype."""
    if not torch.backends.cudnn.enabled or args[0].dtype == torch.float64:
        return op.decompose(*args)
    with without_autocast():
        return op(*cast(args, torch.float16))


def _switch_together(cpu_is_gpu: bool, on_ignored: Callable[[], None]) -> None:
    """Copy CUDA's autocast state to the CPU's, since the tensors are really on the CPU."""

    def switch(original: Any, *args: Any) -> None:
        device, value = ("cuda", *args)[-2:]
        if device == "cuda" or (device == "cpu" and cpu_is_gpu):
            original("cuda", value)
            original("cpu", value)
        elif device != "cpu":
            original(device, value)
        elif value is True and not torch.is_autocast_enabled("cuda"):
            on_ignored()

    torch.set_autocast_enabled("cpu", torch.is_autocast_enabled("cuda"))
    if not cpu_is_gpu:
        torch.set_autocast_dtype("cpu", torch.get_autocast_dtype("cuda"))
    around_builtin(torch, "set_autocast_enabled")(switch)
    around_builtin(torch, "set_autocast_dtype")(switch)


def install(cpu_is_gpu: bool, on_ignored: Callable[[], None]) -> None:
    """Install CUDA's rules. As on a GPU, `autocast("cpu")` has no effect unless `cpu_is_gpu`."""
    kernels = _Kernels()
    listed = {op for op in operators_at("AutocastCUDA") if "cudnn" not in op.name()}
    recurrent = {op for name in _RECURRENT for op in overloads(name)}
    for op in operators_at("AutocastCPU") - listed - recurrent:
        register(op, "AutocastCPU", None)
    for op in listed:
        register(op, "AutocastCPU", kernels.listed)
    for op in recurrent:
        register(op, "AutocastCPU", _recurrent)
    around_builtin(torch, "clear_autocast_cache")(kernels.clear)
    _switch_together(cpu_is_gpu, on_ignored)
