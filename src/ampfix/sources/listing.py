"""The names of the files under a folder, less those that git ignores."""

from __future__ import annotations

import os
import subprocess
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from ampfix.sources import kinds
from ampfix.sources.selection import Selection

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

    Ignores = tuple[tuple[str, GitIgnoreSpec], ...]

_MAX_SAMPLED = 300
"""How many entries of a folder that is passed over are looked at, to tell if it holds code."""


def _git_files(folder: Path, *options: str) -> list[str] | None:
    # Not through GitPython, whose import takes longer than a small run does.
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--exclude-standard"]
    # Inside a git hook these are set, and would make git take `folder` for something else.
    environment = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE")}
    try:
        done = subprocess.run(
            [*command, *options], cwd=folder, env=environment, capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError):
        return None
    return os.fsdecode(done.stdout).split("\0")[:-1]


def from_git(top: Path, prefix: str, selection: Selection) -> list[str] | None:
    """The files of the work tree at `top`, each after `prefix`; None if git cannot say."""
    if (names := _git_files(top, "--cached", "--others")) is None:
        return None
    for name in _git_files(top, "--others", "--ignored", "--directory") or ():
        _pass_over(top / name, prefix + name, kinds.IGNORED, selection)
    for name in names:
        if name.endswith("/"):
            _pass_over(top / name, prefix + name, kinds.SUBMODULE, selection)
    return [prefix + name for name in names]


def outside_sparse_checkout(top: Path) -> set[Path]:
    """The files that the work tree at `top` tracks, but that git may have left off the disk."""
    return {top / entry[2:] for entry in _git_files(top, "-t") or () if entry.startswith("S ")}


def _pass_over(place: Path, path: str, reason: str, selection: Selection) -> None:
    if not path.endswith("/"):
        if kinds.kind_of(path) in ("python", "notebook"):
            selection.pass_over(path, reason)
    elif _is_environment(place):
        selection.pass_over(path, kinds.ENVIRONMENT)
    elif selection.covers(path) and holds_code(place):
        selection.pass_over(path, kinds.folder_reason(path[:-1]) or reason)


def _is_environment(folder: Path) -> bool:
    return any(os.path.exists(folder / mark) for mark in kinds.ENVIRONMENT_MARKS)


def holds_code(folder: Path) -> bool:
    """Whether Python is to be seen near the top of `folder`, which may be a huge data set."""
    return any(name.endswith((".py", ".ipynb")) for name in islice(_names(folder), _MAX_SAMPLED))


def _names(top: Path) -> Iterator[str]:
    queue = deque([str(top)])
    while queue:
        try:
            with os.scandir(queue.popleft()) as entries:
                for entry in entries:
                    yield entry.name
                    is_cache = kinds.folder_reason(entry.name) == kinds.CACHE
                    if entry.is_dir(follow_symlinks=False) and not is_cache:
                        queue.append(entry.path)
        except OSError:
            continue


def from_disk(top: Path, prefix: str, selection: Selection, limit: int | None = None) -> list[str]:
    """The files under `top`, each after `prefix`: nearest first, to about `limit` entries."""
    found: list[str] = []
    queue: deque[tuple[Path, str, Ignores]] = deque([(top, prefix, ())])
    while queue and (limit is None or len(found) + len(queue) < limit):
        folder, base, ignores = queue.popleft()
        try:
            with os.scandir(folder) as scan:
                entries = sorted(scan, key=lambda entry: entry.name)
        except OSError as error:
            selection.skip(base or ".", f"cannot be listed: {error.strerror}")
            continue
        if any(entry.name == ".gitignore" for entry in entries):
            ignores = (*_read_ignores(folder, base), *ignores)
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            path = base + entry.name + "/" * is_folder
            if _is_ignored(path, ignores):
                _pass_over(folder / entry.name, path, kinds.IGNORED, selection)
            elif not is_folder:
                found.append(path)
            elif kinds.folder_reason(path[:-1]) or _is_environment(folder / entry.name):
                _pass_over(folder / entry.name, path, kinds.ENVIRONMENT, selection)
            else:
                queue.append((folder / entry.name, path, ignores))
    return found


def _read_ignores(folder: Path, base: str) -> Ignores:
    from pathspec import GitIgnoreSpec

    def is_valid(line: str) -> bool:
        try:
            GitIgnoreSpec.from_lines([line])
        except ValueError:  # To git, a malformed pattern matches nothing.
            return False
        return True

    try:
        text = (folder / ".gitignore").read_text("utf-8-sig", "surrogateescape")
    except OSError:
        return ()
    return ((base, GitIgnoreSpec.from_lines(filter(is_valid, text.split("\n")))),)


def _is_ignored(path: str, ignores: Ignores) -> bool:
    """The nearest `.gitignore` that has a word to say decides."""
    verdicts = (spec.check_file(path[len(base) :]).include for base, spec in ignores)
    return next((verdict for verdict in verdicts if verdict is not None), False)
