"""Keeps a run from changing the user's files, and gathers what it wrote.

On Linux a private overlay is mounted on each folder, so no write ever reaches it. Elsewhere the
probe saves each file before it is changed (`probe/writes.py`), and it is put back here.
"""

import contextlib
import ctypes
import os
import shutil
import stat
import sys
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path

import psutil

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_REC, _MS_PRIVATE, _MNT_DETACH = 0x4000, 0x40000, 2
_NEAREST = 5000


class Spared:
    """Must be made while the process has one thread. Its children then see the overlays."""

    def __init__(self, roots: Sequence[Path], folder: Path, may_mount: bool) -> None:
        """`folder` is an empty one for this run."""
        self._roots = roots
        self.saved = folder / "saved"
        self.saved.mkdir()
        self._uppers: dict[Path, Path] = {}
        fitting = [root for root in roots if may_mount and _can_cover(root, folder)]
        if fitting and (options := _enter_namespace()):
            for number, root in enumerate(fitting):
                upper, work = folder / f"upper{number}", folder / f"work{number}"
                if _mount(root, upper, work, options):
                    self._uppers[root] = upper
            os.chdir(os.getcwd())

    @property
    def uncovered(self) -> list[Path]:
        """The folders that the probe has to guard."""
        return [root for root in self._roots if root not in self._uppers]

    def restore(self, output: Path) -> None:
        """Once no process of the run is left. What it wrote moves to `output`."""
        for root, upper in self._uppers.items():
            ctypes.CDLL(None).umount2(bytes(root), _MNT_DETACH)
            for file in [path for path in upper.rglob("*") if _is_content(path)]:
                _move(file, self._kept_as(root / file.relative_to(upper), output))
        notes = {Path(os.fsdecode(n.read_bytes())): n for n in self.saved.glob("*.path")}
        # A folder was saved after the files in it, so it is put back before them.
        for path in sorted(notes, key=lambda path: len(path.parts)):
            if os.path.lexists(path):
                _move(path, self._kept_as(path, output))
            if os.path.lexists(copy := notes[path].with_suffix("") / "copy"):
                _move(copy, path)

    def _kept_as(self, path: Path, output: Path) -> Path:
        root = next(root for root in self._roots if path.is_relative_to(root))
        return output / ("" if root == self._roots[0] else root.name) / path.relative_to(root)


def _is_content(path: Path) -> bool:
    """An overlay marks a deleted file with a device."""
    return stat.S_IFMT(path.lstat().st_mode) in (stat.S_IFREG, stat.S_IFLNK)


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if not os.path.lexists(target):
        shutil.move(source, target)
    elif source.is_dir() and not source.is_symlink():
        shutil.rmtree(source)
    else:
        source.unlink()


def _can_cover(root: Path, folder: Path) -> bool:
    """An overlay cannot hold its own upper folder, and would hide what is mounted below it."""
    if sys.platform != "linux" or folder.resolve().is_relative_to(root):
        return False
    if os.geteuid() and is_shared(root, os.getuid(), os.getgid()):
        return False
    return not any(root in Path(disk.mountpoint).parents for disk in psutil.disk_partitions(True))


def is_shared(root: Path, user: int, group: int) -> bool:
    """Whether a writable file near the top has another owner or group, as in a team's folder.

    A user namespace knows one of each, and its overlay fails to write any other file.
    """
    near = chain([root], root.glob("*"), root.glob("*/*"), root.glob("*/*/*"))
    writable = (path.lstat() for path in islice(near, _NEAREST) if os.access(path, os.W_OK))
    return any((status.st_uid, status.st_gid) != (user, group) for status in writable)


def _enter_namespace() -> str | None:
    """The options for an overlay in our new mount namespace, or None if there can be none."""
    libc, options = ctypes.CDLL(None), "redirect_dir=on"
    if libc.unshare(_CLONE_NEWNS):
        user, group, options = os.getuid(), os.getgid(), "userxattr"
        if not _may_own_namespace():
            return None
        _own_namespace(user, group)
    return None if libc.mount(None, b"/", None, _MS_REC | _MS_PRIVATE, None) else options


def _own_namespace(user: int, group: int) -> None:
    if ctypes.CDLL(None).unshare(_CLONE_NEWUSER | _CLONE_NEWNS):
        raise OSError("no user namespace")
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def _may_own_namespace() -> bool:
    """Tried in a child: some systems let a process in, and then refuse it its own user id."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    with contextlib.suppress(OSError):
        _own_namespace(os.getuid(), os.getgid())
        os._exit(0)
    os._exit(1)


def _mount(root: Path, upper: Path, work: Path, options: str) -> bool:
    upper.mkdir(mode=stat.S_IMODE(root.stat().st_mode) | stat.S_IRWXU)
    work.mkdir()
    # By descriptor, since a comma or a colon in a name would end the option.
    descriptors = [os.open(path, os.O_RDONLY) for path in (root, upper, work)]
    folders = zip(("lowerdir", "upperdir", "workdir"), descriptors, strict=True)
    options = ",".join([*(f"{name}=/proc/self/fd/{fd}" for name, fd in folders), options])
    status = ctypes.CDLL(None).mount(b"overlay", bytes(root), b"overlay", 0, options.encode())
    for descriptor in descriptors:
        os.close(descriptor)
    return bool(status == 0)
