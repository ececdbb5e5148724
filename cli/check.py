"""`ampfix check`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from ampfix import config
from ampfix.api import Run
from ampfix.cli import next_steps, options, report, running, summary, terminal
from ampfix.errors import AmpfixError

_REPORT_FORMATS = ("json", "sarif", "github", "gitlab", "markdown")


def _destination(text: str) -> tuple[str, Path]:
    form, _, file = text.partition("=")
    if not file:
        raise AmpfixError(f"the report '{text}' is not FORMAT=FILE, such as sarif=ampfix.sarif")
    if (form := form.lower()) not in _REPORT_FORMATS:
        raise AmpfixError(config.unknown("format", form, _REPORT_FORMATS))
    return form, Path(file)


def _render(form: str, run: Run) -> bytes:
    from ampfix.cli import ci_formats

    show_path = partial(terminal.show_path, run.workspace.root)
    result = replace(
        run.result,
        findings=tuple(terminal.relocated(item, show_path) for item in run.result.findings),
        programs=tuple(terminal.relocated(item, show_path) for item in run.result.programs),
    )
    run, line_at = replace(run, result=result), run.workspace.line_at
    text = {
        "json": lambda: report.as_json(run, show_path) + "\n",
        "sarif": lambda: ci_formats.sarif(result, run.rules, show_path, line_at),
        "github": lambda: ci_formats.github(result, show_path),
        "gitlab": lambda: ci_formats.gitlab(result, show_path, line_at),
        "markdown": lambda: ci_formats.markdown(result, show_path),
    }[form]()
    if form in ("json", "sarif", "gitlab"):
        text = terminal.without_log_commands(text)
    return text.encode(errors="backslashreplace")


@click.command()
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", *_REPORT_FORMATS], case_sensitive=False),
    default="text",
    help="How to print the findings.",
)
@click.option(
    "--report",
    "reports",
    multiple=True,
    metavar="FORMAT=FILE",
    type=_destination,
    help="Also write them to FILE, in any format but text. Repeatable.",
)
@click.option(
    "--since",
    metavar="REV",
    help="List only the findings that this git revision did not have.",
)
@options.shared
def check(form: str, reports: tuple[tuple[str, Path], ...], **shared: Any) -> None:
    """List the mixed-precision hazards under PATH, with their evidence.

    Changes no code. Exits 1 if there are findings or a file cannot be read, and 2 on an error.
    """
    run = running.run(**shared, lays_out=False)
    show_path = partial(terminal.show_path, run.workspace.root)
    if form == "text":
        terminal.echo_lines(report.as_text(run.result.findings, show_path))
    else:
        click.echo(_render(form, run), nl=False)
    for report_form, file in reports:
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(_render(report_form, run))
        except OSError as error:
            raise AmpfixError(f"cannot write {file}: {error.strerror}") from None
    summary.show(run, next_steps.after_check(run), every_skip=True, err=form != "text")
    if run.unread:
        files = terminal.plural(len(run.unread), "file")
        hint = f"{files} could not be read, which fails the check; fix or --exclude it."
        terminal.echo("\n".join(terminal.wrap(hint, err=form != "text")), err=form != "text")
    click.get_current_context().exit(1 if run.result.findings or run.unread else 0)
