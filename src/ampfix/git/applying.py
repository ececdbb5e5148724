"""What `git apply` and `git merge` would do with the fixes, from the folder that the user is in."""

import os
import shlex
import subprocess
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from ampfix.errors import AmpfixError
from ampfix.git.patch import patch
from ampfix.git.repository import QUIET
from ampfix.results import FileChange
from ampfix.sources.discovery import relative, work_tree_of


def patch_for_here(root: Path, files: Mapping[str, FileChange]) -> bytes:
    """`git apply` takes paths from the top of the current work tree, also into a submodule.

    It reads a file through its clean filter, and would save it without what that strips. So such
    a file is given whole, and git refuses the patch if the filter would take anything away.
    """
    top = _top(root, files)
    names = {path: relative(root / path, top) for path in files}
    whole = {names[path] for path in clean_filters(root, files)}
    return patch({names[path]: change for path, change in files.items()}, whole)


def patch_warnings(root: Path, paths: Collection[str]) -> Iterator[str]:
    if filters := clean_filters(root, paths):
        yield (
            f"{_filtered(root, filters)}. `git apply` would drop what the filter strips, such as "
            "notebook outputs, so the patch is one that git then refuses; use --in-place"
        )
    if not all((root / path).is_relative_to(Path.cwd()) for path in paths):
        folder = shlex.quote(os.path.relpath(_top(root, paths)))
        yield f"`git apply` skips files outside the current folder; use `git -C {folder} apply`"


def require_mergeable(root: Path, committed: Mapping[str, bytes]) -> None:
    """Refuse a branch that changes these files, if git would drop a notebook's outputs to merge it.

    Git sees a work file only through its clean filter, and so overwrites it with no warning.
    """
    notebooks = [path for path in committed if path.endswith(".ipynb") and (root / path).is_file()]
    filters = {
        path: name
        for path, name in clean_filters(root, notebooks).items()
        if (root / path).read_bytes().splitlines() != committed[path].splitlines()
    }
    if filters:
        raise AmpfixError(
            f"{_filtered(root, filters)}, so merging a branch would drop the only copy of what "
            "the filter strips, such as outputs; use --in-place, which keeps them"
        )


def clean_filters(root: Path, paths: Collection[str]) -> dict[str, str]:
    """The name of each file's filter, if git has a command for it."""
    if not paths or (top := work_tree_of(root)) is None:
        return {}
    names = {relative(root / path, top): path for path in paths}
    stdin = os.fsencode("\0".join(names))
    words = _ask(top, "check-attr", "-z", "--stdin", "filter", stdin=stdin).split("\0")
    found = dict(zip(words[:-1:3], words[2::3], strict=True))
    active = {
        name
        for name in set(found.values()) - {"unspecified", "unset"}
        if any(_ask(top, "config", f"filter.{name}.{key}").strip() for key in ("clean", "process"))
    }
    return {names[path]: name for path, name in found.items() if name in active}


def _ask(top: Path, *args: str, stdin: bytes = b"") -> str:
    """Importing GitPython would slow `diff` down. A git that is missing runs no filter."""
    try:
        done = subprocess.run(["git", *QUIET, *args], cwd=top, input=stdin, capture_output=True)
    except OSError:
        return ""
    return os.fsdecode(done.stdout)


def _top(root: Path, paths: Collection[str]) -> Path:
    top = work_tree_of(Path.cwd()) or Path.cwd()
    return top if all((root / path).is_relative_to(top) for path in paths) else root


def _filtered(root: Path, filters: Mapping[str, str]) -> str:
    first, *others = (os.path.relpath(root / path) for path in filters)
    files = first + f" and {len(others):,} more" * bool(others)
    return f"git has the filter {', '.join(sorted(set(filters.values())))} on {files}"
