"""Replacing one of torch's built-in functions, which torch itself knows by identity."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

from .patching import Function


class _Replacement:
    """Like a built-in function, it is pickled by name and does not become a class's method."""

    def __init__(self, original: Function, advice: Function) -> None:
        functools.update_wrapper(self, original)
        self._original, self._advice = original, advice

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._advice(self._original, *args, **kwargs)

    def __reduce__(self) -> str:
        return self._original.__name__


def constructors(torch: Any) -> set[Function]:
    """The functions that obey `with torch.device(...)`. torch collects them on first use."""
    if not hasattr(torch, "set_default_device"):
        return set()
    found: set[Function] = importlib.import_module("torch.utils._device")._device_constructors()
    return found


def around_builtin(torch: Any, name: str) -> Callable[[Function], None]:
    """Send calls of `torch.name`, if there is one, to a function that gets the original first."""

    def patch(advice: Function) -> None:
        if not hasattr(torch, name):
            return
        constructors(torch)  # They must be collected while they are still the originals.
        original = getattr(torch, name)
        operator = torch.jit._builtins._find_builtin(original)
        replacement = _Replacement(original, advice)
        replacement.__module__ = "torch"
        setattr(torch, name, replacement)
        if operator:
            torch.jit._builtins._register_builtin(replacement, operator)

    return patch
