"""One commit per change set, built with plumbing; and telling such commits from anyone else's."""

import hashlib
import os
import re
import tempfile
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ampfix.errors import AmpfixError
from ampfix.escaping import inert
from ampfix.git.repository import GitError, Repository
from ampfix.git.snapshot import entries
from ampfix.results import ChangeSet

_WIDTH = 72
_MAX_SITES = 200
_TRAILERS = re.compile(rb"(?s)(.*\nAmpfix-Base: (\w+)\nAmpfix-Tree: \w+\n)Ampfix-Seal: (\w+)\n")
_REPAIR = "Ampfix-Command: repair\n"
_JOB = re.compile(rb"\nAmpfix-Job: (\w+)\nAmpfix-Base: \w+\nAmpfix-Tree: \w+\n\Z")


@dataclass(frozen=True, slots=True)
class Identity:
    name: str
    email: str


@dataclass(frozen=True, slots=True)
class Commit:
    id: str
    tree: str
    subject: str
    base: str | None = None
    """The commit that ampfix started from. None if someone else made or amended this one."""

    seal: str | None = None
    """Equal for two of ampfix's commits with the same base, files and message."""

    is_repair: bool = False
    """Whether `repair` made it, so that it cannot be made again without running the program."""

    job: str | None = None
    """If the bot made that repair, the key of its job."""

    @property
    def is_ours(self) -> bool:
        return self.base is not None


def message(change_set: ChangeSet) -> str:
    """What the rule did, why, and where."""
    paragraphs = [f"{inert(change_set.rule)}: {inert(change_set.summary)}"]
    paragraphs += [_fill(part) for part in re.split(r"\n\s*\n", change_set.why) if part.strip()]
    sites = []
    for finding in change_set.findings[:_MAX_SITES]:
        notes = ["unsafe"] * (finding.fix == "unsafe")
        notes += ["changes float32 results"] * finding.changes_float32
        sites.append(f"- {inert(str(finding.place))}" + (f" ({'; '.join(notes)})" if notes else ""))
        sites.append(_fill(finding.message, indent="  "))
    if (more := len(change_set.findings) - _MAX_SITES) > 0:
        sites.append(f"- and {more} more")
    return "\n\n".join([*paragraphs, "\n".join(sites)]).rstrip() + "\n"


def _fill(text: str, indent: str = "") -> str:
    return textwrap.fill(
        inert(" ".join(text.split())),
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _seal(tree: str, text: bytes) -> str:
    return hashlib.sha256(tree.encode() + text).hexdigest()[:16]


def has_identity(repository: Repository) -> bool:
    """Whether the user has told git who they are. Git's guess from the host name does not count."""
    strict = () if os.environ.get("EMAIL") else ("-c", "user.useConfigOnly=true")
    try:
        for role in ("GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"):
            repository.run(*strict, "var", role)
    except GitError:
        return False
    return True


def require_identity(repository: Repository) -> None:
    if not has_identity(repository):
        raise AmpfixError(
            "git has no identity to commit with; set user.name and user.email with `git config`"
        )


def build_commits(
    repository: Repository,
    base: str,
    change_sets: Sequence[ChangeSet],
    *,
    author: Identity | None = None,
    sign: bool | None = None,
    is_repair: bool = False,
    job: str | None = None,
) -> list[Commit]:
    """Commit `change_sets` one after another on top of the commit `base`. No ref moves.

    Without `author`, git's own identity is used; without `sign`, `commit.gpgsign` decides.
    """
    if sign is None:
        sign = repository.ask("config", "--type=bool", "commit.gpgsign") == "true"
    env: dict[str, str] = {}
    if author is None:
        require_identity(repository)
    else:
        for role in ("AUTHOR", "COMMITTER"):
            env |= {f"GIT_{role}_NAME": author.name, f"GIT_{role}_EMAIL": author.email}
    base = parent = repository.text("rev-parse", "--verify", f"{base}^{{commit}}")
    modes = {path: entry.mode for path, entry in entries(repository, base).items()}
    commits = []
    with tempfile.TemporaryDirectory(prefix="ampfix-") as scratch:
        env["GIT_INDEX_FILE"] = os.path.join(scratch, "index")
        # A split index would leave its shared half in the user's repository.
        apart = ("-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false")
        repository.run(*apart, "read-tree", base, env=env)
        for change_set in change_sets:
            blobs = _store(repository, Path(scratch), [c.after for c in change_set.files.values()])
            lines = (f"{modes[p]} {b}\t{p}\0" for p, b in zip(change_set.files, blobs, strict=True))
            update = os.fsencode("".join(lines))
            repository.run(*apart, "update-index", "-z", "--index-info", stdin=update, env=env)
            tree = repository.text(*apart, "write-tree", env=env)
            text = f"{message(change_set)}\n{_REPAIR * is_repair}"
            text += f"Ampfix-Job: {job}\n" if job else ""
            text += f"Ampfix-Base: {base}\nAmpfix-Tree: {tree}\n"
            seal = _seal(tree, text.encode())
            parent = repository.text(
                *("-c", "i18n.commitEncoding=UTF-8", "commit-tree", tree, "-p", parent),
                "-S" if sign else "--no-gpg-sign",
                stdin=f"{text}Ampfix-Seal: {seal}\n".encode(),
                env=env,
            )
            subject = text.partition("\n")[0]
            commits.append(Commit(parent, tree, subject, base, seal, is_repair, job))
    return commits


def _store(repository: Repository, scratch: Path, contents: list[bytes]) -> list[str]:
    files = [scratch / str(number) for number in range(len(contents))]
    for file, content in zip(files, contents, strict=True):
        file.write_bytes(content)
    names = b"".join(os.fsencode(file) + b"\n" for file in files)
    return repository.text(
        "hash-object", "-w", "--no-filters", "--stdin-paths", stdin=names
    ).split()


def read_commits(repository: Repository, ids: list[str]) -> list[Commit]:
    """A commit is ours if its files and its message are still those that were sealed."""
    commits = []
    for name, raw in zip(ids, repository.read_objects(ids), strict=True):
        header, _, text = raw.partition(b"\n\n")
        tree = header.split(maxsplit=2)[1].decode()
        subject = text.partition(b"\n")[0].decode(errors="replace")
        trailers = _TRAILERS.fullmatch(text)
        if trailers and trailers[3].decode() == (seal := _seal(tree, trailers[1])):
            is_repair = subject.startswith("repair: ") or f"\n{_REPAIR}".encode() in text
            job = found[1].decode() if (found := _JOB.search(trailers[1])) else None
            commits.append(Commit(name, tree, subject, trailers[2].decode(), seal, is_repair, job))
        else:
            commits.append(Commit(name, tree, subject))
    return commits


def branch_commits(repository: Repository, tip: str, base: str) -> list[Commit]:
    """The commits that `tip` has and `base` lacks, newest first.

    The history that ampfix started from is left out, even if `base` has since been rewritten.
    """

    def beyond(*others: str) -> list[str]:
        return repository.text("rev-list", "--topo-order", tip, "--not", *others, "--").split()

    commits = read_commits(repository, beyond(base))
    starts = {commit.base for commit in commits}
    if rewritten := [commit.id for commit in commits if commit.id in starts]:
        added = set(beyond(base, *rewritten))
        commits = [commit for commit in commits if commit.id in added]
    return commits


def foreign_commits(repository: Repository, tip: str, base: str) -> list[Commit]:
    """What a person made or amended on the branch at `tip`, and a rebuild would discard."""
    return [commit for commit in branch_commits(repository, tip, base) if not commit.is_ours]
