"""Substitutes for torch's classes that take a device. They are C++, and cannot be patched."""

from __future__ import annotations

from typing import Any

from ..patching import Function, around
from .dispatch import torch


class Alias(type):
    """Passes for the class `real`, and makes its instances through `construct`."""

    real: Any
    construct: Function

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return cls.construct(cls.real, *args, **kwargs)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, cls.real)

    def __subclasscheck__(cls, other: type) -> bool:
        return other == cls or issubclass(other, cls.real)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls.real

    def __hash__(cls) -> int:
        return hash(cls.real)

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.real, name)


def replace(owner: Any, name: str, real: Any, construct: Function) -> None:
    alias = Alias(name, (), {"real": real, "construct": construct, "__module__": owner.__name__})
    setattr(owner, name, alias)
    if owner is not torch:
        return
    # TorchScript knows such a class by identity, in annotations and in calls.
    if operator := torch.jit._builtins._find_builtin(real):
        torch.jit._builtins._register_builtin(alias, operator)

    @around(torch.jit.annotations, "try_ann_to_type")
    def read(original: Function, annotation: Any, *args: Any, **kwargs: Any) -> Any:
        return original(alias if annotation is real else annotation, *args, **kwargs)
