"""Asks torch's own CUDA autocast kernel what it would do with a call.

The kernel runs on tensors that have a dtype and no data, and is stopped when it redispatches the
call. So the rules are those of the installed torch, and a banned operator raises torch's own error.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

from .dispatch import Key, Tensor, by_name, overloads, register, torch, unobserved


class Rule(NamedTuple):
    target: Any
    """The overload that is called in the end."""

    dtypes: Mapping[str, Any]
    """For each argument that is cast, its new dtype, or a list of them for a list of tensors."""

    added: Mapping[str, Any]
    """Arguments that autocast supplies, such as the `dtype` of a sum."""


class _Placeholder(Tensor):  # type: ignore[misc]
    """A tensor that claims to be on a GPU, and can only be cast."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, dtype: Any) -> Any:
        return Tensor._make_wrapper_subclass(cls, (1,), dtype=dtype, device="cuda:0")

    @classmethod
    def __torch_dispatch__(cls, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op is not torch.ops.aten._to_copy.default:
            raise NotImplementedError(f"the CUDA stand-in did not expect autocast to call {op}")
        return _Placeholder(kwargs["dtype"])


class _Redispatched(Exception):
    """Carries the call that the autocast kernel redispatched."""


def _stop(op: Any, *args: Any, **kwargs: Any) -> None:
    raise _Redispatched(op, by_name(op, args, kwargs))


@functools.cache
def _stop_below_autocast(name: str) -> None:
    for op in overloads(name):
        register(op, "AutogradCUDA", _stop)


def _placeholders(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_placeholders(part) for part in value]
    return _Placeholder(value.dtype) if isinstance(value, Tensor) else value


def _dtypes(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_dtypes(part) for part in value]
    return value.dtype if isinstance(value, Tensor) else None


def ask(op: Any, given: Mapping[str, Any]) -> Rule:
    _stop_below_autocast(op.overloadpacket.__name__)
    with unobserved(), torch._C._SetExcludeDispatchKeyGuard(Key.AutocastCUDA, False):
        try:
            op(**{name: _placeholders(value) for name, value in given.items()})
        except _Redispatched as call:
            target, passed = call.args
        else:
            raise NotImplementedError(f"the CUDA stand-in found no autocast rule for {op}")
        dtypes = {name: _dtypes(passed[name]) for name in given if name in passed}
    return Rule(
        target,
        {name: new for name, new in dtypes.items() if new != _dtypes(given[name])},
        {name: value for name, value in passed.items() if given.get(name) is None},
    )
