"""Which changes were turned down.

A change is known by its rule, its file and the text of its line. So it is still the same change
after the lines around it move, or beside new ones.
"""

from collections.abc import Iterable, Sequence
from hashlib import sha256

from ampfix.bot import marker
from ampfix.forges.protocol import PullRequest
from ampfix.results import Finding
from ampfix.sources.workspace import Workspace

MAX_KEYS = 1500
_EVERYTHING = "*"


class Keys:
    """Names for the changes in one workspace."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def of(self, finding: Finding) -> tuple[str, str, str]:
        """By line, by file and by rule."""
        place = finding.place
        line = self._workspace.line_at(place)
        rule, path = finding.rule, place.path
        return _key(rule, path, b"".join(line.split())), _key(rule, path), _key(rule)

    def to_record(self, findings: Iterable[Finding]) -> frozenset[str]:
        """The finest keys that fit in a description."""
        rows = [self.of(finding) for finding in findings]
        levels = [frozenset(row[level] for row in rows) for level in range(3)]
        return next((keys for keys in levels if len(keys) <= MAX_KEYS), levels[-1])


def _key(*parts: str | bytes) -> str:
    return sha256(ascii(parts).encode()).hexdigest()[:10]


class Declined:
    """What people closed without merging, less what was offered again on purpose since."""

    def __init__(self, pulls: Sequence[PullRequest], keys: Keys) -> None:
        self._keys = keys
        self._by_key: dict[str, PullRequest] = {}
        for pull in sorted(pulls, key=lambda pull: (pull.state == "open", pull.number)):
            found = marker.read(pull.body)
            # Without its marker, there is no telling what a closed pull request held.
            changes = found.changes if found else {_EVERYTHING}
            self._by_key.pop(_EVERYTHING, None)
            for key in changes:
                if pull.state == "closed":
                    self._by_key[key] = pull
                else:
                    self._by_key.pop(key, None)

    def __bool__(self) -> bool:
        return bool(self._by_key)

    def where(self, finding: Finding) -> PullRequest | None:
        keys = (*self._keys.of(finding), _EVERYTHING)
        return next((self._by_key[key] for key in keys if key in self._by_key), None)
