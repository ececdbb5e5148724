"""A commit's files. Blobs differ from work files under autocrlf, nbstripout and the like."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ampfix.git.repository import Repository
from ampfix.sources import kinds
from ampfix.sources.limits import MAX_BYTES
from ampfix.sources.selection import Selection
from ampfix.sources.workspace import Workspace

_PROGRAM = "100755"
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
    selection.scripts = _scripts(repository, tree)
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
    files = [path for path, size in _sizes(repository, tree, files) if selection.fits(path, size)]
    contents = dict(zip(files, _read(repository, tree, files), strict=True))
    return selection.workspace(repository.path, contents)


def _scripts(repository: Repository, tree: dict[str, Entry]) -> set[str]:
    """A compiled program is executable too, and may be too large to look into."""
    programs = [p for p, entry in tree.items() if entry.mode == _PROGRAM and kinds.may_be_script(p)]
    small = [p for p, size in _sizes(repository, tree, programs) if size <= MAX_BYTES["python"]]
    contents = zip(small, _read(repository, tree, small), strict=True)
    return {path for path, data in contents if kinds.is_script(data)}


def _sizes(
    repository: Repository, tree: dict[str, Entry], paths: list[str]
) -> Iterator[tuple[str, int]]:
    """A missing object has size 0; reading it gives the error."""
    if paths:
        ids = "".join(f"{tree[path].id}\n" for path in paths).encode()
        sizes = repository.text("cat-file", "--batch-check=%(objectsize)", stdin=ids).splitlines()
        for path, size in zip(paths, sizes, strict=True):
            yield path, int(size) if size.isdigit() else 0


def _read(repository: Repository, tree: dict[str, Entry], paths: list[str]) -> list[bytes]:
    return repository.read_objects([tree[path].id for path in paths]) if paths else []


def uncommitted(
    repository: Repository,
    paths: Sequence[str] = (),
    exclude: Sequence[str] = (),
    with_support: bool = False,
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
        and (with_support or selection.kind(path) != "support")
        and (repository.path / path).is_file()
    ]
