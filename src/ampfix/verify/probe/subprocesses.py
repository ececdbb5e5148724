"""Installs the probe in worker processes, and in the ranks that `torchrun` and the like start."""

from __future__ import annotations

import contextlib
import multiprocessing.process
import multiprocessing.spawn
import os
import re
import runpy
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator
from typing import Any

from .files import Files
from .journal import Journal
from .launch import LAUNCHERS
from .patching import Function, around
from .redirection import is_path

_LAUNCHER = os.path.join(os.path.dirname(__file__), "launch.py")
_FLAGS = ("-u", "-B", "-O", "-OO", "-s", "-E")
_LAUNCHERS = (*LAUNCHERS.values(), "torch.distributed.launch")
_WORD = re.compile(r"[\w./-]+")


class _StartsProbe:
    """Unpickling this installs the probe in a spawned worker, before it imports the program."""

    def __init__(self, plan_file: str) -> None:
        self.plan_file = plan_file

    def __reduce__(self) -> tuple[Any, ...]:
        return runpy.run_path, (_LAUNCHER, {"PLAN": self.plan_file}, "__ampfix_worker__")


def install(
    plan_file: str, journal: Journal, paths: Collection[str], finish: Callable[[], None]
) -> None:
    """`paths` are the workspace's Python files. `finish` is called as a worker's work ends."""
    files = journal.files

    def note_unprobed(command: Any, folder: Any = None) -> None:
        words = command if isinstance(command, (list, tuple)) else [command]
        text = " ".join(os.fsdecode(word) for word in words if is_path(word))
        for name in _scripts_in(text, os.fsdecode(folder or "")):
            # The command may change its folder first.
            end = "/" + os.path.normpath(name).rpartition("../")[2]
            same_name = [path for path in paths if f"/{path}".endswith(end)]
            known = files.path(os.path.join(os.fsdecode(folder or ""), name))
            for path in [known] if known else same_name:
                journal.once("unprobed-script", path=path)

    @around(os, "system")
    def system(original: Function, command: Any) -> Any:
        note_unprobed(command)
        return original(command)

    @around(multiprocessing.spawn, "get_preparation_data")
    def with_probe(original: Function, name: str) -> Any:
        return {**original(name), "ampfix": _StartsProbe(plan_file)}

    @around(multiprocessing.process.BaseProcess, "run")
    def run(original: Function, process: Any) -> None:
        original(process)
        finish()

    @around(subprocess.Popen, "__init__")
    def start(original: Function, process: Any, args: Any, *rest: Any, **kwargs: Any) -> None:
        position = None
        if isinstance(args, (list, tuple)) and all(isinstance(a, (str, os.PathLike)) for a in args):
            words = [os.fspath(word) for word in args]
            if position := _program_in(words, files, kwargs.get("cwd")):
                args = [*words[:position], _LAUNCHER, plan_file, *words[position:]]
        if not position:
            note_unprobed(args, kwargs.get("cwd"))
        original(process, args, *rest, **kwargs)


def _scripts_in(command: str, folder: str, depth: int = 3) -> Iterator[str]:
    """The Python files that a command names, directly or through shell scripts."""
    words = _WORD.findall(command)
    for before, word in zip(["", *words], words):
        if word.endswith(".py"):
            yield word
        elif before == "-m":
            yield from (word.replace(".", "/") + end for end in (".py", "/__main__.py"))
        elif word.endswith(".sh") and depth:
            script = os.path.join(folder, word)
            with contextlib.suppress(OSError), open(script, errors="replace") as file:
                yield from _scripts_in(file.read(), folder, depth - 1)


def _program_in(words: list[str], files: Files, folder: Any) -> int | None:
    """The index at which the user's program begins, if a command runs it with this Python."""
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
