"""Gitea and Forgejo."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any
from urllib.parse import quote

import httpx

from ampfix.errors import AmpfixError
from ampfix.forges import retry
from ampfix.forges.address import Address
from ampfix.forges.github_like import GitHubLike
from ampfix.forges.http import Api, reads_replies
from ampfix.forges.protocol import NewPull, PullRequest, Repository
from ampfix.forges.tokens import Token

_NEEDS = "write access with the write:repository scope (and write:issue, for labels)"
_LABEL_COLOUR = "#ededed"


class Gitea(GitHubLike):
    def __init__(self, client: httpx.Client, address: Address, token: Token) -> None:
        self._api = Api(client, address.api_url, token, _NEEDS)
        self._project = address.project

    @property
    def _path(self) -> str:
        return f"/repos/{quote(self._project)}"

    @cached_property
    def _data(self) -> Any:
        """For a moment after its first push, a repository says that it is empty."""
        data = self._api.call("GET", self._path)
        for attempt in range(1, retry.TRIES):
            if not data.get("empty"):
                break
            retry.pause(attempt)
            data = self._api.call("GET", self._path)
        return data

    @reads_replies
    def repository(self) -> Repository:
        if not self._data.get("has_pull_requests", True):
            raise AmpfixError("pull requests are off here; enable them in the repository settings")
        return super().repository()

    @reads_replies
    def pulls(self, branch: str) -> list[PullRequest]:
        """The server has no filter by head. Once a branch is deleted, only `label` names it."""
        return [
            self._pull(row)
            for row in self._api.pages(f"{self._path}/pulls", state="all", limit=50)
            if row and row["head"]["label"] == branch and row["head"]["repo_id"] == self._data["id"]
        ]

    @reads_replies
    def open(self, new: NewPull) -> tuple[PullRequest, bool]:
        return self._create(new, title=f"WIP: {new.title}" if new.draft else new.title)

    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        """Names find the organisation's labels too, but an unknown name is dropped in silence."""
        path = f"{self._path}/issues/{number}/labels"
        attached = self._api.call("POST", path, {"labels": list(labels)})
        names = {row["name"] for row in attached or ()}
        if missing := [self._label_id(name) for name in labels if name not in names]:
            self._api.call("POST", path, {"labels": missing})

    def _label_id(self, name: str) -> int:
        path = f"{self._path}/labels"

        def find() -> int | None:
            rows = self._api.pages(path, limit=50)
            return next((r["id"] for r in rows if r["name"].casefold() == name.casefold()), None)

        body = {"name": name, "color": _LABEL_COLOUR}
        return find() or self._api.create(path, body, lambda row: int(row["id"]), find)[0]

    @staticmethod
    def file_url(web_url: str, commit: str, quoted_path: str) -> str:
        return f"{web_url}/src/commit/{commit}/{quoted_path}"

    @staticmethod
    def _base_and_merged(row: Any) -> tuple[str, bool]:
        return row["base"]["label"], row["merged"]
