"""SQLite and HDF5 files, which programs often open for update even if they only read them.

A large one is opened read-only at its real path. An open connection cannot be moved to a copy, so
at the first write the run asks to be restarted, and from then on that file is copied.
"""

from __future__ import annotations

import os
import urllib.parse
from typing import Any

from .patching import Function, around
from .redirection import Redirection, direct

_MOST_RESTARTS = 3
"""After this many restarts, every file that is opened for update is copied."""

_SQLITE_READS = (20, 21, 31, 33)
"""The authorizer's codes for READ, SELECT, FUNCTION and RECURSIVE."""

_SQLITE_PRAGMA = 19
_WRITING_PRAGMAS = ("journal_mode", "user_version", "application_id", "auto_vacuum", "optimize")
_H5PY_WRITERS = {
    "Group": "create_group create_dataset create_virtual_dataset move copy __setitem__ __delitem__",
    "Dataset": "__setitem__ resize write_direct",
    "AttributeManager": "create modify __delitem__",
}


class Databases:
    def __init__(self, redirection: Redirection, list_file: str) -> None:
        """`list_file` is the path of a file that lists the databases to copy."""
        self._redirection = redirection
        self._list_file = list_file
        self._h5py_originals: dict[bytes, str] = {}

    def _original(self, path: Any) -> str | None:
        """The real path of the user's file, if it is large and no run has written to it."""
        if not self._redirection.is_unwritten(path):
            return None
        with direct(), open(self._list_file, "rb") as listing:
            written = set(map(os.fsdecode, listing.read().split(b"\0")[:-1]))
            real = os.path.realpath(self._redirection.mirror.for_reading(os.fsdecode(path)))
        return None if real in written or len(written) >= _MOST_RESTARTS else real

    def _restart(self, original: str) -> None:
        with direct(), open(self._list_file, "ab") as listing:
            listing.write(os.fsencode(original) + b"\0")
        os._exit(1)

    def _copy(self, path: Any) -> str:
        with direct():
            return self._redirection.mirror.for_writing(os.fsdecode(path))

    def patch_sqlite(self, module: Any) -> None:
        around(module, "connect")(self._connect)

    def _connect(self, connect: Function, database: Any, *args: Any, **kwargs: Any) -> Any:
        names = "timeout detect_types isolation_level check_same_thread factory cached_statements"
        given = dict(zip([*names.split(), "uri"], args), **kwargs)
        name = os.fsdecode(database)
        is_uri = name.startswith("file:") and given.get("uri")
        uri = urllib.parse.urlsplit(name if is_uri else f"file:{_quoted(name)}")
        path = os.fsdecode(urllib.parse.unquote_to_bytes(uri.path))
        query = dict(urllib.parse.parse_qsl(uri.query))
        if path in ("", ":memory:") or query.get("mode") == "memory":
            return connect(database, **given)
        given["uri"] = True
        logs = [f"{path}-{end}" for end in ("wal", "shm", "journal")]
        original = None if any(map(os.path.exists, logs)) else self._original(path)
        if original is None:
            for log in logs:
                self._copy(log)
            return connect(f"file:{_quoted(self._copy(path))}?{uri.query}", **given)

        def authorize(action: int, subject: Any, *_: Any) -> int:
            reads = action == _SQLITE_PRAGMA and subject.lower() not in _WRITING_PRAGMAS
            if not (reads or action in _SQLITE_READS or query.get("mode") == "ro"):
                self._restart(original)
            return 0

        connection = connect(f"file:{_quoted(original)}?mode=ro&immutable=1", **given)
        connection.set_authorizer(authorize)
        return connection

    def patch_h5py(self, h5py: Any) -> None:
        @around(h5py.File, "__init__")
        def start(init: Function, file: Any, name: Any, mode: Any = "r", *a: Any, **k: Any) -> None:
            if mode in ("a", "r+") and (original := self._original(name)):
                init(file, name, "r", *a, **k)
                self._h5py_originals[h5py.h5f.get_name(file.id)] = original
            else:
                init(file, name, mode, *a, **k)

        def write(original: Function, target: Any, /, *args: Any, **kwargs: Any) -> Any:
            try:
                return original(target, *args, **kwargs)
            except Exception:
                for item in (target, *args) if self._h5py_originals else ():
                    is_open = isinstance(item, (h5py.HLObject, h5py.AttributeManager)) and item._id
                    if is_open and (path := self._h5py_originals.get(h5py.h5f.get_name(item._id))):
                        self._restart(path)
                raise

        for kind, names in _H5PY_WRITERS.items():
            for name in names.split():
                around(getattr(h5py, kind), name)(write)


def _quoted(path: str) -> str:
    return urllib.parse.quote(os.fsencode(path))
