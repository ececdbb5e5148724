"""Which token, if any, is meant for a host. When that is in doubt, the host gets none."""

import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ampfix.errors import AmpfixError
from ampfix.forges.address import Address, Kind, ci_server, is_github_cloud, site_of
from ampfix.forges.remote import parse

_OWN = "AMPFIX_TOKEN"
_USUAL: dict[Kind, tuple[str, ...]] = {
    "github": ("GH_TOKEN", "GITHUB_TOKEN"),
    "gitlab": ("GITLAB_TOKEN",),
    "gitea": ("GITEA_TOKEN", "FORGEJO_TOKEN"),
}
_ENTERPRISE = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_HOST_VARIABLES: dict[Kind, str] = {
    "github": "GH_HOST",
    "gitlab": "GITLAB_HOST",
    "gitea": "GITEA_SERVER_URL",
}
_PUBLIC: dict[Kind, str] = {"github": "github.com", "gitlab": "gitlab.com"}


@dataclass(frozen=True, slots=True)
class Token:
    variable: str
    secret: str = field(repr=False)

    @property
    def basic(self) -> str:
        """The credentials for git. All three forges take any user name with a token."""
        return b64encode(f"x-access-token:{self.secret}".encode()).decode()

    def hide(self, text: str) -> str:
        """For what a server or git says, which may repeat what it was sent."""
        return text.replace(self.basic, "***").replace(self.secret, "***")


def holds_token(variable: str) -> bool:
    usual = any(variable in names for names in (*_USUAL.values(), _ENTERPRISE))
    return usual or variable.startswith(_OWN)


def hide_all(text: str, environ: Mapping[str, str]) -> str:
    for variable, secret in environ.items():
        if holds_token(variable) and secret.strip():
            text = Token(variable, secret.strip()).hide(text)
    return text


def variable_for(site: str) -> str:
    """`-` is doubled so that `git-corp.example` never gets the token of `git.corp.example`."""
    return f"{_OWN}_{re.sub(r'[^a-z0-9_]', '_', site.replace('-', '__')).upper()}"


@dataclass(frozen=True, slots=True)
class Keyring:
    """The tokens of a run over `addresses`, in which the user named `named_site`."""

    environ: Mapping[str, str] = field(repr=False)
    addresses: Sequence[Address]
    named_site: str | None

    def find(self, address: Address) -> Token | None:
        for variable in self._variables(address):
            if secret := self.environ.get(variable, "").strip():
                if not re.fullmatch(r"[!-~]+", secret):
                    raise AmpfixError(f"{variable} holds spaces or characters that no token has")
                return Token(variable, secret)
        return None

    def missing(self, address: Address) -> str:
        """What to tell a user for whose host `find` has nothing."""
        site, allowed = address.site, self._variables(address)
        usable = [name for name in (_OWN, _USUAL[address.kind][0]) if name in allowed]
        advice = f"no token for {site}; set {' or '.join(usable or [variable_for(site)])}"
        for name in (_OWN, *_USUAL[address.kind]):
            if name not in allowed and self.environ.get(name):
                return f"{advice} ({name} was not sent, as it may be meant for another host)"
        return advice

    def _variables(self, address: Address) -> list[str]:
        site, kind = address.site, address.kind
        variables = [] if "_" in site else [variable_for(site)]
        if site == self.named_site:
            variables.append(_OWN)
        enterprise = kind == "github" and not is_github_cloud(site)
        if enterprise and site == (self._declared(kind) or self.named_site):
            variables += _ENTERPRISE
        if site in self._homes(kind):
            variables += _USUAL[kind]
        ci = ci_server(self.environ)
        if ci and ci[0] == kind == "gitea" and site == site_of(ci[1]):
            variables.append("GITHUB_TOKEN")  # The name that Gitea's Actions give their own token.
        return variables

    def _declared(self, kind: Kind) -> str | None:
        if host := self.environ.get(_HOST_VARIABLES[kind]):
            return site_of(parse(host if "://" in host else f"https://{host}"))
        return None

    def _homes(self, kind: Kind) -> set[str | None]:
        """As in `gh`, GitHub's usual variables are for the hosts that it runs, whatever `GH_HOST`
        says. In a CI job they may hold the job's own token, which is for no other server.
        """
        hosted = {a.site for a in self.addresses if a.kind == kind and is_github_cloud(a.site)}
        if ci := ci_server(self.environ):
            hosted &= {site_of(ci[1]), self._declared(kind)}
        return {*hosted} or {self._home(kind)}

    def _home(self, kind: Kind) -> str | None:
        """The host that the usual variables of a kind of forge are for."""
        if declared := self._declared(kind):
            return declared
        ci = ci_server(self.environ)
        if ci and (ci[0] == kind or (ci[0], kind) == ("gitea", "github")):
            return site_of(ci[1])
        sites = {a.site for a in self.addresses if a.kind == kind and a.recognised}
        if _PUBLIC.get(kind) in sites:
            return _PUBLIC[kind]
        if not sites:
            return self.named_site
        return sites.pop() if len(sites) == 1 else None
