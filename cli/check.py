"""`ampfix check`."""

from functools import partial
from typing import Any

import click

from ampfix.cli import next_steps, options, report, running, summary, terminal


@click.command()
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "sarif", "github"]),
    default="text",
    help="How to print the findings.",
)
@options.shared
def check(form: str, **shared: Any) -> None:
    """List the mixed-precision hazards under PATH, with their evidence.

    Writes nothing. Exits 1 if there are findings, and 2 on an error.
    """
    run = running.run(**shared)
    show_path = partial(terminal.show_path, run.workspace.root)
    if form == "text":
        for finding in run.result.findings:
            terminal.echo("\n".join(report.describe(finding, show_path)) + "\n")
    elif form == "json":
        terminal.echo(report.as_json(run, show_path))
    else:
        from ampfix.cli import ci_formats

        if form == "sarif":
            text = ci_formats.sarif(run.result, run.rules, show_path)
        else:
            text = ci_formats.github(run.result, show_path)
        if text:
            click.echo(text.rstrip("\n").encode(errors="backslashreplace"))
    summary.show(run, next_steps.after_check(run), every_skip=True, err=form != "text")
    click.get_current_context().exit(1 if run.result.findings else 0)
