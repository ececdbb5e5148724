"""Runs the program as `python SCRIPT` or `python -m MODULE` would, or a notebook from the top."""

from __future__ import annotations

import ast
import asyncio
import builtins
import importlib.util
import os
import runpy
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any

from .files import Files


class NoSuchModuleError(Exception):
    pass


def run(command: Sequence[str], files: Files, has_script_folder: bool) -> None:
    """Run the program. `command` is what would follow `python`."""
    is_module = command[0] == "-m"
    target, *arguments = command[is_module:]
    main = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    sys.modules["_ampfix_launch"], sys.modules["__main__"] = sys.modules["__main__"], main
    sys.argv[:] = [target, *arguments]
    if has_script_folder:
        sys.path.insert(0, os.getcwd() if is_module else os.path.dirname(os.path.realpath(target)))
    if is_module:
        _run_module(target)
    elif target.lower().endswith(".ipynb"):
        _run_notebook(main, os.path.abspath(target), files)
    else:
        _run_script(main, os.path.abspath(target))


def _run_script(main: ModuleType, filename: str) -> None:
    loader = SourceFileLoader("__main__", filename)
    vars(main).update(__file__=filename, __loader__=loader, __cached__=None)
    exec(loader.get_code("__main__") or "", vars(main))


def _run_module(name: str) -> None:
    try:
        spec = importlib.util.find_spec(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        spec = None
    if spec is None:
        raise NoSuchModuleError(name)
    runpy._run_module_as_main(name)  # type: ignore[attr-defined]


class _NoShell:
    """A replacement for IPython's shell that does nothing."""

    def __getattr__(self, _name: str) -> Any:
        return lambda *_args, **_kwargs: None


def _run_notebook(main: ModuleType, filename: str, files: Files) -> None:
    """Run a notebook's Python cells, with the magics masked, in its folder as Jupyter does."""
    os.chdir(os.path.dirname(filename))
    vars(main).update(display=lambda *values, **_: print(*values), get_ipython=_NoShell, _=[])
    files.loaded(files.path(filename) or "")
    tree = files.parse(files.text(filename) or b"", filename)
    # Any cell may begin with such an import.
    tree.body.sort(key=lambda statement: getattr(statement, "module", "") != "__future__")
    code = compile(tree, filename, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    if awaited := eval(code, vars(main)):
        asyncio.run(awaited)
