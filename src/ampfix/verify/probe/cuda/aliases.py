"""Replaces torch's classes that take a device. They are written in C++, and cannot be patched."""

from __future__ import annotations

from typing import Any

from ..patching import Alias, Function, around
from .dispatch import torch


def replace(owner: Any, name: str, real: Any, construct: Function) -> None:
    alias = Alias(name, (), {"real": real, "construct": construct, "__module__": owner.__name__})
    setattr(owner, name, alias)
    if owner is not torch:
        return
    # TorchScript recognises such a class by identity, in annotations and in calls.
    if operator := torch.jit._builtins._find_builtin(real):
        torch.jit._builtins._register_builtin(alias, operator)

    @around(torch.jit.annotations, "try_ann_to_type")
    def read(original: Function, annotation: Any, *args: Any, **kwargs: Any) -> Any:
        return original(alias if annotation is real else annotation, *args, **kwargs)
