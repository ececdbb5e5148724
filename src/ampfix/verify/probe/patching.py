"""Monkey-patching: wrapping functions, and doing so once their module has been imported."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from importlib.machinery import ModuleSpec
from typing import Any

Function = Callable[..., Any]


def around(owner: Any, name: str) -> Callable[[Function], Function]:
    """A decorator that wraps `owner.name`, if it exists. The wrapper gets the original first."""

    def patch(advice: Function) -> Function:
        original = getattr(owner, name, None)
        if original is None:
            return advice

        @functools.wraps(original)
        def patched(*args: Any, **kwargs: Any) -> Any:
            return advice(original, *args, **kwargs)

        # AutoGraph calls a function with this mark as it is, and does not convert it.
        patched.autograph_info__ = None  # type: ignore[attr-defined]
        # Keras inspects constructors with `getfullargspec`, which ignores `__wrapped__`.
        with contextlib.suppress(TypeError, ValueError):
            patched.__signature__ = inspect.signature(original)  # type: ignore[attr-defined]
        setattr(owner, name, patched)
        return patched

    return patch


class BuiltinWrapper:
    """Wraps a built-in function. Like one, it is pickled by name and never becomes a method."""

    def __init__(self, original: Function, advice: Function, module: str) -> None:
        functools.update_wrapper(self, original)
        self.__module__, self._original, self._advice = module, original, advice

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._advice(self._original, *args, **kwargs)

    def __reduce__(self) -> str:
        return self._original.__name__


@contextlib.contextmanager
def temporarily(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Set an attribute for the duration of a `with` block."""
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


class Alias(type):
    """A stand-in for the native class `real`, which creates instances through `construct`."""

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


class ImportWatcher:
    """A finder that calls a hook with each of some modules, once that is fully imported."""

    def __init__(self, hooks: Mapping[str, Callable[[Any], None]]) -> None:
        self._hooks = dict(hooks)
        self._finding: set[str] = set()
        self._importing = 0

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        self.catch_up()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._hooks or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding.discard(name)
        if spec is not None and spec.loader is not None:
            around(spec.loader, "exec_module")(self._execute)
        return spec

    def _execute(self, original: Function, module: Any) -> None:
        self._importing += 1
        try:
            original(module)
        finally:
            self._importing -= 1
        self.catch_up()

    def catch_up(self) -> None:
        """Call the hooks of the modules that have been imported."""
        # TensorFlow and Keras import each other, so wait until the outermost import is done.
        for name in [] if self._importing else list(self._hooks):
            if sys.modules.get(name) is not None and name in self._hooks:
                self._hooks.pop(name)(sys.modules[name])
