"""Prepares the mirror for the commands that a program starts, which have no probe."""

from __future__ import annotations

import contextlib
import os
import shlex
import subprocess
from collections.abc import Iterator
from typing import Any

from .journal import Journal
from .mirror import Mirror
from .patching import Function, around
from .redirection import direct, is_path

_REDIRECTS = (">", ">>", "&>", "&>>", ">|")
_ENDS = (";", "&&", "||", "|", "&", "<")


def watch(mirror: Mirror, journal: Journal) -> None:
    """Copy into the mirror the files that a command obviously writes, and report a failure.

    The sandbox refuses a write silently, and the program may discard the command's error output.
    """

    def prepare(words: list[str], folder: str) -> None:
        with direct():
            for target in _targets(words, folder):
                with contextlib.suppress(OSError):
                    mirror.for_writing(target)

    def report(words: list[str], folder: str) -> None:
        with direct():
            for word in words[1:]:
                path = mirror.for_reading(os.path.join(folder, word.rpartition("=")[2]))
                real = os.path.realpath(path)
                if os.path.isfile(real) and not (mirror.contains(real) or mirror.is_writable(real)):
                    journal.once("command-failed", command=os.path.basename(words[0]), path=real)

    @around(os, "system")
    def system(original: Function, command: Any) -> Any:
        prepare(words := _words(command, True), "")
        if status := original(command):
            report(words, "")
        return status

    @around(subprocess.Popen, "__init__")
    def start(original: Function, process: Any, args: Any, *rest: Any, **kwargs: Any) -> None:
        command = _words(args, bool(kwargs.get("shell"))), os.fsdecode(kwargs.get("cwd") or "")
        prepare(*command)
        process._ampfix_command = command
        original(process, args, *rest, **kwargs)

    @around(subprocess.Popen, "wait")
    def wait(original: Function, process: Any, *args: Any, **kwargs: Any) -> Any:
        status = original(process, *args, **kwargs)
        if status > 0 and (command := getattr(process, "_ampfix_command", None)):
            report(*command)
        return status


def _words(command: Any, is_for_shell: bool) -> list[str]:
    given = command if isinstance(command, (list, tuple)) else [command]
    words = [os.fsdecode(word) for word in given if is_path(word)]
    if not (is_for_shell and words):
        return words
    lexer = shlex.shlex(words[0], posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return []


def _targets(words: list[str], folder: str) -> Iterator[str]:
    """The files that a shell command redirects its output to, and those that `cp` writes."""
    command: list[str] = []
    for before, word, after in zip(["", *words], [*words, ";"], [*words[1:], "", ""]):
        if before in _REDIRECTS:
            yield os.path.join(folder, word)
        elif word in _ENDS:
            if command[:1] == ["cp"] and len(command) > 2:
                target = os.path.join(folder, command[-1])
                names = map(os.path.basename, command[1:-1]) if os.path.isdir(target) else ()
                yield from [os.path.join(target, name) for name in names] or [target]
            command = []
        elif not (word.startswith("-") or ">" in word + before or (word == "2" and ">" in after)):
            command.append(word)
