"""Delays the copy of a large file that is opened for update until its first write."""

from __future__ import annotations

import ctypes
import io
import mmap
import os
import weakref
from collections.abc import Callable
from typing import Any

from .patching import Function, around

_MAP_FIXED = 0x10
_OPERATORS = "add sub mul truediv floordiv mod pow and or xor lshift rshift".split()  # noqa: SIM905
_ARRAY_WRITERS = ("__setitem__", "flush", "fill", "sort", *(f"__i{name}__" for name in _OPERATORS))


def patch_memmap(is_unwritten: Callable[[Any], bool], numpy: Any) -> None:
    """Make `r+`, the default mode, map the original copy-on-write until the first write."""
    private: weakref.WeakKeyDictionary[mmap.mmap, tuple[str, int]] = weakref.WeakKeyDictionary()

    @around(numpy.memmap, "__new__")
    def new(original: Function, kind: type, filename: Any, *args: Any, **kwargs: Any) -> Any:
        given = dict(zip(("dtype", "mode", "offset", "shape", "order"), args), **kwargs)
        if given.get("mode", "r+") in ("r+", "readwrite") and is_unwritten(filename):
            try:
                array = original(kind, filename, **{**given, "mode": "c"})
            except ValueError:  # The shape is larger than the file, which must grow.
                return original(kind, filename, **given)
            start = array.offset - array.offset % mmap.ALLOCATIONGRANULARITY
            private[array._mmap], array.mode = (os.path.abspath(filename), start), "r+"
            return array
        return original(kind, filename, **given)

    def write(original: Function, array: Any, /, *args: Any, **kwargs: Any) -> Any:
        if array._mmap is not None and array._mmap in private:
            _share(array._mmap, *private.pop(array._mmap))
        return original(array, *args, **kwargs)

    for name in _ARRAY_WRITERS:
        around(numpy.memmap, name)(write)


def _share(mapping: mmap.mmap, path: str, start: int) -> None:
    """Replace a private mapping with a shared one of the run's copy, at the same address."""
    remap = ctypes.CDLL(None, use_errno=True).mmap
    remap.restype = ctypes.c_void_p
    remap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
    address = ctypes.addressof(ctypes.c_char.from_buffer(mapping))
    with open(os.open(path, os.O_RDWR), "r+b") as copy:
        access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | _MAP_FIXED
        if remap(address, len(mapping), access, flags, copy.fileno(), start) != address:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)


class _UpdatedFile(io.FileIO):
    """Reads the original until it is written to or its descriptor is requested."""

    def __init__(self, path: Any) -> None:
        super().__init__(path, "r+", opener=lambda name, _flags: os.open(name, os.O_RDONLY))
        self._original: Any = os.path.abspath(path)

    def fileno(self) -> int:
        if self._original:
            copy = os.open(self._original, os.O_RDWR)
            os.lseek(copy, self.tell(), os.SEEK_SET)
            os.dup2(copy, super().fileno(), inheritable=False)
            os.close(copy)
            self._original = None
        return super().fileno()

    def write(self, data: Any, /) -> int:
        self.fileno()
        return super().write(data)

    def truncate(self, size: int | None = None, /) -> int:
        self.fileno()
        return super().truncate(size)


def open_for_update(
    file: Any, mode: str, buffering: int = -1, *text: Any, **named: Any
) -> io.IOBase:
    """As `open`, for the mode `r+`."""
    raw = _UpdatedFile(os.fspath(file))
    if "b" in mode:
        return io.BufferedRandom(raw) if buffering else raw
    return io.TextIOWrapper(io.BufferedRandom(raw), *text, **named)
