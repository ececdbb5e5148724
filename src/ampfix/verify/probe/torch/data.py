"""Records the dtypes that reach torch: at each conversion, and in each field of a Dataset item."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import sys
from collections.abc import Iterator, Mapping
from types import CodeType, FrameType
from typing import Any

from ..files import instruction_span
from ..journal import Journal
from ..patching import Function, around
from ..tensors import dtype_name
from .functions import around_builtin

_CONVERSIONS = ("from_numpy", "tensor", "as_tensor", "asarray")
_COLLATED = {float: "float64", int: "int64", bool: "bool", complex: "complex128", str: "str"}
_FIRST_ITEMS, _EVERY = 256, 16
"""All of a Dataset's first items are inspected, and after them every `_EVERY`th."""


def watch_conversions(torch: Any, journal: Journal) -> None:
    seen: set[tuple[str, int, int, Any]] = set()
    as_tensor = torch.as_tensor

    def note(function: str, frame: FrameType, path: str, dtype: Any) -> None:
        span = instruction_span(frame.f_code, frame.f_lasti)
        journal.write(
            "conversion",
            function=function,
            path=path,
            line=frame.f_lineno,
            end=span[2:] if span else None,
            order=frame.f_lasti,
            dtype=dtype_name(dtype),
        )

    def convert(original: Function, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        frame = sys._getframe(2)
        path = journal.files.path(frame.f_code.co_filename)
        if path is None:
            return result
        dtype = result.dtype
        if len(args) > 1 or "dtype" in kwargs:
            # The migration may have added that argument. What counts is the dtype without it.
            data = args[0] if args else kwargs.get("data", kwargs.get("obj"))
            dtype = getattr(data, "dtype", None)
            if dtype is None:
                with contextlib.suppress(Exception):
                    dtype = as_tensor(data).dtype
        key = (path, id(frame.f_code), frame.f_lasti, dtype)
        if dtype is not None and key not in seen:
            seen.add(key)
            note(original.__name__, frame, path, dtype)
        return result

    for name in _CONVERSIONS:
        around_builtin(torch, name)(convert)


def _fields(item: Any, key: tuple[int | str, ...] = ()) -> Iterator[tuple[Any, Any]]:
    """The path to each field of an item, and the dtype that the default collate would give it."""
    if hasattr(item, "dtype"):
        yield key, item.dtype
    elif isinstance(item, (tuple, list, Mapping)) and len(key) < 4:
        parts = item.items() if isinstance(item, Mapping) else enumerate(item)
        for name, part in itertools.islice(parts, 64):
            if isinstance(name, (int, str)):
                yield from _fields(part, (*key, name))
    else:
        yield key, _COLLATED.get(type(item), "object")


def _definition(method: Any) -> CodeType | None:
    """The code of a `def __getitem__`, behind any decorators."""
    method = inspect.unwrap(method)
    candidates = [method]
    for cell in getattr(method, "__closure__", None) or ():
        with contextlib.suppress(ValueError):
            candidates.append(cell.cell_contents)
    codes = (item.__code__ for item in candidates if inspect.isfunction(item))
    return next((code for code in codes if code.co_name == "__getitem__"), None)


def watch_datasets(torch: Any, journal: Journal) -> None:
    watched: set[Function] = set()

    def watch(owner: Any) -> None:
        method = vars(owner).get("__getitem__")
        if not inspect.isfunction(method) or method in watched:
            return
        code = _definition(method)
        path = journal.files.path(code.co_filename) if code else None
        if code is None or path is None:
            return
        line, counter = code.co_firstlineno, itertools.count()
        seen: set[tuple[Any, Any]] = set()

        @functools.wraps(method)
        def get_item(*args: Any, **kwargs: Any) -> Any:
            item = method(*args, **kwargs)
            number = next(counter)
            if number < _FIRST_ITEMS or number % _EVERY == 0:
                with contextlib.suppress(Exception):
                    for key, dtype in set(_fields(item)) - seen:
                        seen.add((key, dtype))
                        name = dtype_name(dtype)
                        journal.write("field", path=path, line=line, key=key, dtype=name)
            return item

        watched.add(get_item)
        owner.__getitem__ = get_item

    def watch_with_bases(owner: type) -> None:
        for base in owner.__mro__:
            watch(base)

    data = torch.utils.data

    def subclassed(owner: type, /, **kwargs: Any) -> None:
        super(data.Dataset, owner).__init_subclass__(**kwargs)
        watch_with_bases(owner)

    data.Dataset.__init_subclass__ = classmethod(subclassed)

    # A loader takes anything that has a `__getitem__`, also inside a Subset.
    @around(data.DataLoader, "__iter__")
    def iterate(original: Function, loader: Any) -> Any:
        dataset = loader.dataset
        while isinstance(dataset, data.Subset):
            dataset = dataset.dataset
        watch_with_bases(type(dataset))
        return original(loader)
