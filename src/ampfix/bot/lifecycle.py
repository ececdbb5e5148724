"""Bringing one repository's branch and pull request up to date.

Each run reads the state of the remote afresh and does what is missing, so a run that was killed
at any point is completed by the next.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ampfix.bot import marker, text
from ampfix.bot.clone import Branches, Clone, scratch_clone
from ampfix.bot.job import Job, Outcome, Status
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
_OTHER_RUN = "another ampfix run"
_DECLINED = "closed without merging; --recreate offers it again"
_BRANCH_DEPTH = 32
"""Enough for a commit from every rule. Where it is not, the whole history is fetched."""


def preview(url: str, address: Address | None, token: Token | None, job: Job) -> Outcome:
    """The pull request as it would be opened. The base is fetched, and nothing else is sent.

    A repository on disk has no `address`, and its description no links.
    """
    token = token if address and address.git_on_forge else None
    with scratch_clone(url, token, job) as clone:
        branches = clone.branches()
        if not branches.names:
            return Outcome("no-fixes", "the repository is empty")
        name = _base_name(clone, branches, branches.default, job)
        base = clone.fetch(name, depth=1)
        file_url = (
            partial(FORGES[address.kind].file_url, address.web_url, base) if address else None
        )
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
    for_git = token if address.git_on_forge else None
    with scratch_clone(address.git_url, for_git, job) as clone:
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
        repair = self.job.repair
        if foreign and (self.pull or repair):
            return self._leave_alone(foreign)
        relevant = self._relevant_pulls()
        if repair and (outcome := self._earlier_repair(repair.key, relevant)):
            return outcome
        file_url = partial(self.forge.file_url, web_url, self.base)
        offer = prepare(self.clone, self.base, self.job, relevant, file_url)
        if not offer.result.change_sets:
            return self._withdraw(offer)
        if repair and offer.declined_in:
            # The runs proved the edits together, so none can be left out.
            return Outcome("declined", _DECLINED, offer.declined_in.url)
        return self._leave_alone(foreign) if foreign else self._publish(offer)

    def _earlier_repair(self, key: str, relevant: Sequence[PullRequest]) -> Outcome | None:
        """The outcome, if this repair of this base is on offer already, or was declined."""
        pull = self.pull or max(relevant, key=lambda pull: pull.number, default=None)
        if pull is None:
            return None
        found = marker.read(pull.body)
        is_described = found is not None and (found.base, found.repair) == (self.base, key)
        if pull.state == "closed" and is_described and not self.job.recreate:
            return Outcome("declined", _DECLINED, pull.url)
        if pull.state != "open" or self.tip is None:
            return None
        [top] = read_commits(self.clone, [self.tip])
        if found:
            is_current = is_described and found.tree == top.tree
        else:
            is_current = _is_rewritten(pull) and top.job == key
        if is_current and top.base == self.base:
            return self._label(pull, Outcome("unchanged", "repaired already", pull.url))
        return None

    def _relevant_pulls(self) -> list[PullRequest]:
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
        if all(commit.base in bases and self._may_replace(commit) for commit in commits):
            return None
        self.clone.fetch_history(self.base_name, self.job.branch)
        for commit in branch_commits(self.clone, self.tip, self.base):
            if commit.base is None or not self._may_replace(commit):
                return commit
            # `ampfix migrate` seals its commits too, and may have started from a person's own.
            if commit.base not in bases and not self._is_in_base(commit.base):
                return read_commits(self.clone, [self.clone.resolve(commit.base) or commit.id])[0]
        return None

    def _may_replace(self, commit: Commit) -> bool:
        """Only the bot's own repair, and only with another or once it has been merged."""
        is_merged = any(pull.state == "merged" and pull.head == self.tip for pull in self.pulls)
        return not commit.is_repair or bool(commit.job and (self.job.repair or is_merged))

    def _is_in_base(self, commit: str) -> bool:
        known = self.clone.resolve(commit) is not None
        return (
            known and self.clone.ask("merge-base", "--is-ancestor", commit, self.base) is not None
        )

    def _leave_alone(self, commit: Commit) -> Outcome:
        branch = self.job.branch
        deed = "pushed the repair" if commit.is_repair else "added or amended"
        detail = f"someone {deed} {commit.id[:7]} on {branch}, so it was left alone"
        if commit.job:
            detail = f"{branch} holds a repair, which only --repair keeps up to date"
        if self.pull:
            return Outcome("edited", detail, self.pull.url)
        return Outcome("edited", f"{detail}; delete the branch, or use --branch")

    def _withdraw(self, offer: Offer) -> Outcome:
        if self.pull is None:
            if offer.declined_in is None:
                return Outcome("no-fixes", result=offer.result)
            return Outcome("declined", _DECLINED, offer.declined_in.url, offer.result)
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
        key, change_sets = job.repair.key if job.repair else None, offer.result.change_sets
        commits = build_commits(
            self.clone, self.base, change_sets, author=author, is_repair=bool(key), job=key
        )
        if key:
            offer = replace(offer, marker=replace(offer.marker, repair=key, tree=commits[-1].tree))
        if pushed := not self._has_commits(self.tip, commits):
            try:
                self.clone.push(commits[-1].id, job.branch, replacing=self.tip)
            except AmpfixError:
                if outcome := self._lost_race(commits, offer):
                    return outcome
                raise
        if pull is None:
            pull, is_ours = self._open(offer)
            if not is_ours:
                return Outcome("unchanged", f"{_OTHER_RUN} opened it first", pull.url, offer.result)
        body = offer.body
        if edited := not _is_rewritten(pull) and marker.read(pull.body) != marker.read(body):
            self.forge.edit(pull.number, text.keep_ticks(pull.body, body))
        status: Status = "updated" if pushed or edited else "unchanged"
        outcome = Outcome(status if self.pull else "opened", "", pull.url, offer.result)
        return self._label(pull, outcome)

    def _label(self, pull: PullRequest, outcome: Outcome) -> Outcome:
        if not (labels := _missing(self.job.labels, pull.labels)):
            return outcome
        try:
            self.forge.add_labels(pull.number, labels)
        except AmpfixError as error:
            return replace(outcome, status="failed", detail=f"not labelled: {error}")
        return replace(outcome, status="updated") if self.pull else outcome

    def _has_commits(self, tip: str | None, commits: Sequence[Commit]) -> bool:
        old = branch_commits(self.clone, tip, self.base)[::-1] if tip else []
        if self.job.repair:
            # A repair's messages hold measured figures, which two runs need not share.
            is_repair = bool(old) and all(c.job and c.base == self.base for c in old)
            return is_repair and old[-1].tree == commits[-1].tree
        return [commit.seal for commit in old] == [commit.seal for commit in commits]

    def _lost_race(self, commits: Sequence[Commit], offer: Offer) -> Outcome | None:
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
        if self._has_commits(tip, commits):
            return Outcome(
                "unchanged", f"{_OTHER_RUN} pushed the same fixes first", url, offer.result
            )
        detail = f"{_OTHER_RUN} pushed other fixes to {branch} first; run again to replace them"
        return Outcome("failed", detail, url, offer.result)

    def _open(self, offer: Offer) -> tuple[PullRequest, bool]:
        """The open pull request, and whether this run opened it."""
        job = self.job
        new = NewPull(job.branch, self.base_name, text.TITLE, offer.body, job.draft)
        pull, is_ours = self.forge.open(new)
        # A forge may accept two requests that come at the same moment. The first one stays.
        for other in self.forge.pulls(job.branch) if is_ours else ():
            if (other.state, other.base) == ("open", pull.base) and other.number < pull.number:
                self.forge.edit(pull.number, text.duplicate(self.base), close=True)
                return other, False
        return pull, is_ours


def _is_rewritten(pull: PullRequest) -> bool:
    """Whether the description is a person's own."""
    return bool(pull.body.strip()) and marker.read(pull.body) is None


def _missing(wanted: Sequence[str], present: Sequence[str]) -> list[str]:
    names = {name.casefold() for name in present}
    return [name for name in wanted if name.casefold() not in names]
