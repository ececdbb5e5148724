"""The repair that `ampfix pr --repair` makes of each repository."""

import contextlib
import os
import shlex
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

from ampfix import __version__
from ampfix.bot.credentials import Credentials
from ampfix.bot.job import Proof, RepairJob
from ampfix.cli import repair_report, verify_options, verify_report
from ampfix.cli.repair import run_repair
from ampfix.errors import AmpfixError
from ampfix.git.repository import Repository
from ampfix.repair.repairer import Repair
from ampfix.results import Finding, Result
from ampfix.rule import Rule
from ampfix.settings import Settings
from ampfix.sources.workspace import Workspace
from ampfix.verify.isolation import sandbox
from ampfix.verify.program import Program, interpreter
from ampfix.verify.verifier import Limits
from ampfix.verify.wording import agreement

_MOST_CAUSES = 3


def repair_job(
    line: str, options: Mapping[str, Any], targets: Sequence[str], settings: object
) -> RepairJob:
    """`options` are those for the runs. `settings` is everything else that affects the edits."""
    credentials = Credentials(os.environ, targets, options["pass_env"])
    if credentials.are_in(line):
        raise AmpfixError("--repair holds a forge token, which the program must not get")
    try:
        command = shlex.split(line)
    except ValueError as error:
        raise AmpfixError(f"cannot split --repair into words: {str(error).lower()}") from None
    if not command:
        raise AmpfixError("--repair needs the program to run, such as --repair 'train.py --lr 0.1'")
    if not options["no_sandbox"]:
        sandbox.require()
    python = interpreter(options["python"])
    shaping = [options[name] for name in ("steps", "tolerance", "device", "no_timing")]
    key = sha256(ascii((__version__, command, python, shaping, settings)).encode()).hexdigest()
    return RepairJob(_Runner(command, python, options, credentials).run, key[:16])


@dataclass(frozen=True, slots=True)
class _Runner:
    command: Sequence[str]
    python: str
    options: Mapping[str, Any]
    credentials: Credentials

    def run(
        self, workspace: Workspace, settings: Settings, rules: Sequence[Rule]
    ) -> tuple[Result, Proof]:
        def redact(text: str) -> str:
            """Remove the temporary checkout's path, and any token, from the program's output."""
            return self.credentials.hide(text.replace(f"{workspace.root}{os.sep}", ""))

        options = self.options
        with contextlib.chdir(workspace.root), self.credentials.removed():
            try:
                job = self._job(workspace, settings, rules)
                done, _, output = run_repair(
                    job, workspace, options["rounds"], options["time_limit"], hide=redact
                )
            except AmpfixError as error:
                raise AmpfixError(redact(str(error))) from None
        if output:
            shutil.rmtree(output, ignore_errors=True)
        if not done.ok:
            raise AmpfixError(redact(self._failure(done, workspace)))
        proof = Proof(
            shlex.join(self.command),
            redact(f"Passed: {agreement(done.verdict.run, job.limits.tolerance)}."),
            f"Judged by {done.reference.device.rules}.",
            tuple(map(redact, done.verdict.coverage.sentences())),
            tuple(verify_report.gain_rows(done.verdict.gain)),
            tuple(map(redact, done.notes)),
        )
        return _reworded(done.result, redact), proof

    def _job(
        self, workspace: Workspace, settings: Settings, rules: Sequence[Rule]
    ) -> verify_options.Job:
        options = self.options
        try:
            program = Program.of(self.command, self.python)
        except AmpfixError as error:
            raise AmpfixError(f"--repair runs at the root of the base branch: {error}") from None
        for script in program.scripts:
            if not script.is_relative_to(workspace.root):
                raise AmpfixError(f"{script} is not in the repository; name it from the root")
        return verify_options.Job(
            replace(
                program, writable=options["allow_write"], is_sandboxed=not options["no_sandbox"]
            ),
            workspace,
            tuple(rules),
            settings,
            Limits(*(options[name] for name in ("steps", "tolerance", "timeout", "device"))),
            form="text",
            record_file=None,
            plot_file=None,
            no_timing=options["no_timing"],
            all_layers=False,
            show_output=options["show_output"],
        )

    def _failure(self, done: Repair, workspace: Workspace) -> str:
        sentences = [f"not repaired, so nothing was pushed: {repair_report.why_not(done)}"]
        sentences += [f"{c.place}: {c.message}" for c in done.verdict.causes[:_MOST_CAUSES]]
        sentences += [*done.notes, f"Judged by {done.reference.device.rules}"]
        if done.is_refused and _lacks_files(workspace.root):
            sentences.append("Submodules and Git LFS files are not fetched")
        if done.is_refused and (withheld := self.credentials.withheld):
            sentences.append(f"The program did not get {', '.join(withheld)}; see --pass-env")
        return ". ".join(sentence.rstrip(".") for sentence in sentences)


def _lacks_files(root: Path) -> bool:
    in_lfs = Repository(root).run(
        "ls-files", ":(attr:filter=lfs)", env={"GIT_LITERAL_PATHSPECS": "0"}
    )
    return bool(in_lfs) or (root / ".gitmodules").exists()


def _reworded(result: Result, change: Callable[[str], str]) -> Result:
    def reword(findings: Sequence[Finding]) -> tuple[Finding, ...]:
        return tuple(replace(finding, message=change(finding.message)) for finding in findings)

    change_sets = (
        replace(each, why=change(each.why), findings=reword(each.findings))
        for each in result.change_sets
    )
    return replace(result, findings=reword(result.findings), change_sets=tuple(change_sets))
