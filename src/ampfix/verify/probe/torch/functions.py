"""Wraps torch's built-in functions, which torch itself recognises by identity."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from ..patching import BuiltinWrapper, Function


class _Replacement(BuiltinWrapper):
    """It equals the original, which is what `__torch_function__` is given.

    So it also matches in torch's tables, such as that of the functions which obey
    `with torch.device(...)`.
    """

    def __eq__(self, other: object) -> bool:
        return other is self or self._original == other

    def __hash__(self) -> int:
        return hash(self._original)


def around_builtin(torch: Any, name: str) -> Callable[[Function], None]:
    """Like `patching.around`, for a built-in function of `torch` that TorchScript may know."""

    def patch(advice: Function) -> None:
        if not hasattr(torch, name):
            return
        original = getattr(torch, name)
        operator = torch.jit._builtins._find_builtin(original)
        replacement = _Replacement(original, advice, "torch")
        setattr(torch, name, replacement)
        if operator:
            torch.jit._builtins._register_builtin(replacement, operator)

    return patch


class _Methods(list):  # type: ignore[type-arg]
    def __contains__(self, method: Any) -> bool:
        return super().__contains__(inspect.unwrap(method))


def see_through_wrappers(torch: Any) -> None:
    """Let a lazy module's weights accept the wrapped versions of the methods that they allow."""
    lazy = torch.nn.parameter.UninitializedTensorMixin
    lazy._allowed_methods = _Methods(lazy._allowed_methods)
