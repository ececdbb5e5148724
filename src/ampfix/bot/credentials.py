"""Keeps forge tokens and git credentials from a repository's program."""

import ctypes
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

from ampfix.errors import AmpfixError
from ampfix.forges.tokens import Token, holds_token

_GIT_ACCESS = re.compile(r"(GIT|GCM|SSH|SUDO)_|NETRC$|GPG_AGENT_INFO$")
_FORGE = re.compile(r"(GH|GITHUB|ACTIONS|CI|GL|GLAB|GITLAB|GITEA|FORGEJO)_")
_SECRET_NAME = re.compile(
    r"(?i)(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|(^|_)(PAT|JWT|AUTH|PASS|KEY|APIKEY))(_|$)"
)
_TOKEN_FORM = re.compile(r"\b(gh[pousr]_|github_pat_|gl(pat|cbt|dt|ptt|rt|oas)-)[\w-]{8}")
_SECRET_VALUE = re.compile(r"(?i)authorization:|PRIVATE KEY-----|https?://[^/\s]+@")
_USER_INFO = re.compile(r"https?://(?:[^/\s:]*:)?([^/\s]+)@")
_MIN_SECRET_LENGTH = 8
"""A shorter password would be found in values that have nothing to do with it."""

NO_GIT_CONFIG = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_TERMINAL_PROMPT": "0",
}
"""The user's git configuration names credential helpers and filters."""

_PR_SET_DUMPABLE = 4


class Credentials:
    """Those in `environ`, and in the URLs among `targets`."""

    def __init__(
        self, environ: Mapping[str, str], targets: Iterable[str], passed: Collection[str] = ()
    ) -> None:
        """`passed` names the variables that the program gets though they look secret."""
        self._environ = dict(environ)
        self._passed = passed
        self._tokens = list(_tokens(environ, targets))
        for name in passed:
            if name not in environ:
                raise AmpfixError(f"--pass-env names {name}, which is not set")
            if self._gives_forge_access(name):
                raise AmpfixError(f"{name} gives access to a forge, so the program cannot have it")

    def hide(self, text: str) -> str:
        for token in self._tokens:
            text = token.hide(text)
        return text

    def are_in(self, text: str) -> bool:
        return self.hide(text) != text or bool(_TOKEN_FORM.search(text))

    @property
    def withheld(self) -> list[str]:
        """The other secrets, which `passed` could have named."""
        return [
            name
            for name, value in sorted(self._environ.items())
            if _SECRET_NAME.search(name) or _SECRET_VALUE.search(value)
            if name not in self._passed and not self._gives_forge_access(name)
        ]

    def _gives_forge_access(self, name: str) -> bool:
        return _is_token(name) or bool(_GIT_ACCESS.match(name)) or self.are_in(self._environ[name])

    @contextmanager
    def removed(self) -> Iterator[None]:
        """Within this, no process that is started inherits a credential."""
        before, withheld = dict(os.environ), self.withheld
        kept = {
            name: value
            for name, value in self._environ.items()
            if name not in withheld and not self._gives_forge_access(name)
        }
        os.environ.clear()
        try:
            os.environ.update(kept | NO_GIT_CONFIG)
            _conceal_process()
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)


def _is_token(name: str) -> bool:
    return holds_token(name) or bool(_FORGE.match(name) and _SECRET_NAME.search(name))


def _tokens(environ: Mapping[str, str], targets: Iterable[str]) -> Iterator[Token]:
    """Longest first, as one may hold another."""
    found = {value.strip() for name, value in environ.items() if _is_token(name)}
    urls = [
        value for name, value in environ.items() if _GIT_ACCESS.match(name) or _FORGE.match(name)
    ]
    for password in _USER_INFO.findall("\n".join([*urls, *targets])):
        found |= {password, unquote(password)}
    for secret in sorted(found, key=len, reverse=True):
        if len(secret) >= _MIN_SECRET_LENGTH and not os.path.exists(secret):
            yield Token("", secret)


def _conceal_process() -> None:
    """Linux shows other processes the environment and the arguments that this one began with.

    Every variable must have been set anew, so that none still points into that memory.
    """
    if sys.platform != "linux":
        return
    fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    arguments, arguments_end, variables, variables_end = map(int, fields[45:49])
    if arguments and variables:
        ctypes.memset(variables, 0, variables_end - variables)
        given = ctypes.string_at(arguments, arguments_end - arguments)
        for match in re.finditer(rb"(?<=://)[^\0]+(?=@)", given):
            ctypes.memset(arguments + match.start(), ord("*"), len(match[0]))
    # Its memory, which still holds the tokens, is then closed to the user's other processes.
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, *map(ctypes.c_ulong, (0, 0, 0, 0)))
