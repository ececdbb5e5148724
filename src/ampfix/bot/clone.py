"""A scratch copy of a remote: bare and shallow, so that none of its code, hooks or filters runs."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from ampfix.bot.credentials import NO_GIT_CONFIG
from ampfix.bot.job import Job
from ampfix.errors import AmpfixError
from ampfix.forges import retry
from ampfix.forges.remote import parse
from ampfix.forges.tokens import Token, holds_token
from ampfix.git.repository import GitError, Repository

_HEADS = "refs/heads/"
_OLDEST = (2, 30)
_OLDEST_WITH_TOKEN = (2, 31)
"""The first that takes settings, and so the token, from `GIT_CONFIG_COUNT`."""

_STALL_SECONDS = 60
_FETCH_OPTIONS = ("--quiet", "--no-tags", "--no-recurse-submodules", "--no-auto-gc")
_TRANSIENT = re.compile(
    r"(error:|HTTP) (408|429|5\d\d)|timed out|too slow|early EOF|Empty reply|Connection reset"
    r"|(Failed to|Couldn't) connect|Could not resolve|unexpected disconnect|hung up unexpectedly"
)
# What git says, and what to do about it. The first match counts.
_ADVICE = {
    r"\(stale info\)": "the branch moved while ampfix was working, so it was left alone; run again",
    r"(?i)remote:.*(protected|rule violations|force.push)|non-fast-forward": (
        "the branch is protected; let this account push and force-push to it, or use --branch"
    ),
    r"\[remote rejected\]": "the server refused the push; check its push rules, or use --branch",
    r"Permission denied \(|Host key verification": "SSH failed; set it up, or use the HTTPS URL",
    r"could not read (Username|Password)|Authentication failed|(error:|HTTP) 401": (
        "the server does not accept {who}; set a valid token for this host"
    ),
    r"(error:|HTTP) 403|denied to|not allowed to": (
        "there is a permission missing for {who}; grant write access to the repository's contents"
    ),
    r"error: 30\d": "the repository redirects, and the token does not follow; give its new address",
    r"not found|does not appear to be": "no such repository is visible with {who}; check its URL",
}


@dataclass(frozen=True, slots=True)
class Branches:
    names: frozenset[str]
    default: str | None


class Clone(Repository):
    """The remote's URL is never stored, and the token is only in the environment of a transfer."""

    def __init__(self, path: Path, url: str, token: Token | None, job: Job) -> None:
        """For a repair, git's credential helpers are only read from."""
        super().__init__(path)
        self._may_store = not job.repair
        self._progress = job.progress
        self.require_git(_OLDEST_WITH_TOKEN if token else _OLDEST, "for the bot")
        self._url = url
        self._is_ssh = parse(url).scheme == "ssh"
        self._token = token
        self._env = {name: "" for name in os.environ if holds_token(name)}
        self._env["GIT_DIR"] = str(path / "sha1")
        self.run("init", "--quiet", "--bare", "--template=", "--object-format=sha1")

    def run(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        return super().run(*args, stdin=stdin, env={**self._env, **(env or {})})

    def branches(self) -> Branches:
        """Must come before any fetch, because it also learns the remote's kind of object id."""
        listed = self._transfer("ls-remote", ["--symref"], "HEAD", f"{_HEADS}*")
        if re.search(r"^[0-9a-f]{64}\t", listed, re.MULTILINE):
            self._env["GIT_DIR"] = str(self.path / "sha256")
            self.run("init", "--quiet", "--bare", "--template=", "--object-format=sha256")
        default = re.match(rf"ref: {_HEADS}(.*)\tHEAD\n", listed)
        names = re.findall(rf"^[0-9a-f]+\t{_HEADS}(.*)$", listed, re.MULTILINE)
        return Branches(frozenset(names), default[1] if default else None)

    def fetch(self, branch: str, depth: int) -> str:
        """The tip of a remote branch."""
        self._fetch(f"--depth={depth}", branch)
        return self.text("rev-parse", "--verify", f"refs/remote/{branch}")

    def fetch_commit(self, commit: str) -> bool:
        """Fetch a commit that may be on no branch, and say whether the remote still has it."""
        if not re.fullmatch(r"[0-9a-f]{40,64}", commit):
            return False
        if self.resolve(commit) is None:
            with suppress(AmpfixError):
                self._transfer("fetch", ["--depth=1", *_FETCH_OPTIONS], commit)
        return self.resolve(commit) is not None

    def fetch_history(self, *branches: str) -> None:
        if self.text("rev-parse", "--is-shallow-repository") == "true":
            self._fetch("--unshallow", *branches)

    def check_out(self, commit: str) -> Path:
        """A work tree in the clone's folder. With none of the user's settings, no filter runs."""
        folder = self.path.resolve() / "work"
        env = NO_GIT_CONFIG | dict.fromkeys(("HOME", "XDG_CONFIG_HOME"), str(self.path))
        env |= {"GIT_CONFIG_COUNT": "0", "GIT_CONFIG_PARAMETERS": ""}
        self.run("worktree", "add", "--quiet", "--detach", str(folder), commit, env=env)
        return folder

    def push(self, commit: str | None, branch: str, *, replacing: str | None) -> None:
        """Move a remote branch, or delete it, unless it has moved from `replacing`."""
        ref = _HEADS + branch
        lease = f"--force-with-lease={ref}:{replacing or ''}"
        options = [lease, "--no-verify", "--no-signed", "--no-recurse-submodules"]
        self._transfer("push", options, f"{commit or ''}:{ref}")

    def _fetch(self, extent: str, *branches: str) -> None:
        refs = (f"+{_HEADS}{branch}:refs/remote/{branch}" for branch in branches)
        self._transfer("fetch", [extent, *_FETCH_OPTIONS], *refs)

    def _transfer(self, command: str, options: list[str], *refs: str) -> str:
        if self._is_ssh:  # It may ask for a passphrase, or about a host's key.
            self._progress.stand_aside(f"git {command}, over SSH")
        else:
            self._progress(f"git {command}")
        try:
            return self._retried(command, options, *refs)
        finally:
            self._progress("working")

    def _retried(self, command: str, options: list[str], *refs: str) -> str:
        for attempt in range(1, retry.TRIES + 1):
            try:
                return self.text(command, *options, "--", self._url, *refs, env=self._access())
            except GitError as error:
                said = self._token.hide(error.stderr) if self._token else error.stderr
            message = _explain(command, said)
            for pattern, advice in _ADVICE.items():
                if re.search(pattern, said):
                    token = self._token
                    who = f"the token in {token.variable}" if token else "git's own credentials"
                    raise AmpfixError(f"{advice.format(who=who)} ({message})")
            if not _TRANSIENT.search(said):
                raise AmpfixError(message)
            if attempt < retry.TRIES:
                retry.pause(attempt)
        raise AmpfixError(f"{message}; gave up after {retry.TRIES} tries, so try again later")

    def _access(self) -> dict[str, str]:
        env = {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "http:https:ssh:file"}
        settings = [("http.lowSpeedLimit", "1"), ("http.lowSpeedTime", str(_STALL_SECONDS))]
        first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        if self._token:
            # The empty values drop the user's own headers and helpers. After a redirect, git
            # would send the header to the new host.
            settings += [
                (f"http.{self._url}.extraHeader", ""),
                (f"http.{self._url}.extraHeader", f"Authorization: Basic {self._token.basic}"),
                (f"http.{self._url}.followRedirects", "false"),
                ("credential.helper", ""),
            ]
            env |= {"GIT_ASKPASS": "", "GIT_TRACE_REDACT": "1", "GIT_TRACE2_CONFIG_PARAMS": ""}
        elif not self._may_store:
            # Git hands what has worked to every helper, which may put it in a file or a daemon.
            ask = f'!f() {{ test "$1" != get || GIT_CONFIG_COUNT={first} git credential fill; }}; f'
            settings += [("credential.helper", ""), ("credential.helper", ask)]
        for number, (key, value) in enumerate(settings, first):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return env | {"GIT_CONFIG_COUNT": str(first + len(settings))}


def _explain(command: str, said: str) -> str:
    """The server's own words come first, as git's are often only "failed to push"."""
    lines = [" ".join(line.split()) for line in said.splitlines()]
    remote = [line.removeprefix("remote:").strip() for line in lines if line.startswith("remote:")]
    rejected = [line.rpartition(" (")[2].rstrip(")") for line in lines if line.startswith("! [")]
    if words := " ".join(filter(None, remote)) or "".join(rejected[:1]):
        return f"git {command}: {words[:300]}"
    return str(GitError(command, said))


@contextmanager
def scratch_clone(url: str, token: Token | None, job: Job) -> Iterator[Clone]:
    with TemporaryDirectory(prefix="ampfix-", ignore_cleanup_errors=True) as folder:
        yield Clone(Path(folder), url, token, job)
