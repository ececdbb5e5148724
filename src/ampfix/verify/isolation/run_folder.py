"""Sets up the mirror before a run, and afterwards collects the files that the run wrote."""

import contextlib
import os
import shutil
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import psutil

from ampfix.errors import AmpfixError
from ampfix.verify.isolation.caches import writable_caches
from ampfix.verify.probe.mirror import LARGE, Mirror, is_below, is_placeholder

_DEVICES = ("/dev", "/proc")
_SHARED_MEMORY = "/dev/shm"
_ELSEWHERE = "_elsewhere"

# Limits on what is mirrored in advance, for shell commands and native code with no hook.
_MOST_ENTRIES, _LARGEST_FOLDER, _MOST_BYTES = 5000, 1000, 4 << 20
_TOOL_FOLDERS = (".git", "__pycache__", "node_modules", ".mypy_cache", ".ruff_cache", ".tox")


class RunFolder:
    def __init__(self, folder: Path, root: Path, writable: Sequence[Path]) -> None:
        """`folder` is empty and in `writable`. `root` is the repository. All are real paths."""
        self._root = str(root)
        self._here = os.getcwd()
        self._temporary = os.path.realpath(tempfile.gettempdir())
        # The mirror's own path may be too long for the name of a socket.
        self._shortcut = os.path.join(self._temporary, folder.name)
        allowed = list(map(str, writable))
        roots = [self._root, self._here]
        for path in roots:
            if is_below(path, _DEVICES) and not is_below(path, allowed):
                raise AmpfixError(
                    f"cannot protect {path}, since a run must be able to write to shared memory; "
                    "run from a copy elsewhere, or accept changes to it with --allow-write"
                )
        self._folders = list(_small_folders(roots, allowed))
        inside = (os.scandir(path) for path in self._folders if is_below(path, [self._root]))
        links = [os.path.realpath(e) for entries in inside for e in entries if e.is_symlink()]
        self.writable = [*allowed, *_DEVICES, *writable_caches([self._root, *links])]
        shared = map(str, Path(_SHARED_MEMORY).glob("*"))
        self.arguments: list[Any] = [
            str(folder / "fs"),
            self.writable,
            [p for p in shared if not any(is_below(p, [a]) or is_below(a, [p]) for a in allowed)],
            [disk.mountpoint for disk in psutil.disk_partitions(True) if disk.fstype == "autofs"],
        ]
        """The arguments of `Mirror`, with which the probe makes its own."""
        self.mirror = Mirror(*self.arguments)

    @contextlib.contextmanager
    def laid_out(self) -> Iterator[tuple[str, dict[str, str]]]:
        """Yield the folder to start the program in, and the environment variables to set."""
        try:
            try:
                self._lay_out()
                here = self.mirror.for_writing(self._here)
                environment = {"PWD": here}
                if not is_below(self._temporary, self.writable):
                    temporary = self.mirror.for_writing(self._temporary)
                    for link in (self._shortcut, self.mirror.top + self._shortcut):
                        os.symlink(temporary, link)
                    environment["TMPDIR"] = self._shortcut
            except OSError as error:
                raise AmpfixError(
                    f"cannot prepare a run in {self._temporary}: {error.strerror}; "
                    "set TMPDIR to another folder"
                ) from None
            yield here, environment
        finally:
            for link in self.links_outside:
                Path(link).unlink(missing_ok=True)

    @property
    def links_outside(self) -> list[str]:
        """The paths to remove besides the folder."""
        return [self._shortcut] if os.path.islink(self._shortcut) else []

    def _lay_out(self) -> None:
        self.mirror.fill(self.mirror.top, "/")
        budget = _MOST_BYTES
        for folder in filter(self.mirror.contains, map(self.mirror.for_writing, self._folders)):
            for entry in list(os.scandir(folder)):
                with contextlib.suppress(OSError):
                    is_file = is_placeholder(entry.path) and entry.is_file()
                    if is_file and (size := entry.stat().st_size) < min(LARGE, budget):
                        budget -= size
                        self.mirror.materialise(entry.path)

    def gather(self, output: Path) -> None:
        """Move the files that the run wrote to `output`, except for temporary ones."""
        for file in _regular_files(self.mirror.top):
            original = self.mirror.original(file)
            if _is_written(file, original) and not self._is_temporary(original):
                is_in_repository = is_below(original, [self._root])
                name = os.path.relpath(original, self._root if is_in_repository else "/")
                target = output / ("" if is_in_repository else _ELSEWHERE) / name
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(file, target)

    def _is_temporary(self, path: str) -> bool:
        if not is_below(path, [self._temporary]) or is_below(self._temporary, [self._root]):
            return False
        first = Path(path).relative_to(self._temporary).parts[0]
        return not os.path.lexists(os.path.join(self._temporary, first))


def _regular_files(folder: str) -> Iterator[str]:
    """Like `os.walk`, but it does not follow placeholders to see whether they are folders."""
    for entry in list(os.scandir(folder)) if os.access(folder, os.R_OK | os.W_OK) else ():
        if entry.is_dir(follow_symlinks=False):
            yield from _regular_files(entry.path)
        elif entry.is_file(follow_symlinks=False):
            yield entry.path


def _is_written(file: str, original: str) -> bool:
    mirrored = os.stat(file)
    with contextlib.suppress(OSError):
        real = os.stat(original)
        return (mirrored.st_size, mirrored.st_mtime_ns) != (real.st_size, real.st_mtime_ns)
    return True


def _small_folders(roots: Sequence[str], allowed: Sequence[str]) -> Iterator[str]:
    """The real paths of the small folders in `roots` and behind their links, breadth first."""
    waiting, seen, budget = deque(roots), set(), _MOST_ENTRIES
    while waiting and budget > 0:
        folder = waiting.popleft()
        if folder in seen or is_below(folder, [*allowed, *_DEVICES]):
            continue
        seen.add(folder)
        with contextlib.suppress(OSError), os.scandir(folder) as listing:
            entries = list(islice(listing, _LARGEST_FOLDER + 1))
            names = {entry.name for entry in entries}
            is_bulk = len(entries) > _LARGEST_FOLDER or names & {"pyvenv.cfg", "conda-meta"}
            if is_bulk and folder not in roots:
                continue
            budget -= len(entries)
            yield folder
            inner = (e.path for e in entries if e.name not in _TOOL_FOLDERS and os.path.isdir(e))
            waiting.extend(sorted(map(os.path.realpath, inner)))
