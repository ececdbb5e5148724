"""GitHub, with Enterprise Server and Enterprise Cloud."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any
from urllib.parse import quote

import httpx

from ampfix.errors import AmpfixError
from ampfix.forges.address import Address
from ampfix.forges.github_like import GitHubLike
from ampfix.forges.http import Api, RefusedError, reads_replies
from ampfix.forges.protocol import NewPull, PullRequest
from ampfix.forges.tokens import Token

_NEEDS = "write access to contents and pull requests (the repo scope, for a classic token)"


class GitHub(GitHubLike):
    def __init__(self, client: httpx.Client, address: Address, token: Token) -> None:
        # No API version is pinned: a pin expires, and these calls are the same in every version.
        headers = {"Accept": "application/vnd.github+json"}
        self._api = Api(client, address.api_url, token, _NEEDS, headers)
        self._project = address.project

    @cached_property
    def _data(self) -> Any:
        return self._api.call("GET", f"/repos/{quote(self._project)}")

    @property
    def _path(self) -> str:
        """Under the current name: the `head` filter finds nothing under a former owner."""
        return f"/repos/{quote(self._data['full_name'])}"

    @reads_replies
    def pulls(self, branch: str) -> list[PullRequest]:
        head = f"{self._data['full_name'].partition('/')[0]}:{branch}"
        return [
            self._pull(row)
            for row in self._api.pages(f"{self._path}/pulls", head=head, state="all", per_page=100)
            if row["head"]["ref"] == branch
            and (row["head"]["repo"] or {}).get("id") == self._data["id"]
        ]

    @reads_replies
    def open(self, new: NewPull) -> tuple[PullRequest, bool]:
        try:
            return self._create(new, draft=new.draft)
        except RefusedError as error:
            if "Draft pull requests are not supported" in error.reason:
                raise AmpfixError("this repository's plan has no drafts; drop --draft") from None
            if "GitHub Actions is not permitted" in error.reason:
                raise AmpfixError(
                    "Actions may not create pull requests here; allow it under Settings > Actions "
                    "> General > Workflow permissions, or use another token"
                ) from None
            raise

    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        self._api.call("POST", f"{self._path}/issues/{number}/labels", {"labels": list(labels)})

    @staticmethod
    def file_url(web_url: str, commit: str, quoted_path: str) -> str:
        return f"{web_url}/blob/{commit}/{quoted_path}"

    @staticmethod
    def _base_and_merged(row: Any) -> tuple[str, bool]:
        return row["base"]["ref"], bool(row["merged_at"])
