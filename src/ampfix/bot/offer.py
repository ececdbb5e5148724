"""The fixes for the base of a remote, and the pull request that would carry them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from ampfix import config, engine, suppression
from ampfix.bot.clone import Clone
from ampfix.bot.declined import Declined, Keys
from ampfix.bot.job import Job
from ampfix.bot.text import Description
from ampfix.forges.protocol import PullRequest
from ampfix.git import snapshot
from ampfix.results import Finding, Result


@dataclass(frozen=True, slots=True)
class Offer:
    result: Result
    body: str
    declined_in: PullRequest | None
    """The latest pull request because of which a fix was left out."""


def prepare(
    clone: Clone, base: str, job: Job, pulls: Sequence[PullRequest], file_url: Callable[[str], str]
) -> Offer:
    """Analyse the commit `base`, leaving out the fixes that were declined in `pulls`."""
    settings, rules = job.choose(config.from_files(partial(snapshot.read_file, clone, base)))
    workspace = snapshot.workspace_at(clone, base, exclude=settings.exclude)
    for place, name in suppression.unknown_names(workspace, settings.known_rules):
        job.warn(config.unknown_in_comment(place, name, settings.known_rules))
    keys = Keys(workspace)
    declined = Declined(() if job.recreate else pulls, keys)
    left_out: dict[Finding, PullRequest] = {}

    def review(fix: engine.Offer) -> Literal["yes", "no"]:
        if not settings.unsafe and any(finding.fix == "unsafe" for finding in fix.findings):
            return "no"
        if pull := next(filter(None, map(declined.where, fix.findings)), None):
            left_out.update(dict.fromkeys(fix.findings, pull))
            return "no"
        return "yes"

    result = engine.run(
        workspace, rules, settings, review=review if declined else None, progress=job.progress
    )
    changes = keys.to_record(finding for finding in result.findings if finding.applied)
    description = Description(result, workspace, settings, file_url, frozenset(left_out))
    body = description.body(base, changes)
    return Offer(result, body, max(left_out.values(), key=lambda p: p.number, default=None))
