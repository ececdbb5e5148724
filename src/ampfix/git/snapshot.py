"""A commit's files. Blobs differ from work files under autocrlf, nbstripout and the like."""

import os
import posixpath
from collections.abc import Sequence
from typing import NamedTuple

from ampfix.git.repository import Repository
from ampfix.sources import kinds
from ampfix.sources.selection import Selection
from ampfix.sources.workspace import Workspace

_LINK = "120000"
_SUBMODULE = "160000"


class Entry(NamedTuple):
    mode: str
    id: str

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")


def entries(repository: Repository, commit: str) -> dict[str, Entry]:
    """Everything that a commit holds, by path."""
    found = {}
    for line in repository.text("ls-tree", "-rz", "--full-tree", commit).split("\0")[:-1]:
        details, _, path = line.partition("\t")
        mode, _, name = details.split()
        found[path] = Entry(mode, name)
    return found


def read_file(repository: Repository, commit: str, path: str) -> bytes | None:
    """The bytes of a regular file in a commit, if it has one at `path`."""
    details = repository.text("ls-tree", "-z", "--full-tree", commit, "--", path).split()
    if not details or not (entry := Entry(details[0], details[2])).is_file:
        return None
    return repository.read_objects([entry.id])[0]


def workspace_at(
    repository: Repository, commit: str, paths: Sequence[str] = (), exclude: Sequence[str] = ()
) -> Workspace:
    """Like `discover`, but from a commit. `paths` are relative to the repository's root."""
    selection = Selection(paths, exclude)
    tree = entries(repository, commit)
    chosen = selection.choose(path for path, entry in tree.items() if entry.mode != _SUBMODULE)
    for path, entry in tree.items():
        if entry.mode == _SUBMODULE:
            selection.pass_over(f"{path}/", kinds.SUBMODULE)
    links = [path for path in chosen if tree[path].mode == _LINK]
    for path, target in zip(links, _read(repository, tree, links), strict=True):
        joined = posixpath.join(posixpath.dirname(path), os.fsdecode(target))
        if posixpath.normpath(joined).startswith(("/", "../")):
            selection.pass_over(path, kinds.OUTSIDE)
    files = [path for path in chosen if tree[path].is_file]
    ids = "".join(f"{tree[path].id}\n" for path in files).encode()
    sizes = repository.text("cat-file", "--batch-check=%(objectsize)", stdin=ids).splitlines()
    files = [
        path
        for path, size in zip(files, sizes, strict=True)
        if not size.isdigit() or selection.fits(path, int(size))
    ]
    contents = dict(zip(files, _read(repository, tree, files), strict=True))
    return selection.workspace(repository.path, contents)


def _read(repository: Repository, tree: dict[str, Entry], paths: list[str]) -> list[bytes]:
    return repository.read_objects([tree[path].id for path in paths]) if paths else []


def uncommitted(
    repository: Repository, paths: Sequence[str] = (), exclude: Sequence[str] = ()
) -> list[str]:
    """The Python files and notebooks under `paths` whose work files differ from HEAD."""
    options = ("--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules")
    changed = [line[3:] for line in repository.text("status", *options).split("\0")[:-1]]
    if named := [path for path in paths if (repository.path / path).is_file()]:
        changed += repository.text("ls-files", "-z", "--others", "--", *named).split("\0")[:-1]
    selection = Selection(paths, exclude)
    return [
        path
        for path in selection.choose(changed)
        if selection.covers(path)
        and selection.kind(path) != "support"
        and (repository.path / path).is_file()
    ]
