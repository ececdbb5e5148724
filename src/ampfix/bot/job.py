"""What the bot is asked to do, and what comes of it for one repository."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from ampfix.forges.address import Kind
from ampfix.forges.protocol import NewPull
from ampfix.results import Result
from ampfix.rule import Rule
from ampfix.settings import Settings
from ampfix.sources.workspace import Workspace

Status = Literal[
    "opened",
    "updated",
    "unchanged",
    "closed",
    "no-fixes",
    "declined",
    "edited",
    "dry-run",
    "failed",
]


@dataclass(frozen=True, slots=True)
class Proof:
    """What the runs of a repair showed. It is plain text, which the program may have shaped."""

    command: str
    verdict: str
    device: str
    coverage: tuple[str, ...]
    gain: tuple[tuple[str, ...], ...]
    """For each measure: its name, its value in float32 and in mixed precision, and the change.

    These are ampfix's own words and numbers.
    """

    notes: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class RepairJob:
    run: Callable[[Workspace, Settings, Sequence[Rule]], tuple[Result, Proof]]
    """Repairs a workspace whose files are on disk. It raises if the result does not pass."""

    key: str
    """A digest of the command line, which together with the base decides the result."""


class Progress(Protocol):
    """Shows what the bot is doing."""

    def __call__(self, what: str, share: float | None = None) -> None: ...

    def hide(self) -> None: ...

    def stand_aside(self, what: str) -> None:
        """For a step that may ask a question on the terminal."""


@dataclass(frozen=True, slots=True)
class Job:
    choose: Callable[[Settings], tuple[Settings, Sequence[Rule]]]
    """From a repository's own configuration to the settings and the rules to use on it."""

    progress: Progress
    branch: str
    base: str | None = None
    draft: bool = False
    labels: tuple[str, ...] = ()
    recreate: bool = False
    """Whether to offer changes that were declined."""

    dry_run: bool = False
    forge: Kind | None = None
    api_url: str | None = None
    remote: str | None = None
    """Which remote of a checkout to use."""

    repair: RepairJob | None = None
    """Without it, none of a repository's code runs."""

    warn: Callable[[str], None] = lambda _message: None


@dataclass(frozen=True, slots=True)
class Outcome:
    status: Status
    detail: str = ""
    url: str | None = None
    result: Result | None = None
    preview: NewPull | None = None
    """In a dry run, the pull request that would be opened."""
