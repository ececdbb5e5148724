"""Which of a repository's files a run reads and edits, wherever their bytes come from."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from ampfix.errors import AmpfixError
from ampfix.results import Skipped
from ampfix.sources import kinds, limits
from ampfix.sources.source import Source
from ampfix.sources.workspace import Workspace


def _matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    if not patterns:
        return lambda _path: False
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(patterns).match_file
    except ValueError as error:
        raise AmpfixError(f"bad exclude pattern: {error}") from None


class Selection:
    """Sorts the files under one root. `named` holds the paths asked for; `""` is the root."""

    def __init__(self, named: Iterable[str] = (), exclude: Sequence[str] = ()) -> None:
        self.named = set(named) or {""}
        self.scripts: set[str] = set()
        """The files that have no suffix, and are Python by their `#!` line."""

        self._excludes = _matcher(exclude)
        self._folders: dict[str, tuple[str, str] | None] = {"": None}
        self._environments: set[str] = set()
        self._skipped: dict[str, str] = {}
        self._unread_elsewhere: set[str] = set()
        self._passed_over: dict[str, str] = {}

    def kind(self, path: str) -> kinds.Kind | None:
        """A file that was named is taken for Python, whatever its suffix."""
        is_python = path in self.named or path in self.scripts
        return kinds.kind_of(path) or ("python" if is_python else None)

    def covers(self, path: str) -> bool:
        """Whether `path` is among those asked for, and not excluded."""
        above = path.rstrip("/")
        if above in self.named:
            return True
        while above and above not in self.named:
            above = above.rpartition("/")[0]
        return above in self.named and not self._excludes(path)

    def skip(self, path: str, reason: str) -> None:
        if self.covers(path) and not kinds.is_config(path):
            self._skipped[path] = reason
        elif self.kind(path) in ("python", "notebook"):
            self._unread_elsewhere.add(path)

    def pass_over(self, path: str, reason: str) -> None:
        """Note code that is left out on purpose, unless a folder above it already is."""
        name = path.rstrip("/")
        if reason == kinds.CACHE or name in self.named or not self.covers(path):
            return
        if kinds.is_config(path):
            return
        if self._left_out(name.rpartition("/")[0]) is None:
            self._passed_over[path] = reason

    def choose(self, listing: Iterable[str]) -> list[str]:
        """Those of a repository's files that are to be read, sorted."""
        paths = sorted(set(listing))
        for path in paths:
            folder, _, name = path.rpartition("/")
            above, _, folder_name = folder.rpartition("/")
            if name in kinds.ENVIRONMENT_MARKS:
                self._environments.add(folder)
            elif folder_name in kinds.ENVIRONMENT_MARKS:
                self._environments.add(above)
        self._folders = {"": None}
        chosen = []
        for path in paths:
            if (kind := self.kind(path)) is None:
                continue
            folder, _, name = path.rpartition("/")
            if path in self.named:
                chosen.append(path)
            elif left_out := self._left_out(folder):
                if kind != "support":
                    self.pass_over(*left_out)
            elif not name.startswith("._"):  # macOS keeps a file's attributes under that name.
                chosen.append(path)
        return chosen

    def _left_out(self, folder: str) -> tuple[str, str] | None:
        """The folder, at or above this one, that holds others' code, and the reason."""
        if folder not in self._folders:
            found = None
            if folder not in self.named:
                found = self._left_out(folder.rpartition("/")[0])
                is_environment = folder in self._environments
                reason = kinds.ENVIRONMENT if is_environment else kinds.folder_reason(folder)
                if reason and not found:
                    found = f"{folder}/", reason
            self._folders[folder] = found
        return self._folders[folder]

    def fits(self, path: str, size: int) -> bool:
        """Whether a file is within the limits. One that is not is noted as skipped."""
        if kinds.is_config(path) and size > limits.MAX_CONFIG_BYTES:
            return False  # It holds data, not options.
        reason = limits.too_large(self.kind(path) or "support", size)
        if reason:
            self.skip(path, reason)
        return reason is None

    def workspace(self, root: Path, files: Mapping[str, bytes]) -> Workspace:
        """The workspace that holds the `files` that were chosen and read."""
        sources: dict[str, Source] = {}
        support: dict[str, Source] = {}
        editable, left_out = set(), set(self._unread_elsewhere)
        cells = []
        for path in sorted(files):
            kind, source = self.kind(path), Source(path, files[path])
            (support if kind == "support" else sources)[path] = source
            if (
                kind == "python"
                and path not in self.named
                and kinds.is_generated(path, source.data)
            ):
                self.pass_over(path, kinds.GENERATED)
            elif self.covers(path):
                editable.add(path)
                cells += [Skipped(path, reason) for reason in source.unread_cells]
            elif kind != "support":
                left_out.add(path)
        return Workspace(
            root,
            sources,
            frozenset(editable),
            support,
            (*(Skipped(*entry) for entry in sorted(self._skipped.items())), *cells),
            tuple(Skipped(*e) for e in sorted(self._passed_over.items()) if e[0] not in editable),
            frozenset(left_out),
        )
