"""Redirects to the mirror the libraries that open files from native code.

A relative path to a new file needs no hook, since the program runs in the mirror. These hooks are
for absolute paths and existing files. The sandbox refuses a write by any other native code.
"""

from __future__ import annotations

import functools
import os
import shutil
from collections.abc import Callable
from typing import Any

from . import large_files
from .databases import Databases
from .mirror import Mirror
from .native_functions import (
    CHECKPOINT,
    CREATE,
    FOLDER,
    PATH_ARGUMENTS,
    READ,
    REMOVE,
    UPDATE,
    WRITE,
    Argument,
)
from .patching import Alias, Function, ImportWatcher, around
from .redirection import Redirection, direct, is_path
from .torch.functions import around_builtin

_MODES = {"r": READ, "w": WRITE, "x": CREATE}


def redirect(mirror: Mirror, list_file: str) -> Redirection:
    """Make this process read and write the mirror from now on. See `Databases` for `list_file`."""
    redirection = Redirection(mirror)
    redirection.install()
    _Libraries(redirection).install()
    databases = Databases(redirection, list_file)
    ImportWatcher({"_sqlite3": databases.patch_sqlite, "h5py": databases.patch_h5py}).install()
    return redirection


class _Libraries:
    def __init__(self, redirection: Redirection) -> None:
        self._mirror = mirror = redirection.mirror
        self._is_unwritten = redirection.is_unwritten
        self._locators: dict[str, Callable[[str], str]] = {
            READ: mirror.for_reading,
            WRITE: functools.partial(mirror.for_writing, keep=False),
            UPDATE: mirror.for_writing,
            FOLDER: mirror.for_writing,
            CREATE: functools.partial(mirror.resolve, follow=False),
            REMOVE: redirection.entry,
            CHECKPOINT: self._checkpoint,
        }

    def _checkpoint(self, prefix: str) -> str:
        """Locate a checkpoint. TensorFlow renames the data into place, but opens the index."""
        self._mirror.for_writing(f"{prefix}.index", keep=False)
        return self._mirror.resolve(prefix, follow=False)

    def install(self) -> None:
        hooks: dict[str, Function] = dict.fromkeys(PATH_ARGUMENTS, self._patch)
        hooks["numpy"] = functools.partial(large_files.patch_memmap, self._is_unwritten)
        hooks["torch"] = self._patch_mappings
        ImportWatcher(hooks).install()

    def _patch_mappings(self, torch: Any) -> None:
        """A shared mapping opens its file for update. That of a large file is made private."""

        def map_file(
            original: Function, filename: Any, shared: Any = False, *a: Any, **k: Any
        ) -> Any:
            shared = bool(shared) and not self._is_unwritten(filename)
            return original(self._locate(filename, UPDATE if shared else READ), shared, *a, **k)

        around_builtin(torch, "from_file")(map_file)
        around(torch.UntypedStorage, "from_file")(map_file)

    def _patch(self, module: Any) -> None:
        for path in PATH_ARGUMENTS[module.__name__]:
            *owners, name = path.function.split(".")
            owner = functools.reduce(lambda outer, part: getattr(outer, part, None), owners, module)
            original = getattr(owner, name, None)
            call = functools.partial(self._call, path)
            if isinstance(original, type):
                setattr(owner, name, Alias(name, (), {"real": original, "construct": call}))
            else:
                around(owner, name)(call)
        # TensorFlow's version would follow the placeholders, and be refused.
        around(module, "DeleteRecursively")(_remove_tree)

    def _call(self, path: Argument, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        use, given = path.use, list(args)
        if path.mode_at and (mode := (given[path.mode_at :] or [kwargs.get("mode")])[0]):
            mode = os.fsdecode(mode)  # TensorFlow gives bytes.
            use = UPDATE if mode.startswith("r") and "+" in mode else _MODES.get(mode[0], UPDATE)
        if len(given) > path.position:
            given[path.position] = self._locate(given[path.position], use)
        elif path.keyword in kwargs:
            kwargs[path.keyword] = self._locate(kwargs[path.keyword], use)
        return original(*given, **kwargs)

    def _locate(self, given: Any, use: str) -> Any:
        if isinstance(given, list):
            return [self._locate(item, use) for item in given]
        path = given.numpy() if type(given).__name__ == "EagerTensor" else given
        if not is_path(path) or "://" in (name := os.fsdecode(path)) or "\0" in name:
            return given
        with direct():
            found = self._locators[use](name)
        # A relative path leads to the same file, and is kept: the library may return it.
        is_relative = not name.startswith("/") and self._mirror.contains(os.getcwd())
        if found == name or (is_relative and self._mirror.contains(found)):
            return given
        return os.fsencode(found) if isinstance(path, bytes) else found


def _remove_tree(original: Function, path: bytes) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)
    else:
        original(path)
