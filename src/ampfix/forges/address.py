"""Which forge a remote is on, where its API is, and what the repository is called there."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from ampfix.errors import AmpfixError
from ampfix.forges.remote import Remote, parse

Kind = Literal["github", "gitlab", "gitea"]

_API_PATHS: dict[Kind, str] = {"github": "/api/v3", "gitlab": "/api/v4", "gitea": "/api/v1"}
_WELL_KNOWN: dict[str, Kind] = {
    "github.com": "github",
    "gitlab.com": "gitlab",
    "codeberg.org": "gitea",
    "gitea.com": "gitea",
}
_ALIASES = {
    "api.github.com": "github.com",
    "ssh.github.com": "github.com",
    "www.github.com": "github.com",
    "altssh.gitlab.com": "gitlab.com",
    "www.gitlab.com": "gitlab.com",
}


@dataclass(frozen=True, slots=True)
class Address:
    kind: Kind
    api_url: str
    project: str
    """`owner/name`, or on GitLab `group/subgroup/name`."""

    web_url: str
    git_url: str
    git_on_forge: bool
    """Whether `git_url` is HTTP on the forge's own host, so that git may carry the token."""

    recognised: bool
    """Whether the kind of forge is known, and not just the user's word for a whole list."""

    @property
    def site(self) -> str:
        return site_of(parse(self.api_url))

    def confirmed_by(self, clone_url: str) -> "Address":
        """With the URL that the forge gives for git, if that is on the same host as ours.

        It is the current one after a rename, and the forge vouches for its host.
        """
        ours = parse(self.git_url)
        if not ours.is_http or not clone_url.startswith(f"{ours.origin}/"):
            return self
        is_as_safe = ours.scheme in ("https", parse(self.api_url).scheme)
        return replace(self, git_url=parse(clone_url).url, git_on_forge=is_as_safe)


def site_of(remote: Remote) -> str:
    """One name for a forge's web, API and SSH hosts."""
    if remote.site.endswith(".ghe.com"):
        return remote.site.removeprefix("api.")
    return _ALIASES.get(remote.site, remote.site)


def is_github_cloud(site: str) -> bool:
    """Whether GitHub itself runs this host, as it does not an Enterprise Server."""
    return site == "github.com" or site.endswith(".ghe.com")


def ci_server(environ: Mapping[str, str]) -> tuple[Kind, Remote] | None:
    """The forge whose CI job this is, and its API."""
    kind: Kind
    if url := environ.get("CI_API_V4_URL"):
        kind = "gitlab"
    elif url := environ.get("GITHUB_API_URL"):
        kind = "gitea" if url.rstrip("/").endswith(_API_PATHS["gitea"]) else "github"
    else:
        return None
    return kind, parse(url)


class Locator:
    """Locates the remotes of one run.

    When they are on several hosts, `api_url` is for those on its own host only.
    """

    def __init__(
        self,
        remotes: Iterable[Remote],
        kind: Kind | None,
        api_url: str | None,
        environ: Mapping[str, str],
    ) -> None:
        self._kind = kind
        self._api = parse(api_url) if api_url else None
        if self._api and not self._api.is_http:
            raise AmpfixError("--api-url must start with https:// or http://")
        self._ci = ci_server(environ)
        self._sites = {site_of(remote) for remote in remotes}

    @property
    def named_site(self) -> str | None:
        """The one host that the user can be taken to mean."""
        if self._api:
            return site_of(self._api)
        return next(iter(self._sites)) if len(self._sites) == 1 else None

    def locate(self, remote: Remote) -> Address:
        site = site_of(remote)
        known = _WELL_KNOWN.get(site) or ("github" if is_github_cloud(site) else None)
        if self._api and (len(self._sites) == 1 or not site or _serves(self._api, remote)):
            kind = self._kind or known or _kind_of(self._api)
            if kind is None:
                raise AmpfixError("cannot tell the forge from --api-url; add --forge")
            same_host = _serves(self._api, remote) or self._api.host == remote.host
            return _address(kind, self._api.url, remote, same_host, recognised=True)
        if known:
            api = f"https://{site}{_API_PATHS[known]}"
            api = f"https://api.{site}" if known == "github" else api
            if remote.is_http:
                remote = parse(f"https://{site}/{remote.path}.git")
            return _address(known, api, remote, True, recognised=True)
        if self._ci and _serves(self._ci[1], remote):
            return _address(self._ci[0], self._ci[1].url, remote, True, recognised=True)
        if not remote.host:
            raise AmpfixError(f"the remote {remote.url} is a folder; give --forge and --api-url")
        if self._kind is None:
            raise AmpfixError(f"cannot tell which forge {site} is; add --forge github|gitlab|gitea")
        # Gitea may be served under a folder. On GitLab, that cannot be told from a group.
        folder = remote.path.split("/")[:-2] if self._kind == "gitea" and remote.is_http else []
        api = "/".join([remote.origin, *folder]) + _API_PATHS[self._kind]
        return _address(self._kind, api, remote, True, recognised=False)


def _serves(api: Remote, remote: Remote) -> bool:
    return site_of(api) == site_of(remote) or (remote.scheme == "ssh" and api.host == remote.host)


def _kind_of(api: Remote) -> Kind | None:
    by_path = (kind for kind, path in _API_PATHS.items() if api.url.endswith(path))
    return _WELL_KNOWN.get(site_of(api)) or next(by_path, None)


def _address(
    kind: Kind, api_url: str, remote: Remote, same_host: bool, *, recognised: bool
) -> Address:
    api = parse(api_url)
    if kind != "github" and not api.path:
        api_url += _API_PATHS[kind]
    folder = f"/{api.path}".removesuffix(_API_PATHS[kind]).strip("/")
    path = remote.path.removeprefix(f"{folder}/") if remote.is_http else remote.path
    parts = path.split("/")
    well_known = site_of(remote) in _WELL_KNOWN
    if len(parts) < 2 or "-" in parts or (kind != "gitlab" and well_known and len(parts) > 2):
        raise AmpfixError(f"{remote.url} is not the address of a repository (HOST/OWNER/NAME)")
    project = path if kind == "gitlab" and remote.host else "/".join(parts[-2:])
    if remote.is_http:
        web_url = f"{remote.origin}/{remote.path}"
    else:
        web_url = "/".join(filter(None, [f"{api.scheme}://{site_of(api)}", folder, project]))
    # A token for an HTTPS API is not sent in the clear.
    on_forge = same_host and remote.scheme in ("https", api.scheme)
    return Address(kind, api_url, project, web_url, remote.url, on_forge, recognised)
