"""The local branch that `migrate` or `repair` builds, and when it may be built again."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ampfix.errors import AmpfixError
from ampfix.git.commits import (
    Commit,
    branch_commits,
    build_commits,
    foreign_commits,
    read_commits,
    require_identity,
)
from ampfix.git.losses import drops_work
from ampfix.git.repository import OLDEST_GIT, Repository
from ampfix.results import ChangeSet

_HEADS = "refs/heads/"
_REFLOG = "ampfix migrate"
_ANOTHER = "choose another with --branch"
_UNDER_WAY = {
    "rebase-merge/head-name": "rebased",
    "rebase-merge/update-refs": "rebased",
    "rebase-apply/head-name": "rebased",
    "BISECT_START": "bisected",
}
"""The files in which git names the branches that it will come back to. No command lists them."""


@dataclass(frozen=True, slots=True)
class Branch:
    name: str
    state: Literal["created", "rebuilt", "unchanged"]
    base: str
    commits: tuple[Commit, ...]
    """Oldest first."""

    warnings: tuple[str, ...] = ()


def check_name(repository: Repository, name: str) -> None:
    is_odd = name.startswith(("-", "refs/")) or name in ("HEAD", "@")
    if is_odd or repository.ask("check-ref-format", _HEADS + name) is None:
        raise AmpfixError(f"'{name}' is not a valid branch name")


def starting_commit(repository: Repository, name: str) -> str:
    """HEAD, unless git, the branch's name or the user's identity would fail a later build."""
    repository.require_git(OLDEST_GIT, "to build a branch")
    head = repository.head()
    check_name(repository, name)
    require_identity(repository)
    return head


def check_movable(repository: Repository, name: str, base: str) -> str | None:
    """The branch's tip, if it exists. Raises if building it would lose or disturb anything."""
    ref = _HEADS + name
    tips = {}
    listed = repository.text("for-each-ref", "--format=%(objectname) %(refname)", _HEADS)
    for line in listed.split("\n"):
        commit, _, other = line.partition(" ")
        tips[other] = commit
        if other and (other.startswith(f"{ref}/") or ref.startswith(f"{other}/")):
            blocker = other.removeprefix(_HEADS)
            raise AmpfixError(f"git cannot have a branch {name} beside {blocker}; {_ANOTHER}")
    if f"branch {ref}" in repository.text("worktree", "list", "--porcelain").split("\n"):
        raise AmpfixError(f"the branch {name} is checked out; switch away from it, or {_ANOTHER}")
    if activity := _activity_on(repository, name):
        raise AmpfixError(f"the branch {name} is being {activity}; finish that, or {_ANOTHER}")
    if (tip := tips.get(ref)) is None:
        return None
    foreign = foreign_commits(repository, tip, base)
    if not foreign and not _is_ours(repository, ref, tip):
        foreign = read_commits(repository, [tip])
    if foreign:
        raise AmpfixError(
            f"the branch {name} has a commit that someone else made or amended "
            f"({foreign[0].id[:7]} {foreign[0].subject}); merge or delete the branch, or {_ANOTHER}"
        )
    return tip


def _activity_on(repository: Repository, name: str) -> str | None:
    """What any work tree is doing to the branch while its HEAD is detached from it."""
    common = repository.path / repository.text("rev-parse", "--git-common-dir")
    for folder in (common, *common.glob("worktrees/*")):
        for file, activity in _UNDER_WAY.items():
            if (folder / file).is_file():
                refs = os.fsdecode((folder / file).read_bytes()).split("\n")
                if name in refs or _HEADS + name in refs:
                    return activity
    return None


def _is_ours(repository: Repository, ref: str, tip: str) -> bool:
    """A person's branch is not taken over just because HEAD already holds its commits.

    One that ampfix began is, once the person's commits on it are safe on the current branch.
    """
    if read_commits(repository, [tip])[0].is_ours:
        return True
    on_a_branch = repository.ask("symbolic-ref", "-q", "HEAD") is not None
    history = repository.text("reflog", "show", "--format=%gs", ref, "--").split("\n")
    return on_a_branch and _REFLOG in history


def build_branch(
    repository: Repository,
    name: str,
    base: str,
    change_sets: Sequence[ChangeSet],
    *,
    is_repair: bool = False,
) -> Branch:
    """Point the branch at new commits on `base`, unless it has the same ones already.

    Unmerged fixes that the new commits lack stay on a branch of their own.
    """
    commits = build_commits(repository, base, change_sets, is_repair=is_repair)
    warnings = []
    try:
        tip = check_movable(repository, name, base)
    except AmpfixError as error:
        if not is_repair:
            raise
        # The branch was free when the runs began, and they may have taken an hour.
        name, tip = f"{name}-{commits[-1].id[:7]}", None
        warnings.append(f"{str(error).partition(';')[0]}, so the repair is on {name}")
    old = branch_commits(repository, tip, base)[::-1] if tip else []
    if [commit.seal for commit in old] == [commit.seal for commit in commits]:
        return Branch(name, "unchanged", base, tuple(old))
    if tip and drops_work(repository, old, commits):
        what = "a repair" if any(commit.is_repair for commit in old) else "fixes"
        kept = _keep(repository, name, tip)
        warnings.append(f"{name} held {what} that this run did not make; see the branch {kept}")
    # With the old value given, git refuses if the branch has moved in the meantime.
    repository.run("update-ref", "-m", _REFLOG, _HEADS + name, commits[-1].id, tip or "")
    return Branch(name, "rebuilt" if tip else "created", base, tuple(commits), tuple(warnings))


def _keep(repository: Repository, name: str, tip: str) -> str:
    """The name of another branch that holds `tip`, which is made if there is none."""
    listed = repository.text("for-each-ref", "--format=%(refname)", f"--contains={tip}", _HEADS)
    if holders := [ref for ref in listed.split("\n") if ref != _HEADS + name]:
        return holders[0].removeprefix(_HEADS)
    kept = f"{name}-{tip[:7]}"
    repository.run("update-ref", "-m", _REFLOG, _HEADS + kept, tip, "")
    return kept
