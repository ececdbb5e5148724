"""`ampfix repair`: run the program, fix what the run shows, and prove it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from ampfix import api
from ampfix.cli import terminal, verify_options
from ampfix.cli.verify_options import Job
from ampfix.errors import AmpfixError
from ampfix.git.applying import require_mergeable
from ampfix.sources import discovery

if TYPE_CHECKING:
    from pathlib import Path

    from ampfix.engine import Reviewer
    from ampfix.git.branch import Branch
    from ampfix.repair.repairer import Repair
    from ampfix.settings import Observations
    from ampfix.sources.workspace import Workspace


class _Head:
    """The commit that the branch starts from. It raises before the runs if none can be made."""

    def __init__(self, job: Job, branch: str) -> None:
        from ampfix.git import snapshot
        from ampfix.git.branch import check_movable, starting_commit
        from ampfix.git.repository import Repository

        if (top := discovery.work_tree_of(job.workspace.root)) is None:
            raise AmpfixError("not in a git repository; use --in-place or --dry-run")
        self.job, self.branch = job, branch
        self.repository = Repository(top)
        self.commit = starting_commit(self.repository, branch)
        check_movable(self.repository, branch, self.commit)
        self._files = snapshot.workspace_at(self.repository, self.commit, (), job.settings.exclude)
        self._dirty = set(
            snapshot.uncommitted(self.repository, (), job.settings.exclude, with_support=True)
        )
        self._refuse_ignored()

    def _refuse_ignored(self) -> None:
        for script in self.job.program.scripts:
            root = self.repository.path
            if script.is_relative_to(root) and self.repository.ignores(script):
                raise AmpfixError(
                    f"git ignores {os.path.relpath(script)}, so no branch can hold its edits; "
                    "commit it with `git add --force`, or use --in-place"
                )

    @property
    def workspace(self) -> Workspace:
        """The commit's own bytes, which may differ from the work tree's because of a git filter."""
        disk, head = self.job.workspace, self._files
        sources = {
            path: source if path in self._dirty else head.sources.get(path, source)
            for path, source in disk.sources.items()
        }
        support = {**disk.support, **head.support}
        return replace(disk, sources=sources, support=support, editable=head.editable)

    def require_committed(self, paths: Collection[str]) -> None:
        if dirty := sorted(self._dirty.intersection(paths)):
            raise AmpfixError(
                f"the program loads {self.job.show_path(dirty[0])}, which has uncommitted changes; "
                "commit them, or use --in-place"
            )
        sources = self._files.sources
        require_mergeable(self.repository.path, {p: sources[p].data for p in paths if p in sources})

    def build(self, repair: Repair) -> Branch:
        from ampfix.git.branch import build_branch

        change_sets = repair.result.change_sets
        return build_branch(self.repository, self.branch, self.commit, change_sets, is_repair=True)


def run_repair(
    job: Job,
    workspace: Workspace,
    rounds: int,
    time_limit: float,
    *,
    review: Callable[[terminal.ProgressBar], Reviewer] | None = None,
    on_loaded: Callable[[Collection[str]], None] = lambda _paths: None,
    hide: Callable[[str], str] = str,
) -> tuple[Repair, Observations, Path | None]:
    """Return the repair, the dtypes that its runs saw, and the folder with what they wrote.

    Each round is reported on standard error, after `hide` has removed any secrets.
    """
    from ampfix.repair.repairer import Repairer
    from ampfix.repair.search import Budget
    from ampfix.verify.verifier import Verifier

    with terminal.ProgressBar() as bar:

        def report(line: str) -> None:
            bar.hide()
            terminal.echo("\n".join(terminal.wrap(hide(line), hang="  ", err=True)), err=True)

        progress = None if job.show_output else bar
        with Verifier(
            job.program,
            workspace,
            job.limits,
            job.settings.enable or "bfloat16",
            show_path=job.show_path,
            progress=progress,
            on_output=job.on_output,
            is_repairing=True,
        ) as verifier:
            done = Repairer(
                verifier,
                job.rules,
                job.settings,
                Budget(rounds, time_limit, report),
                review=review(bar) if review else None,
                progress=progress,
                on_loaded=on_loaded,
            ).repair(timing=not job.no_timing)
            return done, verifier.observed, verifier.output


def _write(run: api.Run) -> None:
    """Write the files. If that fails, save a patch, since the runs may have taken an hour."""
    try:
        run.write()
    except AmpfixError as error:
        with tempfile.NamedTemporaryFile(prefix="ampfix-", suffix=".patch", delete=False) as file:
            file.write(run.patch())
        raise AmpfixError(f"{error}. The repair is kept as the patch {file.name}") from None


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--branch", metavar="NAME", help=f"Use NAME, not {api.DEFAULT_BRANCH}.")
@click.option("--in-place", is_flag=True, help="Edit the files themselves. Needs no git.")
@click.option("--dry-run", is_flag=True, help="Print the edits as a patch, and write nothing.")
@click.option("-i", "--interactive", is_flag=True, help="Ask about each fix, unsafe ones too.")
@click.option("--keep-partial", is_flag=True, help="Keep the edits even if the result still fails.")
@click.option(
    "--rounds",
    type=click.IntRange(min=2),
    default=30,
    show_default=True,
    metavar="N",
    help="Give up after this many runs of the search.",
)
@click.option(
    "--time-limit",
    type=click.FloatRange(min=0, min_open=True),
    default=3600,
    show_default=True,
    callback=verify_options.a_number,
    metavar="SECONDS",
    help="Start no round after this long.",
)
@verify_options.shared
def repair(
    branch: str | None,
    in_place: bool,
    dry_run: bool,
    interactive: bool,
    keep_partial: bool,
    rounds: int,
    time_limit: float,
    **given: Any,
) -> None:
    """Switch mixed precision on, run the program, and fix it until `ampfix verify` passes.

    It makes the rules' fixes, then casts where the run meets a dtype clash, and keeps the smallest
    region in float32 that fixes an overflow or a drift. The edits go to a new branch from HEAD.

    The program really runs, several times and cut short, as under `ampfix verify`.

    Exits with 0 if the result passes. Otherwise it exits with 1 and writes nothing.
    """
    from ampfix.cli import repair_report
    from ampfix.cli.review import reviewer
    from ampfix.verify.program import Program

    if in_place + dry_run + (branch is not None) > 1:
        raise AmpfixError("give only one of --in-place, --dry-run and --branch")
    if interactive and (dry_run or given["form"] == "json"):
        raise AmpfixError("-i asks its questions on standard output; drop --dry-run and --format")
    for warning in (
        api.recover(Program.of(given["command"], given["python"]).paths) if in_place else ()
    ):
        terminal.warn(warning)
    job = Job.of(**given)
    head = (
        None
        if in_place or dry_run
        else _Head(job, api.DEFAULT_BRANCH if branch is None else branch)
    )
    workspace = head.workspace if head else job.workspace
    done, observed, output = run_repair(
        job,
        workspace,
        rounds,
        time_limit,
        review=(lambda bar: reviewer([workspace.root], bar, in_place)) if interactive else None,
        on_loaded=head.require_committed if head else lambda _paths: None,
    )
    is_kept = done.ok or (keep_partial and not done.is_refused)
    run = api.Run(workspace, job.settings, job.rules, done.result)
    if is_kept and in_place:
        _write(run)
    elif is_kept and head and done.result.change_sets:
        run = replace(run, branch=head.build(done))
    repair_report.show(repair_report.Outcome(job, done, run, is_kept, dry_run, output))
    job.save(observed, (done.reference, done.verdict.run), done.verdict.run)
    click.get_current_context().exit(0 if done.ok else 1)
