"""Passes the probe on to workers, and to the ranks that a launcher such as `torchrun` starts."""

from __future__ import annotations

import multiprocessing.process
import multiprocessing.spawn
import os
import runpy
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from .files import Files
from .patching import Function, around

_LAUNCHER = os.path.join(os.path.dirname(__file__), "launch.py")
_FLAGS = ("-u", "-B", "-O", "-OO", "-s", "-E")
_LAUNCHERS = ("torch.distributed.run", "torch.distributed.launch", "accelerate.commands.launch")


class _StartsProbe:
    """Unpickling this installs the probe in a spawned worker, before it imports the program."""

    def __init__(self, plan_file: str) -> None:
        self.plan_file = plan_file

    def __reduce__(self) -> tuple[Any, ...]:
        return runpy.run_path, (_LAUNCHER, {"PLAN": self.plan_file}, "__ampfix_worker__")


def follow(plan_file: str, files: Files, finish: Callable[[], None]) -> None:
    """`finish` is called as a worker's work ends."""

    @around(multiprocessing.spawn, "get_preparation_data")
    def with_probe(original: Function, name: str) -> Any:
        return {**original(name), "ampfix": _StartsProbe(plan_file)}

    @around(multiprocessing.process.BaseProcess, "run")
    def run(original: Function, process: Any) -> None:
        original(process)
        finish()

    @around(subprocess.Popen, "__init__")
    def start(original: Function, process: Any, args: Any, *rest: Any, **kwargs: Any) -> None:
        if isinstance(args, (list, tuple)) and all(isinstance(a, (str, os.PathLike)) for a in args):
            words = [os.fspath(word) for word in args]
            if position := _program_in(words, files, kwargs.get("cwd")):
                args = [*words[:position], _LAUNCHER, plan_file, *words[position:]]
        original(process, args, *rest, **kwargs)


def _program_in(words: list[str], files: Files, folder: Any) -> int | None:
    """Where the user's program begins in a command, if that runs it with this Python."""
    if not words or words[0] != sys.executable:
        return None
    position = next((n for n, word in enumerate(words) if n and word not in _FLAGS), None)
    if position is None:
        return None
    names = [words[position]]
    if words[position] == "-m" and words[position + 1 :]:
        if words[position + 1] in _LAUNCHERS:
            return position
        stem = words[position + 1].replace(".", os.sep)
        ends = (".py", f"{os.sep}__main__.py")
        names = [os.path.join(top, stem + end) for top in ("", *sys.path) for end in ends]
    return position if any(files.path(os.path.join(folder or "", n)) for n in names) else None
