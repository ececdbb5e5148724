"""What the bot is asked to do, and what comes of it for one repository."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from ampfix.forges.address import Kind
from ampfix.forges.protocol import NewPull
from ampfix.results import Result
from ampfix.rule import Rule
from ampfix.settings import Settings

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
class Job:
    choose: Callable[[Settings], tuple[Settings, Sequence[Rule]]]
    """From a repository's own configuration to the settings and the rules to use on it."""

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

    progress: Callable[[str, float], None] | None = None
    warn: Callable[[str], None] = lambda _message: None


@dataclass(frozen=True, slots=True)
class Outcome:
    status: Status
    detail: str = ""
    url: str | None = None
    result: Result | None = None
    preview: NewPull | None = None
    """In a dry run, the pull request that would be opened."""
