"""`ampfix migrate`."""

from typing import TYPE_CHECKING, Any

import click

from ampfix.api import DEFAULT_BRANCH, Run
from ampfix.cli import next_steps, options, running, summary, terminal
from ampfix.cli.diff import show_diff
from ampfix.errors import AmpfixError

if TYPE_CHECKING:
    from ampfix.git.branch import Branch

_HEADLINES = {
    "created": "Created the branch {} with {}:",
    "rebuilt": "Rebuilt the branch {} with {}:",
    "unchanged": "The branch {} is up to date, with {}:",
}


@click.command()
@click.option("--branch", metavar="NAME", help=f"Use NAME, not {DEFAULT_BRANCH}.")
@click.option("--in-place", is_flag=True, help="Edit the files themselves. Needs no git.")
@click.option("--dry-run", is_flag=True, help="Write nothing; the same as `ampfix diff`.")
@click.option("-i", "--interactive", is_flag=True, help="Ask about each fix, unsafe ones too.")
@options.shared
def migrate(
    branch: str | None, in_place: bool, dry_run: bool, interactive: bool, **shared: Any
) -> None:
    """Commit the fixes for the files under PATH to a new branch from HEAD, one commit per rule.

    The work tree, the index and HEAD stay as they are. Run again, it rebuilds its own branch, but
    never discards a commit that someone else made or amended. Unmerged fixes that it does not
    make again, such as a repair, stay on a branch of their own.
    """
    if in_place and branch is not None:
        raise AmpfixError("--in-place makes no branch; give either it or --branch")
    if dry_run and interactive:
        raise AmpfixError(
            "--dry-run writes nothing, so there is nothing to ask; drop one of the two"
        )
    if dry_run:
        show_diff(False, shared)
        return
    if not in_place and branch is None:
        branch = DEFAULT_BRANCH
    run = running.run(**shared, branch=branch, in_place=in_place, interactive=interactive)
    if in_place:
        with terminal.waiting("writing"):
            run.write()
    elif run.branch:
        warn_of_branch(run)
        show_branch(run.branch)
    else:
        terminal.echo("There is nothing to commit, so no branch was made or changed.\n")
    summary.show(run, next_steps.after_migrate(run), written=True)


def warn_of_branch(run: Run) -> None:
    for said in run.branch.warnings if run.branch else ():
        terminal.warn(said)


def show_branch(branch: "Branch") -> None:
    commits = terminal.plural(len(branch.commits), "commit")
    terminal.echo("\n".join(terminal.wrap(_HEADLINES[branch.state].format(branch.name, commits))))
    margin = " " * 10
    for commit in branch.commits:
        subject = "\n".join(terminal.wrap(commit.subject, margin)).removeprefix(margin)
        terminal.echo(f"  {terminal.style(commit.id[:7], 'yellow')} {subject}")
    terminal.echo()
