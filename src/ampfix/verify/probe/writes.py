"""Saves each of the user's files just before the program changes it.

This serves where no overlay can be mounted. The keeper puts the files back from the folder that
is filled here: for each path, a note that names it and, if it existed, a copy.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import sys
import threading
from collections.abc import Sequence
from typing import Any

from .patching import Function, around

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_AUDITED: dict[str, list[tuple[int, int | None]]] = {
    "os.remove": [(0, 1)],
    "os.rmdir": [(0, 1)],
    "os.mkdir": [(0, 2)],
    "os.chmod": [(0, 2)],
    "os.utime": [(0, 3)],
    "os.rename": [(0, 2), (1, 3)],
    "os.link": [(1, 3)],
    "os.symlink": [(1, 2)],
    "shutil.rmtree": [(0, None)],
    "os.truncate": [(0, None)],
    "sqlite3.connect": [(0, None)],
}
"""For each audit event, the positions of each path that it changes and of that path's `dir_fd`."""

_FOLLOW_LINKS = ("os.chmod", "os.utime", "os.truncate", "sqlite3.connect")

_NATIVE: dict[str, list[tuple[str, int, Any]]] = {
    "torch.serialization": [("_open_zipfile_writer_file.__init__", 1, None)],
    "h5py": [("File.__init__", 1, (2, "mode"))],
    "safetensors.torch": [("save_file", 1, None)],
    "safetensors.numpy": [("save_file", 1, None)],
    "pyarrow.parquet": [("ParquetWriter.__init__", 1, None)],
    "cv2": [("imwrite", 0, None)],
    "tensorflow.python.lib.io.file_io": [
        ("FileIO.__init__", 1, (2, "mode")),
        *[(name, 0, None) for name in ("delete_file_v2", "delete_recursively_v2", "rename_v2")],
        *[(name, 1, None) for name in ("rename_v2", "copy_v2")],
    ],
}
"""Functions that write from C: the position of the path, and of the mode if there is one."""

_FOLDER_FILLERS = {
    "tensorflow.python.checkpoint.checkpoint": [("TrackableSaver.save", 1, "file_prefix")],
    "tensorflow.python.saved_model.save": [("save_and_return_nodes", 1, "export_dir")],
    "tensorflow.python.lib.io.file_io": [("recursive_create_dir_v2", 0, "path")],
    "tensorflow.python.ops.summary_ops_v2": [
        ("gen_summary_ops.create_summary_file_writer", 1, "logdir")
    ],
}
"""Functions that write below a path, or to files whose names begin with it."""


class _Busy(threading.local):
    is_saving = False


class Writes:
    def __init__(self, roots: Sequence[str], folder: str, own: str) -> None:
        """Nothing in the folder `own` is the user's, wherever that lies."""
        self._roots = tuple(os.path.join(root, "") for root in roots)
        self._folder = folder
        self._own = own
        self._busy = _Busy()

    def install(self) -> dict[str, Any]:
        """Returns the hooks to call as modules are imported."""
        sys.addaudithook(self._audit)
        return dict.fromkeys({*_NATIVE, *_FOLDER_FILLERS}, self._watch_native)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            if isinstance(arguments[2], int) and arguments[2] & _WRITING:
                self._save_file(arguments[0])
            return
        for position, folder in _AUDITED.get(event, ()):
            # A path from an open folder comes from `rmtree`, which has been seen whole.
            if folder is not None and arguments[folder] not in (None, -1):
                continue
            if event in _FOLLOW_LINKS:
                self._save_file(arguments[position])
            else:
                self.save(arguments[position], follow=False, whole=event != "os.mkdir")

    def _save_file(self, name: Any) -> None:
        """A folder, which may hold a data set, is not copied for the sake of its time or mode."""
        if isinstance(name, (str, bytes, os.PathLike)) and not os.path.isdir(name):
            self.save(name, follow=True)

    def _watch_native(self, module: Any) -> None:
        def patch(name: str, before: Function) -> None:
            *way, last = name.split(".")
            owner = module
            for part in way:
                owner = getattr(owner, part, None)

            @around(owner, last)
            def write(original: Function, /, *args: Any, **kwargs: Any) -> Any:
                before(args, kwargs)
                return original(*args, **kwargs)

        def save_file(position: int, mode: tuple[int, str] | None) -> Function:
            def before(args: Any, kwargs: Any) -> None:
                how = (args[mode[0] :] or [kwargs.get(mode[1], "r")])[0] if mode else "w"
                if how not in ("r", "rb"):
                    self.save([*args, *kwargs.values(), None][position], follow=True)

            return before

        def save_prefix(position: int, name: str) -> Function:
            return lambda args, kwargs: self._save_prefix(
                (args[position:] or [kwargs.get(name)])[0]
            )

        for name, position, mode in _NATIVE.get(module.__name__, ()):
            patch(name, save_file(position, mode))
        for name, position, keyword in _FOLDER_FILLERS.get(module.__name__, ()):
            patch(name, save_prefix(position, keyword))

    def _save_prefix(self, prefix: Any) -> None:
        prefix = prefix.numpy() if hasattr(prefix, "numpy") else prefix
        if isinstance(prefix, (str, bytes, os.PathLike)):
            prefix = os.fsdecode(prefix)
            self.save(prefix, follow=True, whole=False)
            inner = ("saved_model.pb", "fingerprint.pb", "keras_metadata.pb", "variables", "assets")
            files = [f"{prefix}.index", f"{prefix}.data-00000-of-00001"]
            for name in [*files, *(os.path.join(prefix, name) for name in inner)]:
                self.save(name, follow=True)

    def save(self, name: Any, follow: bool, whole: bool = True) -> None:
        """Without `whole`, only a path that does not exist yet is noted."""
        if self._busy.is_saving or not isinstance(name, (str, bytes, os.PathLike)):
            return
        self._busy.is_saving = True
        try:
            head, tail = os.path.split(os.path.abspath(os.fsdecode(name)))
            path = os.path.join(os.path.realpath(head), tail)
            path = os.path.realpath(path) if follow else path
            while not os.path.lexists(os.path.dirname(path)):
                path = os.path.dirname(path)
            is_users = path.startswith(self._roots) and not path.startswith(self._own)
            if is_users and (whole or not os.path.lexists(path)):
                self._save(path)
        finally:
            self._busy.is_saving = False

    def _entry(self, path: str) -> str:
        return os.path.join(self._folder, hashlib.sha256(os.fsencode(path)).hexdigest())

    def _save(self, path: str) -> None:
        above = path
        while above.startswith(self._roots):
            if os.path.exists(f"{self._entry(above)}.path"):
                return
            above = os.path.dirname(above)
        entry = self._entry(path)
        try:
            os.mkdir(entry)
        except FileExistsError:  # Another worker is at it.
            return
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.copytree(path, os.path.join(entry, "copy"), symlinks=True)
        elif os.path.lexists(path):
            shutil.copy2(path, os.path.join(entry, "copy"), follow_symlinks=False)
        # The note comes last, so half a copy is never put back.
        with open(f"{entry}.path", "wb") as note:
            note.write(os.fsencode(path))
