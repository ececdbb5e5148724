"""`ampfix pr`."""

from __future__ import annotations

import gc
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click
from click.core import ParameterSource

from ampfix import api, config
from ampfix.cli import options, running, terminal
from ampfix.cli.repair import repair
from ampfix.cli.verify_options import refuse_windows
from ampfix.errors import AmpfixError
from ampfix.escaping import printable
from ampfix.rule import Rule
from ampfix.settings import Settings

if TYPE_CHECKING:
    from ampfix.bot.job import Job, Outcome, RepairJob
    from ampfix.forges.address import Kind

_COLOURS = {
    "opened": "green",
    "updated": "green",
    "closed": "green",
    "declined": "yellow",
    "edited": "yellow",
    "failed": "red",
}
_REPAIR_OPTIONS = (
    *("python", "steps", "device", "tolerance", "timeout", "rounds", "time_limit"),
    *("allow_write", "no_sandbox", "no_timing", "show_output"),
)
"""The options that are taken over from `ampfix repair`."""


@click.command()
@click.argument("repositories", nargs=-1, metavar="[REPO]...")
@click.option(
    "--repos-file",
    type=click.File("rb"),
    metavar="FILE",
    help="Read repositories from this file, one a line; - is standard input.",
)
@click.option(
    "--forge",
    type=click.Choice(["github", "gitlab", "gitea", "forgejo"], case_sensitive=False),
    callback=lambda _context, _option, kind: "gitea" if kind == "forgejo" else kind,
    help="The kind of forge, for a host that is not well known.",
)
@click.option("--api-url", metavar="URL", help="The API's address, if the remote does not give it.")
@click.option("--remote", metavar="NAME", help="Which remote of a checkout.  [default: origin]")
@click.option("--base", metavar="NAME", help="The branch to fix, if not the default branch.")
@click.option(
    "--branch",
    metavar="NAME",
    default=api.DEFAULT_BRANCH,
    show_default=True,
    help="The branch to push.",
)
@click.option("--draft", is_flag=True, help="Open the pull request as a draft.")
@click.option(
    "--label", "labels", multiple=True, metavar="NAMES", help="Add labels (comma-separated)."
)
@click.option("--recreate", is_flag=True, help="Offer changes again that were declined.")
@click.option("--dry-run", is_flag=True, help="Print the pull request; send nothing.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
    show_default=True,
)
@options.settings
@options.plugin
@click.option(
    "--repair",
    "command",
    metavar="'SCRIPT [ARG]...'",
    help="RUN this program of each repository, and offer what `ampfix repair` makes of it. "
    "The options below need it.",
)
@click.option(
    "--pass-env",
    multiple=True,
    metavar="NAME",
    help="Give the program this variable, though it looks secret. May be repeated.",
)
def pr(
    repositories: tuple[str, ...],
    repos_file: BinaryIO | None,
    forge: Kind | None,
    api_url: str | None,
    remote: str | None,
    base: str | None,
    branch: str,
    draft: bool,
    labels: tuple[str, ...],
    recreate: bool,
    dry_run: bool,
    form: str,
    plugins: tuple[Path, ...],
    command: str | None,
    **overrides: Any,
) -> None:
    """Keep one pull request of fixes open on each REPO, a checkout or a URL (default: here).

    The fixes are built from the remote's base branch; a checkout only gives the address. The token
    comes from AMPFIX_TOKEN, or from GITHUB_TOKEN, GITLAB_TOKEN or GITEA_TOKEN.
    """
    from ampfix.bot.job import Job
    from ampfix.bot.targets import read_list

    targets = [*repositories, *(read_list(repos_file.read()) if repos_file else ())]
    if repos_file and not targets:
        raise AmpfixError("the file given with --repos-file lists no repositories")
    run_options = {name: overrides.pop(name) for name in ("pass_env", *_REPAIR_OPTIONS)}
    bar = terminal.ProgressBar()
    job = Job(
        _chooser(api.load_plugins(plugins), overrides, enables=command is not None),
        bar,
        branch=branch,
        base=base,
        draft=draft,
        labels=config.names(labels),
        recreate=recreate,
        dry_run=dry_run,
        forge=forge,
        api_url=api_url,
        remote=remote,
        warn=terminal.warn,
        repair=_repair_job(command, run_options, targets, overrides, plugins),
    )
    # A repair analyses the code in each of its rounds, and so needs the collector.
    with bar, nullcontext() if job.repair else running.without_collection():
        rows = list(_run(targets or ["."], job, previews=form == "text"))
    if form == "json":
        report = {"version": 1, "repositories": [_as_json(*row) for row in rows]}
        terminal.echo(json.dumps(report, indent=2))
    else:
        _table(rows, err=dry_run)
    if any(outcome.status == "failed" for _, outcome in rows):
        raise click.exceptions.Exit(2)


pr.params += [option for option in repair.params if option.name in _REPAIR_OPTIONS]


def _repair_job(
    command: str | None,
    run_options: dict[str, Any],
    targets: Sequence[str],
    overrides: dict[str, Any],
    plugins: Sequence[Path],
) -> RepairJob | None:
    if command is None:
        for name in run_options:
            if click.get_current_context().get_parameter_source(name) != ParameterSource.DEFAULT:
                raise AmpfixError(f"--{name.replace('_', '-')} has no effect without --repair")
        return None

    refuse_windows()

    from ampfix.cli.pr_repair import repair_job

    settings = sorted(overrides.items()), [file.read_bytes() for file in plugins]
    return repair_job(command, run_options, targets, settings)


def _chooser(
    plugins: Sequence[Rule], overrides: dict[str, Any], *, enables: bool
) -> Callable[[Settings], tuple[Settings, Sequence[Rule]]]:
    def choose(configured: Settings) -> tuple[Settings, Sequence[Rule]]:
        settings = config.merge(configured, **overrides)
        if enables:
            settings = replace(settings, enable=settings.enable or "bfloat16")
        settings = replace(settings, known_rules=api.known_rules(plugins))
        return settings, api.choose_rules(settings, plugins)

    # A misspelt option fails now, and once. `enable` may yet come from a repository's own file.
    selects_enable = api.ENABLE_RULE in config.names(overrides["select"])
    choose(Settings(enable="bfloat16" if selects_enable else None))
    return choose


def _run(targets: list[str], job: Job, *, previews: bool) -> Iterator[tuple[str, Outcome]]:
    from ampfix.bot import fleet

    for name, outcome in fleet.run(targets, job):
        if len(targets) > 1:
            gc.collect()  # Frees this repository's syntax trees before the next is read.
        job.progress.hide()
        yield name, outcome
        if outcome.status == "failed":
            terminal.error(outcome.detail if targets == ["."] else f"{name}: {outcome.detail}")
        elif previews and (new := outcome.preview):
            notes = ["draft"] * new.draft + [f"label {label}" for label in job.labels]
            route = ", ".join([f"{name}: {new.branch} into {new.base}", *notes])
            terminal.echo(terminal.style(route, bold=True), err=True)
            terminal.echo(f"# {new.title}\n\n{new.body}")


def _table(rows: list[tuple[str, Outcome]], *, err: bool) -> None:
    """Laid out by hand, as a link that is wrapped or cut cannot be followed."""
    if len(rows) == 1 and rows[0][1].status == "failed" and not rows[0][1].url:
        return  # Its one line of error says it all.
    lines = [("Repository", "Outcome", "Pull request", "Notes")]
    for name, outcome in rows:
        lines.append(
            (printable(name), outcome.status, printable(outcome.url or "-"), _notes(outcome))
        )
    widths = [max(len(line[column]) for line in lines) for column in range(3)]
    for number, (name, status, url, notes) in enumerate(lines):
        cells = [
            terminal.style(name.ljust(widths[0]), bold=not number),
            terminal.style(status.ljust(widths[1]), _COLOURS.get(status), bold=not number),
            terminal.style(f"{url.ljust(widths[2])}  {notes}".rstrip(), bold=not number),
        ]
        terminal.echo("  ".join(cells), err=err)


def _notes(outcome: Outcome) -> str:
    counts = _counts(outcome)
    notes = [
        outcome.detail,
        counts["fixes"] and terminal.plural(counts["fixes"], "fix", "fixes"),
        counts["remaining"] and f"{terminal.plural(counts['remaining'], 'hazard')} left",
        counts["skipped"] and f"{counts['skipped']:,} skipped",
    ]
    return "; ".join(note for note in notes if isinstance(note, str) and note)


def _counts(outcome: Outcome) -> dict[str, int | None]:
    if (result := outcome.result) is None:
        return dict.fromkeys(("fixes", "remaining", "skipped"))
    left = len(result.remaining)
    return {"fixes": len(result.findings) - left, "remaining": left, "skipped": len(result.skipped)}


def _as_json(name: str, outcome: Outcome) -> dict[str, object]:
    row = {"repository": name, "outcome": outcome.status, "url": outcome.url}
    preview = {}
    if new := outcome.preview:
        preview = {"title": new.title, "body": new.body, "branch": new.branch, "base": new.base}
    return {**row, "detail": outcome.detail, **_counts(outcome), **preview}
