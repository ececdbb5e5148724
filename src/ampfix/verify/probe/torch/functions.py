"""Replacing torch's built-in functions, which torch itself knows by identity."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from ..patching import Function


class _Replacement:
    """Like a built-in function, it is pickled by name and does not become a class's method.

    It equals the original, which is what `__torch_function__` is given. So it can stand for that in
    a table, such as that of the functions which obey `with torch.device(...)`.
    """

    def __init__(self, original: Function, advice: Function) -> None:
        functools.update_wrapper(self, original)
        self._original, self._advice = original, advice

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._advice(self._original, *args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return other is self or self._original == other

    def __hash__(self) -> int:
        return hash(self._original)

    def __reduce__(self) -> str:
        return self._original.__name__


def around_builtin(torch: Any, name: str) -> Callable[[Function], None]:
    """Send calls of `torch.name`, if there is one, to a function that gets the original first."""

    def patch(advice: Function) -> None:
        if not hasattr(torch, name):
            return
        original = getattr(torch, name)
        operator = torch.jit._builtins._find_builtin(original)
        replacement = _Replacement(original, advice)
        replacement.__module__ = "torch"
        setattr(torch, name, replacement)
        if operator:
            torch.jit._builtins._register_builtin(replacement, operator)

    return patch


class _Methods(list):  # type: ignore[type-arg]
    def __contains__(self, method: Any) -> bool:
        return super().__contains__(inspect.unwrap(method))


def see_through_wrappers(torch: Any) -> None:
    """A lazy module's weights allow only a few of a tensor's methods, such as `to`."""
    lazy = torch.nn.parameter.UninitializedTensorMixin
    lazy._allowed_methods = _Methods(lazy._allowed_methods)
