"""Git remote URLs, taken apart. A user name and password in an HTTP URL are dropped."""

import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import unquote, urlsplit

from ampfix.errors import AmpfixError

_HOST = re.compile(r"\w[\w-]*(\.\w[\w-]*)*|\[[0-9a-f:.]+\]", re.ASCII)
_SCP = re.compile(r"(?:[\w.+][\w.+-]*@)?(?P<host>\[[^]/]+\]|[^@:/\\]{2,}):(?P<path>[^:@]+)")
_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True, slots=True)
class Remote:
    url: str
    scheme: Literal["http", "https", "ssh", "file"]
    host: str
    port: int | None
    """The HTTP port, unless it is the usual one. An SSH port says nothing about the forge."""

    path: str

    @property
    def is_http(self) -> bool:
        return self.scheme in _DEFAULT_PORTS

    @property
    def site(self) -> str:
        return self.host if self.port is None else f"{self.host}:{self.port}"

    @property
    def origin(self) -> str:
        """Where the web pages are likely to be."""
        return f"{'http' if self.scheme == 'http' else 'https'}://{self.site}"


def is_url(text: str) -> bool:
    return "://" in text or bool(_SCP.fullmatch(text))


def without_credentials(text: str) -> str:
    """What may be shown of something that may be a URL, however malformed."""
    if "://" not in text:
        return re.sub(r"^[^/@]*:[^@]*@", "", text)
    if not re.match(r"ssh://[\w.-]+@[^@]*$", text):
        text = re.sub(r"(?<=://).*@", "", text, flags=re.DOTALL)
    return re.split(r"[?#]", text)[0]


def parse(url: str) -> Remote:
    """An HTTP or SSH URL, `user@host:path`, or an absolute path."""
    problem = AmpfixError(f"{without_credentials(url)} is not an HTTP or SSH address")
    if not url.isprintable():
        raise problem
    if url.startswith(("/", "file://")):
        return Remote(url, "file", "", None, _trim(url.removeprefix("file://")))
    if "://" not in url:
        match = _SCP.fullmatch(url)
        if not match or not _HOST.fullmatch(match["host"].lower()):
            raise problem
        return Remote(url, "ssh", match["host"].lower(), None, _trim(match["path"]))
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
    except ValueError:
        raise problem from None
    host = f"[{host}]" if ":" in host else host
    path = _trim(unquote(parts.path))
    if not _HOST.fullmatch(host) or "@" in parts.path or {".", ".."} & set(path.split("/")):
        raise problem
    if parts.scheme in ("ssh", "git+ssh") and parts.password is None:
        return Remote(url, "ssh", host, None, path)
    if parts.scheme not in _DEFAULT_PORTS:
        raise problem
    port = None if port == _DEFAULT_PORTS[parts.scheme] else port
    site = host if port is None else f"{host}:{port}"
    clean = f"{parts.scheme}://{site}{parts.path.rstrip('/')}"
    return Remote(clean, "http" if parts.scheme == "http" else "https", host, port, path)


def _trim(path: str) -> str:
    return path.strip("/").removesuffix(".git").strip("/")
