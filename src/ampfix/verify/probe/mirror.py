"""A copy-on-write view of the file system, made of ordinary folders and links.

The mirror's `top` stands for `/`. What the run has not changed is a *placeholder*: a link to the
original. Before a write, each placeholder on the way is *expanded* into a folder of placeholders,
and the file's own is replaced by a copy. No original is ever opened for writing.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import fcntl
import os
import shutil
import stat
from collections.abc import Iterator, Sequence

LARGE = 1 << 20
"""From this many bytes on, a file is copied only if it is really written."""

_MARK = "/./"
"""A placeholder's target begins with this, which distinguishes it from the user's links."""

_MOST_LINKS = 40
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def is_below(path: str, folders: Sequence[str]) -> bool:
    return any(path == top or path.startswith(top.rstrip("/") + "/") for top in folders)


def link_target(path: str) -> str:
    """A link's target. Empty if the path is no link."""
    try:
        return os.readlink(path)
    except OSError:
        return ""


def is_placeholder(path: str) -> bool:
    return link_target(path).startswith(_MARK)


def is_large(path: str) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) >= LARGE


class Mirror:
    def __init__(
        self, top: str, writable: Sequence[str], protected: Sequence[str], automounts: Sequence[str]
    ) -> None:
        """Paths below `writable` are not mirrored, unless they are also below `protected`."""
        self.top = top
        self._writable = writable
        self._protected = protected
        self._automounts = automounts

    def contains(self, path: str) -> bool:
        return path == self.top or path.startswith(self.top + "/")

    def original(self, path: str) -> str:
        """The real path for a path in the mirror."""
        return (path[len(self.top) :] or "/") if self.contains(path) else path

    def is_writable(self, path: str) -> bool:
        return is_below(path, self._writable) and not any(
            is_below(path, [kept]) or is_below(kept, [path]) for kept in self._protected
        )

    def for_reading(self, path: str) -> str:
        """The path at which to read the program's `path`."""
        if ".." not in path:
            if not path.startswith("/") or self.contains(path) or self.is_writable(path):
                return path
            if os.path.lexists(self.top + path):
                return self.top + path
        return self.resolve(path, follow=False, expand=False)

    def for_writing(self, path: str, keep: bool = True) -> str:
        """The run's own file or folder for `path`. Without `keep`, a file starts empty."""
        found = self.resolve(path, follow=True)
        self.materialise(found, keep)
        return found

    def resolve(self, path: str, follow: bool, expand: bool = True) -> str:
        """Resolve a path as the kernel would, within the mirror. The result may be a placeholder.

        `follow` applies to a link at the end. With `expand`, the result's folder is a real one.
        """
        absolute = path if path.startswith("/") else f"{os.getcwd()}/{path}"
        parts = self.original(absolute).rstrip("/").split("/")[::-1]
        at, links = "", 0
        while parts:
            name = parts.pop()
            if name in ("", ".", ".."):
                at = at.rpartition("/")[0] if name == ".." else at
                continue
            folder, at = at, f"{at}/{name}"
            is_writable = self.is_writable(at)
            if is_writable and (".." not in parts or is_below(at, ("/proc", "/dev"))):
                return "/".join([at, *reversed(parts)])
            if not is_writable and not os.path.lexists(self.top + at):
                self._add_unlisted(folder or "/", at)
            target = link_target(at if is_writable else self.top + at)
            if target and not target.startswith(_MARK) and (parts or follow):
                if (links := links + 1) > _MOST_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
                at = "" if target.startswith("/") else folder
                parts += self.original(target).rstrip("/").split("/")[::-1]
            elif parts and not is_writable:
                if not os.path.isdir(self.top + at) or (target and not (expand or ".." in parts)):
                    break
                self.materialise(self.top + at)
        return "/".join([self.top + at, *reversed(parts)])

    def materialise(self, path: str, keep: bool = True) -> None:
        """Replace a placeholder by a folder of placeholders, or by a copy of its file."""
        if not (self.contains(path) and is_placeholder(path)):
            return
        with self._locked():
            if not is_placeholder(path):  # Another worker was first.
                return
            source = os.readlink(path)[len(_MARK) - 1 :]
            temporary = os.path.join(os.path.dirname(path), f".ampfix-{os.getpid()}")
            if os.path.isdir(source):
                self.fill(temporary, source)
                _swap(temporary, path)
            elif os.path.isfile(source):
                _copy(source, temporary, keep)
                os.replace(temporary, path)

    def fill(self, folder: str, source: str) -> None:
        """Make a folder that mirrors the entries of `source`."""
        os.mkdir(folder)
        with contextlib.suppress(PermissionError), os.scandir(source) as entries:
            for entry in entries:
                self._add(entry.path, f"{folder}/{entry.name}", entry.is_symlink())

    def link_to(self, target: str) -> str:
        """The target that a link in the mirror needs, to lead to the mirror's copy of `target`."""
        stays = not target.startswith("/") or self.contains(target) or self.is_writable(target)
        return target if stays else self.top + target

    def _add(self, source: str, path: str, is_link: bool) -> None:
        target = link_target(source) if is_link else ""
        os.symlink(self.link_to(target) if target else _MARK + source[1:], path)

    def _add_unlisted(self, folder: str, path: str) -> None:
        """Add an entry of a folder that cannot be listed, or that is mounted on demand."""
        if (folder in self._automounts or not os.access(folder, os.R_OK)) and os.path.lexists(path):
            with contextlib.suppress(OSError):
                self._add(path, self.top + path, os.path.islink(path))

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        with open(f"{self.top}.lock", "wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.flock(lock, fcntl.LOCK_UN)  # A forked child may hold the descriptor too.


def _copy(source: str, copy: str, keep: bool) -> None:
    status = os.stat(source)
    try:
        shutil.copyfile(source if keep else os.devnull, copy)
        os.chmod(copy, stat.S_IMODE(status.st_mode))
        if keep:
            os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(copy)
        raise


def _swap(folder: str, link: str) -> None:
    """Replace a link with a folder, atomically if possible: other workers may be reading it."""
    exchange = getattr(ctypes.CDLL(None), "renameat2", None)
    names = _AT_FDCWD, os.fsencode(folder), _AT_FDCWD, os.fsencode(link)
    if exchange and exchange(*names, _RENAME_EXCHANGE) == 0:
        os.unlink(folder)
    else:
        os.unlink(link)
        os.rename(folder, link)
