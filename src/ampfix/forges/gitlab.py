"""GitLab, hosted or self-managed. Its pull requests are called merge requests."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal
from urllib.parse import quote

import httpx

from ampfix.forges.address import Address
from ampfix.forges.http import Api, reads_replies
from ampfix.forges.protocol import NewPull, PullRequest, Repository, open_pull
from ampfix.forges.tokens import Token

_NEEDS = "the api scope and the Developer role (CI_JOB_TOKEN cannot open merge requests)"
_STATES: dict[str, Literal["open", "closed", "merged"]] = {
    "opened": "open",
    "locked": "open",  # for the moment that a merge takes
    "closed": "closed",
    "merged": "merged",
}


class GitLab:
    def __init__(self, client: httpx.Client, address: Address, token: Token) -> None:
        self._api = Api(client, address.api_url, token, _NEEDS)
        self._project = address.project

    @cached_property
    def _data(self) -> Any:
        return self._api.call("GET", f"/projects/{quote(self._project, safe='')}")

    @property
    def _path(self) -> str:
        """By id: a project that has moved redirects reads, but refuses writes."""
        return f"/projects/{self._data['id']:d}/merge_requests"

    @reads_replies
    def repository(self) -> Repository:
        data = self._data
        return Repository(
            data.get("default_branch"),
            data["web_url"],
            data["http_url_to_repo"],
            data.get("archived", False),
        )

    @reads_replies
    def pulls(self, branch: str) -> list[PullRequest]:
        return [
            _pull(row)
            for row in self._api.pages(self._path, source_branch=branch, state="all", per_page=100)
            if row["source_branch"] == branch and row["source_project_id"] == self._data["id"]
        ]

    @reads_replies
    def open(self, new: NewPull) -> tuple[PullRequest, bool]:
        body = {
            "source_branch": new.branch,
            "target_branch": new.base,
            "title": f"Draft: {new.title}" if new.draft else new.title,
            "description": new.body,
            "remove_source_branch": True,
        }
        return self._api.create(self._path, body, _pull, lambda: open_pull(self.pulls(new.branch)))

    def edit(self, number: int, body: str, *, close: bool = False) -> None:
        state = {"state_event": "close"} if close else {}
        self._api.call("PUT", f"{self._path}/{number}", {"description": body, **state})

    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        self._api.call("PUT", f"{self._path}/{number}", {"add_labels": ",".join(labels)})

    @staticmethod
    def file_url(web_url: str, commit: str, quoted_path: str) -> str:
        return f"{web_url}/-/blob/{commit}/{quoted_path}"


def _pull(row: Any) -> PullRequest:
    return PullRequest(
        row["iid"],
        row["web_url"],
        _STATES[row["state"]],
        row["target_branch"],
        row["description"] or "",
        tuple(row["labels"]),
        row.get("sha") or "",
    )
