"""The bot's only memory: a comment at the end of each pull request's description."""

import re
from dataclasses import dataclass

_MARKER = re.compile(
    r"(?am)^<!-- ampfix base=(\w*) text=(\w*) changes=([\w,]*)(?: repair=(\w+) tree=(\w+))? -->\r?$"
)


@dataclass(frozen=True, slots=True)
class Marker:
    base: str
    """The commit that the fixes were built on."""

    text: str = ""
    """A digest of the text as it was written, so that a ticked box is no reason to write again."""

    changes: frozenset[str] = frozenset()
    """The keys of the changes on offer. There are none once the bot has withdrawn the offer."""

    repair: str = ""
    """The key of the repair that the text describes, if it describes one."""

    tree: str = ""
    """The tree that this repair came to."""

    def __str__(self) -> str:
        changes = ",".join(sorted(self.changes))
        repair = f" repair={self.repair} tree={self.tree}" if self.repair else ""
        return f"<!-- ampfix base={self.base} text={self.text} changes={changes}{repair} -->"


def read(body: str) -> Marker | None:
    found = _MARKER.findall(body)
    if not found:
        return None
    base, text, changes, repair, tree = found[-1]
    return Marker(base, text, frozenset(filter(None, changes.split(","))), repair, tree)
