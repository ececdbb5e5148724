"""Bringing one repository's branch and pull request up to date.

Each run reads the state of the remote afresh and does what is missing, so a run that was killed
at any point is completed by the next.
"""

from collections.abc import Sequence
from functools import partial

from ampfix.bot import marker, text
from ampfix.bot.clone import Branches, Clone, scratch_clone
from ampfix.bot.job import Job, Outcome
from ampfix.bot.offer import Offer, prepare
from ampfix.errors import AmpfixError
from ampfix.forges.address import Address
from ampfix.forges.protocol import Forge, NewPull, PullRequest, open_pull
from ampfix.forges.registry import FORGES
from ampfix.forges.tokens import Token
from ampfix.git.branch import check_name
from ampfix.git.commits import (
    Commit,
    Identity,
    branch_commits,
    build_commits,
    has_identity,
    read_commits,
)

_AUTHOR = Identity("ampfix", "ampfix@noreply.invalid")
_RIVAL = "another ampfix run"
_BRANCH_DEPTH = 32
"""Enough for a commit from every rule. Where it is not, the whole history is fetched."""


def preview(address: Address, token: Token | None, job: Job) -> Outcome:
    """The pull request as it would be opened. The base is fetched, and nothing else is sent."""
    with scratch_clone(address.git_url, token if address.git_on_forge else None) as clone:
        branches = clone.branches()
        if not branches.names:
            return Outcome("no-fixes", "the repository is empty")
        name = _base_name(clone, branches, branches.default, job)
        base = clone.fetch(name, depth=1)
        file_url = partial(FORGES[address.kind].file_url, address.web_url, base)
        offer = prepare(clone, base, job, (), file_url)
    if not offer.result.change_sets:
        return Outcome("no-fixes", result=offer.result)
    new = NewPull(job.branch, name, text.TITLE, offer.body, job.draft)
    return Outcome("dry-run", result=offer.result, preview=new)


def update(forge: Forge, address: Address, token: Token, job: Job) -> Outcome:
    repository = forge.repository()
    if repository.archived:
        raise AmpfixError("the repository is archived; unarchive it, or leave it out")
    address = address.confirmed_by(repository.clone_url)
    with scratch_clone(address.git_url, token if address.git_on_forge else None) as clone:
        branches = clone.branches()
        if not branches.names:
            return Outcome("no-fixes", "the repository is empty")
        base_name = _base_name(clone, branches, repository.default_branch, job)
        return _Update(forge, clone, job, base_name, branches).run(repository.web_url)


def _base_name(clone: Clone, branches: Branches, default: str | None, job: Job) -> str:
    check_name(clone, job.branch)
    base = job.base or default
    if base not in branches.names:
        what = f"branch {base}" if base else "default branch"
        raise AmpfixError(f"the remote has no {what}; name the base with --base")
    if job.branch in (base, default):
        raise AmpfixError(f"ampfix would overwrite {job.branch}; choose another --branch")
    for name in branches.names:
        if name.startswith(f"{job.branch}/") or job.branch.startswith(f"{name}/"):
            raise AmpfixError(
                f"git cannot have {job.branch} beside {name}; choose another --branch"
            )
    return base


class _Update:
    def __init__(
        self, forge: Forge, clone: Clone, job: Job, base_name: str, branches: Branches
    ) -> None:
        self.forge = forge
        self.clone = clone
        self.job = job
        self.base_name = base_name
        self.pulls = forge.pulls(job.branch)
        self.pull = open_pull(self.pulls)
        if self.pull and self.pull.base != base_name:
            raise AmpfixError(
                f"{self.pull.url} is open against {self.pull.base}; keep it up to date with "
                f"--base {self.pull.base}, or open another with --branch"
            )
        self.base = clone.fetch(base_name, depth=1)
        self.tip = clone.fetch(job.branch, _BRANCH_DEPTH) if job.branch in branches.names else None

    def run(self, web_url: str) -> Outcome:
        foreign = self._foreign_commit()
        if foreign and self.pull:
            return self._leave_alone(foreign)
        file_url = partial(self.forge.file_url, web_url, self.base)
        offer = prepare(self.clone, self.base, self.job, self._verdicts(), file_url)
        if not offer.result.change_sets:
            return self._withdraw(offer)
        return self._leave_alone(foreign) if foreign else self._publish(offer)

    def _verdicts(self) -> list[PullRequest]:
        """The pull requests that say what people want on this base.

        A forge closes a pull request when its branch is deleted. That is how a person hands an
        edited branch back to the bot, so it is no decline.
        """

        def was_handed_back(pull: PullRequest) -> bool:
            found = marker.read(pull.body)
            declines = pull.state == "closed" and (found is None or found.changes)
            if not declines or pull.head == self.tip or not self.clone.fetch_commit(pull.head):
                return False
            return not read_commits(self.clone, [pull.head])[0].is_ours

        return [p for p in self.pulls if p.base == self.base_name and not was_handed_back(p)]

    def _foreign_commit(self) -> Commit | None:
        """A commit on the branch that the bot cannot make again, and the base's history lacks."""
        if self.tip is None:
            return None
        [top] = read_commits(self.clone, [self.tip])
        if self.pull and not top.is_ours:
            return top
        # A base that the bot has built on needs no proof, even if it was since force-pushed away.
        markers = filter(None, (marker.read(pull.body) for pull in self.pulls))
        bases = {self.base, *(found.base for found in markers)}
        commits = branch_commits(self.clone, self.tip, self.base)
        if all(commit.base in bases and not commit.is_repair for commit in commits):
            return None
        self.clone.fetch_history(self.base_name, self.job.branch)
        for commit in branch_commits(self.clone, self.tip, self.base):
            if commit.base is None or commit.is_repair:
                return commit
            # `ampfix migrate` seals its commits too, and may have started from a person's own.
            if commit.base not in bases and not self._is_in_base(commit.base):
                return read_commits(self.clone, [self.clone.resolve(commit.base) or commit.id])[0]
        return None

    def _is_in_base(self, commit: str) -> bool:
        known = self.clone.resolve(commit) is not None
        return (
            known and self.clone.ask("merge-base", "--is-ancestor", commit, self.base) is not None
        )

    def _leave_alone(self, commit: Commit) -> Outcome:
        branch = self.job.branch
        deed = "pushed the repair" if commit.is_repair else "added or amended"
        detail = f"someone {deed} {commit.id[:7]} on {branch}, so it was left alone"
        if self.pull:
            return Outcome("edited", detail, self.pull.url)
        return Outcome("edited", f"{detail}; delete the branch, or use --branch")

    def _withdraw(self, offer: Offer) -> Outcome:
        if self.pull is None:
            if offer.declined_in is None:
                return Outcome("no-fixes", result=offer.result)
            detail = "closed without merging; --recreate offers it again"
            return Outcome("declined", detail, offer.declined_in.url, offer.result)
        # One request closes it and drops its changes, so that it can never look declined.
        kept = f"{self.pull.body}\n\n" if _is_rewritten(self.pull) else ""
        self.forge.edit(self.pull.number, kept + text.withdrawn(self.base), close=True)
        detail = "nothing is left to fix"
        try:
            if self.tip:
                self.clone.push(None, self.job.branch, replacing=self.tip)
        except AmpfixError as error:
            detail += f"; the branch was not deleted: {error}"
        return Outcome("closed", detail, self.pull.url, offer.result)

    def _publish(self, offer: Offer) -> Outcome:
        job, pull = self.job, self.pull
        author = None if has_identity(self.clone) else _AUTHOR
        commits = build_commits(self.clone, self.base, offer.result.change_sets, author=author)
        if pushed := not self._holds(self.tip, commits):
            try:
                self.clone.push(commits[-1].id, job.branch, replacing=self.tip)
            except AmpfixError:
                if outcome := self._overtaken(commits, offer):
                    return outcome
                raise
        if pull is None:
            pull, is_ours = self._open(offer)
            if not is_ours:
                return Outcome("unchanged", f"{_RIVAL} opened it first", pull.url, offer.result)
        edited = not _is_rewritten(pull) and marker.read(pull.body) != marker.read(offer.body)
        if edited:
            self.forge.edit(pull.number, text.keep_ticks(pull.body, offer.body))
        if labels := _missing(job.labels, pull.labels):
            try:
                self.forge.add_labels(pull.number, labels)
            except AmpfixError as error:
                return Outcome("failed", f"not labelled: {error}", pull.url, offer.result)
        if self.pull is None:
            return Outcome("opened", "", pull.url, offer.result)
        changed = pushed or edited or labels
        return Outcome("updated" if changed else "unchanged", "", pull.url, offer.result)

    def _holds(self, tip: str | None, commits: Sequence[Commit]) -> bool:
        old = branch_commits(self.clone, tip, self.base)[::-1] if tip else []
        return [commit.seal for commit in old] == [commit.seal for commit in commits]

    def _overtaken(self, commits: Sequence[Commit], offer: Offer) -> Outcome | None:
        """After a push has failed: the outcome, if that is because another run pushed first."""
        branch = self.job.branch
        try:
            tip = self.clone.fetch(branch, _BRANCH_DEPTH)
        except AmpfixError:
            return None
        if tip == self.tip or not read_commits(self.clone, [tip])[0].is_ours:
            return None
        pull = open_pull(self.forge.pulls(branch))
        url = pull.url if pull else None
        if self._holds(tip, commits):
            return Outcome("unchanged", f"{_RIVAL} pushed the same fixes first", url, offer.result)
        detail = f"{_RIVAL} pushed other fixes to {branch} first; run again to replace them"
        return Outcome("failed", detail, url, offer.result)

    def _open(self, offer: Offer) -> tuple[PullRequest, bool]:
        """The open pull request, and whether this run opened it."""
        job = self.job
        new = NewPull(job.branch, self.base_name, text.TITLE, offer.body, job.draft)
        pull, is_ours = self.forge.open(new)
        # A forge may accept two requests that come at the same moment. The first one stays.
        for twin in self.forge.pulls(job.branch) if is_ours else ():
            if (twin.state, twin.base) == ("open", pull.base) and twin.number < pull.number:
                self.forge.edit(pull.number, text.duplicate(self.base), close=True)
                return twin, False
        return pull, is_ours


def _is_rewritten(pull: PullRequest) -> bool:
    """Whether the description is a person's own."""
    return bool(pull.body.strip()) and marker.read(pull.body) is None


def _missing(wanted: Sequence[str], present: Sequence[str]) -> list[str]:
    names = {name.casefold() for name in present}
    return [name for name in wanted if name.casefold() not in names]
