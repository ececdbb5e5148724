"""From what the user names, a checkout or a URL, to a remote."""

import json
import os
from dataclasses import replace
from pathlib import Path

from ampfix.errors import AmpfixError
from ampfix.forges.remote import Remote, is_url, parse
from ampfix.git.repository import GitError, Repository


def read_list(data: bytes) -> list[str]:
    """One repository a line. Blank lines and comments are dropped."""
    encoding = json.detect_encoding(data)  # PowerShell's `>` writes UTF-16.
    try:
        lines = data.decode(encoding, "surrogateescape").splitlines()
    except UnicodeDecodeError:
        raise AmpfixError(f"the list of repositories is not valid {encoding.upper()}") from None
    names = (f" {line}".replace("\t#", " #").partition(" #")[0].strip() for line in lines)
    return [name for name in names if name]


def remote_of(target: str, name: str | None = None, *, or_itself: bool = False) -> Remote:
    """Of a checkout, only the URL of one remote is read. With `or_itself`, it needs none."""
    if not os.path.isdir(target):
        if is_url(target):
            return parse(target)
        raise AmpfixError("no such folder, and not a URL")
    checkout = Repository(Path(target).resolve())
    try:
        names = checkout.text("remote").split()
    except GitError as error:
        if "not a git repository" in error.stderr:
            raise AmpfixError("not a git repository; name a checkout or a URL") from None
        raise
    if not names and checkout.text("rev-parse", "--is-bare-repository") == "true":
        return parse(str(checkout.path))
    if not names and or_itself and not name:
        return parse(checkout.text("rev-parse", "--show-toplevel"))
    if not names:
        raise AmpfixError("the checkout has no remote; add one, or give the repository's URL")
    name = name or (names[0] if len(names) == 1 else "origin")
    if name not in names:
        raise AmpfixError(
            f"no remote is named {name}; pick one of {', '.join(names)} with --remote"
        )
    url = checkout.text("remote", "get-url", "--", name)
    if not is_url(url) and not os.path.isabs(url) and os.path.isdir(checkout.path / url):
        url = os.path.normpath(checkout.path / url)
    remote = parse(url)
    # `insteadOf` may lead to a mirror on disk, while the URL as written still names the forge.
    written = checkout.ask("config", "--get", f"remote.{name}.url") or ""
    if not remote.host and is_url(written):
        return replace(parse(written), url=remote.url, scheme="file")
    return remote
