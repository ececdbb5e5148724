"""The user's files: runs their edited text in place of them, and finds their lines on a stack."""

from __future__ import annotations

import ast
import base64
import builtins
import inspect
import io
import itertools
import linecache
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.machinery import SourceFileLoader
from importlib.util import decode_source
from types import CodeType, FrameType
from typing import Any

from .patching import Function, around

Line = tuple[Any, ...]
"""A path and a line. For an expression, also its column, last line and end column."""

_QUOTED_FRAME = re.compile(r'File "([^"\n]+)", line (\d+)')


def override_configs(configs: Mapping[str, Sequence[Any]], files: Files) -> None:
    """Make `open` read the edited copy of a config, for the real paths that have one."""

    def open_copy(original: Function, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if isinstance(file, (str, bytes, os.PathLike)) and set(mode) <= set("rbt"):
            path, copy = configs.get(files.real_path(os.fsdecode(file)), (None, None))
            if path:
                files.loaded(path)
            file = copy or file
        return original(file, mode, *args, **kwargs)

    for home in (builtins, io) if configs else ():
        around(home, "open")(open_copy)


class Files:
    def __init__(
        self,
        paths: Mapping[str, str],
        overrides: Mapping[str, str],
        real_path: Callable[[str], str],
    ) -> None:
        """`paths` maps real paths to workspace paths, and `overrides` maps those to base64 text."""
        self._paths = paths
        self.real_path = real_path
        self._overrides = {path: base64.b64decode(data) for path, data in overrides.items()}
        self._known: dict[str, str | None] = {}
        self.loaded: Callable[[str], None] = lambda _path: None
        self.transform: Callable[[ast.Module, str], ast.Module] = lambda tree, _filename: tree
        """Is applied to the syntax tree of each of the user's files before it is compiled."""

    def path(self, filename: str) -> str | None:
        """The workspace's name for a file, if it is one of the user's."""
        try:
            return self._known[filename]
        except KeyError:
            path = self._known[filename] = self._paths.get(self.real_path(filename))
            return path

    def text(self, filename: Any) -> bytes | None:
        """The text to run in place of a file, if the migration changed it."""
        return self._overrides.get(self.path(os.fsdecode(filename)) or "")

    def parse(self, text: bytes, filename: str) -> ast.Module:
        return self.transform(ast.parse(text, filename), filename)

    def install_overrides(self) -> None:
        """Make imports, `runpy` and `inspect` see the edited text."""

        @around(SourceFileLoader, "get_code")
        def get_code(original: Function, loader: Any, name: str) -> Any:
            path = self.path(loader.path)
            if path is None:
                return original(loader, name)
            self.loaded(path)
            if (text := self._overrides.get(path)) is None:
                text = loader.get_data(loader.path)
            return compile(self.parse(text, loader.path), loader.path, "exec", dont_inherit=True)

        @around(io, "open_code")
        def open_code(original: Function, path: str) -> Any:
            text = self.text(path)
            return original(path) if text is None else io.BytesIO(text)

        # TorchScript and AutoGraph recompile functions from the lines in this cache.
        @around(linecache, "updatecache")
        def updatecache(original: Function, filename: str, *args: Any, **kwargs: Any) -> Any:
            text = self.text(filename) if filename else None
            if text is None:
                return original(filename, *args, **kwargs)
            lines = io.StringIO(decode_source(text).rstrip("\n") + "\n").readlines()
            linecache.cache[filename] = (len(text), None, lines, filename)
            return lines

    def _frames(self) -> Iterator[tuple[str, FrameType]]:
        """The user's frames on the stack, innermost first, each with its file's path."""
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            if path := self.path(frame.f_code.co_filename):
                yield path, frame
            frame = frame.f_back

    def stack(self) -> tuple[Line, ...]:
        """The user's lines that led to this call, innermost first."""
        return tuple((path, frame.f_lineno) for path, frame in self._frames())

    def line(self) -> Line | None:
        """The innermost of the user's lines that led to this call."""
        return next(((path, frame.f_lineno) for path, frame in self._frames()), None)

    def construction_stack(self, instance: object) -> tuple[Line, ...]:
        """Like `stack`, but without the frames of the `__init__` methods of `instance`."""
        frames = (each for each in self._frames() if not _initialises(each[1], instance))
        return tuple((path, frame.f_lineno) for path, frame in frames)

    def quoted(self, traceback: str) -> list[Line]:
        """The user's lines in the text of a traceback, innermost last."""
        frames = _QUOTED_FRAME.findall(traceback)
        return [(path, int(line)) for name, line in frames if (path := self.path(name))]

    def definition(self, function: Any) -> Line | None:
        """Where a function begins, if the user wrote it."""
        is_plain = inspect.isfunction(function) or inspect.ismethod(function)
        code = getattr(inspect.unwrap(function), "__code__", None) if is_plain else None
        path = self.path(code.co_filename) if code else None
        return (path, code.co_firstlineno) if code and path else None


def _initialises(frame: FrameType, instance: object) -> bool:
    code = frame.f_code
    is_init = code.co_name == "__init__" and code.co_argcount > 0
    return is_init and frame.f_locals.get(code.co_varnames[0]) is instance


def instruction_span(code: CodeType, offset: int) -> tuple[Any, ...] | None:
    """An instruction's line, column, last line and end column. None before Python 3.11."""
    if not hasattr(code, "co_positions") or offset < 0:
        return None
    line, last, column, end = next(itertools.islice(code.co_positions(), offset // 2, None))
    return None if None in (line, last, column, end) else (line, column, last, end)
