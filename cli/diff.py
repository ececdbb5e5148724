"""`ampfix diff`."""

import sys
from functools import partial
from typing import Any

import click

from ampfix.api import Run
from ampfix.cli import diff_view, next_steps, options, running, summary, terminal
from ampfix.errors import AmpfixError


@click.command()
@click.option("--stat", is_flag=True, help="Show only an overview by rule and file.")
@options.shared
def diff(stat: bool, **shared: Any) -> None:
    """Show the fixes for the files under PATH. Writes nothing.

    In a pipe the output is a patch for `git apply`. The summary goes to standard error.
    """
    show_diff(stat, shared)


def show_diff(stat: bool, shared: dict[str, Any]) -> None:
    run = running.run(**shared)
    show_path = partial(terminal.show_path, run.workspace.root)
    if run.result.change_sets:
        if stat:
            terminal.echo_lines(diff_view.stat(run.result.change_sets, show_path))
        elif terminal.is_terminal():
            terminal.echo_lines(diff_view.render(run.result.files, show_path))
        else:
            print_patch(run)
        terminal.echo(err=True)
    summary.show(run, next_steps.after_diff(run), err=True)


def print_patch(run: Run) -> None:
    from ampfix.git.applying import patch_warnings

    if sys.stdout is None:
        raise AmpfixError("cannot write the patch: standard output is closed")
    with terminal.waiting("comparing"):
        patch = run.patch()
    try:
        click.echo(patch, nl=False)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise AmpfixError(f"the patch was cut short: {error.strerror}") from None
    for warning in patch_warnings(run.workspace.root, run.result.files):
        terminal.warn(warning)
