"""What the bot needs of a forge."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol


@dataclass(frozen=True, slots=True)
class Repository:
    default_branch: str | None
    web_url: str
    clone_url: str
    archived: bool


@dataclass(frozen=True, slots=True)
class PullRequest:
    number: int
    url: str
    state: Literal["open", "closed", "merged"]
    base: str
    body: str
    labels: tuple[str, ...]
    head: str = ""
    """The last commit that it held, which outlives its branch."""


@dataclass(frozen=True, slots=True)
class NewPull:
    branch: str
    base: str
    title: str
    body: str
    draft: bool = False


class Forge(Protocol):
    """One repository on a forge. Every method is safe to repeat."""

    def repository(self) -> Repository: ...

    def pulls(self, branch: str) -> list[PullRequest]:
        """Those in any state that come from `branch` of this repository, and not of a fork."""

    def open(self, new: NewPull) -> tuple[PullRequest, bool]:
        """Open a pull request, or give the one that is already open from the branch, and False."""

    def edit(self, number: int, body: str, *, close: bool = False) -> None: ...

    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        """Labels that the repository lacks are created."""

    @staticmethod
    def file_url(web_url: str, commit: str, quoted_path: str) -> str:
        """The page of a file at a commit, to which `#L12` can be added."""


def open_pull(pulls: Sequence[PullRequest]) -> PullRequest | None:
    return max((p for p in pulls if p.state == "open"), key=lambda p: p.number, default=None)
