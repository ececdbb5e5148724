"""The calls that GitHub and Gitea have in common. Gitea's API is modelled on GitHub's."""

from abc import ABC, abstractmethod
from typing import Any

from ampfix.forges.http import Api, reads_replies
from ampfix.forges.protocol import NewPull, PullRequest, Repository, open_pull


class GitHubLike(ABC):
    _api: Api
    _data: Any
    """The forge's record of the repository."""

    @property
    @abstractmethod
    def _path(self) -> str:
        """The repository's path in the API."""

    @abstractmethod
    def pulls(self, branch: str) -> list[PullRequest]: ...

    @staticmethod
    @abstractmethod
    def _base_and_merged(row: Any) -> tuple[str, bool]:
        """The two facts about a pull request that each forge gives in its own way."""

    @reads_replies
    def repository(self) -> Repository:
        data = self._data
        return Repository(
            data["default_branch"], data["html_url"], data["clone_url"], data.get("archived", False)
        )

    def edit(self, number: int, body: str, *, close: bool = False) -> None:
        state = {"state": "closed"} if close else {}
        self._api.call("PATCH", f"{self._path}/pulls/{number}", {"body": body, **state})

    def _pull(self, row: Any) -> PullRequest:
        base, is_merged = self._base_and_merged(row)
        return PullRequest(
            row["number"],
            row["html_url"],
            "merged" if is_merged else row["state"],
            base,
            row["body"] or "",
            tuple(label["name"] for label in row["labels"] or ()),
            row["head"].get("sha") or "",
        )

    def _create(self, new: NewPull, **fields: object) -> tuple[PullRequest, bool]:
        body = {"head": new.branch, "base": new.base, "title": new.title, "body": new.body}
        return self._api.create(
            f"{self._path}/pulls",
            body | fields,
            self._pull,
            lambda: open_pull(self.pulls(new.branch)),
        )
