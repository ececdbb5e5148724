"""Access to torch's dispatcher, in which the stand-in replaces kernels."""

from __future__ import annotations

import contextlib
import functools
import importlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..patching import Function

torch: Any = importlib.import_module("torch")
Key = torch._C.DispatchKey
Tensor = torch.Tensor
HALF = (torch.float16, torch.bfloat16)
to = Tensor.__base__.to
"""`Tensor.to` without the wrappers that the stand-in and the probe put round it."""

_libraries: dict[tuple[Any, str], Any] = {}
"""Each kernel stays registered for as long as its library lives."""


def operator(name: str) -> Any:
    """The overload called `mm` or `norm.Scalar`, if this torch has it."""
    packet, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet, None), overload or "default", None)


def overloads(name: str) -> list[Any]:
    """Those of an operator's overloads that go through the dispatcher."""
    packet = getattr(torch.ops.aten, name, None)
    found = (getattr(packet, overload) for overload in packet.overloads()) if packet else ()
    return [op for op in found if torch._C._dispatch_has_kernel(op.name())]


def operators_at(key: str) -> set[Any]:
    """The ATen overloads that have a kernel of their own for a dispatch key."""
    names = torch._C._dispatch_get_registrations_for_dispatch_key(key)
    return {operator(name.removeprefix("aten::")) for name in names if name.startswith("aten::")}


def register(op: Any, key: str, kernel: Function | None, **options: Any) -> None:
    """Register a kernel, which gets `op` first. With None, calls fall through to the next key."""
    kernel = functools.partial(kernel, op) if kernel else torch.library.fallthrough_kernel
    if earlier := _libraries.get((op, key)):
        earlier._destroy()
    library = _libraries[op, key] = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch warns of each kernel that is replaced.
        library.impl(op, kernel, key, **options)


def by_name(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    return dict(zip(_names(op), args), **kwargs)


@functools.cache
def _names(op: Any) -> list[str]:
    return [argument.name for argument in op._schema.arguments]


def without_autocast() -> Any:
    return torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(Key.AutocastCPU))


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """A context for the stand-in's own calls, which no dispatch or function mode may see."""
    modes = importlib.import_module("torch.utils._python_dispatch")
    with modes._disable_current_modes(), torch._C.DisableTorchFunction():  # noqa: SIM117
        with torch.inference_mode(False):
            yield


def cast(value: Any, dtype: Any) -> Any:
    """Cast each floating-point tensor in an operator's argument or result."""
    if isinstance(value, (list, tuple)):
        return type(value)([cast(part, dtype) for part in value])
    is_float = isinstance(value, Tensor) and value.is_floating_point()
    return to(value, dtype) if is_float else value
