"""A workspace from files on disk."""

import os
import re
import stat
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from ampfix.errors import AmpfixError
from ampfix.sources import kinds, listing
from ampfix.sources.selection import Selection
from ampfix.sources.workspace import Workspace

_MAX_ENTRIES = 20_000
"""How many entries are listed round a lone file outside git. Its folder may be someone's home."""

_FILE_SUFFIX = re.compile(r"(?i)\.(?:py|jpe?g|png|npy|npz|txt|json|xml|csv|wav|md)$")
"""Spares a look at each file of a large data set."""


def resolve(paths: Sequence[Path]) -> list[Path]:
    """The real, absolute `paths`, which must exist. None at all means the current folder."""
    resolved = []
    for path in paths or [Path()]:
        try:
            resolved.append(path.resolve(strict=True))
        except FileNotFoundError:
            raise AmpfixError(f"no such file or folder: {path}") from None
        except (OSError, RuntimeError) as error:
            raise AmpfixError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    return resolved


def work_tree_of(path: Path) -> Path | None:
    """The top of the git work tree that holds an absolute path."""
    for folder in (path, *path.parents):
        if os.path.isfile(folder / ".git") or os.path.exists(folder / ".git" / "HEAD"):
            return folder
    return None


def _top(path: Path) -> Path:
    return work_tree_of(path) or (path if path.is_dir() else path.parent)


def root_of(paths: Sequence[Path]) -> Path:
    """The root of the workspace that `discover` gives for `paths`."""
    try:
        return Path(os.path.commonpath([_top(path) for path in resolve(paths)]))
    except ValueError:
        raise AmpfixError("the paths are on different drives; run ampfix once for each") from None


def relative(path: Path, root: Path) -> str:
    """`path` as a workspace names it. The root itself is `""`."""
    return "/".join(path.relative_to(root).parts)


def discover(paths: Sequence[Path], exclude: Sequence[str] = ()) -> Workspace:
    """Read the repository that holds `paths`; only what lies under them may be edited.

    Outside git, the repository is the folders given, or a lone file's folder. `exclude` holds
    patterns as in a `.gitignore` at the root.
    """
    paths = resolve(paths)
    root = root_of(paths)
    selection = Selection((relative(path, root) for path in paths), exclude)
    names: list[str] = []
    for top in sorted({_top(path) for path in paths}):
        prefix = _prefix(top, root)
        listed = listing.from_git(top, prefix, selection) if work_tree_of(top) else None
        if listed is None:
            limit = None if top in paths or work_tree_of(top) else _MAX_ENTRIES
            listed = listing.from_disk(top, prefix, selection, limit)
        names += listed
    for path in paths:
        prefix = _prefix(path, root)
        if not path.is_dir():
            names.append(relative(path, root))
        elif path != _top(path) and not any(
            n.startswith(prefix) and kinds.kind_of(n) for n in names
        ):
            # An ignored or vendored folder that was asked for.
            names += listing.from_disk(path, prefix, selection)
    _note_submodules_and_links(root, names, selection)
    selection.scripts = {n for n in names if kinds.may_be_script(n) and _is_script(root / n)}
    return selection.workspace(root, _read(root, selection.choose(names), selection))


def _prefix(folder: Path, root: Path) -> str:
    return "" if folder == root else f"{relative(folder, root)}/"


def _is_script(file: Path) -> bool:
    try:
        mode = file.lstat().st_mode
        if not (stat.S_ISREG(mode) and mode & stat.S_IXUSR):
            return False
        with file.open("rb") as stream:
            return kinds.is_script(stream.read(200))
    except OSError:
        return False


def _note_submodules_and_links(root: Path, names: list[str], selection: Selection) -> None:
    """Submodules and links to folders are listed as if they were files."""
    for name in names:
        if (
            name.endswith("/")
            or _FILE_SUFFIX.search(name)
            or not os.path.isdir(path := root / name)
        ):
            continue
        is_link = path.is_symlink()
        if not (is_link and path.resolve().is_relative_to(root)) and listing.holds_code(path):
            selection.pass_over(f"{name}/", kinds.OUTSIDE if is_link else kinds.SUBMODULE)


def _read(root: Path, paths: list[str], selection: Selection) -> dict[str, bytes]:
    real, sparse = cache(os.path.realpath), cache(listing.outside_sparse_checkout)
    files = {}
    for path in paths:
        name = os.path.normpath(os.path.join(root, path))
        try:
            status = os.lstat(name)
            folder = os.path.dirname(name)
            if stat.S_ISLNK(status.st_mode) or real(folder) != folder:
                # A link's target inside the repository is read under its own name.
                if not Path(real(name)).is_relative_to(root):
                    selection.pass_over(path, kinds.OUTSIDE)
            elif stat.S_ISREG(status.st_mode):
                if selection.fits(path, status.st_size):
                    with open(name, "rb") as file:
                        files[path] = file.read()
            elif not stat.S_ISDIR(status.st_mode):
                selection.skip(path, "not a regular file")
        except (FileNotFoundError, NotADirectoryError):
            # Tracked, and perhaps just deleted.
            if (top := work_tree_of(Path(name))) and Path(name) in sparse(top):
                selection.skip(path, "outside the sparse checkout")
        except OSError as error:
            selection.skip(path, f"cannot be read: {error.strerror}")
    return files
