"""The user's files: serving their migrated text, and finding them on a stack."""

from __future__ import annotations

import ast
import base64
import builtins
import inspect
import io
import linecache
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import SourceFileLoader
from importlib.util import decode_source
from types import FrameType
from typing import Any

from .patching import Function, around

Line = tuple[Any, ...]
"""A path and a line. An expression also has its column, its last line and its end there."""

_QUOTED_FRAME = re.compile(r'File "([^"\n]+)", line (\d+)')


def serve_configs(configs: Mapping[str, Sequence[Any]], files: Files) -> None:
    """Whoever opens one of these real paths for reading gets its copy, if it has one."""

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
        self, paths: Mapping[str, str], served: Mapping[str, str], real_path: Callable[[str], str]
    ) -> None:
        """`paths` takes real paths to the workspace's; `served` takes those to text in base64."""
        self._paths = paths
        self.real_path = real_path
        self._served = {path: base64.b64decode(data) for path, data in served.items()}
        self._known: dict[str, str | None] = {}
        self.loaded: Callable[[str], None] = lambda _path: None
        self.transform: Callable[[ast.Module, str], ast.Module] = lambda tree, _filename: tree
        """What is done to each of the user's files as it is compiled."""

    def path(self, filename: str) -> str | None:
        """The workspace's name for a file, if it is one of the user's."""
        try:
            return self._known[filename]
        except KeyError:
            path = self._known[filename] = self._paths.get(self.real_path(filename))
            return path

    def text(self, filename: Any) -> bytes | None:
        """What to run in place of a file, if the migration changed it."""
        return self._served.get(self.path(os.fsdecode(filename)) or "")

    def parse(self, text: bytes, filename: str) -> ast.Module:
        return self.transform(ast.parse(text, filename), filename)

    def serve(self) -> None:
        """Give the migrated text to imports, to `runpy`, and to whatever uses `inspect`."""

        @around(SourceFileLoader, "get_code")
        def get_code(original: Function, loader: Any, name: str) -> Any:
            path = self.path(loader.path)
            if path is None:
                return original(loader, name)
            self.loaded(path)
            text = self._served[path] if path in self._served else loader.get_data(loader.path)
            return compile(self.parse(text, loader.path), loader.path, "exec", dont_inherit=True)

        @around(io, "open_code")
        def open_code(original: Function, path: str) -> Any:
            text = self.text(path)
            return original(path) if text is None else io.BytesIO(text)

        # TorchScript and AutoGraph compile functions anew, from the lines that they find here.
        @around(linecache, "updatecache")
        def updatecache(original: Function, filename: str, *args: Any, **kwargs: Any) -> Any:
            text = self.text(filename) if filename else None
            if text is None:
                return original(filename, *args, **kwargs)
            lines = io.StringIO(decode_source(text).rstrip("\n") + "\n").readlines()
            linecache.cache[filename] = (len(text), None, lines, filename)
            return lines

    def stack(self) -> tuple[Line, ...]:
        """The user's lines that led to this call, innermost first."""
        lines = []
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            if path := self.path(frame.f_code.co_filename):
                lines.append((path, frame.f_lineno))
            frame = frame.f_back
        return tuple(lines)

    def line(self) -> Line | None:
        """The first of `stack`."""
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            if path := self.path(frame.f_code.co_filename):
                return path, frame.f_lineno
            frame = frame.f_back
        return None

    def builder(self, instance: object) -> tuple[Line, ...]:
        """As `stack`, from the line that constructs `instance` and not from its `__init__`."""
        lines = []
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            code = frame.f_code
            if path := self.path(code.co_filename):
                is_own = code.co_name == "__init__" and code.co_argcount > 0
                if not (is_own and frame.f_locals.get(code.co_varnames[0]) is instance):
                    lines.append((path, frame.f_lineno))
            frame = frame.f_back
        return tuple(lines)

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
