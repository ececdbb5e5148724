"""What `ampfix repair` prints."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click

from ampfix import api
from ampfix.cli import diff_view, terminal, verify_json, verify_report
from ampfix.cli.diff import print_patch
from ampfix.cli.migrate import show_branch, warn_of_branch
from ampfix.cli.verify_options import Job
from ampfix.repair.repairer import Repair
from ampfix.repair.run_fixes import RULE
from ampfix.results import Finding
from ampfix.verify.runner import with_shown_paths
from ampfix.verify.wording import agreement


@dataclass(frozen=True, slots=True)
class Outcome:
    job: Job
    repair: Repair
    run: api.Run
    is_kept: bool
    """Whether the edits are written, committed or printed."""

    is_dry: bool
    output: Path | None

    @property
    def fixes(self) -> list[Finding]:
        return with_shown_paths(
            (f for f in self.repair.result.findings if f.applied), self.job.show_path
        )


def show(done: Outcome) -> None:
    warn_of_branch(done.run)
    if done.job.form == "json":
        click.echo(_as_json(done))
        return
    if done.is_dry and done.is_kept:
        if terminal.is_terminal():
            terminal.echo(
                "\n".join(["", *diff_view.render(done.run.result.files, done.job.show_path)])
            )
        else:
            print_patch(done.run)
    verdict = done.repair.verdict
    runs = done.repair.reference, verdict.run
    sections = [
        list(_edits(done)),
        list(verify_report.layer_lines(runs, True)) if done.job.all_layers else [],
        list(verify_report.cause_lines(verdict.causes)),
        list(verify_report.gain_lines(verdict.gain)) if verdict.ok else [],
        list(verify_report.coverage_lines(verdict)),
        [line for note in done.repair.notes for line in terminal.wrap(note, hang="  ")],
        terminal.wrap(f"What the program wrote is in {done.output}.") if done.output else [],
    ]
    for section in filter(None, sections):
        terminal.echo("\n".join(["", *section]), err=done.is_dry)
    terminal.echo(err=done.is_dry)
    if done.run.branch:
        show_branch(done.run.branch)
    word, rest = _verdict(done)
    rest += f" Judged by {done.repair.reference.device.rules}."
    terminal.echo("\n".join(verify_report.headed(word, rest, verdict.ok)), err=done.is_dry)


def _edits(done: Outcome) -> Iterator[str]:
    """The places of the rules' fixes, and then the search's fixes with their evidence."""
    if done.repair.is_refused or not done.fixes:
        return
    yield terminal.style("Edits" if done.is_kept else "Edits that were tried", bold=True)
    for rule in dict.fromkeys(fix.rule for fix in done.fixes if fix.rule != RULE):
        places = ", ".join(str(fix.place) for fix in done.fixes if fix.rule == rule)
        yield from terminal.wrap(f"{rule}: {places}", "  ", "    ")
    for fix in (fix for fix in done.fixes if fix.rule == RULE):
        yield from terminal.wrap(f"{RULE}: {fix.place}: {fix.message}", "  ", "    ")


def _verdict(done: Outcome) -> tuple[str, str]:
    repair, files = done.repair, terminal.plural(len(done.run.result.files), "file")
    verdict = repair.verdict
    if repair.ok:
        figures = agreement(verdict.run, done.job.limits.tolerance)
        if not repair.result.files:
            return "Passed:", f"there is nothing to change, and {figures}."
        return "Repaired:", f"with the edits to {files}, {figures}."
    if repair.is_refused:
        return "Refused:", f"{why_not(repair)}. Nothing was written."
    kept = "Nothing was written" + "; --keep-partial keeps the edits" * bool(repair.result.files)
    if done.is_kept and repair.result.files:
        kept = f"The partial repair of {files} is {'shown' if done.is_dry else 'kept'}"
    return "Not repaired:", f"{why_not(repair)}. {kept}."


def why_not(repair: Repair) -> str:
    limit = f"{repair.limit}, and " if repair.limit else ""
    return limit + "; ".join(problem.rstrip(".") for problem in repair.verdict.problems)


def _as_json(done: Outcome) -> str:
    repair, verdict = done.repair, done.repair.verdict
    report = {
        "version": 1,
        "ok": repair.ok,
        "refused": repair.is_refused,
        "limit": repair.limit,
        "problems": verdict.problems,
        "causes": [verify_json.cause_json(cause) for cause in verdict.causes],
        "notes": repair.notes,
        "rounds": repair.rounds,
        "edits": [
            {"rule": fix.rule, "message": fix.message, **verify_json.place_json(fix.place)}
            for fix in done.fixes
        ],
        "patch": os.fsdecode(done.run.patch()),
        "written": done.is_kept and not done.is_dry and bool(repair.result.files),
        "branch": done.run.branch and done.run.branch.name,
        "device": verify_json.device_json(repair.reference.device),
        "coverage": verify_json.coverage_json(verdict.coverage),
        "gain": verify_json.gain_json(verdict.gain),
        "output_folder": done.output and str(done.output),
        "reference": verify_json.run_json(repair.reference),
        "mixed": verify_json.run_json(verdict.run, repair.reference),
    }
    return json.dumps(report, indent=2, allow_nan=False)
