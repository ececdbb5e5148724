"""The fixes for the base of a remote, and the pull request that would carry them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from ampfix import config, engine, suppression
from ampfix.bot.clone import Clone
from ampfix.bot.declined import Declined, Keys
from ampfix.bot.job import Job
from ampfix.bot.marker import Marker
from ampfix.bot.text import Description
from ampfix.forges.protocol import PullRequest
from ampfix.git import snapshot
from ampfix.results import Finding, Result


@dataclass(frozen=True, slots=True)
class Offer:
    description: Description
    marker: Marker
    declined_in: PullRequest | None
    """The latest pull request that declined a fix. A repair still holds that fix."""

    @property
    def result(self) -> Result:
        return self.description.result

    @property
    def body(self) -> str:
        return self.description.body(self.marker)


def prepare(
    clone: Clone,
    base: str,
    job: Job,
    pulls: Sequence[PullRequest],
    file_url: Callable[[str], str] | None,
) -> Offer:
    """Repair the commit `base`, or analyse it and leave out what `pulls` have declined."""
    job.progress("reading", 0)
    settings, rules = job.choose(config.from_files(partial(snapshot.read_file, clone, base)))
    workspace = snapshot.workspace_at(clone, base, exclude=settings.exclude)
    for place, name in suppression.unknown_names(workspace, settings.known_rules):
        job.progress.hide()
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

    proof = None
    if job.repair:
        job.progress.hide()  # A repair shows its own.
        result, proof = job.repair.run(
            replace(workspace, root=clone.check_out(base)), settings, rules
        )
    else:
        result = engine.run(
            workspace, rules, settings, review=review if declined else None, progress=job.progress
        )
    applied = [finding for finding in result.findings if finding.applied]
    declining = filter(None, [*left_out.values(), *map(declined.where, applied if proof else ())])
    return Offer(
        Description(result, workspace, settings, file_url, frozenset(left_out), proof),
        Marker(base, changes=keys.to_record(applied)),
        max(declining, key=lambda pull: pull.number, default=None),
    )
