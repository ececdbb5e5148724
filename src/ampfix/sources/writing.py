"""Replacing files so that each is whole at every moment."""

import contextlib
import os
import stat
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ampfix.errors import AmpfixError
from ampfix.results import FileChange


def write_files(root: Path, files: Mapping[str, FileChange]) -> None:
    """Make the changes, keeping each file's mode and, where allowed, its owner.

    Every new file is written out before the first old one is replaced, so a full disk or a
    read-only folder changes nothing. If a replacement fails, the earlier ones are undone.
    """
    staged: dict[str, str] = {}
    replaced: list[str] = []
    path = ""
    try:
        for path, change in files.items():
            staged[path] = _stage(root / path, change.after)
        for path, change in files.items():
            if (root / path).read_bytes() != change.before:
                raise AmpfixError(f"{path} changed while ampfix ran; nothing was written")
        for path in files:
            os.replace(staged[path], root / path)
            replaced.append(path)
    except BaseException as error:
        kept = [done for done in replaced if not _restore(root / done, files[done].before)]
        if not isinstance(error, OSError):
            raise
        outcome = f"only these were changed: {', '.join(kept)}" if kept else "nothing was changed"
        raise AmpfixError(f"cannot write {path}: {error.strerror}; {outcome}") from None
    finally:
        for temporary in staged.values():
            Path(temporary).unlink(missing_ok=True)


def _stage(file: Path, data: bytes) -> str:
    """Write `data` to a new file beside `file`, and return its name."""
    status = file.stat()
    descriptor, temporary = tempfile.mkstemp(prefix=".ampfix-", suffix=".tmp", dir=file.parent)
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(descriptor)
        with contextlib.suppress(OSError, AttributeError):  # Windows has no `chown`.
            os.chown(temporary, status.st_uid, status.st_gid)
        os.chmod(temporary, stat.S_IMODE(status.st_mode))
    except BaseException:
        os.unlink(temporary)
        raise
    return temporary


def _restore(file: Path, data: bytes) -> bool:
    temporary = None
    try:
        os.replace(temporary := _stage(file, data), file)
    except OSError:
        if temporary:
            os.unlink(temporary)
        return False
    return True
