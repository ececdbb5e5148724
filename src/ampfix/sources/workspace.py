"""The files of one run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ampfix.results import Place, Skipped
from ampfix.sources.source import Source


@dataclass(frozen=True, slots=True)
class Workspace:
    """Keys are paths relative to `root`, with `/`, in sorted order."""

    root: Path
    sources: Mapping[str, Source]
    """Every Python file and notebook that analysis may read."""

    editable: frozenset[str]
    """The paths, of `sources` and of `support`, that may be edited and reported on."""

    support: Mapping[str, Source] = field(default_factory=dict)
    """Text that is read but never parsed as Python: requirements, configs, launch scripts."""

    skipped: tuple[Skipped, ...] = ()
    """The user's own files and notebook cells that could not be read."""

    passed_over: tuple[Skipped, ...] = ()
    """Code left out on purpose, such as vendored code. A folder's path ends in `/`."""

    left_out: frozenset[str] = frozenset()
    """The user's own code files that lie outside the paths given, or are excluded."""

    def with_texts(self, texts: Mapping[str, bytes]) -> "Workspace":
        """With other contents for some files."""

        def changed(sources: Mapping[str, Source]) -> dict[str, Source]:
            return {
                path: Source(path, texts[path], limited=False) if path in texts else source
                for path, source in sources.items()
            }

        return replace(self, sources=changed(self.sources), support=changed(self.support))

    def line_at(self, place: Place) -> bytes:
        """The text of the line that `place` is in."""
        source = self.sources.get(place.path) or self.support.get(place.path)
        return source.line_at(place) if source else b""
