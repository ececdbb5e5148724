"""Redirects Python's own file functions to the mirror, and makes placeholders look like files."""

from __future__ import annotations

import builtins
import contextlib
import errno
import fcntl
import functools
import inspect
import io
import os
import re
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any

from .large_files import open_for_update
from .mirror import Mirror, is_large, is_placeholder
from .patching import BuiltinWrapper, Function, around, temporarily

Locate = Callable[[str], str]

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_READERS = ("access", "listdir", "statvfs", "getxattr", "listxattr")
_ATTRIBUTE_SETTERS = ("chmod", "chown", "lchown", "utime", "setxattr", "removexattr", "chflags")
_ABSOLUTE_PATH = re.compile(r"""(?<![^\s='"<>])/[^\s/'"]+/[^\s'";|&<>(),:]+""")


class _State(threading.local):
    is_direct = False


_state = _State()


def direct() -> contextlib.AbstractContextManager[None]:
    """A context in which this thread's file functions are not redirected."""
    return temporarily(_state, "is_direct", True)


def is_path(value: Any) -> bool:
    return isinstance(value, (str, bytes, os.PathLike)) and bool(os.fspath(value))


class _Replacement(BuiltinWrapper):
    autograph_info__ = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _state.is_direct:
            return self._original(*args, **kwargs)
        return self._advice(self._original, *args, **kwargs)


class _Entry:
    """An `os.DirEntry` whose path is below the folder that the program named."""

    def __init__(self, entry: os.DirEntry[Any], path: Any) -> None:
        self._entry, self.name, self.path = entry, entry.name, path
        with direct():
            self._is_placeholder = entry.is_symlink() and is_placeholder(os.fsdecode(entry.path))

    def __fspath__(self) -> Any:
        return self.path

    def __getattr__(self, name: str) -> Any:
        return getattr(self._entry, name)

    def is_symlink(self) -> bool:
        return self._entry.is_symlink() and not self._is_placeholder

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self._entry.is_dir(follow_symlinks=follow_symlinks or self._is_placeholder)

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self._entry.is_file(follow_symlinks=follow_symlinks or self._is_placeholder)

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return self._entry.stat(follow_symlinks=follow_symlinks or self._is_placeholder)


class _Listing(contextlib.AbstractContextManager["_Listing"]):
    """What `os.scandir` returns."""

    def __init__(self, entries: Any, folder: Any) -> None:
        self._entries, self._folder, self.close = entries, folder, entries.close

    def __iter__(self) -> _Listing:
        return self

    def __next__(self) -> _Entry:
        entry = next(self._entries)
        return _Entry(entry, os.path.join(self._folder, entry.name))

    def __exit__(self, *_: object) -> None:
        self.close()


class Redirection:
    def __init__(self, mirror: Mirror) -> None:
        self.mirror = mirror

    def install(self) -> None:
        advices: dict[str, Function] = {
            **dict.fromkeys(_READERS, self._on_path(self.mirror.for_reading)),
            **dict.fromkeys(("remove", "unlink", "rmdir"), self._on_path(self.entry)),
            **dict.fromkeys(("mkdir", "mkfifo", "mknod"), self._on_path(self.new_entry)),
            **dict.fromkeys(("chdir", "truncate"), self._on_path(self.mirror.for_writing)),
            **dict.fromkeys(_ATTRIBUTE_SETTERS, self._set_attribute),
            **dict.fromkeys(("rename", "replace"), self._rename),
            "open": self._open_descriptor,
            "stat": self._stat,
            "lstat": self._stat,
            "readlink": self._readlink,
            "scandir": self._scandir,
            "link": self._link,
            "symlink": self._symlink,
            "system": lambda system, command: system(self.in_command(command)),
        }
        new = {id(io.open): _Replacement(io.open, self._open, "io")}
        for name in filter(vars(os).__contains__, advices):
            original = getattr(os, name)
            new[id(original)] = _Replacement(original, advices[name], "os")
            for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
                if original in supported:
                    supported.add(new[id(original)])
        _rebind(new)
        # A descriptor of a placeholder's folder would lead `rmtree` out of the mirror.
        vars(shutil).update(_use_fd_functions=False, _rmtree_impl=vars(shutil)["_rmtree_unsafe"])
        around(subprocess.Popen, "__init__")(self._start)

    def real_path(self, path: str) -> str:
        """A file's real path outside the mirror, with all links resolved."""
        with direct():
            return self.mirror.original(os.path.realpath(path))

    def is_unwritten(self, path: Any) -> bool:
        """Whether the program's `path` is a large file that has not been copied yet."""
        if not is_path(path):
            return False
        with direct():
            found = self.mirror.resolve(os.fsdecode(path), follow=True, expand=False)
            is_inside = not self.mirror.contains(os.path.realpath(os.path.dirname(found)))
            is_original = is_inside or is_placeholder(found)
            return self.mirror.contains(found) and is_original and is_large(found)

    def entry(self, path: str) -> str:
        """The mirror's path for removing or renaming `path` itself, and not its link target."""
        found = self.mirror.resolve(path, follow=False)
        if os.path.isdir(found):
            self.mirror.materialise(found)
        return found

    def new_entry(self, path: str) -> str:
        found = self.mirror.for_reading(path)
        return found if os.path.lexists(found) else self.mirror.resolve(path, follow=False)

    def in_command(self, word: Any) -> Any:
        """Point the absolute paths in a command's word to the mirror, if they are new or in it."""

        def locate(path: str) -> str:
            found = self.mirror.resolve(path, follow=False, expand=False)
            if not os.path.lexists(found) and os.path.isdir("/" + path.split("/")[1]):
                found = self.mirror.resolve(path, follow=False)
            folder = os.path.dirname(found)
            is_mirrored = self.mirror.contains(os.path.realpath(folder)) and not (
                is_placeholder(found) and os.path.isdir(found)
            )
            is_known = os.path.isdir(self.mirror.top + "/" + path.split("/")[1])
            return self.mirror.link_to(path) if is_mirrored and is_known else path

        if not is_path(word):
            return word
        with direct():
            return _ABSOLUTE_PATH.sub(lambda match: locate(match[0]), os.fsdecode(word))

    def _locate(self, locate: Locate, path: Any, dir_fd: int | None = None) -> Any:
        if not is_path(path):
            return path
        with direct():
            name = os.fsdecode(path)
            found = locate(name if dir_fd is None else os.path.join(_folder_of(dir_fd), name))
        return os.fsencode(found) if isinstance(os.fspath(path), bytes) else found

    def _on_path(self, locate: Locate) -> Function:
        """A wrapper for a function whose first argument is a path."""

        def advice(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            if not args and "path" not in kwargs:
                return original(**kwargs)
            path = args[0] if args else kwargs.pop("path")
            found = self._locate(locate, path, kwargs.get("dir_fd"))
            try:
                return original(found, *args[1:], **kwargs)
            except OSError as error:
                if is_path(path):
                    error.filename = os.fspath(path)
                raise

        return advice

    def _behind_placeholder(self, path: str) -> str:
        found = self.mirror.for_reading(path)
        return os.readlink(found) if is_placeholder(found) else found

    def _stat(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        return self._on_path(self._behind_placeholder)(original, *args, **kwargs)

    _readlink = _stat

    def _open(
        self, original: Function, file: Any, mode: str = "r", *args: Any, **kwargs: Any
    ) -> Any:
        """Redirect through an opener, so that the file object keeps the program's name for it."""
        if len(args) < 6 and kwargs.get("opener") is None:
            is_plain = len(args) < 5 and not kwargs.keys() & {"closefd", "opener"}
            if "r" in mode and "+" in mode and is_plain and self.is_unwritten(file):
                return open_for_update(file, mode, *args, **kwargs)
            kwargs["opener"] = lambda path, flags: os.open(path, flags, 0o666)
        return original(file, mode, *args, **kwargs)

    def _open_descriptor(
        self, original: Function, path: Any, flags: int, *args: Any, **kwargs: Any
    ) -> Any:
        def for_writing(name: str) -> str:
            found = self.mirror.resolve(name, follow=not flags & os.O_NOFOLLOW)
            self.mirror.materialise(found, keep=not flags & os.O_TRUNC)
            return found

        locate: Locate = for_writing if flags & _WRITING else self._behind_placeholder
        if flags & os.O_CREAT and flags & os.O_EXCL:
            locate = self.new_entry
        return self._on_path(locate)(original, path, flags, *args, **kwargs)

    def _scandir(self, original: Function, path: Any = None) -> Any:
        if isinstance(path, int):
            return original(path)
        path = "." if path is None else os.fspath(path)
        return _Listing(self._on_path(self.mirror.for_reading)(original, path), path)

    def _set_attribute(self, original: Function, path: Any, *args: Any, **kwargs: Any) -> None:
        """Set a mode, owner or time. For a large file or a folder, skip that and the copy."""
        follow = kwargs.get("follow_symlinks", original.__name__ != "lchown")
        resolve = functools.partial(self.mirror.resolve, follow=follow)
        found = self._locate(resolve, path, kwargs.get("dir_fd"))
        with direct():
            if is_path(found) and is_placeholder(name := os.fsdecode(found)):
                if is_large(name) or not os.path.isfile(name):
                    return
                self.mirror.materialise(name)
        original(found, *args, **kwargs)

    def _rename(self, original: Function, src: Any, dst: Any, **kwargs: Any) -> None:
        source = os.fsdecode(self._locate(self.entry, src, kwargs.get("src_dir_fd")))
        target = os.fsdecode(self._locate(self.entry, dst, kwargs.get("dst_dir_fd")))
        if self.mirror.contains(source) == self.mirror.contains(target) or not os.path.lexists(
            source
        ):
            try:
                original(source, target)
                return
            except OSError as error:
                # The first version of Landlock lets nothing move to another folder.
                if error.errno != errno.EXDEV:
                    raise
        temporary = f"{target}.ampfix-{os.getpid()}"
        is_folder = os.path.isdir(source) and not os.path.islink(source)
        if is_folder:
            shutil.copytree(source, temporary, symlinks=True)
        else:
            shutil.copy2(source, temporary, follow_symlinks=False)
        original(temporary, target)
        (shutil.rmtree if is_folder else os.unlink)(source)

    def _link(self, original: Function, src: Any, dst: Any, **kwargs: Any) -> None:
        resolve = functools.partial(self.mirror.resolve, follow=kwargs.get("follow_symlinks", True))
        source = os.fsdecode(self._locate(resolve, src, kwargs.get("src_dir_fd")))
        target = os.fsdecode(self._locate(self.new_entry, dst, kwargs.get("dst_dir_fd")))
        with direct():
            if is_placeholder(source) and is_large(source) and self.mirror.contains(target):
                os.symlink(os.readlink(source), target)
            else:
                self.mirror.materialise(source)
                original(source, target, follow_symlinks=False)

    def _symlink(self, original: Function, src: Any, dst: Any, *args: Any, **kwargs: Any) -> None:
        link = os.fsdecode(self._locate(self.new_entry, dst, kwargs.get("dir_fd")))
        map_target = self.mirror.link_to if self.mirror.contains(link) else self.mirror.original
        original(map_target(os.fsdecode(src)), link)

    def _start(self, original: Function, process: Any, args: Any, *rest: Any, **kwargs: Any) -> Any:
        if isinstance(args, (list, tuple)) and not kwargs.get("shell"):
            args = [*args[:1], *map(self.in_command, args[1:])]
        elif kwargs.get("shell"):
            args = self.in_command(args) if is_path(args) else list(map(self.in_command, args))
        if "cwd" in kwargs:
            kwargs["cwd"] = self._locate(self.mirror.for_writing, kwargs["cwd"])
        return original(process, args, *rest, **kwargs)


def _folder_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{descriptor}")


def _rebind(new: dict[int, _Replacement]) -> None:
    """Replace the functions in every imported module, including those that have an alias."""
    owners: list[Any] = [m for name, m in sys.modules.items() if name not in ("posix", "_io") and m]
    for name in ("pathlib", "glob"):
        members = vars(sys.modules.get(name, builtins)).values()
        owners += [m for m in members if inspect.isclass(m) and m.__module__ == name]
    for owner in owners:
        for name, value in list(getattr(owner, "__dict__", {}).items()):
            function = value.__func__ if type(value) is staticmethod else value
            if id(function) in new:
                setattr(owner, name, new[id(function)])
