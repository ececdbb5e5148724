"""Replacing a set of files: all of them or none, and each whole at every moment.

A journal names the files. Beside each go its new bytes and a backup, and only then are the new
ones renamed into place. So while any new file is left the work is unfinished, and is undone from
the backups: by this process, or after a kill by the next one that finds the journal.
"""

import contextlib
import json
import os
import shutil
import signal
import stat
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ampfix.errors import AmpfixError
from ampfix.results import FileChange

JOURNAL = ".ampfix-journal"
_STOP_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")]


@dataclass(frozen=True, slots=True)
class _Swap:
    file: Path
    digest: str
    """Of the new bytes. A file that someone has saved since is not put back."""

    @property
    def new(self) -> Path:
        return self._beside("new")

    @property
    def backup(self) -> Path:
        return self._beside("old")

    def _beside(self, suffix: str) -> Path:
        return self.file.with_name(f".ampfix-{_digest(os.fsencode(self.file.name))[:16]}.{suffix}")


def _digest(data: bytes) -> str:
    import hashlib

    return hashlib.sha256(data).hexdigest()


def obstacle(file: Path) -> str | None:
    """Why renaming a new file over this one would go against its owner's wishes."""
    status = file.stat()
    if not status.st_mode & 0o222 or not os.access(file, os.W_OK):
        return "is read-only"
    if status.st_nlink > 1:
        return "has hard links, which replacing it would split"
    return None


def check_replaceable(root: Path, paths: Iterable[str]) -> None:
    files = filter(Path.exists, (root / path for path in paths))
    blocked = [f"{os.path.relpath(file)} {why}" for file in files if (why := obstacle(file))]
    if blocked:
        listed = "; ".join(blocked[:5]) + (f"; and {len(blocked) - 5} more" if blocked[5:] else "")
        raise AmpfixError(f"{listed}. Nothing was changed; fix that, or use --exclude")


def write_files(root: Path, files: Mapping[str, FileChange]) -> None:
    """Make the changes, keeping each file's mode and, where allowed, its owner."""
    if not files:
        return
    swaps = {path: _Swap(root / path, _digest(change.after)) for path, change in files.items()}
    folder = Path(os.path.commonpath([swap.file.parent for swap in swaps.values()]))
    path = os.path.relpath(folder / JOURNAL, root)
    try:
        with _signals_held() as check_signals, _journal(folder, list(swaps.values())):
            for path, swap in swaps.items():
                check_signals()
                _stage(swap, files[path].after)
            for path, swap in swaps.items():
                if swap.file.read_bytes() != files[path].before:
                    shown = os.path.relpath(swap.file)
                    raise AmpfixError(f"{shown} changed while ampfix ran; nothing was written")
            for path in files:
                check_signals()
                os.replace(swaps[path].new, swaps[path].file)
    except OSError as error:
        shown = os.path.relpath(root / path)
        raise AmpfixError(f"cannot write {shown}: {error.strerror}; nothing was changed") from None


@contextlib.contextmanager
def _signals_held() -> Iterator[Callable[[], None]]:
    """Keep the signals that stop a program until the block has been left, then deliver them.

    The block is given a function that raises once one has come, to call where it can stop.
    """
    received: list[int] = []

    def check() -> None:
        if received:
            raise AmpfixError(f"stopped by {signal.Signals(received[0]).name}; nothing was changed")

    handlers = {}
    for number in _STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ():
        if signal.getsignal(number) not in (signal.SIG_IGN, None):  # As under `nohup`.
            handlers[number] = signal.signal(number, lambda which, _frame: received.append(which))
    try:
        yield check
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])


@contextlib.contextmanager
def _journal(folder: Path, swaps: list[_Swap]) -> Iterator[None]:
    entries = {swap.file.relative_to(folder).as_posix(): swap.digest for swap in swaps}
    with contextlib.ExitStack() as stack:
        try:
            stream = stack.enter_context(open(folder / JOURNAL, "xb", buffering=0))
        except FileExistsError:
            raise AmpfixError(
                f"another ampfix is writing in {folder}, or was killed while it did; "
                "`ampfix migrate --in-place` cleans up after one that was killed"
            ) from None
        try:
            _lock(stream)
            stream.write(json.dumps(entries).encode())
            yield
        finally:
            _clean_up(stream, swaps)


def _lock(journal: IO[bytes]) -> None:
    """The lock ends with its process, and so tells a run that is writing from a killed one."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            folder = os.path.dirname(journal.name)
            raise AmpfixError(f"another ampfix is writing in {folder}; wait for it") from None
        except OSError:
            pass  # Some network file systems have no locks.


def _stage(swap: _Swap, data: bytes) -> None:
    status = swap.file.stat()
    for leftover in (swap.backup, swap.new):
        leftover.unlink(missing_ok=True)
    with open(swap.new, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())
    with contextlib.suppress(OSError, AttributeError):  # Windows has no `chown`.
        os.chown(swap.new, status.st_uid, status.st_gid)
    os.chmod(swap.new, stat.S_IMODE(status.st_mode))
    try:
        os.link(swap.file, swap.backup)
    except OSError:  # The file system has no hard links.
        shutil.copy2(swap.file, swap.backup)


def _clean_up(journal: IO[bytes], swaps: list[_Swap]) -> tuple[int, list[Path]] | None:
    """Undo unfinished work, and clear away. It can be cut short and done again.

    Gives how many files were put back and which were saved since; None if the work was finished.
    """
    is_unfinished = any(swap.new.exists() for swap in swaps)
    replaced = [s for s in swaps if is_unfinished and s.backup.exists() and not s.new.exists()]
    saved = []
    try:
        for swap in replaced:
            if swap.file.is_file() and _digest(swap.file.read_bytes()) == swap.digest:
                os.replace(swap.backup, swap.file)
            else:
                saved.append(swap.file)
        for leftover in (*(swap.backup for swap in swaps), *(swap.new for swap in swaps)):
            if leftover.exists():
                leftover.unlink()
        if sys.platform == "win32":  # An open file cannot be removed there.
            journal.close()
        os.unlink(journal.name)
    except OSError as error:
        raise AmpfixError(
            f"cannot clear away {error.filename}: {error.strerror}; some files may be changed "
            "until `ampfix migrate --in-place` has run again"
        ) from None
    return (len(replaced) - len(saved), saved) if is_unfinished else None


def journals(root: Path, paths: Iterable[str]) -> list[Path]:
    """Those that runs have left in the folders above `paths`."""
    folders = {root / folder for folder in {path.rpartition("/")[0] for path in paths}}
    above = {parent for folder in folders for parent in (folder, *folder.parents)}
    return sorted(folder / JOURNAL for folder in above if os.path.isfile(folder / JOURNAL))


def recover(journal: Path) -> str:
    """Clean up after the killed run that left `journal`, and say what that took."""
    with _signals_held(), open(journal, "r+b") as stream:
        _lock(stream)
        try:
            entries = json.loads(stream.read()).items()
        except (ValueError, AttributeError):  # The run had not finished writing it.
            entries = ()
        folder = journal.parent.resolve()
        swaps = [_Swap(folder / path, digest) for path, digest in entries]
        undone = _clean_up(stream, [s for s in swaps if folder in s.file.resolve().parents])
    said = "an earlier `migrate --in-place` was killed; its temporary files were removed"
    if undone is None:
        return said
    restored, saved = undone
    if restored:
        said += f", and the {restored:,} of {len(swaps):,} files that it had changed were put back"
    if saved:
        said += f". Left as saved since: {', '.join(os.path.relpath(file) for file in saved)}"
    return said
